//! What came of a run, put together from stored events alone.

use serde::Serialize;
use tidewell_core::*;

use crate::Exit;

/// What `--json` prints.
#[derive(Serialize)]
pub(super) struct Report {
    pub(super) session: SessionId,
    pub(super) status: Ending,
    /// The last turn's, and only if it completed.
    pub(super) answer: Option<String>,
    /// Of the decisions on the answer, the last that found fault, or else the last.
    gate: Option<GateDecision>,
    /// Of all the turns that ended during the run.
    usage: Option<Usage>,
    pub(super) elicitations: Vec<Elicitation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unmet: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
    /// Whether the decisions so far are on a message that is over, so that the next takes their place.
    #[serde(skip)]
    is_decided: bool,
    #[serde(skip)]
    turns: Turns,
}

/// Tells this run's turns from those of messages that someone else sends to the session meanwhile.
#[derive(Default)]
struct Turns {
    sent: Option<MessageId>,
    others: Vec<MessageId>,
    is_anothers: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Completed,
    Failed,
    Cancelled,
    Paused,
}

impl Report {
    /// `sent` is the run's own message, if it has one.
    pub(super) fn new(session: SessionId, sent: Option<MessageId>) -> Self {
        let (status, elicitations, turns) = (Ending::Completed, Vec::new(), Turns { sent, ..Turns::default() });
        Self {
            session,
            status,
            answer: None,
            gate: None,
            usage: None,
            elicitations,
            unmet: Vec::new(),
            error: None,
            is_decided: false,
            turns,
        }
    }

    pub(super) fn note(&mut self, event: &EventBody) {
        let usage = match event {
            EventBody::MessageAccepted { message: Input { id, origin: Origin::User, .. } } => {
                return self
                    .turns
                    .others
                    .extend(self.turns.sent.as_ref().is_some_and(|sent| sent != id).then(|| id.clone()));
            }
            EventBody::TurnStarted { message, .. } => {
                self.turns.is_anothers = self.turns.others.contains(message);
                if !self.turns.is_anothers {
                    (self.status, self.answer, self.gate, self.error) = (Ending::Completed, None, None, None);
                }
                return;
            }
            _ if self.turns.is_anothers => return,
            EventBody::GateDecided(decision) => {
                let is_first = std::mem::take(&mut self.is_decided);
                if is_first || decision.status != GateStatus::Released || !self.was_gated() {
                    self.gate = Some(decision.clone());
                }
                return;
            }
            EventBody::TextCompleted { .. } | EventBody::ToolCompleted { .. } => return self.is_decided = true,
            EventBody::TurnCompleted { answer, usage, unmet } => {
                self.unmet.clone_from(unmet);
                self.answer = Some(answer.clone());
                usage
            }
            EventBody::TurnFailed { error, usage } => {
                (self.status, self.error) = (Ending::Failed, Some(error.clone()));
                usage
            }
            EventBody::TurnCancelled { usage } => {
                self.status = Ending::Cancelled;
                usage
            }
            _ => return,
        };
        usage.add_to(&mut self.usage);
    }

    fn was_gated(&self) -> bool {
        self.gate.as_ref().is_some_and(|decision| matches!(decision.status, GateStatus::Replaced | GateStatus::Unmet))
    }

    pub(super) fn exit(&self) -> Exit {
        match self.status {
            Ending::Completed if self.was_gated() || !self.unmet.is_empty() => Exit::Gated,
            Ending::Completed => Exit::Completed,
            Ending::Failed => Exit::Failed,
            Ending::Cancelled => Exit::Cancelled,
            Ending::Paused => Exit::Paused,
        }
    }
}
