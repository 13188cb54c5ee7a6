//! What follows a model's reply: it stands, the model is sent back to work, or a stronger one takes over.
//!
//! All the rounds are one call for the harness, and one entry in the journal, which holds only the reply that stood.

use tidewell_core::*;

use super::gates::Judged;
use super::{Run, Runner};

/// The rejected draft and the gate's own words. Only the one call that repairs it sees them.
pub(super) struct Repair {
    /// They take the place of history from here on.
    pub(super) from: usize,
    pub(super) messages: Vec<Message>,
}

impl Runner {
    pub(super) async fn call_model(&mut self, request: &ModelRequest) -> Run<Result<Reply, Failure>> {
        let mut repair = None;
        loop {
            if !self.has_steps() && self.can_escalate() {
                self.escalate();
            }
            let mut reply = match self.complete(request, repair.take().as_ref()).await? {
                Ok(reply) if !request.hidden => reply,
                other => return Ok(other),
            };
            let interim = reply.message.tool_calls().next().is_some();
            if !interim {
                self.check_requirements().await?;
            }
            let (draft, mut judged) = (reply.message.text(), self.judge_speech(interim).await?);
            if !interim {
                self.add_requirements(&mut judged);
            }

            match judged.objection.clone().filter(|_| !interim && self.signals.stop().is_none()) {
                Some(Objection::Repair(feedback))
                    if self.draft.progress.repairs < self.agent.gate_repairs && self.has_steps() =>
                {
                    self.draft.progress.repairs += 1;
                    repair = Some(Repair {
                        from: self.history.messages.len(),
                        messages: exchange(draft, format!("[System: {feedback}]")),
                    });
                    self.send_back(judged, GateStatus::SentBack);
                }
                Some(_) if self.can_escalate() => {
                    self.send_back(judged, GateStatus::Escalated);
                    self.escalate();
                }
                _ => {
                    let text = self.release_speech(judged)?;
                    reply.replaced = text != draft;
                    if reply.replaced {
                        reply.message.replace_text(&text);
                    }
                    for block in &mut reply.message.blocks {
                        if let Content::ToolCall(call) = &mut block.content {
                            self.gate_question(call).await?;
                        }
                    }
                    self.say(reply.message.clone());
                    if request.history && reply.usage.context_tokens > 0 {
                        self.note_measure(reply.usage.context_tokens);
                    }
                    return Ok(Ok(reply));
                }
            }
        }
    }

    pub(super) fn has_steps(&self) -> bool {
        self.draft.progress.steps < self.agent.max_steps
    }

    fn can_escalate(&self) -> bool {
        self.agent.escalate_to.is_some() && !self.draft.progress.escalated
    }

    /// The second attempt has steps, repairs and receipts of its own. Usage adds up.
    fn escalate(&mut self) {
        let Some(model) = self.agent.escalate_to.as_ref().map(|model| model.name.clone()) else { return };
        let progress = &mut self.draft.progress;
        (progress.escalated, progress.steps, progress.repairs) = (true, 0, 0);
        self.draft.records.push(Record::Event(EventBody::AttemptStarted {
            attempt: 2,
            model,
            parent_attempt: Some(1),
        }));
    }

    /// History gets the gated text and the reasons, so that later calls make sense of what follows. No client sees it.
    fn send_back(&mut self, Judged { text, mut decisions, .. }: Judged, status: GateStatus) {
        self.void_speech();
        let reasons: Vec<_> =
            decisions.iter().flat_map(|decision| &decision.removed).map(|it| it.reason.as_str()).collect();
        let note = format!(
            "[System: that answer was not accepted ({}). Finish the work, and answer again.]",
            reasons.join("; ")
        );
        for message in exchange(text, note) {
            self.draft.records.push(Record::History(message.clone()));
            self.history.messages.push(message);
        }
        decisions
            .iter_mut()
            .filter(|decision| decision.status != GateStatus::Released)
            .for_each(|it| it.status = status);
        self.record_decisions(decisions);
    }
}

fn exchange(answer: String, retort: String) -> Vec<Message> {
    let answer = (!answer.is_empty()).then(|| Message::new(Role::Assistant, Content::Text(answer)));
    answer.into_iter().chain([Message::new(Role::User, Content::Text(retort))]).collect()
}
