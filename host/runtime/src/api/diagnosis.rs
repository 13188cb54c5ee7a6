//! Tries each thing that a config relies on, the way that a turn would.

use std::os::unix::fs::PermissionsExt;

use std::time::Duration;

use futures_util::future::join_all;
use tidewell_core::*;
use tidewell_sandbox::ProviderRequest;

use crate::catalog::{Agent, Model};
use crate::host::Host;
use crate::node::new_session_id;

use crate::tools::{HostTool, Invocation};

const MODEL_PATIENCE: Duration = Duration::from_secs(60);

/// One thing that was tried.
pub struct Finding {
    /// What it is.
    pub subject: String,
    /// How it stands, or what is wrong and how to mend that.
    pub verdict: Result<String, String>,
}

impl Host {
    /// Unless it is `offline`, each model gets one short request, and each MCP server is asked for its tools.
    pub async fn diagnose(&self, offline: bool) -> Vec<Finding> {
        let (catalog, mut found) = (self.node.catalog(), Vec::new());
        let mut note = |subject: String, verdict| found.push(Finding { subject, verdict });
        note("store".into(), self.try_store().await);
        for plugin in self.plugins().await.data {
            note(format!("plugin {}", plugin.name), Ok(format!("{} {}", plugin.kind, plugin.version)));
        }
        let agents = || catalog.agents.values().filter(|agent| !agent.is_scratch);
        for agent in agents().filter(|agent| agent.tools.contains(&HostTool::Exec)) {
            note(format!("commands of {}", agent.name), self.try_exec(agent).await);
        }
        let models = catalog.models.values().filter(|model| model.endpoint.is_some());
        for (name, verdict) in
            join_all(models.map(async |model| (&model.name, self.try_model(model, offline).await))).await
        {
            note(format!("model {name}"), verdict);
        }
        let servers: std::collections::BTreeMap<_, _> =
            agents().flat_map(|it| &it.servers).map(|(it, _)| (&it.name, it)).collect();
        for (name, server) in servers.into_iter().filter(|_| !offline) {
            let tools = self.node.servers.tools(server, &new_session_id()).await;
            let unlisted = |why| format!("it {why}. Check [mcp.{name}].");
            note(format!("MCP server {name}"), tools.map(|tools| format!("{} tools", tools.len())).map_err(unlisted));
        }
        for (name, webhook) in &catalog.webhooks {
            note(format!("webhook {name}"), webhook.sign("").await.map(|_| "it has its secret".into()));
        }
        found
    }

    async fn try_store(&self) -> Result<String, String> {
        let (store, dir) = (self.node.store(), self.node.data_dir().display());
        store.verify().await.map_err(|error| error.to_string())?;
        if self.node.data_dir().metadata().is_ok_and(|it| it.permissions().mode() & 0o022 != 0) {
            return Err(format!("others can write to {dir}, which holds compiled code. Run chmod 700 on it."));
        }
        match store
            .read(|store| store.count_operations(OperationStatus::Failed))
            .await
            .map_err(|error| error.to_string())?
        {
            0 => Ok(format!("{}, with data in {dir}", if store.is_shared() { "PostgreSQL" } else { "SQLite" })),
            count => Err(format!("{count} operations are set aside. See why with `tidewell ops list`.")),
        }
    }

    async fn try_exec(&self, agent: &Agent) -> Result<String, String> {
        let scratch = tempfile::tempdir().map_err(|it| it.to_string())?;
        let context = self.node.tool_context(agent, &new_session_id(), scratch.path());
        let tmp = context.tmp.clone();
        let output = Invocation::exec("true".into()).run(&"check".into(), context, std::future::pending()).await;
        let _ = tokio::fs::remove_dir_all(tmp).await;
        match (output.status, agent.exec.confine, agent.exec.network) {
            (ToolStatus::Ok, false, _) => Ok("not confined, as the config says".into()),
            (ToolStatus::Ok, true, true) => Ok("confined, with the network".into()),
            (ToolStatus::Ok, true, false) => Ok("confined".into()),
            _ => Err(output.text),
        }
    }

    async fn try_model(&self, model: &Model, offline: bool) -> Result<String, String> {
        let ask = async {
            let messages = [Message::new(Role::User, Content::Text("Reply with one word: ready".into()))];
            let request = ProviderRequest { messages: [&messages, &[], &[]], ..model.request(None, None).await? };
            if offline {
                return Ok("it has all that it needs, but was not called".into());
            }
            let mut call = self.node.sandbox.complete(model.provider.get(&self.node.sandbox).await?, request).await;
            call.assemble(&model.tag, MODEL_PATIENCE, &mut Assembly::default()).await?;
            Ok(format!("{} answers", model.vendor_name))
        };
        ask.await.map_err(|failure: Failure| failure.to_string())
    }
}
