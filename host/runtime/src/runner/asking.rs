//! A harness's form, and a model's question.

use std::time::Duration;

use serde_json::Value;
use tidewell_core::*;

use super::{Recorded, Run, Runner, signals};
use crate::config::LONGEST_WAIT;
use crate::schema;
use crate::tools::{HostTool, Question};

const MAX_FORM_BYTES: usize = 256 << 10;
const MAX_QUESTION_BYTES: usize = 16 << 10;
const MAX_OPTIONS: usize = 32;

pub(super) struct Form {
    pub(super) message: String,
    pub(super) schema: Option<String>,
    pub(super) timeout_ms: Option<u64>,
}

impl Runner {
    /// `form` is None if an earlier run has opened it already.
    pub(super) async fn elicit(&mut self, call: Fingerprint, form: Option<Form>) -> Run<Result<HostResult, Failure>> {
        if let Some(form) = form {
            match self.ask_for(form) {
                Ok(ask) => {
                    let message = self.gate_asking(&ask.message).await?;
                    // What the gates took out must not be kept, even here.
                    self.journal.step(call, format!("elicit {}", Excerpt(&message)));
                    self.draft.records.push(Record::Ask(Box::new(Ask { message, ..ask })));
                }
                Err(why) => {
                    return Ok(Err(Failure::new(
                        FailureCode::InvalidHostCall,
                        format!("the form cannot be shown: {why}"),
                    )));
                }
            }
            self.record(call, Recorded::Asked)?;
            self.commit(Then::Park).await?;
        }
        loop {
            if self.signals.check()?.is_some() {
                return Ok(Err(signals::cancelled()));
            }
            let resolution = self.signals.inbox().resolution(None).cloned();
            if let Some(Resolution { outcome, content, .. }) = resolution {
                self.draft.records.push(Record::Used(None));
                return Ok(Ok(HostResult::Answer { outcome, content: to_json(&content) }));
            }
            self.commit(Then::Park).await?;
        }
    }

    /// If it is a question, its text passes the gates. Its options are words for the person to say, and do not.
    pub(super) async fn gate_question(&mut self, call: &mut ToolCall) -> Run<()> {
        if HostTool::named(&call.name) == Some(HostTool::AskUser)
            && let Ok(mut arguments) = call.parse_arguments()
            && let Some(Value::String(question)) = arguments.get_mut("question")
        {
            let gated = Box::pin(self.gate_asking(question)).await?;
            if gated != *question {
                *question = gated;
                call.arguments = arguments.to_string();
            }
        }
        Ok(())
    }

    /// Whether it is a question that has yet to be put, and differs from those in history, which have passed the gates.
    pub(super) fn is_ungated_question(&self, call: &ToolCall) -> bool {
        HostTool::named(&call.name) == Some(HostTool::AskUser)
            && self.draft.call(&call.id).is_some_and(|open| matches!(open.phase, Phase::Requested | Phase::Asked))
            && !self.history.messages.iter().rev().flat_map(Message::tool_calls).any(|known| known == call)
    }

    pub(super) fn is_unattended(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.unattended)
    }

    pub(super) fn ask_for(&self, Form { message, schema, timeout_ms }: Form) -> Result<Ask, String> {
        if message.len() + schema.as_ref().map_or(0, String::len) > MAX_FORM_BYTES {
            return Err("its message and schema are larger than 256 KiB".into());
        }
        let schema = schema.map(|schema| serde_json::from_str(&schema)).transpose();
        let schema = schema.map_err(|error| format!("its schema is not JSON: {error}"))?;
        schema.as_ref().map(schema::compile).transpose().map_err(|error| format!("its schema is bad: {error}"))?;
        let deadline = timeout_ms.map(|ms| self.node.now() + Duration::from_millis(ms).min(LONGEST_WAIT));
        Ok(Ask { schema, deadline, ..Ask::new(ElicitationKind::Form, message) })
    }

    /// The error is for the model.
    pub(super) fn question(&self, call: &ToolCall, Question { question, options }: Question) -> Result<Ask, String> {
        let options = options.unwrap_or_default();
        if question.trim().is_empty() || call.arguments.len() > MAX_QUESTION_BYTES || options.len() > MAX_OPTIONS {
            return Err(format!(
                "A question needs some text, and has at most {MAX_OPTIONS} options and 16 KiB in all."
            ));
        }
        if self.signals.inbox().open_questions >= MAX_QUESTIONS {
            return Err(format!("{MAX_QUESTIONS} questions are open already. Wait for their answers."));
        }
        let timeouts = &self.catalog.timeouts;
        let waits_until = self.node.now() + timeouts.question_foreground;
        let (waits_until, deadline) = (Some(waits_until), Some(waits_until + timeouts.question_background));
        Ok(Ask { options, waits_until, deadline, ..Ask::about(call, ElicitationKind::Question, question) })
    }
}
