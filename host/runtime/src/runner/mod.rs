//! Runs one turn under one lease: it answers the harness's calls from the journal, and then for real.
//!
//! Work piles up in a [`Draft`], which is committed only when it must be: before an effect, before waiting with events
//! unpublished, and at the end. So a plain turn has a single checkpoint.

mod asking;
mod budget;
mod conversation;
mod delegate;
mod gate_calls;
mod gates;
mod history;
mod journal;
mod model;
mod policy;
mod recovery;
mod replay;
mod requirements;
mod rounds;
mod server_forms;
mod signals;
mod speech;
mod start;
mod tools;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
pub use journal::Divergence;
pub(crate) use journal::model_calls;
use journal::{Journal, Recorded};
pub use replay::TurnReplay;
pub(crate) use replay::replay;
use signals::Signals;
use tidewell_core::*;
use tidewell_sandbox::{HarnessRun, Step};
use tidewell_store::Committed;
use tokio::sync::watch;

use crate::catalog::{Agent, Catalog};
use crate::leases::Inbox;
use crate::node::Node;
use crate::rehearsal::{Cue, World};
use crate::telemetry::Place;

/// Why a runner stops.
#[derive(Debug)]
enum Halt {
    /// The turn is over.
    End(Result<(), Failure>),
    /// The lease is gone: the turn is parked, has ended, or is another worker's.
    Released,
    /// The host is shutting down. The turn goes on from its last checkpoint at the next start.
    Shutdown,
    /// The host cannot run it. The operation is tried again, and in the end set aside.
    Broken(String),
}

type Run<T> = Result<T, Halt>;

struct Runner {
    node: Arc<Node>,
    catalog: Arc<Catalog>,
    agent: Arc<Agent>,
    /// As it was when the lease was taken, but for the harness's state and the window.
    session: Session,
    turn: TurnId,
    lease: Lease,
    setup: Arc<Setup>,
    /// Those of the message that started the turn.
    settings: Option<Arc<Settings>>,
    /// The text of the message that started the turn.
    request: String,
    /// Stored history, and what the draft adds to it.
    history: History,
    /// The models that have given way to a fallback. They are not tried again while this runner lasts.
    models_down: Vec<String>,
    /// The call ids in use, once one is needed.
    call_ids: Option<HashSet<CallId>>,
    draft: Draft,
    journal: Journal,
    /// What the next checkpoint must make sure is stored.
    pins: Vec<Pin>,
    speech: speech::Speech,
    standing: requirements::Standing,
    signals: Signals,
}

pub(crate) async fn run(node: Arc<Node>, leased: Arc<Committed>, lease: Lease, inbox: watch::Receiver<Inbox>) {
    let session = leased.applied.session.id.clone();
    let running = AssertUnwindSafe(Box::pin(Runner::run(node.clone(), leased, lease.clone(), inbox))).catch_unwind();
    match running.await.unwrap_or_else(|_| Halt::Broken("the host panicked; its log has the details".into())) {
        Halt::End(_) | Halt::Released => {}
        Halt::Shutdown => node.release(&session, lease, None).await,
        Halt::Broken(error) => node.release(&session, lease, Some(error)).await,
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::End(Err(failure))
    }
}

impl From<tidewell_store::Error> for Halt {
    fn from(error: tidewell_store::Error) -> Self {
        match error {
            tidewell_store::Error::Rejected(_) => Self::Released,
            // The store's failure is not the operation's, so it spends no attempt.
            tidewell_store::Error::Unavailable(_) => Self::Shutdown,
            error => Self::Broken(error.to_string()),
        }
    }
}

impl Runner {
    async fn run(node: Arc<Node>, leased: Arc<Committed>, lease: Lease, inbox: watch::Receiver<Inbox>) -> Halt {
        let mut runner = match Self::load(node, leased, lease, inbox).await {
            Ok(runner) => runner,
            Err(halt) => return halt,
        };
        let driven = async {
            let harness = runner.start().await?;
            runner.drive(harness).await
        };
        let halt = match driven.await {
            Ok(result) => runner.finish(result, true).await.err().unwrap_or(Halt::Released),
            Err(Halt::End(result)) => runner.finish(result, false).await.err().unwrap_or(Halt::Released),
            Err(halt) => halt,
        };
        runner.void_speech();
        halt
    }

