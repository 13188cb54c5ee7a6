//! How far a turn has got. The turn's runner changes it through a [`Draft`], and commits the draft now and then.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::*;

/// All that is needed to end a turn truthfully without running it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The tool calls that have no result yet.
    pub calls: Vec<OpenCall>,
    /// The latest visible message.
    pub answer: String,
    /// Usage so far.
    pub usage: Usage,
    /// Model calls so far in this attempt.
    pub steps: u32,
    /// How long it has run, without the time that it was parked.
    pub worked_ms: u64,
    /// How often a gate has sent the model back in this attempt.
    pub repairs: u32,
    /// Whether a stronger model has taken over.
    pub escalated: bool,
    /// The requirements that were not met when they were last checked.
    pub unmet: Vec<String>,
}

/// A tool call that has no result yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    /// The call.
    pub id: CallId,
    /// The tool.
    pub name: String,
    /// How far it has got.
    pub phase: Phase,
    /// Whether history holds the call, and so needs its result.
    pub in_history: bool,
}

/// How far a tool call has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Nothing has been done about it.
    Requested,
    /// It waits for an approval.
    Asked,
    /// It is a question, and waits for the answer.
    Questioned,
    /// A client was asked to run it.
    WithClient,
    /// Its intent is recorded, so it may have had its effect.
    Running,
}

/// Something for a checkpoint to store.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// An event for the log.
    Event(EventBody),
    /// An event for the log that is an entry of history too.
    HistoryEvent(EventBody),
    /// An entry of history.
    History(Message),
    /// The turn took a steering message.
    Steered(MessageId),
    /// A tool had an effect.
    Receipt(Box<Receipt>),
    /// Starts a command in the background.
    Job(CallId, String),
    /// Opens an elicitation.
    Ask(Box<Ask>),
    /// The turn used the resolution that this call, or else its form, waited for.
    Used(Option<CallId>),
    /// Gives a task to a child session.
    Delegate(Box<Delegation>),
    /// Sets or removes a key of the harness's state.
    State(String, Option<String>),
    /// A model call used tokens.
    Charge(Charge),
    /// A model counted this many tokens in all of history so far.
    Measured(u64),
    /// Moves the start of what models are shown.
    Compact(Box<Compaction>),
    /// Closes the form that a running call has put to a person, if there is one, and drops its answer.
    Withdraw(CallId),
}

/// A turn's progress, with the records that bring the store up to it.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// Progress, as of the last record.
    pub progress: Progress,
    /// What is not stored yet.
    pub records: Vec<Record>,
}

impl Progress {
    /// Which attempt the turn is in, from 1.
    pub fn attempt(&self) -> u32 {
        1 + u32::from(self.escalated)
    }
}

impl Draft {
    /// Records a finished, gated message from the assistant. Its tool calls are open from now on.
    pub fn say(&mut self, message: Message) {
        let text = message.text();
        if !text.is_empty() {
            self.progress.answer.clone_from(&text);
            self.records.push(Record::Event(EventBody::TextCompleted { text }));
        }
        message.tool_calls().for_each(|call| self.open_call(call, true));
        if !message.blocks.is_empty() {
            self.records.push(Record::History(message));
        }
    }

    /// Adds to the usage of the turn, of its session and of the sessions above.
    pub fn charge(&mut self, charge: Charge) {
        self.progress.usage.add(charge.usage);
        self.records.push(Record::Charge(charge));
    }

    /// Notes that a call needs a result.
    pub fn open_call(&mut self, call: &ToolCall, in_history: bool) {
        let (id, name) = (call.id.clone(), call.name.clone());
        self.progress.calls.push(OpenCall { id, name, phase: Phase::Requested, in_history });
    }

    /// An open call.
    pub fn call(&self, id: &CallId) -> Option<&OpenCall> {
        self.progress.calls.iter().find(|call| call.id == *id)
    }

    fn set_phase(&mut self, id: &CallId, phase: Phase) {
        self.progress.calls.iter_mut().filter(|call| call.id == *id).for_each(|call| call.phase = phase);
    }

