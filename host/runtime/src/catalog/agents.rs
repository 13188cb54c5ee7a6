use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tidewell_core::*;
use tidewell_sandbox::{Capability, Sandbox};
use toml::Spanned;

use super::plugins::Plugins;
use super::{ConfiguredPlugin, Model, look_up};
use crate::config::{self, Config, ConfigError};
use crate::mcp::{SEPARATOR, Server};
use crate::tools::HostTool;

const DEFAULT_MAX_STEPS: u32 = 300;
const MAX_GATES: usize = 16;

/// An MCP server, with the globs that pick its tools.
type UsedServer = (Arc<Server>, Vec<String>);

/// An `[agents.NAME]` table.
#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) name: String,
    /// The models that its harness may call. Its own is first.
    pub(crate) models: Vec<Arc<Model>>,
    pub(crate) harness: Arc<ConfiguredPlugin>,
    pub(crate) gates: Vec<Arc<ConfiguredPlugin>>,
    pub(crate) gate_repairs: u32,
    pub(crate) escalate_to: Option<Arc<Model>>,
    pub(crate) tools: Vec<HostTool>,
    pub(crate) servers: Vec<UsedServer>,
    pub(crate) subagents: Vec<String>,
    /// Who may make sessions with it, besides admins. None is everyone.
    pub(crate) users: Option<Vec<UserId>>,
    pub(crate) policy: Policy,
    pub(crate) exec: Arc<config::Exec>,
    pub(crate) max_steps: u32,
    pub(crate) max_cost_usd: Option<f64>,
    pub(crate) max_turn_time: Option<Duration>,
    pub(crate) workspace: Option<PathBuf>,
    /// Whether its sessions never work in a directory of the user's.
    pub(crate) is_scratch: bool,
    pub(crate) setup: Arc<Setup>,
    pub(crate) setup_pin: Pin,
}

impl config::Agent {
    pub(super) fn harness(&self) -> Spanned<String> {
        self.harness.clone().unwrap_or(Spanned::new(0..0, "agent".into()))
    }

    pub(super) fn gates(&self) -> Vec<Spanned<String>> {
        self.gates.clone().unwrap_or(vec![Spanned::new(0..0, "evidence".into())])
    }
}

impl Agent {
    pub(super) fn resolve(
        name: &str,
        table: &config::Agent,
        config: &Config,
        models: &BTreeMap<String, Arc<Model>>,
        plugins: &Plugins,
        servers: &BTreeMap<String, Arc<Server>>,
    ) -> Result<Self, ConfigError> {
        let escalate_to =
            table.escalate_to.as_ref().map(|model| look_up(models, "model", model, config).cloned()).transpose()?;
        let harness = look_up(plugins, "plugin", &table.harness(), config)?.clone();
        let own = look_up(models, "model", &table.model, config)?;
        let granted = harness.models().filter(|name| *name != own.name).filter_map(|name| models.get(name));
        let models: Vec<_> = [own].into_iter().chain(granted).cloned().collect();
        let gates = table.gates();
        if let Some(extra) = gates.get(MAX_GATES) {
            return Err(config.source.error(extra.span(), format!("an agent has at most {MAX_GATES} gates")));
        }
        let tools = tools(table, config)?;
        let subagents = subagents(table, config)?;
        let setup = Setup {
            harness: table.harness().into_inner(),
            instructions: table.instructions.clone(),
            models: models.iter().map(|model| model.name.clone()).collect(),
            tools: tools.iter().map(|tool| tool.definition(&subagents)).collect(),
            settings: harness.settings.clone(),
            agents_md: None,
        };
        let resolve_all = |paths: &[PathBuf]| paths.iter().map(|path| config.source.resolve(path)).collect();
        Ok(Self {
            name: name.into(),
            gates: gates
                .iter()
                .map(|gate| look_up(plugins, "plugin", gate, config).cloned())
                .collect::<Result<_, _>>()?,
            gate_repairs: table.gate_repairs.unwrap_or(1),
            escalate_to,
            users: table.users.clone(),
            policy: policy(table, config)?,
            exec: Arc::new(config::Exec {
                read: resolve_all(&table.exec.read),
                write: resolve_all(&table.exec.write),
                ..table.exec.clone()
            }),
            max_steps: table.max_steps.map_or(DEFAULT_MAX_STEPS, Into::into),
            max_cost_usd: table.max_cost_usd.as_ref().map(|budget| *budget.get_ref()),
            max_turn_time: table.max_turn_time,
            servers: used_servers(table, config, servers)?,
            workspace: table.workspace.as_ref().map(|path| workspace(path, config)).transpose()?,
            is_scratch: config.is_builtin_demo(name),
            setup_pin: setup.pin(),
            setup: Arc::new(setup),
            models,
            harness,
            tools,
            subagents,
        })
    }

