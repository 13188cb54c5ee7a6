//! The session log, journal and operation store, on SQLite or PostgreSQL.
//!
//! The store holds no session logic. A commit loads a session, lets [`tidewell_core::apply`] decide, and writes what
//! it says. One thread makes all of a process's commits, and those that arrive together share one transaction.

mod batch;
mod checkpointer;
mod error;
#[cfg(debug_assertions)]
mod faults;
mod format;
mod history;
mod operations;
mod postgres;
mod presence;
mod read;
mod records;
mod signal;
mod sql;
mod sqlite;
mod tables;
#[cfg(test)]
mod tests;
mod write;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use error::{Error, Result};
pub use operations::OperationFilter;
use parking_lot::Mutex;
pub use postgres::DatabaseUrl;
use postgres::{Member, Postgres};
use presence::Presence;
pub use read::{Reader, SessionFilter};
pub use records::Token;
pub use signal::{Observer, Passed, Signal};
use sql::{Access, Database};
use sqlite::Sqlite;
use tidewell_core::*;
use tokio::sync::{Semaphore, mpsc, oneshot};
use writer::{Job, Task};

/// SQLite's file, in a data directory or a backup.
pub const FILE_NAME: &str = "tidewell.db";
const READERS: usize = 4;
const WAITING_COMMITS: usize = 8192;

/// A command for a session.
pub struct Request {
    /// The session.
    pub session: SessionId,
    /// What to do to it.
    pub command: Arc<Command>,
    /// Who takes the work that it makes due.
    pub worker: Arc<Worker>,
    /// The time of day.
    pub now: Timestamp,
    /// The limits of the user who asks, if they have any.
    pub quota: Option<Quota>,
}

/// What holds for a user who is no admin.
#[derive(Clone, Debug)]
pub struct Quota {
    /// Only their own sessions exist for them.
    pub user: UserId,
    /// They cannot start a turn while this many of theirs run.
    pub running_turns: usize,
    /// They can only cancel or delete the sessions that they have with these.
    pub barred_agents: Vec<String>,
}

/// A command that is stored.
#[derive(Debug)]
pub struct Committed {
    /// What it did.
    pub applied: Applied,
    /// The session's history, if the command leased its turn and the history is short. The writer has those pages at
    /// hand, which spares the runner a read.
    pub history: Mutex<Option<History>>,
}

/// A database, as one process has it open.
pub struct Store {
    backend: Arc<Backend>,
    machine: MachineId,
    jobs: mpsc::Sender<Job>,
    writer: writer::Handle,
    presence: Arc<Presence>,
    readers: Arc<Mutex<Vec<Box<dyn Database>>>>,
    reader_slots: Arc<Semaphore>,
}

enum Backend {
    Sqlite(PathBuf),
    Postgres(Box<Member>),
}

impl Store {
    /// Opens the database at `url`, or else the one in `dir`, and brings it to the latest format. One that is damaged or
    /// newer is refused untouched. It blocks.
    ///
    /// This process's leases are void once it dies, or once it has not [renewed](Self::renew) them for `lease`.
    pub fn open(dir: &Path, url: Option<&DatabaseUrl>, lease: Duration, observer: Arc<dyn Observer>) -> Result<Self> {
        let presence = Presence::announce(&dir.join("workers"), lease)?;
        let (database, backend): (Box<dyn Database>, _) = match url {
            None => (
                Box::new(
                    Sqlite::writer(&dir.join(FILE_NAME), format::MIGRATIONS)?
                        .with_checkpointer(&dir.join(FILE_NAME))?,
                ),
                Backend::Sqlite(dir.join(FILE_NAME)),
            ),
            Some(url) => {
                let (writer, member) = Member::join(url, &presence, lease, observer.clone(), format::MIGRATIONS)?;
                (Box::new(writer), Backend::Postgres(Box::new(member)))
            }
        };
        let (jobs, inbox) = mpsc::channel(WAITING_COMMITS);
        Ok(Self {
            backend: Arc::new(backend),
            machine: presence::machine(dir)?,
            jobs,
            writer: writer::spawn(database, inbox, observer, lease)?,
            presence: Arc::new(presence),
            readers: Arc::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
        })
    }

    /// This process's name in leases.
    pub fn worker(&self) -> &WorkerId {
        self.presence.id()
    }

    /// The name of its data directory.
    pub fn machine(&self) -> &MachineId {
        &self.machine
    }

    /// Whether processes on other machines may have it open.
    pub fn is_shared(&self) -> bool {
        matches!(*self.backend, Backend::Postgres(_))
    }

    /// Renews all of this process's leases. With PostgreSQL the store does that itself.
    pub fn renew(&self) -> Result<()> {
        Ok(self.presence.renew()?)
    }

    /// The other workers that hold leases, each with whether those are void.
    pub async fn other_holders(&self) -> Result<Vec<(WorkerId, bool)>> {
        let (presence, is_shared) = (self.presence.clone(), self.is_shared());
        self.read(move |store| {
            let (holders, members) =
                (store.holders()?, is_shared.then(|| postgres::members(store.database)).transpose()?);
            let is_lost = |worker: &WorkerId| match &members {
                Some(members) => presence.has_died(worker) == Some(true) || !members.contains(worker),
                None => presence.has_died(worker) != Some(false) || presence.has_lapsed(worker),
            };
            let others = holders.into_iter().filter(|holder| holder != presence.id());
            Ok(others.map(|holder| (holder.clone(), is_lost(&holder))).collect())
        })
        .await
    }

