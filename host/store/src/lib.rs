//! The session log, journal and operation store, on SQLite.
//!
//! The store holds no session logic. A commit loads a session, lets [`tidewell_core::apply`] decide, and writes what
//! it says. One thread makes all of a process's commits, and those that arrive together share one `fsync`.

mod error;
#[cfg(debug_assertions)]
mod faults;
mod history;
mod open;
mod presence;
mod read;
mod write;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use error::{Error, Result};
use parking_lot::Mutex;
pub use read::{OperationFilter, Reader, SessionFilter};
use rusqlite::Connection;
use tidewell_core::*;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use writer::{Job, Task};

const READERS: usize = 4;
const WAITING_COMMITS: usize = 8192;

/// A command that is on disk.
#[derive(Debug)]
pub struct Committed {
    /// What it did.
    pub applied: Applied,
    /// The session's history, if the command leased its turn and the history is short. The writer has those pages at
    /// hand, which spares the runner a read.
    pub history: Mutex<Option<History>>,
}

/// Hears of each commit of this process, in order, on the writer's thread. It runs even if whoever asked for the
/// commit has gone, and must not block.
pub type Observer = Box<dyn Fn(&Arc<Committed>) + Send>;

/// A data directory's database.
pub struct Store {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    writer: writer::Handle,
    presence: presence::Presence,
    readers: Arc<Mutex<Vec<Connection>>>,
    reader_slots: Semaphore,
}

impl Store {
    /// Opens the database in `dir`, or makes it. One that is damaged or newer is refused untouched.
    ///
    /// This process's leases are void once it dies, or once it has not [renewed](Self::renew) them for `lease`.
    pub fn open(dir: &Path, lease: Duration, observer: Observer) -> Result<Self> {
        let path = dir.join("tidewell.db");
        let connection = open::writer(&path)?;
        let presence = presence::Presence::announce(&dir.join("workers"), lease)?;
        let (jobs, inbox) = mpsc::channel(WAITING_COMMITS);
        let writer = writer::spawn(connection, inbox, observer)?;
        Ok(Self { path, jobs, writer, presence, readers: Arc::default(), reader_slots: Semaphore::new(READERS) })
    }

    /// This process's name in leases.
    pub fn worker(&self) -> &WorkerId {
        self.presence.id()
    }

    /// Renews all of this process's leases.
    pub fn renew(&self) -> Result<()> {
        Ok(self.presence.renew()?)
    }

    /// Whether another worker's leases are void.
    pub fn is_lost(&self, worker: &WorkerId) -> bool {
        self.presence.is_lost(worker)
    }

    /// Changes soon after another process has committed.
    pub fn foreign_commits(&self) -> watch::Receiver<()> {
        self.writer.foreign_commits.clone()
    }

    /// Stores a new session.
    pub async fn create(&self, session: Session) -> Result<()> {
        self.submit(Task::Create(Box::new(session))).await.map(drop)
    }

    /// Applies a command and commits it. Dropping the future does not call the commit off.
    pub async fn commit(
        &self,
        session: SessionId,
        command: Arc<Command>,
        worker: Arc<Worker>,
        now: Timestamp,
    ) -> Result<Arc<Committed>> {
        let committed = self.submit(Task::Apply { session, command, worker, now }).await?;
        Ok(committed.into_iter().next().expect("an applied command has an outcome"))
    }

    /// Marks an operation as failed when its session cannot even be loaded.
    pub async fn set_aside(&self, operation: OperationId, error: String) -> Result<()> {
        self.submit(Task::SetAside { operation, error }).await.map(drop)
    }

    async fn submit(&self, task: Task) -> Result<Vec<Arc<Committed>>> {
        let (reply, outcome) = oneshot::channel();
        self.jobs.send(Job { task, reply }).await.map_err(|_| Error::closed())?;
        self.writer.wake();
        outcome.await.map_err(|_| Error::closed())?
    }

    /// Reads from one snapshot of the database, off the async workers.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _slot = self.reader_slots.acquire().await.map_err(|_| Error::closed())?;
        let (path, readers) = (self.path.clone(), self.readers.clone());
        let read = move || {
            let idle = readers.lock().pop();
            let mut connection = idle.map_or_else(|| open::reader(&path), Ok)?;
            let result = query(&Reader(&*connection.transaction()?));
            readers.lock().push(connection);
            result
        };
        let result = tokio::task::spawn_blocking(read).await.map_err(|_| Error::closed())?;
        result.inspect_err(|error| self.writer.note(error))
    }

    /// Checks every page. A large database gets only a brief look when it is opened, so a server does this after.
    pub async fn verify(&self) -> Result<()> {
        let _slot = self.reader_slots.acquire().await.map_err(|_| Error::closed())?;
        let (path, stopped) = (self.path.clone(), self.writer.stopped());
        let check = tokio::task::spawn_blocking(move || open::check_pages(&mut open::reader(&path)?, stopped));
        check.await.map_err(|_| Error::closed())?.inspect_err(|error| self.writer.note(error))
    }

    /// Finishes the commits that were asked for, and closes the database.
    pub async fn close(&self) {
        // The last connection to close folds the write-ahead log into the file, which a reader cannot do.
        self.writer.stop_checks();
        let _all_idle = self.reader_slots.acquire_many(READERS as u32).await;
        self.readers.lock().clear();
        let _ = self.submit(Task::Close).await;
    }
}
