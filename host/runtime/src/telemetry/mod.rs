//! Metrics, traces and log lines about turns. None of them holds a message, a tool's arguments or its output.

mod metrics;
mod traces;

use metrics::Metrics;
use tidewell_core::*;
use traces::Traces;

use crate::catalog::Model;
use crate::config::Config;
use crate::error::Result;

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    traces: Option<Traces>,
}

/// The turn that something happened in.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) session: &'a Session,
    pub(crate) turn: &'a TurnId,
}

impl Telemetry {
    pub(crate) fn new(config: &Config, runs_turns: bool) -> Result<Self> {
        Ok(Self { metrics: Metrics::new(), traces: if runs_turns { Traces::new(config)? } else { None } })
    }

    pub(crate) fn note_commit(&self, Applied { session, changes, .. }: &Applied) {
        for event in &changes.events {
            self.metrics.note_event(&event.body);
            match (&event.body, changes.ended.iter().find(|turn| Some(&turn.id) == event.turn.as_ref())) {
                (body, Some(turn)) if body.is_terminal() => self.note_end(session, turn, event),
                (EventBody::ElicitationResolved { elicitation, outcome, by: Some(by) }, _)
                    if elicitation.origin().is_some_and(|(asker, _)| asker == session.id) =>
                {
                    tracing::info!(session = %session.id, %elicitation, %outcome, %by, "answered");
                }
                _ => {}
            }
        }
    }

    pub(crate) fn note_model_call(&self, place: Place, model: &Model, call: &ModelCall, failure: Option<&Failure>) {
        self.metrics.note_model_call(call, failure);
        self.traces.iter().for_each(|traces| traces.model_call(place, model, call, failure));
    }

    pub(crate) fn note_tool_call(&self, place: Place, call: &ToolCall, status: ToolStatus, times: [Timestamp; 2]) {
        self.traces.iter().for_each(|traces| traces.tool_call(place, call, status, times));
    }

    pub(crate) async fn flush(&self) {
        if let Some(traces) = &self.traces {
            traces.flush().await;
        }
    }

    fn note_end(&self, session: &Session, turn: &Turn, end: &Event) {
        let (Profile { agent, owner: user, .. }, id) = (&session.profile, &session.id);
        let seconds = end.time.unwrap_or(turn.started).duration_since(turn.started).as_secs_f64().max(0.0);
        let status = match &end.body {
            EventBody::TurnFailed { error, .. } => {
                tracing::info!(session = %id, turn = %turn.id, agent, %user, code = %error.code, cause = error.message, "turn failed");
                "failed"
            }
            EventBody::TurnCancelled { .. } => "cancelled",
            _ => "completed",
        };
        tracing::debug!(session = %id, turn = %turn.id, agent, %user, status, seconds, "turn ended");
        self.metrics.note_turn(status, seconds);
        self.traces.iter().for_each(|traces| traces.turn(session, turn, end));
    }
}