    async fn drive(&mut self, mut harness: HarnessRun) -> Run<Result<(), Failure>> {
        loop {
            harness.mute(self.journal.is_muting());
            let step = self.signals.compute(harness.next()).await?;
            if let Some(world) = self.node.world.clone().filter(|_| !self.journal.is_replaying()) {
                Box::pin(self.take_cue(&*world, &step)).await?;
            }
            match step {
                Step::Call(call) => harness.resume(self.answer(call).await?, self.journal.now()),
                Step::Done(result) => return Ok(result),
            }
        }
    }

    async fn take_cue(&mut self, world: &dyn World, step: &Step<HostCall, ()>) -> Run<()> {
        match world.harness_step(step) {
            Cue::Go => Ok(()),
            Cue::Cancel => Ok(self.node.commit(&self.session.id, Command::Cancel(None)).await.map(drop)?),
            Cue::Crash(downtime) => tokio::time::sleep(downtime).map(|()| Err(Halt::Shutdown)).await,
            Cue::Stop => Err(Failure::new(FailureCode::HarnessFailed, "the test stopped it").into()),
        }
    }

    /// Keys, grants and policy are never pinned, so each model call and tool call goes by the config as it is now.
    fn take_up_config(&mut self) {
        self.catalog = self.node.catalog();
        if let Some(agent) = self.node.agent_of(&self.session, &self.catalog) {
            self.agent = agent;
        }
    }

    async fn answer(&mut self, call: HostCall) -> Run<HostResult> {
        match call {
            // A cancelled turn is never replayed, so this needs no entry: it was false each time before.
            HostCall::Cancelled => return Ok(HostResult::Flag(self.signals.stop() == Some(Stop::Cancelled))),
            HostCall::Emit(text) => return self.emit(&text).await.map(|()| HostResult::Done),
            HostCall::EndMessage => return self.end_message().await.map(|()| HostResult::Done),
            HostCall::CallModel(ref request) if request.hidden => self.catch_up_speech().await?,
            HostCall::CallModel(_)
            | HostCall::CallTools(_)
            | HostCall::RecordToolCall { .. }
            | HostCall::Elicit { .. } => {
                self.end_message().await?;
            }
            _ => self.catch_up_speech().await?,
        }

        let fingerprint = self.journal.step(Fingerprint::of(&call), call.to_string());
        let result = match (self.journal.replay(fingerprint)?, call) {
            (Some(Recorded::Result(result)), _) => return Ok(result),
            (recorded, HostCall::CallTools(calls)) => {
                return Box::pin(self.call_tools(fingerprint, recorded, calls)).await;
            }
            (recorded, HostCall::ReadHistory { start, limit }) => {
                return Box::pin(self.read_history(fingerprint, recorded, start, limit)).await;
            }
            (recorded, HostCall::Elicit { message, schema, timeout_ms }) => {
                if recorded.is_some()
                    && let Some(Recorded::Result(result)) = self.journal.replay(fingerprint)?
                {
                    return Ok(result);
                }
                let form = recorded.is_none().then_some(asking::Form { message, schema, timeout_ms });
                Box::pin(self.elicit(fingerprint, form)).await?
            }
            (Some(_), _) => return Err(journal::diverged()),
            (None, HostCall::CallModel(request)) => {
                self.call_model(&request).await?.map(|reply| HostResult::Reply(Box::new(reply)))
            }
            (None, HostCall::TakeSteering { timeout_ms }) => {
                self.take_steering(Duration::from_millis(timeout_ms)).await?
            }
            (None, HostCall::Sleep { micros }) => {
                self.publish().await?;
                self.signals.sleep(Duration::from_micros(micros), |_| false).await?.map(|()| HostResult::Done)
            }
            (None, HostCall::RecordToolCall { call, output, failed }) => {
                Ok(self.record_tool_call(call, output, failed).await?)
            }
            (None, HostCall::ReportUsage(usage)) => {
                self.draft.charge(usage.priced(self.price()).into());
                Ok(HostResult::Done)
            }
            (None, HostCall::MeasureContext) => Ok(self.measure_context()),
            (None, HostCall::ReadSummary) => Ok(HostResult::Messages(self.history.summary.clone())),
            (None, HostCall::Compact { before, summary }) => {
                let result = self.compact(before, summary).unwrap_or_else(HostResult::Failed);
                self.record(fingerprint, Recorded::Result(result.clone()))?;
                return Box::pin(self.publish()).await.map(|()| result);
            }
            (None, HostCall::GetState(key)) => Ok(HostResult::Value(self.session.harness_state.get(&key).cloned())),
            (None, HostCall::SetState(key, value)) => self.set_state(key, value),
            (None, HostCall::Cancelled | HostCall::Emit(_) | HostCall::EndMessage) => unreachable!("answered above"),
        };
        let result = result.unwrap_or_else(HostResult::Failed);
        self.record(fingerprint, Recorded::Result(result.clone()))?;
        Ok(result)
    }

