//! Takes up a changed config or plugin without a restart. The new catalog is built whole beside the old one, and takes
//! its place only if all of it is sound.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::schedules;
use super::worker::OperationWorker;
use crate::catalog::Catalog;
use crate::config::{Config, ConfigError};
use crate::node::Node;

/// Polling follows renames and swapped links, which file notifications do not.
const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Reloader {
    fault: Mutex<Option<String>>,
}

impl Reloader {
    /// Why the config as it now stands is not the one in use.
    pub(crate) fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    pub(super) async fn follow(&self, node: &Arc<Node>, worker: &OperationWorker, mut config: Config) {
        let at_start = config.fixed_at_start();
        let mut previous = config.watched.clone();
        loop {
            tokio::time::sleep(POLL).await;
            // A file that is being saved may be empty for a moment, and an empty config is a valid one.
            let now = config.watched.again();
            if std::mem::replace(&mut previous, now.clone()) != now || now == config.watched {
                continue;
            }
            config.watched = now;
            let (builder, runtime) = (node.clone(), Handle::current());
            let build = move || (runtime.block_on(rebuild(&builder, &mut config)), config);
            let Ok((built, latest)) = tokio::task::spawn_blocking(build).await else { return };
            config = latest;

            let fault = built.as_ref().err().map(ToString::to_string);
            match built {
                Ok(catalog) => {
                    node.replace_catalog(catalog);
                    worker.reconsider();
                    schedules::plan(node).await;
                    tracing::info!("the changed config and plugins are in use");
                    if config.fixed_at_start() != at_start {
                        tracing::warn!(
                            "public_url, config_id, limits.connections, [telemetry] and the timeouts lease, client_stall and connection_idle change only with a restart"
                        );
                    }
                }
                Err(error) => tracing::error!("a change was not taken up, and the old config still serves: {error}"),
            }
            *self.fault.lock() = fault;
        }
    }
}

/// Even a config that cannot be used says which files to watch for the remedy.
async fn rebuild(node: &Node, config: &mut Config) -> Result<Catalog, ConfigError> {
    *config = config.reload()?;
    config.watched.add(node.storage.location.library().dir());
    Catalog::build(config, &node.sandbox, &node.storage.location).await
}

impl Config {
    fn fixed_at_start(&self) -> impl PartialEq + use<> {
        (
            self.public_url(),
            self.file.server.config_id.clone(),
            self.file.telemetry.otlp_endpoint.clone().map(|url| url.0),
            self.connection_limit(),
            self.file.timeouts.lease,
            self.client_stall_timeout(),
            self.connection_idle_timeout(),
        )
    }
}
