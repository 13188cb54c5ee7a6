//! What a host's config offers, as clients are shown it.

use serde::Serialize;
use tidewell_core::Digest;
use tidewell_sandbox::{Capability, Plugin};
use utoipa::ToSchema;

use crate::catalog::{Agent, Catalog, ConfiguredPlugin};
use crate::host::Host;

/// An agent that sessions can be made with.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AgentStatus {
    /// Its name in the config.
    pub name: String,
    /// Its model's name in the config.
    pub model: String,
    /// Whether it is the one to use when none is named.
    pub default: bool,
    /// Whether its replies come from a script, with no model behind them.
    pub scripted: bool,
    /// Its gates, in order.
    pub gates: Vec<String>,
}

/// The plugins that new turns run on.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Plugins {
    /// Those that the config uses.
    pub data: Vec<PluginStatus>,
    /// Why the latest change to the config or its plugins was not taken up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A plugin that is loaded.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PluginStatus {
    /// Its name in the config.
    pub name: String,
    /// `provider`, `harness` or `gate`.
    pub kind: String,
    /// The version that it declares.
    pub version: String,
    /// Of its build.
    pub sha256: Digest,
    /// The agents that use it.
    pub agents: Vec<String>,
    /// All that it may do.
    pub grant: Grant,
}

/// What a plugin both asks for and is allowed.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Grant {
    /// The most memory that an instance may have.
    pub memory_bytes: u64,
    /// The models that it may call, beyond a harness's own agent's.
    pub models: Vec<String>,
    /// The origins that a provider may reach, each only in calls to its own model.
    pub origins: Vec<String>,
    /// Whether the host adds a model's key to its requests.
    pub credential: bool,
}

impl Host {
    /// The agents that its caller may use, by name.
    pub fn agents(&self) -> Vec<AgentStatus> {
        let catalog = self.node.catalog();
        let status = |agent: &Agent| AgentStatus {
            name: agent.name.clone(),
            model: agent.models[0].name.clone(),
            default: catalog.default_agent.as_ref() == Some(&agent.name),
            scripted: &*agent.models[0].provider.name == "scripted",
            gates: agent.gates.iter().map(|gate| gate.name.to_string()).collect(),
        };
        catalog.agents.values().filter(|agent| self.may_use(agent)).map(|agent| status(agent)).collect()
    }

    /// The plugins that new turns run on.
    pub async fn plugins(&self) -> Plugins {
        let (catalog, mut data) = (self.node.catalog(), Vec::new());
        for configured in catalog.plugins.values() {
            let users = catalog.agents.values().filter(|agent| agent.uses(configured) && self.may_use(agent));
            let agents: Vec<_> = users.map(|agent| agent.name.clone()).collect();
            // The demo's are not loaded until they are needed.
            if (configured.if_loaded().is_some() || !agents.is_empty())
                && let Ok(plugin) = configured.get(&self.node.sandbox).await
            {
                data.push(PluginStatus {
                    name: plugin.name.to_string(),
                    kind: plugin.module.kind().to_string(),
                    version: plugin.module.manifest.version.clone(),
                    sha256: plugin.module.digest.clone(),
                    agents,
                    grant: grant(configured, plugin, &catalog),
                });
            }
        }
        // The error quotes the config.
        Plugins { data, error: self.dispatcher.reloader.fault().filter(|_| self.is_admin()) }
    }
}

impl Agent {
    fn uses(&self, plugin: &ConfiguredPlugin) -> bool {
        let providers = self.models.iter().chain(&self.escalate_to).map(|model| &model.provider);
        providers.chain(&self.gates).chain([&self.harness]).any(|used| used.name == plugin.name)
    }
}

fn grant(configured: &ConfiguredPlugin, plugin: &Plugin, catalog: &Catalog) -> Grant {
    let served = catalog.models.values().filter(|model| model.provider.name == configured.name);
    let mut origins: Vec<_> = served.filter_map(|model| Some(model.endpoint.as_ref()?.origin())).collect();
    origins.sort();
    origins.dedup();
    Grant {
        memory_bytes: plugin.memory,
        models: configured.models().map(Into::into).collect(),
        origins,
        credential: configured.asks_for(Capability::is_credential),
    }
}