    /// Sends a signal to other machines, if there can be any. It is dropped if too many wait.
    pub fn signal(&self, signal: Signal) {
        if let Backend::Postgres(member) = &*self.backend {
            member.signal(signal);
        }
    }

    /// Stores a new session.
    pub async fn create(&self, session: Session) -> Result<()> {
        self.submit(Task::Create(Box::new(session))).await.map(drop)
    }

    /// Applies a command and commits it. Dropping the future does not call the commit off.
    pub async fn commit(&self, request: Request) -> Result<Arc<Committed>> {
        Ok(self.submit(Task::Apply(request)).await?.into_iter().next().expect("an applied command has an outcome"))
    }

    /// Marks an operation as failed when its session cannot even be loaded.
    pub async fn set_aside(&self, operation: Operation, error: String) -> Result<()> {
        self.edit(None, move |database| operations::set_aside(database, &operation, &error)).await
    }

    async fn edit(
        &self,
        signal: Option<Signal>,
        edit: impl Fn(&dyn Database) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.submit(Task::Edit(Box::new(edit), signal)).await.map(drop)
    }

    async fn submit(&self, task: Task) -> Result<Vec<Arc<Committed>>> {
        if let (Backend::Postgres(member), false) = (&*self.backend, matches!(task, Task::Close)) {
            member.check_reachable()?;
        }
        let (reply, outcome) = oneshot::channel();
        self.jobs.send(Job { task, reply, contended: None }).await.map_err(|_| Error::closed())?;
        self.writer.wake();
        outcome.await.map_err(|_| Error::closed())?.map_err(Error::for_caller)
    }

    /// Reads from one snapshot of the database, off the async workers.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_as(None, query).await
    }

    /// The same, with only what belongs to `owner` if there is one.
    pub async fn read_as<T: Send + 'static>(
        &self,
        owner: Option<UserId>,
        query: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.reader_slots.clone().acquire_owned().await.map_err(|_| Error::closed())?;
        let (backend, readers) = (self.backend.clone(), self.readers.clone());
        let read = move || {
            let idle = readers.lock().pop();
            let database = idle.map_or_else(|| backend.reader(), Ok)?;
            let reader = Reader { database: &*database, owner: owner.as_ref().map(UserId::as_str) };
            let result = database.transaction(Access::Read, || query(&reader));
            readers.lock().push(database);
            drop(slot);
            result
        };
        let result = tokio::task::spawn_blocking(read).await.map_err(|_| Error::closed())?;
        result.map_err(Error::for_caller).inspect_err(|error| self.writer.note(error))
    }

    /// Whether it can be read, and is not known to be damaged.
    pub async fn check(&self) -> Result<()> {
        self.writer.damage().cloned().map_or(Ok(()), Err)?;
        self.read(|store| store.session_ids(None, 1).map(drop)).await
    }

    /// Checks every page of SQLite's file. A large one gets only a brief look when it is opened.
    pub async fn verify(&self) -> Result<()> {
        let Backend::Sqlite(path) = &*self.backend else { return Ok(()) };
        let _slot = self.reader_slots.acquire().await.map_err(|_| Error::closed())?;
        let (path, stopped) = (path.clone(), self.writer.stopped());
        let check = tokio::task::spawn_blocking(move || Sqlite::reader(&path)?.check_pages(stopped));
        check.await.map_err(|_| Error::closed())?.inspect_err(|error| self.writer.note(error))
    }

    /// Writes one snapshot of everything to a new SQLite file. Commits go on meanwhile.
    pub async fn copy_to(&self, file: PathBuf) -> Result<()> {
        self.read(move |store| {
            let copy: &dyn Database = &Sqlite::writer(&file, format::MIGRATIONS)?;
            copy.transaction(Access::Write, || tables::copy_all(store.database, copy))
        })
        .await
    }

    /// Fills a store that has no sessions from a SQLite file of the latest format, in one transaction.
    pub async fn fill_from(&self, file: PathBuf) -> Result<()> {
        let is_shared = self.is_shared();
        self.edit(Some(Signal::Anything), move |database| {
            if !Reader::new(database).session_ids(None, 1)?.is_empty() {
                return Err(Rejection::Conflict("the store has sessions already.".into()).into());
            }
            let source: &dyn Database = &Sqlite::reader(&file)?;
            database.execute("DELETE FROM tokens", &[])?;
            source.transaction(Access::Read, || tables::copy_all(source, database))?;
            if is_shared { postgres::skip_used_keys(database) } else { Ok(()) }
        })
        .await
    }

    /// Finishes the commits that were asked for, and closes the database.
    pub async fn close(&self) {
        // The last connection to close folds the write-ahead log into the file, which a reader cannot do.
        self.writer.stop_checks();
        let _all_idle = self.reader_slots.acquire_many(READERS as u32).await;
        self.readers.lock().clear();
        let member = if let Backend::Postgres(member) = &*self.backend { Some(member) } else { None };
        member.inspect(|member| member.stop_waiting());
        let _ = self.submit(Task::Close).await;
        if let Some(member) = member {
            member.leave().await;
        }
    }
}

impl Backend {
    fn reader(&self) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(Sqlite::reader(path)?),
            Self::Postgres(member) => Box::new(Postgres::new(member.link())?),
        })
    }
}
