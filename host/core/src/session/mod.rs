//! A session's live state, and a file for each way that it changes.
//!
//! The state stays small: it holds what is unfinished, and points into the log for anything of size.

mod answer;
mod cancel;
mod checkpoint;
mod children;
mod command;
mod fork;
mod jobs;
mod leases;
mod mirror;
mod question;
mod queue;
mod restore;
mod submit;
#[cfg(test)]
mod tests;
mod timetable;
mod transaction;
mod turn;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

pub use children::{Child, Debt, Delegation};
pub use command::*;
pub use fork::Fork;
pub use jobs::MAX_JOBS;
pub use mirror::Mirrored;
pub use question::{MAX_QUESTIONS, Question, Stage};
pub use restore::Restoration;
use serde::{Deserialize, Serialize};
pub use timetable::{Firing, RunStatus, Timetable};
pub use transaction::{Applied, Changes, HistoryEntry, SeenRequest, apply};
use utoipa::ToSchema;
pub use webhooks::Topic;

use crate::*;

/// A conversation with one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// Its name.
    pub id: SessionId,
    /// What was fixed when it was made.
    pub profile: Profile,
    /// Counts its commits, so that of two copies the later can be told.
    pub version: u64,
    /// The `seq` of its last event.
    pub last_seq: u64,
    /// When that was stored.
    pub updated: Timestamp,
    /// How many messages its history holds.
    pub history_len: u32,
    /// The part of that which models are shown.
    pub window: Window,
    /// What it and its descendants have used.
    pub spending: Spending,
    /// The epoch of its latest lease.
    pub epoch: u64,
    /// Whether queued messages are held back.
    pub paused: bool,
    /// Whether it came unfinished out of a backup. None of its work starts until a person asks for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    /// The build of the harness that it last needed the store to keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness_build: Option<Digest>,
    /// The setup of its latest turn, which the store has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Digest>,
    /// The turn that has not ended.
    pub turn: Option<Turn>,
    /// The messages that wait for a turn.
    pub queue: VecDeque<Queued>,
    /// The elicitations that wait for an answer.
    pub elicitations: Vec<OpenElicitation>,
    /// Those of its descendants.
    pub mirrored: Vec<Mirrored>,
    /// The sessions that it has delegated to.
    pub children: Vec<Child>,
    /// The report that it owes its parent or its schedule.
    pub debt: Option<Debt>,
    /// Its schedule, if it is a ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timetable: Option<Timetable>,
    /// The operations that have not completed.
    pub operations: Vec<Operation>,
    /// The tools that a person allowed for the whole session.
    pub allowed_tools: BTreeSet<String>,
    /// The harness's own keys and values.
    pub harness_state: BTreeMap<String, String>,
}

/// What is fixed when a session is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The agent's name.
    pub agent: String,
    /// Whose it is.
    pub owner: UserId,
    /// The sessions above it, from the root down to its parent.
    pub ancestors: Vec<SessionId>,
    /// The ledger of the schedule that made it, and the `seq` of its firing there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fired_by: Option<(SessionId, u64)>,
    /// What people call it. One that has none takes it from its first message.
    pub title: Option<String>,
    /// The absolute path of the directory that its tools work in.
    pub workspace: PathBuf,
    /// Where that directory is, if its agent uses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineId>,
    /// The directory of the terminal or editor that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// The identity of the config that it was made under.
    pub config: String,
    /// The tools that its client runs.
    pub client_tools: Vec<Tool>,
    /// When it was made.
    pub created: Timestamp,
}

/// A message that waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queued {
    /// Its id.
    pub id: MessageId,
    /// The `seq` of its `message.accepted`, which holds its content.
    pub seq: u64,
    /// Where it came from.
    pub origin: Origin,
    /// How its turn differs from the agent's others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Arc<Settings>>,
    /// The turn that delegated it, if it is a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_turn: Option<TurnId>,
}

/// An elicitation that waits. Its `elicitation.requested` holds the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenElicitation {
    /// Its id.
    pub id: ElicitationId,
    /// The `seq` of its `elicitation.requested`.
    pub seq: u64,
    /// What sort of answer it wants.
    pub kind: ElicitationKind,
    /// The call that waits for it.
    pub call: Option<CallId>,
    /// What a question has besides.
    pub question: Option<Question>,
}

/// A turn that has not ended. It is parked when it has no operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// Its name.
    pub id: TurnId,
    /// The message that started it.
    pub message: Queued,
    /// When that was.
    pub started: Timestamp,
    /// Whether a worker has ever taken it.
    pub attempted: bool,
    /// How far it had got at its last checkpoint.
    pub progress: Progress,
    /// How many chunks its journal has.
    pub journal_chunks: u32,
    /// The messages sent to steer it that it has not taken.
    pub steering: Vec<Queued>,
    /// The answers that it has not used.
    pub resolutions: Vec<Resolution>,
    /// Why it must end, once its runner sees this.
    pub stop: Option<Stop>,
}

/// Why a turn must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// An elicitation was declined with a follow-up. Running tools finish, and the turn completes.
    Declined,
    /// It was cancelled.
    Cancelled,
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Nothing.
    Idle,
    /// A turn is running, or is about to.
    Running,
    /// Its turn is parked until someone answers, or was restored and waits to be resumed.
    Waiting,
}

impl Session {
    /// A session in which nothing has happened.
    pub fn new(id: SessionId, profile: Profile) -> Self {
        Self {
            id,
            updated: profile.created,
            profile,
            version: 0,
            last_seq: 0,
            history_len: 0,
            window: Window::default(),
            spending: Spending::default(),
            epoch: 0,
            paused: false,
            held: false,
            harness_build: None,
            setup: None,
            turn: None,
            queue: VecDeque::new(),
            elicitations: Vec::new(),
            mirrored: Vec::new(),
            children: Vec::new(),
            debt: None,
            timetable: None,
            operations: Vec::new(),
            allowed_tools: BTreeSet::new(),
            harness_state: BTreeMap::new(),
        }
    }

    /// What it is doing.
    pub fn status(&self) -> Status {
        match self.turn {
            _ if !self.held && (self.run().is_some() || self.awaits_follow_up()) => Status::Running,
            Some(_) => Status::Waiting,
            None => Status::Idle,
        }
    }

    /// The operation that runs its turn, unless that is parked.
    pub fn run(&self) -> Option<&Operation> {
        let current = &self.turn.as_ref()?.id;
        self.operations
            .iter()
            .find(|operation| matches!(&operation.work, Work::RunTurn { turn, .. } if turn == current))
    }

    /// Whether `lease` is still the live one.
    pub fn honours(&self, lease: &Lease) -> bool {
        self.operations.iter().any(|operation| {
            operation.status == OperationStatus::Leased
                && operation.id == lease.operation
                && operation.epoch == lease.epoch
        })
    }

    fn turn_settings(&self) -> Option<Arc<Settings>> {
        self.turn.as_ref()?.message.settings.clone()
    }

    fn awaits_follow_up(&self) -> bool {
        let is_due = |operation: &Operation| operation.status != OperationStatus::Failed;
        self.operations.iter().any(|operation| matches!(operation.work, Work::FollowUp { .. }) && is_due(operation))
    }
}
