//! What can cut a runner's waiting short: a stop, the idle watchdog, the turn's time limit, a lost lease, and shutdown.

use std::pin::{Pin, pin};
use std::time::Duration;

use tidewell_core::{Failure, FailureCode, Stop};
use tokio::sync::watch;
use tokio::time::{Instant, Sleep};

use super::{Halt, Run};
use crate::config::LONGEST_WAIT;
use crate::leases::{Inbox, Shutdown};

/// How long a cancelled harness has for its last words.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Signals {
    inbox: watch::Receiver<Inbox>,
    idle_limit: Duration,
    last_progress: Instant,
    grace_ends: Option<Instant>,
    started: Instant,
    /// How long the turn had run before this runner.
    worked_before: Duration,
    /// `max_turn_time`, and when it is up.
    time_limit: Option<(Duration, Instant)>,
    /// One timer, moved along: a new one for each delta would cost more than the delta.
    timer: Option<Pin<Box<Sleep>>>,
}

enum Raced<T> {
    Done(T),
    /// Something that [`Signals::check`] will find.
    News,
    Deadline,
}

pub(super) fn cancelled() -> Failure {
    Failure::new(FailureCode::Cancelled, "the turn was cancelled")
}

impl Signals {
    pub(super) fn new(inbox: watch::Receiver<Inbox>, idle_limit: Duration) -> Self {
        let (started, worked_before) = (Instant::now(), Duration::ZERO);
        Self {
            inbox,
            idle_limit,
            last_progress: started,
            grace_ends: None,
            started,
            worked_before,
            time_limit: None,
            timer: None,
        }
    }

    pub(super) fn limit_time(&mut self, worked_before: Duration, limit: Option<Duration>) {
        self.worked_before = worked_before;
        self.time_limit = limit.map(|limit| (limit, self.started + limit.saturating_sub(worked_before)));
    }

    /// How long the turn has run.
    pub(super) fn worked(&self) -> Duration {
        self.worked_before + self.started.elapsed()
    }

