//! A question, which its turn waits for only so long, and which outlives that turn.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::transaction::Transaction;
use crate::*;

/// How many questions may be open in one session.
pub const MAX_QUESTIONS: usize = 32;

/// What an open question has beyond any elicitation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Where its answer will go.
    pub stage: Stage,
    /// Those of the turn that asked, for the turn that a late answer starts.
    pub settings: Option<Arc<Settings>>,
}

/// Where a question's answer will go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The turn waits, and the answer is the call's result.
    Foreground,
    /// The call's result was `pending`, and the answer is a message.
    Background,
    /// The same, because the turn was stopped while it waited. It has no deadline.
    Kept,
}

impl Transaction<'_> {
    pub(super) fn stop_waiting(&mut self, id: &ElicitationId) {
        if let Some(call) = self.leave_foreground(id, Stage::Background)
            && let Some(turn) = &mut self.session.turn
        {
            turn.resolutions.push(Resolution { call, outcome: Outcome::Expired, content: None });
            self.wake();
        }
    }

    pub(super) fn keep_question(&mut self, id: &ElicitationId) {
        // If its wait had run out before the stop, its deadline stands.
        if self.is_overdue(&Work::StopWaiting { elicitation: id.clone() }) {
            self.leave_foreground(id, Stage::Background);
        } else if self.leave_foreground(id, Stage::Kept).is_some() {
            self.withdraw_timers(id);
        }
    }

    pub(super) fn turn_waits_for(&self, id: &ElicitationId) -> bool {
        let is_awaited = |open: &OpenElicitation| open.question.as_ref().is_none_or(|it| it.stage == Stage::Foreground);
        self.session.elicitations.iter().any(|open| open.id == *id && is_awaited(open))
    }

    pub(super) fn deliver_late(&mut self, Question { stage, settings }: Question, result: String) {
        let text = format!("[Background tool result]\n\n{result}");
        // The stop paused the queue. But whoever answers this question afterwards wants something to come of it.
        if stage == Stage::Kept && self.session.paused && self.is_free() {
            let message = self.accept(None, InputContent::Text(text), Origin::LateAnswer, settings);
            self.start_turn(message);
        } else {
            self.deliver(text, Origin::LateAnswer, settings);
        }
    }

    /// Returns the call that waited, if the question was in the foreground.
    fn leave_foreground(&mut self, id: &ElicitationId, stage: Stage) -> Option<Option<CallId>> {
        let open = self.session.elicitations.iter_mut().find(|open| open.id == *id)?;
        open.question.as_mut().filter(|question| question.stage == Stage::Foreground)?.stage = stage;
        Some(open.call.clone())
    }
}
