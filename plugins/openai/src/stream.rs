//! Turns a Chat Completions stream into deltas. Servers bend the format in many ways, so every field is optional.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tidewell_sdk::provider::{CallArguments, CallStart, Delta, Error, ErrorKind, Result};
use tidewell_sdk::{StopReason, Usage, sse};

use crate::error;

/// How much of a body that holds no events is kept, to say what it was.
const OPENING_BYTES: usize = 2048;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<WireUsage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<WireDelta<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct WireDelta<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    tool_calls: Option<Vec<WireCall>>,
}

/// Serde borrows a `Cow` only when it is a field by itself, not inside an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct WireCall {
    index: Option<u32>,
    id: Option<String>,
    function: Option<WireFunction>,
}

#[derive(Default, Deserialize)]
struct WireFunction {
    name: Option<String>,
    arguments: Option<String>,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Stream {
    decoder: sse::Decoder,
    reply: Reply,
    opening: Vec<u8>,
}

#[derive(Default)]
struct Reply {
    deltas: Vec<Delta>,
    /// The wire's index and id of each call that has started.
    calls: Vec<(Option<u32>, String)>,
    stop: Option<StopReason>,
    has_events: bool,
    done: bool,
}

impl Stream {
    /// The deltas that `bytes` completes.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<Vec<Delta>> {
        self.decoder.push(bytes, |event| self.reply.event(event.data))?;
        if !self.reply.has_events {
            self.opening.extend(bytes.iter().take(OPENING_BYTES - self.opening.len()));
        }
        Ok(std::mem::take(&mut self.reply.deltas))
    }

    pub(crate) fn is_done(&self) -> bool {
        self.reply.done
    }

    pub(crate) fn finish(self) -> Result<StopReason> {
        match self.reply {
            Reply { stop: Some(stop), .. } => Ok(stop),
            Reply { done: true, .. } => Ok(StopReason::Finished),
            Reply { has_events: true, .. } => {
                Err(Error::new(ErrorKind::Unavailable, "the model's reply ended before it was finished"))
            }
            Reply { .. } => {
                let body = error::quote(&String::from_utf8_lossy(&self.opening));
                let message = format!("the reply is not a Chat Completions stream (check base_url): {body}");
                Err(Error::new(ErrorKind::InvalidResponse, message))
            }
        }
    }
}

impl Reply {
    fn event(&mut self, data: &str) -> Result<()> {
        self.has_events = true;
        self.done |= data.trim_ascii() == "[DONE]";
        if self.done || data.trim_ascii().is_empty() {
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(|cause| {
            let message = format!("the model sent an event that cannot be read ({cause}): {}", error::quote(data));
            Error::new(ErrorKind::InvalidResponse, message)
        })?;
        if chunk.error.is_some() {
            return Err(error::from_body(None, data));
        }
        for choice in chunk.choices.iter().flatten().filter(|choice| choice.index.unwrap_or(0) == 0) {
            if let Some(delta) = &choice.delta {
                self.delta(delta);
            }
            if let Some(Text(reason)) = &choice.finish_reason {
                self.finish_reason(reason);
            }
        }
        self.deltas.extend(chunk.usage.map(|usage| Delta::Usage(usage.into())));
        Ok(())
    }

    fn delta(&mut self, delta: &WireDelta) {
        if let Some(more) = filled(&delta.reasoning_content).or(filled(&delta.reasoning)) {
            match self.deltas.last_mut() {
                Some(Delta::Reasoning(text)) => text.push_str(more),
                _ => self.deltas.push(Delta::Reasoning(more.into())),
            }
        }
        if let Some(more) = filled(&delta.content).or(filled(&delta.refusal)) {
            match self.deltas.last_mut() {
                Some(Delta::Text(text)) => text.push_str(more),
                _ => self.deltas.push(Delta::Text(more.into())),
            }
        }
        delta.tool_calls.iter().flatten().for_each(|call| self.tool_call(call));
    }

    /// Some servers give no index, or the same one to every call: so a new id starts a call too.
    fn tool_call(&mut self, call: &WireCall) {
        let id = call.id.as_deref().unwrap_or_default();
        let function = call.function.as_ref();
        let open = self.calls.iter().rposition(|(index, open_id)| {
            (call.index.is_none() || call.index == *index) && (id.is_empty() || id == open_id)
        });
        let position = open.unwrap_or_else(|| {
            let name = function.and_then(|function| function.name.clone()).unwrap_or_default();
            self.deltas.push(Delta::ToolCall(CallStart { id: id.into(), name }));
            self.calls.push((call.index, id.into()));
            self.calls.len() - 1
        });
        if let Some(text) = function.and_then(|function| function.arguments.clone()).filter(|text| !text.is_empty()) {
            self.deltas.push(Delta::Arguments(CallArguments { call: position as u32, text }));
        }
    }

    fn finish_reason(&mut self, reason: &str) {
        let stop = match reason {
            "" => return,
            "stop" | "tool_calls" | "function_call" => StopReason::Finished,
            "length" => StopReason::Length,
            "content_filter" => StopReason::Refusal,
            other => StopReason::Other(other.into()),
        };
        self.stop.get_or_insert(stop);
    }
}

fn filled<'a>(field: &'a Option<Text>) -> Option<&'a str> {
    field.as_ref().map(|text| &*text.0).filter(|text| !text.is_empty())
}

impl From<WireUsage> for Usage {
    fn from(usage: WireUsage) -> Self {
        let (prompt, output) = (usage.prompt_tokens.unwrap_or(0), usage.completion_tokens.unwrap_or(0));
        let cache_read = usage.prompt_tokens_details.and_then(|details| details.cached_tokens).unwrap_or(0);
        let context = prompt.saturating_add(output);
        Self { input: prompt.saturating_sub(cache_read), output, context, cache_read, cache_creation: 0 }
    }
}

#[cfg(test)]
mod tests;