    /// Makes a call wait for someone: for leave to run it, for its result, or for the answer to its question.
    pub fn ask(&mut self, call: &ToolCall, ask: Ask) {
        let (runner, phase) = match ask.kind {
            ElicitationKind::Approval | ElicitationKind::Form => (None, Phase::Asked),
            ElicitationKind::Question => (Some(ToolRunner::Host), Phase::Questioned),
            ElicitationKind::Tool => (Some(ToolRunner::Client), Phase::WithClient),
        };
        runner.into_iter().for_each(|runner| self.start_call(call, runner));
        self.set_phase(&call.id, phase);
        self.records.push(Record::Ask(Box::new(ask)));
    }

    /// Records the intent to run a call, which spends its approval.
    pub fn start_call(&mut self, call: &ToolCall, runner: ToolRunner) {
        if self.call(&call.id).is_some_and(|open| open.phase == Phase::Asked) {
            self.records.push(Record::Used(Some(call.id.clone())));
        }
        self.set_phase(&call.id, Phase::Running);
        let (id, name, arguments) = (call.id.clone(), call.name.clone(), call.shown_arguments());
        self.records.push(Record::Event(EventBody::ToolStarted { call: id, name, arguments, runner }));
    }

    /// Records the result of an open call.
    pub fn finish_call(&mut self, result: ToolResult) {
        let Some(open) = self.progress.calls.extract_if(.., |call| call.id == result.call).next() else { return };
        if matches!(open.phase, Phase::Asked | Phase::Questioned | Phase::WithClient) {
            self.records.push(Record::Used(Some(open.id)));
        } else if open.phase == Phase::Running {
            self.records.push(Record::Withdraw(open.id));
        }
        let ToolResult { call, status, output } = result;
        let event = EventBody::ToolCompleted { call, name: open.name, status, output };
        self.records.push(if open.in_history { Record::HistoryEvent(event) } else { Record::Event(event) });
    }

    /// Gives every open call the truest result that it can have without running. Returns those that enter history.
    pub fn close_calls(&mut self, resolutions: &[Resolution]) -> Vec<ToolResult> {
        let mut for_history = Vec::new();
        while let Some(call) = self.progress.calls.first() {
            let result = call.result(resolutions.iter().find(|resolution| resolution.call.as_ref() == Some(&call.id)));
            for_history.extend(call.in_history.then(|| result.clone()));
            self.finish_call(result);
        }
        for_history
    }
}

impl OpenCall {
    /// The call's result if the host does nothing more about it.
    pub fn result(&self, resolution: Option<&Resolution>) -> ToolResult {
        let (status, output) = match (self.phase, resolution) {
            (Phase::Questioned, _) => {
                let outcome = resolution.map(|it| it.outcome).filter(|outcome| *outcome != Outcome::Expired);
                (ToolStatus::Ok, question_result(&self.id, outcome, resolution.and_then(|it| it.content.as_ref())))
            }
            (Phase::WithClient, Some(Resolution { outcome: Outcome::Accepted, content, .. })) => match content {
                Some(Value::String(text)) => (ToolStatus::Ok, text.clone()),
                other => (ToolStatus::Ok, to_json(other)),
            },
            (Phase::Asked | Phase::WithClient, Some(Resolution { outcome: Outcome::Declined, .. }))
            | (Phase::Asked, Some(Resolution { outcome: Outcome::Cancelled, .. })) => {
                (ToolStatus::Denied, "The user denied this call. It did not run.".into())
            }
            (Phase::Requested | Phase::Asked, _) => (ToolStatus::NotStarted, "This call was not started.".into()),
            (Phase::Running | Phase::WithClient, _) => (
                ToolStatus::OutcomeUnknown,
                "This call was interrupted, and its outcome is unknown. Check what it did before you repeat it.".into(),
            ),
        };
        ToolResult { call: self.id.clone(), status, output }
    }
}
