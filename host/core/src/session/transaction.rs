//! Applies a command, and collects what the store must write for it.

use std::sync::Arc;

use crate::*;

/// The outcome of a command.
#[derive(Clone, Debug)]
pub struct Applied {
    /// The session afterwards.
    pub session: Session,
    /// What to write with it.
    pub changes: Changes,
    /// The message that a [`Command::Submit`] sent, now or the first time.
    pub message: Option<Queued>,
    /// Whether the same command had been applied before, so that nothing changed.
    pub repeated: bool,
}

/// What a command adds to the store, beside the session's new state.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// New events, in order.
    pub events: Vec<Arc<Event>>,
    /// New entries at the end of history, each with the `seq` of the latest event when it was made.
    pub history: Vec<(u64, HistoryEntry)>,
    /// New compactions, each with the `seq` of its event.
    pub compactions: Vec<(u64, Compaction)>,
    /// The keys of the harness's state that were set or removed, in order.
    pub harness_state: Vec<(String, Option<String>)>,
    /// A new chunk of a turn's journal, with its position.
    pub journal: Option<(TurnId, u32, Arc<str>)>,
    /// Bytes to keep.
    pub pins: Vec<Pin>,
    /// Bytes that this session no longer needs.
    pub unpinned: Vec<Digest>,
    /// The turns that ended.
    pub ended: Vec<Turn>,
    /// New receipts, each with the `seq` of its call's result.
    pub receipts: Vec<(u64, Receipt)>,
    /// The requests that it carried out.
    pub seen_requests: Vec<SeenRequest>,
    /// The operations that changed, as they now are.
    pub operations: Vec<Operation>,
    /// Commands for other sessions, which the store applies in order in this same transaction. One whose session is
    /// gone is dropped.
    pub relays: Vec<(SessionId, Command)>,
    /// The epoch from before the command. Leases with a higher one are new.
    earlier_epoch: u64,
    /// Whether the set of open elicitations changed.
    pub elicitations: bool,
    /// Whether the session is to be removed.
    pub deleted: bool,
}

/// An entry of history. What an event already holds is not stored twice.
#[derive(Clone, Debug, PartialEq)]
pub enum HistoryEntry {
    /// The message itself.
    Message(Message),
    /// The `seq` of an event that [stands for](EventBody::into_message) the message.
    Event(u64),
}

/// The record that a request was carried out, which makes it safe to repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct SeenRequest {
    /// Names the request within its session.
    pub key: String,
    /// Of the request's content.
    pub fingerprint: Fingerprint,
    /// The event that it made.
    pub seq: u64,
}

impl Changes {
    /// Whether there is now something for a worker to take up.
    pub fn leaves_work(&self) -> bool {
        self.deleted || self.operations.iter().any(|operation| operation.status == OperationStatus::Prepared)
    }

    /// The operations that the command leased to its worker, which must now do them.
    pub fn leased(&self) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(|it| it.status == OperationStatus::Leased && it.epoch > self.earlier_epoch)
    }
}

impl Applied {
    /// Whether it set a turn going, afresh or from where it was parked.
    pub fn starts_run(&self) -> bool {
        let is_new = |run: &Operation| run.epoch == 0 || run.epoch > self.changes.earlier_epoch;
        self.changes.ended.is_empty()
            && self.session.run().is_some_and(|run| is_new(run) && self.changes.operations.contains(run))
    }
}

impl SeenRequest {
    pub(super) fn message_key(id: &MessageId) -> String {
        format!("message:{id}")
    }

    pub(super) fn answer_key(id: &ElicitationId) -> String {
        format!("answer:{id}")
    }
}

pub(super) struct Transaction<'a> {
    pub(super) session: Session,
    pub(super) changes: Changes,
    pub(super) worker: &'a Worker,
    pub(super) now: Timestamp,
    pub(super) message: Option<Queued>,
    pub(super) repeated: bool,
}

