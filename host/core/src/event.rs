//! What clients see of a session. `docs/events.md` describes each type.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::*;

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Event {
    /// Its type and fields.
    #[serde(flatten)]
    pub body: EventBody,
    /// The session whose stream it is in.
    pub session: SessionId,
    /// The turn that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnId>,
    /// Its place in the log, from 1. Events that are not stored have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// When it was stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
}

/// An event's type and fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
#[expect(missing_docs)]
pub enum EventBody {
    #[serde(rename = "message.accepted")]
    MessageAccepted { message: Input },
    #[serde(rename = "message.steered")]
    MessageSteered { message: MessageId },
    #[serde(rename = "message.removed")]
    MessageRemoved { message: MessageId },
    #[serde(rename = "queue.changed")]
    QueueChanged { queue: Vec<MessageId>, paused: bool },
    #[serde(rename = "turn.started")]
    TurnStarted { message: MessageId, parent_turn: Option<TurnId> },
    #[serde(rename = "attempt.started")]
    AttemptStarted { attempt: u32, model: String, parent_attempt: Option<u32> },
    #[serde(rename = "model.retrying")]
    ModelRetrying { model: String, retry: u32, delay_ms: u64, error: Failure },
    #[serde(rename = "model.fallback")]
    ModelFallback { model: String, to: String, error: Failure },
    #[serde(rename = "history.compacted")]
    HistoryCompacted { before: u32 },
    #[serde(rename = "tools.unavailable")]
    ToolsUnavailable { server: String, message: String },
    #[serde(rename = "session.forked")]
    SessionForked { from: SessionId },
    #[serde(rename = "text.delta")]
    TextDelta { text: String },
    #[serde(rename = "reasoning.delta")]
    ReasoningDelta { text: String },
    #[serde(rename = "text.completed")]
    TextCompleted { text: String },
    #[serde(rename = "text.reset")]
    TextReset,
    #[serde(rename = "tool.started")]
    ToolStarted { call: CallId, name: String, arguments: Value, runner: ToolRunner },
    #[serde(rename = "tool.completed")]
    ToolCompleted { call: CallId, name: String, status: ToolStatus, output: String },
    #[serde(rename = "elicitation.requested")]
    ElicitationRequested { elicitation: Box<Elicitation> },
    #[serde(rename = "elicitation.resolved")]
    ElicitationResolved {
        elicitation: ElicitationId,
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<UserId>,
    },
    #[serde(rename = "gate.decided")]
    GateDecided(GateDecision),
    #[serde(rename = "turn.completed")]
    TurnCompleted {
        answer: String,
        usage: Usage,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        unmet: Vec<String>,
    },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Failure, usage: Usage },
    #[serde(rename = "turn.cancelled")]
    TurnCancelled { usage: Usage },
    #[serde(rename = "schedule.fired")]
    ScheduleFired { run: SessionId },
    #[serde(rename = "schedule.skipped")]
    ScheduleSkipped { run: SessionId },
    #[serde(rename = "schedule.finished")]
    ScheduleFinished { run: SessionId, status: RunStatus, answer: Option<String>, error: Option<Failure> },
    #[serde(rename = "heartbeat")]
    Heartbeat { server_time: Timestamp, last_seq: u64 },
}

/// An event that is not stored, with what places it among those that are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Live {
    /// The turn that it belongs to.
    pub turn: TurnId,
    /// The lease that its runner had.
    pub epoch: u64,
    /// The last stored event that its runner knew of.
    pub after: u64,
    /// Its type and fields.
    pub body: EventBody,
}

/// Who ran a tool. Only the host's calls leave receipts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum ToolRunner {
    Host,
    Client,
    Harness,
}

impl EventBody {
    /// Whether it ends its turn.
    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::TurnCompleted { .. } | Self::TurnFailed { .. } | Self::TurnCancelled { .. })
    }

    /// Whether the deltas before it are over and done with.
    pub fn ends_text(&self) -> bool {
        self.is_terminal() || matches!(self, Self::TextCompleted { .. })
    }

    /// The history entry that this event stands for.
    pub fn into_message(self) -> Option<Message> {
        match self {
            Self::MessageAccepted { message } => Some(message.content.into()),
            Self::ToolCompleted { call, status, output, .. } => Some(ToolResult { call, status, output }.into()),
            _ => None,
        }
    }
}
