//! The config with its names looked up: the agents, models and plugins that turns run on.

mod agents;
mod budgets;
mod models;
mod plugins;
mod schedules;
mod servers;
mod webhooks;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use agents::Agent;
pub(crate) use models::Model;
pub(crate) use plugins::ConfiguredPlugin;
pub(crate) use schedules::Schedule;
use tidewell_core::{UserId, Worker};
use tidewell_sandbox::Sandbox;
use tidewell_store::Store;
use webhooks::Webhook;

use crate::config::{self, Config, ConfigError, Credential, Limits, Timeouts};
use crate::mcp::Address;
use crate::storage::Location;
use crate::tools::Protected;

pub(crate) struct Catalog {
    pub(crate) identity: String,
    pub(crate) agents: BTreeMap<String, Arc<Agent>>,
    pub(crate) models: BTreeMap<String, Arc<Model>>,
    pub(crate) plugins: BTreeMap<String, Arc<ConfiguredPlugin>>,
    pub(crate) schedules: Vec<Schedule>,
    pub(crate) webhooks: BTreeMap<String, Webhook>,
    pub(crate) public_url: Option<String>,
    pub(crate) default_agent: Option<String>,
    pub(crate) shares_workspaces: bool,
    pub(crate) retention: Option<Duration>,
    pub(crate) limits: Limits,
    pub(crate) timeouts: Timeouts,
    /// What no tool may reach.
    pub(crate) protected: Arc<Protected>,
}

impl Catalog {
    /// Checks the whole config, and loads the plugins that it uses.
    pub(crate) async fn build(config: &Config, sandbox: &Sandbox, location: &Location) -> Result<Self, ConfigError> {
        let (plugins, data_dir) = (plugins::configure(config, &location.library())?, &location.data_dir);
        let mut models = BTreeMap::new();
        for (name, model) in &config.file.models {
            models.insert(name.clone(), Arc::new(Model::resolve(name, model, config, &plugins)?));
        }
        plugins::load_all(config, &plugins, sandbox).await?;
        for (name, model) in &config.file.models {
            models[name].check_address(model, config)?;
        }
        let mut servers = BTreeMap::new();
        for (name, server) in &config.file.mcp {
            servers.insert(name.get_ref().clone(), Arc::new(servers::resolve(name, server, config)?));
        }
        let mut agents = BTreeMap::new();
        for (name, agent) in &config.file.agents {
            agents.insert(name.clone(), Arc::new(Agent::resolve(name, agent, config, &models, &plugins, &servers)?));
        }
        budgets::check(&agents, &models, config)?;

        let mut schedules = Vec::new();
        for (name, schedule) in &config.file.schedules {
            let agent = look_up(&agents, "agent", &schedule.agent, config)?;
            if let Some(user) =
                schedule.user.as_ref().filter(|user| **user != UserId::operator() && !agent.is_for(user))
            {
                let why = format!("{user} is not among this agent's users. Add them there, or remove the schedule.");
                return Err(config.source.error(schedule.agent.span(), why));
            }
            schedules.push(Schedule::resolve(name, schedule, config, &location.identity(config))?);
        }

        let mut webhooks = BTreeMap::new();
        for (name, webhook) in &config.file.webhooks {
            webhooks.insert(name.get_ref().clone(), Webhook::resolve(name, webhook, config)?);
        }

        let mut files: Vec<PathBuf> = config.source.path.iter().cloned().chain(config.plugin_files()).collect();
        let mut key_variables = Vec::from_iter(location.database_url.as_ref().map(|_| "PGPASSWORD".into()));
        let of_servers = servers.values().filter_map(|server| match &server.address {
            Address::Web(web) => web.credential.as_ref(),
            Address::Program(_) => None,
        });
        let of_models = models.values().filter_map(|model| model.credential.as_ref());
        for credential in of_models.chain(of_servers).chain(webhooks.values().map(|webhook| &webhook.secret)) {
            match credential {
                Credential::File(path) => files.push(path.clone()),
                Credential::Variable(name) => key_variables.push(name.clone()),
                Credential::Command { .. } => {}
            }
        }
        let dirs =
            [Some(data_dir.into()), config::default_config_dir(), config::default_data_dir()].into_iter().flatten();
        let workspaces = agents.values().filter_map(|agent| agent.workspace.clone()).collect();
        let protected = Arc::new(Protected::new(dirs, files, key_variables, workspaces));
        Ok(Self {
            identity: location.identity(config),
            public_url: config.public_url().map(|url| url.to_string()),
            default_agent: config.default_agent().ok(),
            shares_workspaces: config.file.server.shared_workspaces || location.database_url.is_none(),
            retention: config.file.server.retention,
            limits: config.file.limits,
            timeouts: config.file.timeouts,
            agents,
            models,
            plugins,
            schedules,
            webhooks,
            protected,
        })
    }

    pub(crate) fn has_budgets(&self) -> bool {
        self.agents.values().any(|agent| agent.max_cost_usd.is_some())
    }

    /// What a process with this config can run.
    pub(crate) fn worker(&self, store: &Store, takes_work: bool) -> Worker {
        Worker {
            id: store.worker().clone(),
            machine: store.machine().clone(),
            shares_workspaces: self.shares_workspaces,
            config: self.identity.clone(),
            agents: self.agents.iter().map(|(name, agent)| (name.clone(), agent.models[0].name.clone())).collect(),
            takes_work,
            child_block_grace: self.timeouts.child_block_grace,
            webhooks: self.webhooks.iter().map(|(name, webhook)| (name.clone(), webhook.topics.clone())).collect(),
        }
    }
}

impl Config {
    /// Fails if this config works now, and would not with the build in `file` installed as `plugin`.
    pub async fn check_upgrade(mut self, plugin: &str, file: &Path, location: &Location) -> Result<(), ConfigError> {
        let Some(sandbox) = self.relies_on(plugin).then(|| Sandbox::new(&location.cache_dir()).ok()).flatten() else {
            return Ok(());
        };
        if Catalog::build(&self, &sandbox, location).await.is_err() {
            return Ok(());
        }
        let table = self.file.plugins.entry(toml::Spanned::new(0..0, plugin.into())).or_default();
        table.path = Some(toml::Spanned::new(0..0, file.into()));
        Catalog::build(&self, &sandbox, location).await.map(drop)
    }
}

/// Finds what a config value names, or says where it fails to.
fn look_up<'a, T>(
    known: &'a BTreeMap<String, T>,
    what: &str,
    name: &toml::Spanned<String>,
    config: &Config,
) -> Result<&'a T, ConfigError> {
    known.get(name.get_ref()).ok_or_else(|| {
        let offer = config::nearest(name.get_ref(), known.keys().map(String::as_str));
        config.source.error(name.span(), format!("there is no {what} `{}`. {offer}", name.get_ref()))
    })
}
