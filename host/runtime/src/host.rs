//! A host's life: opening, what its parts share, and shutting down.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, RwLock};
use tidewell_core::*;
use tidewell_sandbox::Sandbox;
use tidewell_store::{Committed, Store};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::catalog::{Agent, Catalog};
use crate::config::Config;
use crate::dispatch::{Dispatcher, Shutdown};
use crate::hub::Hub;
use crate::rehearsal::{Rehearsal, World};
use crate::tools::WORKSPACES_DIR;
use crate::webhooks::Courier;
use crate::{Error, Library, Result, mcp, rehearsal, reload, worker};

/// Where a host gets the time of day.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// How to open a [`Host`].
pub struct Options {
    /// Its agents, models and plugins.
    pub config: Config,
    /// Where it keeps everything. Several hosts may share one.
    pub data_dir: PathBuf,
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

/// A running host. Clones share it.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) store: Store,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) world: Option<Arc<dyn World>>,
    /// Why the config as it now stands is not the one in use.
    pub(crate) config_fault: Mutex<Option<String>>,
    pub(crate) hub: Hub,
    pub(crate) servers: mcp::Pool,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) data_dir: PathBuf,
    pub(crate) lent_servers: Mutex<HashMap<SessionId, Vec<Arc<mcp::Server>>>>,
    pub(crate) courier: Courier,
    pub(crate) clock: Clock,
    /// None for [`Scope::Everything`].
    pub(crate) attended: Option<Mutex<BTreeSet<SessionId>>>,
    /// Tells the operation worker to look again.
    pub(crate) work_prepared: Notify,
    /// Tells it to try at once what was put off.
    pub(crate) is_newly_configured: AtomicBool,
    catalog: RwLock<Arc<Catalog>>,
    worker: RwLock<Arc<Worker>>,
    chores: Mutex<JoinSet<()>>,
}

impl Options {
    /// The options of a server.
    pub fn new(config: Config, data_dir: impl Into<PathBuf>) -> Self {
        let (data_dir, clock) = (data_dir.into(), Arc::new(Timestamp::now));
        Self { config, data_dir, scope: Scope::Everything, clock, rehearsal: None }
    }
}

impl Host {
    /// Checks the config, loads its plugins, opens the store, and takes up unfinished work.
    pub async fn open(options: Options) -> Result<Self> {
        let Options { mut config, data_dir, scope, clock, rehearsal } = options;
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&data_dir);
        let data_dir = made.and_then(|()| data_dir.canonicalize()).map_err(|error| {
            Error::Unavailable(format!(
                "cannot use {} for data: {error}. Name another directory with --data.",
                data_dir.display()
            ))
        })?;

        let observed = Arc::new(OnceLock::<Weak<Shared>>::new());
        let (observer, dir, lease) = (observed.clone(), data_dir.clone(), config.file.timeouts.lease);
        let observe = move |committed: &Arc<Committed>| {
            observer.get().and_then(Weak::upgrade).inspect(|host| host.on_commit(committed));
        };
        let store = tokio::task::spawn_blocking(move || Store::open(&dir, lease, Box::new(observe)));
        let (sandbox, world) = match rehearsal {
            Some(Rehearsal { sandbox, world }) => (sandbox, Some(world)),
            None => {
                let sandbox = Sandbox::new(&cache_dir(&data_dir));
                (Arc::new(sandbox.map_err(|error| Error::Unavailable(error.to_string()))?), None)
            }
        };
        config.watched.add(Library::new(&data_dir).dir());
        let catalog = Catalog::build(&config, &sandbox, &data_dir).await?;
        let store = store.await.map_err(|error| Error::Unavailable(error.to_string()))??;

        let worker = catalog.worker(store.worker(), scope != Scope::Nothing);
        let host = Arc::new(Shared {
            store,
            sandbox,
            world,
            config_fault: Mutex::default(),
            catalog: RwLock::new(Arc::new(catalog)),
            hub: Hub::default(),
            servers: mcp::Pool::default(),
            dispatcher: Dispatcher::new(),
            data_dir,
            lent_servers: Mutex::default(),
            courier: Courier::default(),
            clock,
            attended: (scope != Scope::Everything).then(Mutex::default),
            work_prepared: Notify::new(),
            is_newly_configured: AtomicBool::new(true),
            worker: RwLock::new(Arc::new(worker)),
            chores: Mutex::default(),
        });
        observed.get_or_init(|| Arc::downgrade(&host));
        if scope == Scope::Everything {
            host.plan_schedules().await;
            host.chores.lock().spawn(reload::follow(host.clone(), config));
            host.chores.lock().spawn(host.clone().close_idle_servers());
        }
        worker::start(&host, &mut host.chores.lock());
        Ok(Self(host))
    }

    /// Whether it takes new work.
    pub fn is_ready(&self) -> bool {
        !self.0.dispatcher.is_shutting_down()
    }

    /// Takes up the unfinished work of this session and its descendants, and goes on doing so.
    pub fn attend(&self, session: &SessionId) {
        if let Some(attended) = &self.0.attended {
            attended.lock().insert(session.clone());
            self.0.work_prepared.notify_one();
        }
    }

    /// Refuses new work, gives what is running the `drain` time to finish, and leaves the rest for the next start.
    pub async fn shut_down(&self) {
        let host = &self.0;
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
        host.store.close().await;
        host.chores.lock().abort_all();
    }
}

/// Where a data directory keeps compiled plugins.
pub fn cache_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("cache")
}

impl Shared {
    /// The config as it is now.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    pub(crate) fn replace_catalog(&self, catalog: Catalog) {
        let mut worker = self.worker.write();
        *worker = Arc::new(catalog.worker(&worker.id, worker.takes_work));
        *self.catalog.write() = Arc::new(catalog);
        self.is_newly_configured.store(true, Ordering::SeqCst);
        self.work_prepared.notify_one();
    }

    async fn close_idle_servers(self: Arc<Self>) {
        loop {
            let limit = self.catalog().timeouts.mcp_idle;
            tokio::time::sleep(limit / 10).await;
            self.servers.close(|_, idle| idle >= limit).await;
        }
    }

    pub(crate) fn worker(&self) -> Arc<Worker> {
        self.worker.read().clone()
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub(crate) async fn commit(
        &self,
        session: &SessionId,
        command: impl Into<Arc<Command>>,
    ) -> tidewell_store::Result<Arc<Committed>> {
        let _clock_held = self.world.is_some().then(rehearsal::hold_clock);
        self.store.commit(session.clone(), command.into(), self.worker(), self.now()).await
    }

    /// That of a plain session, made now.
    pub(crate) fn profile(&self, agent: &str, workspace: PathBuf) -> Profile {
        let (agent, config, created) = (agent.into(), self.catalog().identity.clone(), self.now());
        Profile {
            agent,
            ancestors: Vec::new(),
            ledger: None,
            title: None,
            workspace,
            cwd: None,
            config,
            client_tools: Vec::new(),
            created,
        }
    }

    pub(crate) fn workspace_for(&self, agent: &Agent, session: &SessionId, cwd: Option<&PathBuf>) -> PathBuf {
        let given = agent.workspace.as_ref().or(cwd).filter(|_| !agent.is_scratch);
        given.cloned().unwrap_or_else(|| self.session_dir(WORKSPACES_DIR, session))
    }

    /// The directory that the host keeps for a session, of one kind: `workspaces` or `tmp`.
    pub(crate) fn session_dir(&self, kind: &str, session: &SessionId) -> PathBuf {
        self.data_dir.join(kind).join(session.as_str())
    }
}
