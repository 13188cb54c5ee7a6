//! The thread that makes every commit. It never waits to fill a batch: a batch is whatever arrived during the last one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tidewell_core::*;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{Committed, Error, Observer, Result, open, write};

const MAX_BATCH: usize = 256;
/// SQLite cannot signal another process's commit, so the writer looks this often.
const FOREIGN_POLL: Duration = Duration::from_millis(50);

pub(crate) enum Task {
    Create(Box<Session>),
    Apply { session: SessionId, command: Arc<Command>, worker: Arc<Worker>, now: Timestamp },
    SetAside { operation: OperationId, error: String },
    Close,
}

type Outcome = Result<Vec<Arc<Committed>>>;

pub(crate) struct Job {
    pub(crate) task: Task,
    pub(crate) reply: oneshot::Sender<Outcome>,
}

pub(crate) struct Handle {
    thread: Thread,
    health: Arc<Health>,
    pub(crate) foreign_commits: watch::Receiver<()>,
}

#[derive(Default)]
struct Health {
    damage: OnceLock<Error>,
    stopped: AtomicBool,
}

struct Writer {
    connection: Connection,
    observer: Observer,
    health: Arc<Health>,
    foreign_commits: watch::Sender<()>,
    data_version: i64,
}

pub(crate) fn spawn(connection: Connection, inbox: mpsc::Receiver<Job>, observer: Observer) -> Result<Handle> {
    let (sender, foreign_commits) = watch::channel(());
    let (health, data_version) = (Arc::<Health>::default(), data_version(&connection)?);
    let writer = Writer { connection, observer, health: health.clone(), foreign_commits: sender, data_version };
    let thread = thread::Builder::new().name("store".into()).spawn(|| writer.run(inbox))?.thread().clone();
    Ok(Handle { thread, health, foreign_commits })
}

impl Handle {
    pub(crate) fn wake(&self) {
        self.thread.unpark();
    }

    /// Once any connection has met damage, nothing more is written.
    pub(crate) fn note(&self, error: &Error) {
        self.health.note(error);
    }

    pub(crate) fn stop_checks(&self) {
        self.health.stopped.store(true, Ordering::Relaxed);
    }

    pub(crate) fn stopped(&self) -> impl Fn() -> bool + use<> {
        let health = self.health.clone();
        move || health.stopped.load(Ordering::Relaxed)
    }
}

impl Health {
    fn note(&self, error: &Error) {
        if matches!(error, Error::Damaged(_)) && self.damage.set(error.clone()).is_ok() {
            tracing::error!("{error}");
        }
    }
}

impl Writer {
    fn run(mut self, mut inbox: mpsc::Receiver<Job>) {
        #[cfg(debug_assertions)]
        let max_batch = if crate::faults::forbids_batches() { 1 } else { MAX_BATCH };
        #[cfg(not(debug_assertions))]
        let max_batch = MAX_BATCH;

        let (mut batch, mut last_poll) = (Vec::new(), Instant::now());
        let closer = loop {
            match inbox.try_recv() {
                Ok(Job { task: Task::Close, reply }) => break Some(reply),
                Err(TryRecvError::Disconnected) => break None,
                Ok(job) => {
                    batch.push(job);
                    if batch.len() < max_batch {
                        continue;
                    }
                }
                Err(TryRecvError::Empty) if batch.is_empty() => thread::park_timeout(FOREIGN_POLL),
                Err(TryRecvError::Empty) => {}
            }
            self.commit(std::mem::take(&mut batch));
            if last_poll.elapsed() >= FOREIGN_POLL {
                last_poll = Instant::now();
                self.look_for_foreign_commits();
            }
        };
        self.commit(batch);
        let _ = open::spare_file(&self.connection, self.health.damage.get().is_some());
        drop(self.connection);
        drop(closer);
    }

    fn commit(&mut self, batch: Vec<Job>) {
        if batch.is_empty() {
            return;
        }
        match self.transact(&batch) {
            Ok(outcomes) => {
                for (job, outcome) in batch.into_iter().zip(outcomes) {
                    outcome.iter().flatten().for_each(&self.observer);
                    let _ = job.reply.send(outcome);
                }
            }
            // One bad write must not fail the others. Going again singly is cheaper than a savepoint for every job.
            Err(Error::BadRecord(_)) if batch.len() > 1 => batch.into_iter().for_each(|job| self.commit(vec![job])),
            Err(error) => {
                self.health.note(&error);
                for job in batch {
                    let _ = job.reply.send(Err(error.clone()));
                }
            }
        }
    }

    fn transact(&self, batch: &[Job]) -> Result<Vec<Outcome>> {
        if let Some(damage) = self.health.damage.get() {
            return Err(damage.clone());
        }
        self.execute("BEGIN IMMEDIATE")?;
        let outcomes = batch.iter().map(|job| match self.perform(&job.task) {
            // A rejection comes before any write, so there is nothing to undo.
            Err(error) if !matches!(error, Error::Rejected(_)) => Err(error),
            outcome => Ok(outcome),
        });
        let result = outcomes.collect::<Result<Vec<_>>>().and_then(|outcomes| {
            #[cfg(debug_assertions)]
            crate::faults::around_commit(|| self.execute("COMMIT"))?;
            #[cfg(not(debug_assertions))]
            self.execute("COMMIT")?;
            Ok(outcomes)
        });
        if !self.connection.is_autocommit() {
            self.execute("ROLLBACK")?;
        }
        result
    }

    fn perform(&self, task: &Task) -> Outcome {
        match task {
            Task::Apply { session, command, worker, now } => {
                return write::apply(&self.connection, session, command, worker, *now);
            }
            Task::Create(session) => write::create(&self.connection, session)?,
            Task::SetAside { operation, error } => write::set_aside(&self.connection, operation, error)?,
            Task::Close => {}
        }
        Ok(Vec::new())
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    fn look_for_foreign_commits(&mut self) {
        if let Ok(version) = data_version(&self.connection)
            && std::mem::replace(&mut self.data_version, version) != version
        {
            self.foreign_commits.send_replace(());
        }
    }
}

/// It changes only with other connections' commits.
fn data_version(connection: &Connection) -> Result<i64> {
    Ok(connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
}
