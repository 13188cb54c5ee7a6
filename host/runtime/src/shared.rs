//! What a host's parts share, and the few things that all of them do with it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use tidewell_core::*;
use tidewell_sandbox::Sandbox;
use tidewell_store::Store;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::catalog::{Agent, Catalog};
use crate::rehearsal::World;
use crate::storage::WORKSPACES_DIR;
use crate::streams::{Hub, Peers};
use crate::telemetry::Telemetry;
use crate::users::Callers;
use crate::work::{Courier, Dispatcher};
use crate::{Storage, mcp};

/// Where a host gets the time of day.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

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
    pub(crate) catalog: RwLock<Arc<Catalog>>,
    pub(crate) worker: RwLock<Arc<Worker>>,
    pub(crate) chores: Mutex<JoinSet<()>>,
}

impl Shared {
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

    pub(crate) fn worker(&self) -> Arc<Worker> {
        self.worker.read().clone()
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// That of a plain session, made here and now.
    pub(crate) fn profile(&self, agent: &str, owner: UserId, workspace: PathBuf) -> Profile {
        let catalog = self.catalog();
        let is_local = catalog.agents.get(agent).is_some_and(|agent| agent.uses_workspace(&catalog.agents));
        Profile {
            agent: agent.into(),
            owner,
            ancestors: Vec::new(),
            fired_by: None,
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

    pub(crate) fn data_dir(&self) -> &Path {
        &self.storage.location.data_dir
    }

    /// The directory that the host keeps for a session, of one kind: `workspaces` or `tmp`.
    pub(crate) fn session_dir(&self, kind: &str, session: &SessionId) -> PathBuf {
        self.data_dir().join(kind).join(session.as_str())
    }
}

/// Ids rise even within a millisecond, so that sessions list in the order that they were made.
pub(crate) fn new_session_id() -> SessionId {
    static IDS: Mutex<ulid::Generator> = Mutex::new(ulid::Generator::new());
    SessionId::new(&IDS.lock().generate().unwrap_or_else(|_| ulid::Ulid::new()).to_string().to_lowercase())
}
