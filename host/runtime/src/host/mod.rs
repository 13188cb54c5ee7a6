//! A host's life: opening, and shutting down.

mod users;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tidewell_core::*;
use tidewell_sandbox::Sandbox;
use tidewell_store::{Committed, Observer, Signal};

use crate::callers::Caller;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::leases::Shutdown;
use crate::node::{Clock, Node};
use crate::rehearsal::Rehearsal;
use crate::storage::{Location, Storage};
use crate::telemetry::Telemetry;
use crate::work::Dispatcher;

/// How to open a [`Host`].
pub struct Options {
    /// Its agents, models and plugins.
    pub config: Config,
    /// Where it keeps everything.
    pub location: Location,
    /// Whose unfinished work it takes up.
    pub scope: Scope,
    /// The time of day.
    pub clock: Clock,
    /// For `tidewell-testkit`.
    pub rehearsal: Option<Rehearsal>,
}

/// Whose unfinished work a host takes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// That of every session made under its config, as a server does.
    Everything,
    /// Only that of the sessions that it is asked to [attend](Host::attend).
    Attended,
    /// None, not even what its own commands make due. That is left for other hosts.
    Nothing,
}

/// A running host. Clones share it. It acts for the operator, unless it came from [`authenticate`](Self::authenticate).
#[derive(Clone)]
pub struct Host {
    pub(crate) node: Arc<Node>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) caller: Option<Arc<Caller>>,
}

/// The store opens before the host that hears from it is made.
#[derive(Default)]
struct StoreObserver(OnceLock<Weak<Dispatcher>>);

impl Options {
    /// The options of a server.
    pub fn new(config: Config, location: Location) -> Self {
        Self { config, location, scope: Scope::Everything, clock: Arc::new(Timestamp::now), rehearsal: None }
    }
}

impl Host {
    /// Checks the config, loads its plugins, opens the store, and takes up unfinished work.
    pub async fn open(options: Options) -> Result<Self> {
        let Options { mut config, location, scope, clock, rehearsal } = options;
        let (location, observer) = (location.prepare()?, Arc::<StoreObserver>::default());
        let opening = Storage::start_opening(location.clone(), config.file.timeouts.lease, observer.clone());
        let (sandbox, world) = match rehearsal {
            Some(Rehearsal { sandbox, world }) => (sandbox, Some(world)),
            None => {
                let sandbox = Sandbox::new(&location.cache_dir());
                (Arc::new(sandbox.map_err(|error| Error::Unavailable(error.to_string()))?), None)
            }
        };
        // The installed plugins come from a shared store, but need not wait for a local one.
        let mut opening = std::pin::pin!(futures_util::future::maybe_done(opening));
        if location.database_url.is_some() {
            opening.as_mut().await;
        }
        config.watched.add(location.library().dir());
        let catalog = Catalog::build(&config, &sandbox, &location).await;
        opening.as_mut().await;
        let storage = opening.take_output().expect("it has been awaited")?;
        let catalog = catalog?;

        let takes_work = scope != Scope::Nothing;
        let telemetry = Telemetry::new(&config, world.is_none() && takes_work)?;
        let node = Arc::new(Node::new(storage, catalog, sandbox, telemetry, world, clock, takes_work));
        let dispatcher = Arc::new(Dispatcher::new(node.clone(), scope == Scope::Everything));
        observer.0.get_or_init(|| Arc::downgrade(&dispatcher));
        dispatcher.start_chores(config).await;
        Ok(Self { node, dispatcher, caller: None })
    }

    /// Its tokens, plugins and backups.
    pub fn storage(&self) -> &Storage {
        &self.node.storage
    }

    /// Fails if a new message would be refused now.
    pub async fn check_readiness(&self) -> Result<()> {
        self.check_ready()?;
        self.node.leases.load.check_room(self.node.catalog().limits.running_turns.get())?;
        Ok(self.node.store().check().await?)
    }

    /// Whether it takes new work.
    pub fn is_ready(&self) -> bool {
        !self.node.leases.is_shutting_down()
    }

    pub(crate) fn check_ready(&self) -> Result<()> {
        let refusal = || Error::Unavailable("the server is shutting down. Send it again once it is back.".into());
        self.is_ready().ok_or_else(refusal)
    }

    /// Takes up the unfinished work of this session and its descendants, and goes on doing so.
    pub fn attend(&self, session: &SessionId) {
        self.dispatcher.worker.attend(session);
    }

    /// Refuses new work, gives what is running the `drain` time to finish, and leaves the rest for the next start.
    pub async fn shut_down(&self) {
        let node = &self.node;
        node.stop_taking_work();
        let catalog = node.catalog();

        node.leases.announce(Shutdown::Draining);
        let _ = tokio::time::timeout(catalog.timeouts.drain, node.leases.idle()).await;
        node.leases.announce(Shutdown::Halting);
        node.leases.idle().await;
        if self.dispatcher.worker.takes_everything() {
            let loaded = catalog.plugins.values().filter_map(|plugin| plugin.if_loaded());
            futures_util::future::join_all(loaded.map(|plugin| node.sandbox.shut_down(plugin))).await;
        }
        node.servers.close(|_, _| true).await;
        node.streams.hub.close();
        self.dispatcher.stop_chores();
        node.store().close().await;
        node.telemetry.flush().await;
    }
}

impl StoreObserver {
    fn dispatcher(&self) -> Option<Arc<Dispatcher>> {
        self.0.get()?.upgrade()
    }
}

impl Observer for StoreObserver {
    fn committed(&self, committed: &Arc<Committed>) {
        self.dispatcher().inspect(|dispatcher| dispatcher.on_commit(committed));
    }

    fn transacted(&self, commits: usize, time: Duration) {
        self.dispatcher().inspect(|dispatcher| dispatcher.node.telemetry.metrics.note_transaction(commits, time));
    }

    fn signalled(&self, signal: Signal) {
        self.dispatcher().inspect(|dispatcher| dispatcher.on_signal(signal));
    }
}
