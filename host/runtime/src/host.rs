//! A host's life: opening, what its parts share, and shutting down.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tidewell_core::*;
use tidewell_sandbox::Sandbox;
use tidewell_store::{Committed, Observer, Quota, Request, Signal, Store};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::catalog::{Agent, Catalog};
use crate::config::Config;
use crate::dispatch::{Dispatcher, Shutdown};
use crate::hub::Hub;
use crate::peers::Peers;
use crate::rehearsal::{Rehearsal, World};
use crate::telemetry::Telemetry;
use crate::tools::WORKSPACES_DIR;
use crate::users::{Caller, Callers};
use crate::webhooks::Courier;
use crate::{Error, Location, Result, Storage, deletion, mcp, peers, rehearsal, reload, users, worker};

/// Where a host gets the time of day.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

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
pub struct Host(pub(crate) Arc<Shared>, pub(crate) Option<Arc<Caller>>);

/// The store opens before the host that hears from it is made.
#[derive(Default)]
struct Ear(OnceLock<Weak<Shared>>);

pub(crate) struct Shared {
    pub(crate) storage: Storage,
    pub(crate) store: Arc<Store>,
    pub(crate) callers: Callers,
    pub(crate) peers: Peers,
    pub(crate) telemetry: Telemetry,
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
    pub(crate) has_leftovers: Notify,
    /// Whoever deletes a session waits until its leftovers are gone, even if a chore got to them first.
    pub(crate) clearing: tokio::sync::Mutex<()>,
    /// Tells the worker to try at once what was put off.
    pub(crate) is_newly_configured: AtomicBool,
    catalog: RwLock<Arc<Catalog>>,
    worker: RwLock<Arc<Worker>>,
    chores: Mutex<JoinSet<()>>,
}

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
        let (location, ear) = (location.prepare()?, Arc::<Ear>::default());
        let opening = Storage::start_opening(location.clone(), config.file.timeouts.lease, ear.clone());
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
            data_dir: location.data_dir,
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
        ear.0.get_or_init(|| Arc::downgrade(&host));
        if scope == Scope::Everything {
            host.plan_schedules().await;
        }
        host.start_chores(scope, config);
        Ok(Self(host, None))
    }

    /// Its tokens, plugins and backups.
    pub fn storage(&self) -> &Storage {
        &self.0.storage
    }

    /// Fails if a new message would be refused now.
    pub async fn check_readiness(&self) -> Result<()> {
        self.check_ready()?;
        self.0.dispatcher.admit(self.0.catalog().limits.running_turns.get())?;
        Ok(self.0.store.check().await?)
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
        host.chores.lock().abort_all();
        host.store.close().await;
        host.telemetry.flush().await;
    }
}

impl Ear {
    fn host(&self) -> Option<Arc<Shared>> {
        self.0.get()?.upgrade()
    }
}

impl Observer for Ear {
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

impl Shared {
    fn start_chores(self: &Arc<Self>, scope: Scope, config: Config) {
        let mut chores = self.chores.lock();
        if scope == Scope::Everything {
            chores.spawn(reload::follow(self.clone(), config));
            chores.spawn(self.clone().close_idle_servers());
            chores.spawn(peers::follow_plugins(self.clone()));
            chores.spawn(deletion::enforce_retention(self.clone()));
        }
        chores.spawn(peers::follow_sessions(self.clone()));
        chores.spawn(users::watch_revocations(self.clone()));
        chores.spawn(deletion::follow_leftovers(self.clone()));
        worker::start(self, &mut chores);
    }

    /// The config as it is now.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    pub(crate) fn replace_catalog(&self, catalog: Catalog) {
        let mut worker = self.worker.write();
        *worker = Arc::new(catalog.worker(&self.store, worker.takes_work));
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
        self.commit_within(None, session, command.into()).await
    }

    pub(crate) async fn commit_within(
        &self,
        quota: Option<Quota>,
        session: &SessionId,
        command: Arc<Command>,
    ) -> tidewell_store::Result<Arc<Committed>> {
        let _clock_held = self.world.is_some().then(rehearsal::hold_clock);
        self.store
            .commit(Request { session: session.clone(), command, worker: self.worker(), now: self.now(), quota })
            .await
    }

    /// That of a plain session, made here and now.
    pub(crate) fn profile(&self, agent: &str, owner: UserId, workspace: PathBuf) -> Profile {
        let catalog = self.catalog();
        let is_local = catalog.agents.get(agent).is_some_and(|agent| agent.uses_workspace(&catalog.agents));
        Profile {
            agent: agent.into(),
            owner,
            ancestors: Vec::new(),
            ledger: None,
            title: None,
            workspace,
            machine: is_local.then(|| self.store.machine().clone()),
            cwd: None,
            config: catalog.identity.clone(),
            client_tools: Vec::new(),
            created: self.now(),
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
