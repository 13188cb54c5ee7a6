//! Everything that can be done to a session.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::*;

/// A change to a session, to be made in one transaction.
#[derive(Clone, Debug)]
pub enum Command {
    /// Sends a message.
    Submit(Submission),
    /// Stops the turn, if it is this one or none is named, with those of all descendants, and pauses the queues.
    Cancel(Option<TurnId>),
    /// Changes the queue.
    Queue(QueueChange),
    /// Answers an elicitation.
    Answer {
        /// Which one.
        elicitation: ElicitationId,
        /// The answer.
        answer: Answer,
        /// Who gave it.
        by: UserId,
        /// How its content breaks the elicitation's schema, if it does.
        schema_fault: Option<String>,
    },
    /// Stores a runner's work.
    Checkpoint(Box<Checkpoint>),
    /// Leases an operation that is due, or whose worker is lost. The epoch is the one that the sender saw.
    Take(Lease),
    /// Does the work of a leased operation, other than a turn, and completes it.
    Complete(Lease),
    /// Reports the end of a job.
    #[expect(missing_docs)]
    EndJob { lease: Lease, status: ToolStatus, output: String, effect: Option<Effect> },
    /// Sets a ledger's timer, unless it is set for this timing. The store makes the ledger if it is new.
    #[expect(missing_docs)]
    Plan { profile: Box<Profile>, timing: Fingerprint, due: Timestamp },
    /// Fires a ledger's schedule.
    Fire(Box<Firing>),
    /// Gives a lease back. With an error, that spends an attempt and the operation is put off or set aside.
    Release(Lease, Option<String>),
    /// Makes an operation that was put off or set aside due now.
    Retry(OperationId),
    /// Makes the session, as a copy of another.
    Fork(Box<Fork>),
    /// Removes the session and its descendants, with all that they hold.
    Delete,
    /// The same, if nothing is unfinished in it and nothing has happened since this time.
    Retire(Timestamp),
    /// Fits a session from a backup to its new place, and holds what is unfinished.
    Restore(Arc<Restoration>),
    /// Comes from a parent or a child, in the transaction that changed it.
    Relay(Relay),
}

/// A change to a session's queue.
#[derive(Clone, Debug)]
pub enum QueueChange {
    /// Drops a message.
    Remove(MessageId),
    /// Makes a message the next, or with [`Mode::Steer`] offers it to the running turn, and unpauses the queue.
    Promote(MessageId, Mode),
    /// Holds the queue back, or lets it go on. A running turn is not affected.
    SetPaused(bool),
}

/// What passes between a parent and a child.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub enum Relay {
    /// To a child, which the store makes from the delegation's profile if it is new.
    Task { delegation: Box<Delegation>, parent_turn: TurnId, unattended: bool },
    /// From a ledger to the session that its firing makes.
    Scheduled(Box<Delegation>),
    /// To the ledger: how that run ended.
    RunEnded { run: SessionId, debt: Debt },
    /// To the parent: what came of a task.
    Report { child: SessionId, text: String, is_last: bool },
    /// To the parent: the child, or a session below it, has used tokens.
    Charged(Charge),
    /// To the parent: the child is gone.
    Deleted { child: SessionId },
    /// To the parent: an elicitation opened in the child, or below it.
    Asked(Box<Elicitation>),
    /// To the parent: it closed. Without an outcome, its session was deleted.
    Resolved { elicitation: ElicitationId, outcome: Option<Outcome>, by: Option<UserId> },
    /// To a child: a person has let its restored parent go on.
    Resume,
}

/// A message as a client sends it.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// What it says.
    pub content: InputContent,
    /// Sending the same id again returns the first outcome, and starts nothing.
    pub id: Option<MessageId>,
    /// What it does if a turn is under way.
    #[serde(default)]
    pub mode: Mode,
    /// How its turn differs from the agent's others.
    pub settings: Option<Arc<Settings>>,
    /// What must hold when the model ends its work. It is kept among the settings.
    pub require: Option<Requirements>,
}

/// What a message does if a turn is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It waits for a turn of its own.
    #[default]
    Queue,
    /// It is offered to that turn.
    Steer,
}

/// A runner's work since its last checkpoint.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The runner's lease.
    pub lease: Lease,
    /// Its progress and records.
    pub draft: Draft,
    /// The next chunk of the journal. Only the runtime reads it.
    pub journal: Option<Arc<str>>,
    /// What the journal refers to, for the store to keep.
    pub pins: Vec<Pin>,
    /// What becomes of the turn.
    pub then: Then,
}

/// Bytes that a journal names by their digest.
#[derive(Clone, Debug)]
pub struct Pin {
    /// What they are.
    pub kind: PinKind,
    /// Their digest.
    pub digest: Digest,
    /// The bytes.
    pub bytes: Bytes,
}

/// What a pin holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PinKind {
    /// A harness's build. It is kept until its session has another, or is deleted.
    Build,
    /// A turn's instructions, settings and tool schemas.
    Setup,
}

/// What becomes of a turn at a checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub enum Then {
    /// It goes on.
    Continue,
    /// It gives up its lease until an answer comes, unless one already has.
    Park,
    /// It ends.
    Finish(Result<(), Failure>),
}

impl Submission {
    /// Plain text, to be queued.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: InputContent::Text(text.into()), id: None, mode: Mode::Queue, settings: None, require: None }
    }
}

impl Command {
    /// What the store is to make, if the command's session does not exist yet.
    pub fn newcomer(&self, id: &SessionId) -> Option<Session> {
        let profile = match self {
            Self::Relay(Relay::Task { delegation, .. } | Relay::Scheduled(delegation)) => &delegation.profile,
            Self::Plan { profile, .. } => profile,
            Self::Fork(fork) => &fork.profile,
            _ => return None,
        };
        Some(Session::new(id.clone(), profile.clone()))
    }

    /// The key of the [`SeenRequest`] that [`apply`] must be given, if the store has one.
    pub fn request_key(&self) -> Option<String> {
        match self {
            Self::Submit(submission) => submission.id.as_ref().map(SeenRequest::message_key),
            Self::Answer { elicitation, .. } => Some(SeenRequest::answer_key(elicitation)),
            _ => None,
        }
    }
}
