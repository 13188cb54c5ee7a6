//! One process's store, config, sandbox and streams: all that a turn needs in order to run.

mod commits;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use commits::STORE_RETRY;
use parking_lot::{Mutex, RwLock};
use tidewell_core::*;
use tidewell_sandbox::Sandbox;
use tidewell_store::Store;

use crate::catalog::{Agent, Catalog};
use crate::leases::Leases;
use crate::mcp;
use crate::rehearsal::World;
use crate::storage::{Storage, TMP_DIR, WORKSPACES_DIR};
use crate::streams::Streams;
use crate::telemetry::Telemetry;
use crate::tools::ToolContext;

/// Where a host gets the time of day.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub(crate) struct Node {
    pub(crate) storage: Storage,
    pub(crate) telemetry: Telemetry,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) world: Option<Arc<dyn World>>,
    pub(crate) streams: Streams,
    pub(crate) leases: Leases,
    pub(crate) servers: Arc<mcp::Pool>,
    pub(crate) lent_servers: Mutex<HashMap<SessionId, Vec<Arc<mcp::Server>>>>,
    clock: Clock,
    catalog: RwLock<Arc<Catalog>>,
    worker: RwLock<Arc<Worker>>,
}

impl Node {
    pub(crate) fn new(
        storage: Storage,
        catalog: Catalog,
        sandbox: Arc<Sandbox>,
        telemetry: Telemetry,
        world: Option<Arc<dyn World>>,
        clock: Clock,
        takes_work: bool,
    ) -> Self {
        Self {
            streams: Streams::new(storage.store.clone()),
            leases: Leases::new(),
            servers: Arc::default(),
            lent_servers: Mutex::default(),
            worker: RwLock::new(Arc::new(catalog.worker(&storage.store, takes_work))),
            catalog: RwLock::new(Arc::new(catalog)),
            storage,
            telemetry,
            sandbox,
            world,
            clock,
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.storage.store
    }

    /// The config as it is now.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    pub(crate) fn replace_catalog(&self, catalog: Catalog) {
        let mut worker = self.worker.write();
        *worker = Arc::new(catalog.worker(self.store(), worker.takes_work));
        *self.catalog.write() = Arc::new(catalog);
    }

    pub(crate) fn stop_taking_work(&self) {
        Arc::make_mut(&mut self.worker.write()).takes_work = false;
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
            machine: is_local.then(|| self.store().machine().clone()),
            cwd: None,
            config: catalog.identity.clone(),
            client_tools: Vec::new(),
            created: self.now(),
        }
    }

    /// A session's agent, with the servers that are lent to it.
    pub(crate) fn agent_of(&self, session: &Session, catalog: &Catalog) -> Option<Arc<Agent>> {
        let agent = catalog.agents.get(&session.profile.agent)?;
        let lent = self.lent_servers.lock().get(&session.id).cloned();
        Some(lent.map_or(agent.clone(), |lent| {
            let mut agent = Agent::clone(agent);
            agent.servers.extend(lent.into_iter().map(|server| (server, vec!["*".into()])));
            Arc::new(agent)
        }))
    }

    pub(crate) fn tool_context(&self, agent: &Agent, session: &SessionId, workspace: &Path) -> ToolContext {
        ToolContext {
            session: session.clone(),
            workspace: workspace.into(),
            tmp: self.session_dir(TMP_DIR, session),
            agent: agent.name.clone(),
            exec: agent.exec.clone(),
            protected: self.catalog().protected.clone(),
            world: self.world.clone(),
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
    SessionId::new(&IDS.lock().generate().unwrap_or_else(|_| ulid::Ulid::generate()).to_string().to_lowercase())
}
