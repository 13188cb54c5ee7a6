//! The thread that makes every commit. A batch is whatever arrived during the last one, and only a busy writer waits for more.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tidewell_core::*;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};

use crate::batch::Batch;
use crate::sql::{Access, Database};
use crate::{Committed, Error, Observer, Request, Result, Signal, write};

const MAX_BATCH: usize = 256;
/// After a batch of this many, more are on their way. A pause lets them share one sync and many pages, which takes a fifth
/// off the CPU of a turn.
const BUSY_BATCH: usize = 6;
const GATHERING: Duration = Duration::from_millis(1);
/// SQLite cannot signal another process's commit, so the writer looks this often.
pub(crate) const FOREIGN_POLL: Duration = Duration::from_millis(50);
const REST_AFTER: Duration = Duration::from_secs(1);
/// How soon a command is tried again whose session another process has locked, at first and at most.
const CONTENDED_DELAY: [Duration; 2] = [Duration::from_micros(500), Duration::from_millis(100)];

/// It may be run again, if its transaction is.
pub(crate) type Edit = Box<dyn Fn(&dyn Database) -> Result<()> + Send>;

pub(crate) enum Task {
    Create(Box<Session>),
    Apply(Request),
    /// A change to anything but a session, with what other processes are to hear of it.
    Edit(Edit, Option<Signal>),
    Close,
}

type Outcome = Result<Vec<Arc<Committed>>>;

pub(crate) struct Job {
    pub(crate) task: Task,
    pub(crate) reply: oneshot::Sender<Outcome>,
    /// Since when it has found its session locked.
    pub(crate) contended: Option<Instant>,
}

pub(crate) struct Handle {
    thread: Thread,
    health: Arc<Health>,
}

#[derive(Default)]
struct Health {
    damage: OnceLock<Error>,
    stopped: AtomicBool,
}

struct Writer {
    database: Box<dyn Database>,
    observer: Arc<dyn Observer>,
    health: Arc<Health>,
    /// How long a frozen process can keep a lock.
    lease: Duration,
    /// With when each is to be tried again.
    deferred: Vec<(Instant, Job)>,
    needs_scrub: bool,
}

pub(crate) fn spawn(
    database: Box<dyn Database>,
    inbox: mpsc::Receiver<Job>,
    observer: Arc<dyn Observer>,
    lease: Duration,
) -> Result<Handle> {
    let health = Arc::<Health>::default();
    let writer = Writer { database, observer, health: health.clone(), lease, deferred: Vec::new(), needs_scrub: false };
    let thread = thread::Builder::new().name("store".into()).spawn(|| writer.run(inbox))?.thread().clone();
    Ok(Handle { thread, health })
}

impl Handle {
    pub(crate) fn wake(&self) {
        self.thread.unpark();
    }

    /// Once any connection has met damage, nothing more is written.
    pub(crate) fn note(&self, error: &Error) {
        self.health.note(error);
    }

    pub(crate) fn damage(&self) -> Option<&Error> {
        self.health.damage.get()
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

        let (mut last_poll, mut closer, mut is_open) = (Instant::now(), None, true);
        let mut last_commit = None;
        while is_open {
            let now = Instant::now();
            let mut batch: Vec<_> = self.deferred.extract_if(.., |(due, _)| *due <= now).map(|(_, job)| job).collect();
            while is_open && batch.len() < max_batch {
                match inbox.try_recv() {
                    Ok(Job { task: Task::Close, reply, .. }) => (closer, is_open) = (Some(reply), false),
                    Ok(job) => batch.push(job),
                    Err(TryRecvError::Disconnected) => is_open = false,
                    Err(TryRecvError::Empty) => break,
                }
            }
            if !batch.is_empty() {
                let is_busy = (BUSY_BATCH..max_batch).contains(&batch.len());
                self.commit(batch);
                last_commit = Some(now);
                if is_busy {
                    thread::sleep(GATHERING);
                }
            } else if is_open {
                thread::park_timeout(self.deferred.iter().map(|(due, _)| *due - now).fold(FOREIGN_POLL, Duration::min));
            }
            if last_poll.elapsed() >= FOREIGN_POLL {
                last_poll = Instant::now();
                self.needs_scrub = self.needs_scrub && !self.database.scrub();
                last_commit.take_if(|time| time.elapsed() >= REST_AFTER).inspect(|_| self.database.rest());
                if self.database.has_foreign_commits() {
                    self.observer.signalled(Signal::Anything);
                }
            }
        }
        self.health.damage.get().inspect(|_| self.database.spare());
        drop(self);
        drop(closer);
    }

    fn commit(&mut self, batch: Vec<Job>) {
        let started = Instant::now();
        let outcomes = match self.transact(&batch).inspect_err(|_| self.database.rollback()) {
            Ok(outcomes) => outcomes,
            // One bad write must not fail the others. Going again singly is cheaper than a savepoint for every job.
            Err(Error::BadRecord(_) | Error::Contended) if batch.len() > 1 => {
                return batch.into_iter().for_each(|job| self.commit(vec![job]));
            }
            Err(error) => {
                self.health.note(&error);
                vec![Err(error); batch.len()]
            }
        };
        self.observer.transacted(outcomes.iter().flatten().count(), started.elapsed());
        if outcomes.iter().flatten().flatten().any(|committed| committed.applied.changes.deleted) {
            self.needs_scrub = !self.database.scrub();
        }
        for (mut job, outcome) in batch.into_iter().zip(outcomes) {
            if let Err(Error::Contended) = outcome
                && let waited = job.contended.get_or_insert(started).elapsed()
                && waited < self.lease * 2
            {
                let delay =
                    (waited / 4).clamp(CONTENDED_DELAY[0], CONTENDED_DELAY[1]).mul_f32(0.5 + rand::random::<f32>());
                self.deferred.push((Instant::now() + delay, job));
                continue;
            }
            outcome.iter().flatten().for_each(|committed| self.observer.committed(committed));
            let _ = job.reply.send(outcome);
        }
    }

    fn transact(&self, jobs: &[Job]) -> Result<Vec<Outcome>> {
        if let Some(damage) = self.health.damage.get() {
            return Err(damage.clone());
        }
        let (database, mut signals) = (&*self.database, Vec::new());
        database.begin(Access::Write)?;
        let requests =
            jobs.iter().filter_map(|job| if let Task::Apply(it) = &job.task { Some(&it.session) } else { None });
        let mut batch = Batch::open(database, &requests.collect::<Vec<_>>())?;
        let perform = |job: &Job| match &job.task {
            Task::Apply(request) => batch.apply(request),
            Task::Create(session) => write::create(database, session).map(|_| Ok(Vec::new())),
            Task::Edit(edit, signal) => {
                edit(database).map(|()| signals.extend(signal.clone())).map(|()| Ok(Vec::new()))
            }
            Task::Close => Ok(Ok(Vec::new())),
        };
        let outcomes = jobs.iter().map(perform).collect::<Result<Vec<_>>>()?;
        batch.finish()?;

        let applied = || outcomes.iter().flatten().flatten().map(|it| &it.applied).filter(|applied| !applied.repeated);
        signals.push(Signal::Sessions(applied().map(|applied| applied.session.id.clone()).collect()));
        signals.extend(applied().any(|applied| applied.changes.leaves_work()).then_some(Signal::Work));
        #[cfg(debug_assertions)]
        crate::faults::around_commit(|| database.commit(&signals))?;
        #[cfg(not(debug_assertions))]
        database.commit(&signals)?;
        Ok(outcomes)
    }
}
