//! A host's life: opening, and shutting down.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tidewell_core::*;
use tidewell_sandbox::Sandbox;
use tidewell_store::{Committed, Observer, Signal};
use tokio::sync::Notify;

use crate::catalog::Catalog;
use crate::config::Config;
use crate::rehearsal::Rehearsal;
use crate::shared::{Clock, Shared};
use crate::streams::{Hub, Peers};
use crate::telemetry::Telemetry;
use crate::users::{Caller, Callers};
use crate::work::{self, Courier, Dispatcher, Shutdown};
use crate::{Error, Location, Result, Storage, mcp};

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
    pub(crate) shared: Arc<Shared>,
    pub(crate) caller: Option<Arc<Caller>>,
}

/// The store opens before the host that hears from it is made.
#[derive(Default)]
struct StoreObserver(OnceLock<Weak<Shared>>);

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

        let worker = catalog.worker(&storage.store, scope != Scope::Nothing);
        let host = Arc::new(Shared {
            store: storage.store.clone(),
            telemetry: Telemetry::new(&config, world.is_none() && scope != Scope::Nothing)?,
            callers: Callers::default(),
            peers: Peers::default(),
            config_fault: Mutex::default(),
            catalog: RwLock::new(Arc::new(catalog)),
            hub: Hub::default(),
            servers: mcp::Pool::default(),
            dispatcher: Dispatcher::new(),

            lent_servers: Mutex::default(),
            courier: Courier::default(),
            attended: (scope != Scope::Everything).then(Mutex::default),
            work_prepared: Notify::new(),
            has_leftovers: Notify::new(),
            clearing: Default::default(),
            is_newly_configured: AtomicBool::new(true),
            worker: RwLock::new(Arc::new(worker)),
            chores: Mutex::default(),
            storage,
            sandbox,
            world,
            clock,
        });
        observer.0.get_or_init(|| Arc::downgrade(&host));
        if scope == Scope::Everything {
            host.plan_schedules().await;
        }
        work::start_chores(&host, config);
        Ok(Self { shared: host, caller: None })
    }

    /// Its tokens, plugins and backups.
    pub fn storage(&self) -> &Storage {
        &self.shared.storage
    }

    /// Fails if a new message would be refused now.
    pub async fn check_readiness(&self) -> Result<()> {
        self.check_ready()?;
        self.shared.dispatcher.admit(self.shared.catalog().limits.running_turns.get())?;
        Ok(self.shared.store.check().await?)
    }

    /// Whether it takes new work.
    pub fn is_ready(&self) -> bool {
        !self.shared.dispatcher.is_shutting_down()
    }

    /// Takes up the unfinished work of this session and its descendants, and goes on doing so.
    pub fn attend(&self, session: &SessionId) {
        if let Some(attended) = &self.shared.attended {
            attended.lock().insert(session.clone());
            self.shared.work_prepared.notify_one();
        }
    }

    /// Refuses new work, gives what is running the `drain` time to finish, and leaves the rest for the next start.
    pub async fn shut_down(&self) {
        let host = &self.shared;
        Arc::make_mut(&mut host.worker.write()).takes_work = false;
        let catalog = host.catalog();

        host.dispatcher.announce(Shutdown::Draining);
        let _ = tokio::time::timeout(catalog.timeouts.drain, host.dispatcher.idle()).await;
        host.dispatcher.announce(Shutdown::Halting);
        host.dispatcher.idle().await;
        if host.attended.is_none() {
            let loaded = catalog.plugins.values().filter_map(|plugin| plugin.if_loaded());
            futures_util::future::join_all(loaded.map(|plugin| host.sandbox.shut_down(plugin))).await;
        }
        host.servers.close(|_, _| true).await;
        host.hub.close();
        host.chores.lock().abort_all();
        host.store.close().await;
        host.telemetry.flush().await;
    }
}

impl StoreObserver {
    fn host(&self) -> Option<Arc<Shared>> {
        self.0.get()?.upgrade()
    }
}

impl Observer for StoreObserver {
    fn committed(&self, committed: &Arc<Committed>) {
        self.host().inspect(|host| host.on_commit(committed));
    }

    fn transacted(&self, commits: usize, time: Duration) {
        self.host().inspect(|host| host.telemetry.metrics.note_transaction(commits, time));
    }

    fn signalled(&self, signal: Signal) {
        if let Some(host) = self.host() {
            host.on_signal(signal);
        }
    }
}
