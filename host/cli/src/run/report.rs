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
    /// The last turn's last decision that changed something, or else its last.
    gate: Option<GateDecision>,
    /// Of all the turns that ended during the run.
    usage: Option<Usage>,
    pub(super) elicitations: Vec<Elicitation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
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
    pub(super) fn new(session: SessionId) -> Self {
        Self {
            session,
            status: Ending::Completed,
            answer: None,
            gate: None,
            usage: None,
            elicitations: Vec::new(),
            error: None,
        }
    }

    pub(super) fn note(&mut self, event: &EventBody) {
        let usage = match event {
            EventBody::TurnStarted { .. } => {
                return *self = Self { usage: self.usage, ..Self::new(self.session.clone()) };
            }
            EventBody::GateDecided(decision) if decision.status == GateStatus::Replaced || !self.was_gated() => {
                return self.gate = Some(decision.clone());
            }
            EventBody::TurnCompleted { answer, usage } => {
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
        match &mut self.usage {
            Some(sum) => sum.add(*usage),
            None => self.usage = Some(*usage),
        }
    }

    fn was_gated(&self) -> bool {
        self.gate.as_ref().is_some_and(|decision| decision.status == GateStatus::Replaced)
    }

    pub(super) fn exit(&self) -> Exit {
        match self.status {
            Ending::Completed if self.was_gated() => Exit::Gated,
            Ending::Completed => Exit::Completed,
            Ending::Failed => Exit::Failed,
            Ending::Cancelled => Exit::Cancelled,
            Ending::Paused => Exit::Paused,
        }
    }
}