    /// Whether it, or any agent that would inherit its workspace, works there.
    pub(crate) fn uses_workspace(&self, agents: &BTreeMap<String, Arc<Agent>>) -> bool {
        let (mut reached, mut visited) = (vec![self], 0);
        while let Some(agent) = reached.get(visited) {
            let has_files = |tool: &HostTool| !matches!(tool, HostTool::AskUser | HostTool::Delegate);
            if agent.workspace.is_some() || agent.tools.iter().any(has_files) {
                return true;
            }
            let is_new = |name: &&String| reached.iter().all(|known| known.name != **name);
            let below: Vec<_> = agent.subagents.iter().filter(is_new).map(|name| &*agents[name]).collect();
            reached.extend(below);
            visited += 1;
        }
        false
    }

    /// No gate sees reasoning, so one that keeps secrets from clients must be able to rely on its not going round.
    pub(crate) async fn shows_reasoning(&self, sandbox: &Sandbox) -> Result<bool, Failure> {
        for gate in &self.gates {
            if !gate.get(sandbox).await?.module.manifest.capabilities.contains(&Capability::UngatedReasoning) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Admins aside.
    pub(crate) fn is_for(&self, user: &UserId) -> bool {
        self.users.as_ref().is_none_or(|users| users.contains(user))
    }

    /// The server of this tool, if the agent may use it.
    pub(crate) fn server_of(&self, tool: &str) -> Option<&Arc<Server>> {
        let (name, _) = tool.split_once(SEPARATOR)?;
        let (server, globs) = self.servers.iter().find(|(server, _)| server.name == name)?;
        globs.iter().any(|glob| matches_glob(glob, tool)).then_some(server)
    }
}

fn subagents(table: &config::Agent, config: &Config) -> Result<Vec<String>, ConfigError> {
    let covers = |theirs: &Vec<_>| table.users.as_ref().is_some_and(|own| own.iter().all(|it| theirs.contains(it)));
    let check = |name: &Spanned<String>| {
        if look_up(&config.file.agents, "agent", name, config)?.users.as_ref().is_none_or(covers) {
            return Ok(name.get_ref().clone());
        }
        let message = "this agent's users could reach a sub-agent that is not for them. \
            Give this agent `users` too, all among the sub-agent's.";
        Err(config.source.error(name.span(), message))
    };
    table.subagents.iter().map(check).collect()
}

fn unknown_tool(name: &Spanned<String>, config: &Config) -> ConfigError {
    let offer = config::nearest(name.get_ref(), HostTool::ALL.map(HostTool::name));
    config.source.error(name.span(), format!("there is no tool `{}`. {offer}", name.get_ref()))
}

fn tools(table: &config::Agent, config: &Config) -> Result<Vec<HostTool>, ConfigError> {
    let fits = |glob: &Spanned<String>, tool: &HostTool| matches_glob(glob.get_ref(), tool.name());
    let mut own = table.tools.iter().flatten().filter(|glob| !glob.get_ref().contains(SEPARATOR));
    if let Some(unknown) = own.find(|glob| !HostTool::ALL.iter().any(|tool| fits(glob, tool))) {
        return Err(unknown_tool(unknown, config));
    }
    let is_listed = |tool: &HostTool| match tool {
        HostTool::Delegate => !table.subagents.is_empty(),
        _ => table.tools.as_ref().is_none_or(|globs| globs.iter().any(|glob| fits(glob, tool))),
    };
    Ok(HostTool::ALL.into_iter().filter(is_listed).collect())
}

fn used_servers(
    table: &config::Agent,
    config: &Config,
    servers: &BTreeMap<String, Arc<Server>>,
) -> Result<Vec<UsedServer>, ConfigError> {
    let mut used = BTreeMap::<_, Vec<_>>::new();
    for glob in table.tools.iter().flatten() {
        let Some((name, _)) = glob.get_ref().split_once(SEPARATOR) else { continue };
        let server = look_up(servers, "MCP server", &Spanned::new(glob.span(), name.into()), config)?;
        used.entry(&server.name).or_default().push(glob.get_ref().clone());
    }
    Ok(used.into_iter().map(|(name, globs)| (servers[name].clone(), globs)).collect())
}

fn policy(table: &config::Agent, config: &Config) -> Result<Policy, ConfigError> {
    // A rule may name a client's tool, which is not known yet. But a misspelt rule would leave its tool unguarded.
    let is_typo = |name: &str| {
        let distance = HostTool::ALL.map(|tool| strsim::damerau_levenshtein(&name.to_lowercase(), tool.name()));
        !name.contains(['*', '?']) && HostTool::named(name).is_none() && distance.iter().any(|edits| *edits <= 1)
    };
    match table.approval.keys().find(|name| is_typo(name.get_ref())) {
        Some(typo) => Err(unknown_tool(typo, config)),
        None => Ok(Policy(table.approval.iter().map(|(glob, rule)| (glob.get_ref().clone(), *rule)).collect())),
    }
}

fn workspace(written: &Spanned<PathBuf>, config: &Config) -> Result<PathBuf, ConfigError> {
    let path = config.source.resolve(written.get_ref());
    path.canonicalize().ok().filter(|path| path.is_dir()).ok_or_else(|| {
        config
            .source
            .error(written.span(), format!("the workspace {} is not a directory. Create it first.", path.display()))
    })
}