    pub(super) fn inbox(&self) -> watch::Ref<'_, Inbox> {
        self.inbox.borrow()
    }

    /// Ready once a running tool must be stopped.
    pub(super) fn cancelled(&self) -> impl Future<Output = ()> + use<> {
        let (mut inbox, time_is_up) = (self.inbox.clone(), self.time_is_up());
        let must_stop =
            |inbox: &Inbox| inbox.stop == Some(Stop::Cancelled) || inbox.shutdown == Some(Shutdown::Halting);
        // The inbox closes when the lease is lost, which ends this wait too.
        async move {
            tokio::select! {
                _ = inbox.wait_for(must_stop) => {}
                () = time_is_up => {}
            }
        }
    }

    fn time_is_up(&self) -> impl Future<Output = ()> + use<> {
        let limit = self.time_limit;
        async move {
            match limit {
                Some((_, due)) => Box::pin(tokio::time::sleep_until(due)).await,
                None => std::future::pending().await,
            }
        }
    }

    pub(super) fn stop(&self) -> Option<Stop> {
        self.inbox().stop
    }

    pub(super) fn note_progress(&mut self) {
        self.last_progress = Instant::now();
    }

    /// Lets a guest compute. After a cancel it has only the grace left.
    pub(super) async fn compute<T>(&mut self, work: impl Future<Output = T>) -> Run<T> {
        let mut work = pin!(work);
        loop {
            let deadline = match self.check()? {
                Some(Stop::Declined) => return Err(Halt::End(Ok(()))),
                Some(Stop::Cancelled) => *self.grace_ends.get_or_insert_with(|| Instant::now() + GRACE),
                None => self.idle_deadline(),
            };
            match self.race(&mut work, Some(deadline)).await {
                Raced::Done(output) => return Ok(output),
                Raced::Deadline => return Err(self.idle()),
                Raced::News => {}
            }
        }
    }

    /// Waits for the host itself, for a slot or a compile. That is not the turn being idle.
    pub(super) async fn queue<T>(&mut self, work: impl Future<Output = T>) -> Run<T> {
        let mut work = pin!(work);
        loop {
            let stop = self.check()?;
            match self.race(&mut work, stop.map(|_| Instant::now())).await {
                Raced::Done(output) => {
                    self.note_progress();
                    return Ok(output);
                }
                Raced::Deadline => return Err(Halt::End(Ok(()))),
                Raced::News => {}
            }
        }
    }

    /// Waits on behalf of a host call, until `limit` at most (None). A cancel fails the call.
    pub(super) async fn wait<T>(
        &mut self,
        work: impl Future<Output = T>,
        limit: Instant,
        ends_early: impl Fn(&Inbox) -> bool,
    ) -> Run<Result<Option<T>, Failure>> {
        let mut work = pin!(work);
        loop {
            if self.check()?.is_some() {
                return Ok(Err(cancelled()));
            } else if ends_early(&self.inbox()) {
                return Ok(Ok(None));
            }
            let idle_deadline = self.idle_deadline();
            match self.race(&mut work, Some(limit.min(idle_deadline))).await {
                Raced::Done(output) => return Ok(Ok(Some(output))),
                Raced::Deadline if limit <= idle_deadline => return Ok(Ok(None)),
                Raced::Deadline => return Err(self.idle()),
                Raced::News => {}
            }
        }
    }

    pub(super) async fn sleep(
        &mut self,
        time: Duration,
        ends_early: impl Fn(&Inbox) -> bool,
    ) -> Run<Result<(), Failure>> {
        let limit = Instant::now() + time.min(LONGEST_WAIT);
        let slept = self.wait(std::future::pending::<()>(), limit, |inbox| time.is_zero() || ends_early(inbox)).await?;
        Ok(slept.map(drop))
    }

    /// Waits for a tool, which has its own timeout, or else (None) for news in the inbox.
    pub(super) async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Run<Option<T>> {
        let raced = self.race(&mut pin!(work), None).await;
        self.note_progress();
        match raced {
            Raced::Done(output) => Ok(Some(output)),
            Raced::News | Raced::Deadline => self.check().map(|_| None),
        }
    }

    /// Marks the inbox as read.
    pub(super) fn check(&mut self) -> Run<Option<Stop>> {
        let overdue = self.time_limit.filter(|(_, due)| Instant::now() >= *due);
        match *self.inbox.borrow_and_update() {
            Inbox { lease_lost: true, .. } => Err(Halt::Released),
            Inbox { shutdown: Some(Shutdown::Halting), .. } => Err(Halt::Shutdown),
            Inbox { stop: None, .. } if let Some((limit, _)) = overdue => {
                let message = format!("the turn ran for {limit:?}. To allow more, raise the agent's max_turn_time.");
                Err(Failure::new(FailureCode::TurnTimeLimit, message).into())
            }
            Inbox { stop, .. } => Ok(stop),
        }
    }

    fn idle_deadline(&self) -> Instant {
        self.last_progress + self.idle_limit
    }

    fn idle(&self) -> Halt {
        let message = format!(
            "the turn made no progress for {:?}. Check its model and harness, or raise timeouts.turn_idle.",
            self.idle_limit
        );
        Failure::new(FailureCode::TurnIdle, message).into()
    }

    async fn race<T>(&mut self, work: &mut Pin<&mut impl Future<Output = T>>, deadline: Option<Instant>) -> Raced<T> {
        // A turn that is stopping already has a shorter limit.
        let due = self.time_limit.filter(|_| self.stop().is_none()).map(|(_, due)| due);
        let is_due_first = due.is_some_and(|due| deadline.is_none_or(|deadline| due < deadline));
        let timer = async {
            let Some(deadline) = (if is_due_first { due } else { deadline }) else {
                return std::future::pending().await;
            };
            let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(deadline)));
            timer.as_mut().reset(deadline);
            timer.await
        };
        tokio::select! {
            biased;
            output = work => Raced::Done(output),
            Ok(()) = self.inbox.changed() => Raced::News,
            () = timer => if is_due_first { Raced::News } else { Raced::Deadline },
        }
    }
}