/// Decides what `command` does to `session`. `seen` is what the store holds under [`Command::request_key`].
///
/// Work that the command makes due is leased to `worker` at once if it can do it, which saves a commit.
pub fn apply(
    session: Session,
    seen: Option<SeenRequest>,
    command: &Command,
    worker: &Worker,
    now: Timestamp,
) -> Result<Applied, Rejection> {
    let changes = Changes { earlier_epoch: session.epoch, ..Changes::default() };
    let mut tx = Transaction { session, changes, worker, now, message: None, repeated: false };
    tx.resume_if_asked(command);
    match command {
        Command::Submit(submission) => tx.submit(submission, seen)?,
        Command::Cancel(turn) => tx.cancel(turn.as_ref()),
        Command::Answer { elicitation, answer, by, schema_fault } => {
            tx.answer(elicitation, (answer, by), schema_fault.as_deref(), seen)?
        }
        Command::Checkpoint(checkpoint) => tx.checkpoint(checkpoint)?,
        Command::Take(seen) => tx.take(seen)?,
        Command::Complete(lease) => tx.complete(lease)?,
        Command::Release(lease, error) => tx.release(lease, error.as_deref())?,
        Command::Retry(operation) => tx.retry(operation)?,
        Command::EndJob { lease, status, output, effect } => {
            tx.leased(lease)?;
            tx.end_job(&lease.operation, *status, output, effect.clone());
        }
        Command::Plan { timing, due, .. } => tx.plan(*timing, *due),
        Command::Fire(firing) => tx.fire(firing)?,
        Command::Queue(change) => tx.change_queue(change)?,
        Command::Fork(fork) => tx.fork(fork),
        Command::Delete => tx.delete(),
        Command::Retire(since) if tx.session.has_rested_since(*since) => tx.delete(),
        Command::Retire(_) => return Err(Rejection::Conflict("it has been used since.".into())),
        Command::Restore(restoration) => tx.restore(restoration),
        Command::Relay(Relay::Resume) => {}
        Command::Relay(Relay::Charged(charge)) => tx.charge(*charge, |spending| &mut spending.below),
        Command::Relay(Relay::Task { delegation, parent_turn, unattended }) => {
            tx.take_task(&delegation.task, parent_turn, *unattended)
        }
        Command::Relay(Relay::Scheduled(run)) => tx.take_firing(&run.task),
        Command::Relay(Relay::RunEnded { run, debt }) => tx.note_run(run, debt),
        Command::Relay(Relay::Report { child, text, is_last }) => tx.take_report(child, text, *is_last),
        Command::Relay(Relay::Deleted { child }) => tx.session.children.retain(|known| known.id != *child),
        Command::Relay(Relay::Asked(elicitation)) => tx.mirror_request(elicitation),
        Command::Relay(Relay::Resolved { elicitation, outcome, by }) => tx.mirror_resolution(elicitation, *outcome, by),
    }
    if tx.repeated {
        tx.changes = Changes::default();
    } else if !tx.changes.deleted {
        tx.report_if_done();
        tx.advance();
        tx.owe_webhooks();
        tx.session.version += 1;
    }
    Ok(Applied { session: tx.session, changes: tx.changes, message: tx.message, repeated: tx.repeated })
}

impl Transaction<'_> {
    pub(super) fn next_seq(&self) -> u64 {
        self.session.last_seq + 1
    }

    /// Logs an event of the current turn, and returns its `seq`.
    pub(super) fn log(&mut self, body: EventBody) -> u64 {
        self.log_in(self.session.turn.as_ref().map(|turn| turn.id.clone()), body)
    }

    pub(super) fn log_in(&mut self, turn: Option<TurnId>, body: EventBody) -> u64 {
        self.session.last_seq += 1;
        let (session, seq) = (self.session.id.clone(), self.session.last_seq);
        // To the millisecond, as it is stored, so that an event reads the same live and from the log.
        let time = Timestamp::from_millisecond(self.now.as_millisecond()).ok();
        self.session.updated = time.unwrap_or(self.now);
        self.changes.events.push(Arc::new(Event { body, session, turn, seq: Some(seq), time }));
        seq
    }

    pub(super) fn tell_parent(&mut self, relay: impl FnOnce() -> Relay) {
        if let Some(parent) = self.session.profile.ancestors.last() {
            self.changes.relays.push((parent.clone(), Command::Relay(relay())));
        }
    }

    pub(super) fn remember(&mut self, entry: HistoryEntry) {
        self.session.history_len += 1;
        self.changes.history.push((self.session.last_seq, entry));
    }
}
