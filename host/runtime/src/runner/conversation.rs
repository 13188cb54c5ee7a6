//! History and the harness's state, as the runner keeps them ahead of the store.

use std::time::Duration;

use tidewell_core::*;
use tidewell_store::Reader;

use super::{Run, Runner};

const MAX_STATE_BYTES: usize = 64 << 10;
const MAX_CALL_ID_BYTES: usize = 128;

impl Runner {
    /// Adds a finished, gated message from the assistant.
    pub(super) fn say(&mut self, mut message: Message) {
        message.blocks.retain(|block| block.opaque.is_some() || block.content != Content::Text(String::new()));
        if !message.blocks.is_empty() {
            self.close_calls();
            self.history.messages.push(message.clone());
            self.draft.say(message);
        }
    }

    /// Models need a call's result right after it, so calls that the harness passes over get one before anything else.
    pub(super) fn close_calls(&mut self) {
        let results = self.draft.close_calls(&self.signals.inbox().resolutions);
        self.history.messages.extend(results.into_iter().map(Message::from));
    }

    pub(super) fn finish_call(&mut self, result: ToolResult) {
        if self.draft.call(&result.call).is_some_and(|call| call.in_history) {
            self.history.messages.push(result.clone().into());
        }
        self.draft.finish_call(result);
    }

    /// Takes `wanted` as a call's id if it is usable and free, and else makes one.
    pub(super) async fn reserve_call_id(&mut self, wanted: &CallId) -> Run<CallId> {
        let in_history =
            || self.history.messages.iter().flat_map(Message::tool_calls).map(|call| call.id.clone()).collect();
        let taken = self.call_ids.get_or_insert_with(in_history);
        let is_usable = !wanted.as_str().trim().is_empty() && wanted.as_str().len() <= MAX_CALL_ID_BYTES;
        let made = (taken.len()..).map(|number| format!("call_{}_{number}", self.session.last_seq).into());
        for id in is_usable.then(|| wanted.clone()).into_iter().chain(made).filter(|id| taken.insert(id.clone())) {
            let keys = (self.session.id.clone(), id.clone());
            let was_compacted = self.node.store().read(move |store| store.has_compacted_call(&keys.0, &keys.1));
            if self.history.start == 0 || !Box::pin(was_compacted).await? {
                return Ok(id);
            }
        }
        unreachable!("numbers do not run out")
    }

    pub(super) async fn take_steering(&mut self, timeout: Duration) -> Run<Result<HostResult, Failure>> {
        if !timeout.is_zero() {
            self.publish().await?;
        }
        if let Err(cancelled) = self.signals.sleep(timeout, |inbox| !inbox.steering.is_empty()).await? {
            return Ok(Err(cancelled));
        }
        let is_taken = |message: &Queued| {
            self.draft.records.iter().any(|record| matches!(record, Record::Steered(id) if *id == message.id))
        };
        let waiting: Vec<_> =
            self.signals.inbox().steering.iter().filter(|message| !is_taken(message)).cloned().collect();
        if waiting.is_empty() {
            return Ok(Ok(HostResult::Messages(Vec::new())));
        }
        let session = self.session.id.clone();
        let read = move |store: &Reader| waiting.iter().map(|message| store.input(&session, message)).collect();
        let inputs: Vec<Input> = self.node.store().read(read).await?;

        Box::pin(self.end_message()).await?;
        self.close_calls();
        let mut messages = Vec::new();
        for Input { id, content, .. } in inputs {
            self.draft.records.push(Record::Steered(id));
            messages.push(Message::from(content));
        }
        self.history.messages.extend(messages.iter().cloned());
        self.signals.note_progress();
        Ok(Ok(HostResult::Messages(messages)))
    }

    pub(super) fn set_state(&mut self, key: String, value: Option<String>) -> Result<HostResult, Failure> {
        let state = &mut self.session.harness_state;
        if let Some(value) = &value {
            let others = state.iter().filter(|(other, _)| **other != key).map(|(key, value)| key.len() + value.len());
            if others.sum::<usize>() + key.len() + value.len() > MAX_STATE_BYTES {
                return Err(Failure::new(
                    FailureCode::InvalidHostCall,
                    "a session's state holds at most 64 KiB. Keep less in it.",
                ));
            }
            state.insert(key.clone(), value.clone());
        } else if state.remove(&key).is_none() {
            return Ok(HostResult::Done);
        }
        self.draft.records.retain(|record| !matches!(record, Record::State(earlier, _) if *earlier == key));
        self.draft.records.push(Record::State(key, value));
        Ok(HostResult::Done)
    }
}
