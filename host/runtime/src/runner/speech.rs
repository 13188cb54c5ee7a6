//! Visible text, whether a model or the harness writes it. All of it leaves through the gates.

use tidewell_core::*;

use super::gates::{Judged, Passage};
use super::{Recorded, Run, Runner};

/// Of what a harness shows on its own account in one turn. What models write is bounded by `max_steps`.
const MAX_SHOWN: usize = 5000;
const MAX_SHOWN_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Speech {
    /// The message in the making.
    passage: Option<Passage>,
    /// What the harness has emitted in a replay, of a message whose end the journal has not shown yet.
    muted: String,
    shown: usize,
    shown_bytes: usize,
}

impl Runner {
    pub(super) async fn emit(&mut self, text: &str) -> Run<()> {
        if self.journal.is_replaying() {
            self.speech.muted.push_str(text);
            return if self.speech.muted.len() > MAX_MESSAGE_BYTES { Err(super::journal::diverged()) } else { Ok(()) };
        }
        self.catch_up_speech().await?;
        self.speak(text).await
    }

    /// Drops muted text that the journal shows was stored. If the journal runs out first, it is spoken after all.
    pub(super) async fn catch_up_speech(&mut self) -> Run<()> {
        if self.speech.muted.is_empty() {
            return Ok(());
        }
        if self.journal.is_at_end_of_message() {
            self.replay_message()?;
        } else if !self.journal.is_replaying() {
            let text = std::mem::take(&mut self.speech.muted);
            Box::pin(self.speak(&text)).await?;
        }
        Ok(())
    }

    fn replay_message(&mut self) -> Run<()> {
        let text = std::mem::take(&mut self.speech.muted);
        let fingerprint = self.journal.step(Fingerprint::of(&text), format!("emit {}", Excerpt(&text)));
        self.journal.replay(fingerprint).map(drop)
    }

    /// Ends the message that the harness was emitting.
    pub(super) async fn end_message(&mut self) -> Run<()> {
        self.catch_up_speech().await?;
        if !self.speech.muted.is_empty() {
            // The journal goes on with something else, so this diverges.
            self.replay_message()?;
        }
        let Some(passage) = &self.speech.passage else { return Ok(()) };
        let (fingerprint, bytes) = (Fingerprint::of(&passage.text()), passage.text().len());
        self.count_shown(bytes)?;
        let judged = Box::pin(self.judge_speech(false)).await?;
        let text = self.release_speech(judged)?;
        // What the gates took out must not be kept, even here.
        let step = format!("emit {}", Excerpt(&text));
        self.say(Message::new(Role::Assistant, Content::Text(text)));
        self.journal.record_step(fingerprint, step, self.node.now(), Recorded::Said)
    }

    /// Passes more of the current message to the gates, and streams what they clear.
    pub(super) async fn speak(&mut self, more: &str) -> Run<()> {
        if more.is_empty() {
            return Ok(());
        }
        let mut passage = match self.speech.passage.take() {
            Some(passage) => passage,
            None => {
                self.publish().await?;
                self.open_passage().await?
            }
        };
        let cleared = passage.push(more, self).await.map(str::to_owned);
        self.speech.passage = Some(passage);
        let cleared = cleared?;
        self.signals.note_progress();
        if !cleared.is_empty() {
            self.stream(EventBody::TextDelta { text: cleared });
        }
        Ok(())
    }

    /// Gets the verdicts on the current message. It must then be released or voided.
    pub(super) async fn judge_speech(&mut self, interim: bool) -> Run<Judged> {
        let Some(mut passage) = self.speech.passage.take() else { return Ok(Judged::default()) };
        let judged = passage.judge(interim, self).await;
        self.speech.passage = Some(passage);
        judged
    }

    /// What the gates leave of text that asks a person something. Only a change to it is announced.
    pub(super) async fn gate_asking(&mut self, text: &str) -> Run<String> {
        let mut judged = self.open_passage().await?.holding(text).judge(true, self).await?;
        judged.check_refusal()?;
        judged.decisions.retain(|decision| decision.status != GateStatus::Released);
        self.record_decisions(judged.decisions);
        Ok(judged.text)
    }

    async fn open_passage(&mut self) -> Run<Passage> {
        if self.agent.gates.is_empty() {
            return Ok(Passage::default());
        }
        Ok(self.signals.compute(Box::pin(Passage::open(&self.node.sandbox, &self.agent.gates))).await??)
    }

    /// Streams the rest of a judged message, and returns its final text.
    pub(super) fn release_speech(&mut self, judged: Judged) -> Run<String> {
        judged.check_refusal()?;
        let Judged { text, decisions, .. } = judged;
        let released = self.speech.passage.take();
        // A gate may go back on what it cleared.
        let rest = text.strip_prefix(released.as_ref().map_or("", Passage::released)).unwrap_or_else(|| {
            self.stream(EventBody::TextReset);
            &text
        });
        if !rest.is_empty() {
            self.stream(EventBody::TextDelta { text: rest.into() });
        }
        self.record_decisions(decisions);
        Ok(text)
    }

    pub(super) fn record_decisions(&mut self, decisions: Vec<GateDecision>) {
        self.draft
            .records
            .extend(decisions.into_iter().map(|decision| Record::Event(EventBody::GateDecided(decision))));
    }

    /// For a message that was cut short: what the gates had cleared stays, and what they held is dropped.
    pub(super) fn keep_released_speech(&mut self) {
        if let Some(passage) = self.speech.passage.take() {
            self.say(Message::new(Role::Assistant, Content::Text(passage.released().into())));
        }
    }

    pub(super) fn is_speaking(&self) -> bool {
        self.speech.passage.is_some()
    }

    /// Takes back the current message.
    pub(super) fn void_speech(&mut self) {
        if self.speech.passage.take().is_some() {
            self.stream(EventBody::TextReset);
        }
    }

    pub(super) fn count_shown(&mut self, bytes: usize) -> Result<(), Failure> {
        self.speech.shown += 1;
        self.speech.shown_bytes += bytes;
        if self.speech.shown > MAX_SHOWN || self.speech.shown_bytes > MAX_SHOWN_BYTES {
            let message = format!(
                "the harness showed more than {MAX_SHOWN} messages and calls, or 32 MiB, in one turn. Mend its loop."
            );
            return Err(Failure::new(FailureCode::PluginOutputLimit, message));
        }
        Ok(())
    }
}