    async fn finish(&mut self, mut result: Result<(), Failure>, has_returned: bool) -> Run<()> {
        let (ending, step) = journal::ending(&result);
        if result.is_ok() && self.signals.stop().is_none() {
            result = match self.conclude().await {
                Ok(()) if self.journal.is_replaying() => Err(journal::divergence()),
                Ok(()) => Ok(()),
                Err(Halt::End(result)) => result,
                Err(halt) => return Err(halt),
            };
        }
        // Only so that a later replay can tell the harness's own ending from the host's.
        if has_returned && self.signals.stop().is_none() && !self.journal.is_replaying() {
            let _ = self.journal.record_step(ending, step, self.node.now(), Recorded::Returned);
        }
        self.keep_released_speech();
        self.pins.retain(|pin| pin.kind != PinKind::Build);
        self.commit(Then::Finish(result)).await
    }

    /// A model's last reply has been checked against the requirements already; a harness's own last words have not.
    async fn conclude(&mut self) -> Run<()> {
        if !self.standing.is_current && !self.journal.is_replaying() {
            self.check_requirements().await?;
            let mut judged = gates::Judged::default();
            self.add_requirements(&mut judged);
            self.record_decisions(judged.decisions);
        }
        self.end_message().await
    }

    fn place(&self) -> Place<'_> {
        Place { session: &self.session, turn: &self.turn }
    }

    fn record(&mut self, call: Fingerprint, what: Recorded) -> Run<()> {
        self.journal.record(call, self.node.now(), what)
    }

    /// Commits the draft if it holds events, so that they are not kept from clients while the turn waits or streams.
    async fn publish(&mut self) -> Run<()> {
        use Record::{Charge, History, Measured, State, Used};
        let is_public = |record: &Record| !matches!(record, State(..) | Used(_) | History(_) | Charge(_) | Measured(_));
        if self.draft.records.iter().any(is_public) { self.commit(Then::Continue).await } else { Ok(()) }
    }

    /// Fails with [`Halt::Released`] once the lease is gone, as it is after a park that took.
    async fn commit(&mut self, then: Then) -> Run<()> {
        self.draft.progress.worked_ms = self.signals.worked().as_millis() as u64;
        let checkpoint = Checkpoint {
            lease: self.lease.clone(),
            draft: Draft { progress: self.draft.progress.clone(), records: std::mem::take(&mut self.draft.records) },
            journal: self.journal.take_chunk(),
            pins: std::mem::take(&mut self.pins),
            then,
        };
        let committed = self.node.commit_patiently(&self.session.id, Command::Checkpoint(Box::new(checkpoint))).await?;
        self.session.last_seq = committed.applied.session.last_seq;
        self.signals.note_progress();
        if committed.applied.session.honours(&self.lease) { Ok(()) } else { Err(Halt::Released) }
    }

    /// Sends an event that is not stored.
    fn stream(&self, body: EventBody) {
        let (turn, epoch, after) = (self.turn.clone(), self.lease.epoch, self.session.last_seq);
        self.node.streams.publish_live(&self.session.id, Live { turn, epoch, after, body });
    }
}
