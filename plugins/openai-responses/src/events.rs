//! Reads a Responses stream. Events and items of other types are passed over.

use serde::Deserialize;
use serde_json::Value;
use tidewell_sdk::provider::stream::{Format, Reply, Text, parse};
use tidewell_sdk::provider::{Error, Result};
use tidewell_sdk::{StopReason, sse};

#[derive(Default)]
pub(crate) struct Events {
    calls: Vec<Call>,
    /// Whether the open message, and the open reasoning item, have streamed any text.
    has_text: bool,
    has_reasoning: bool,
    /// A reply may hold several, which would otherwise run together.
    has_message: bool,
}

struct Call {
    item: Option<String>,
    index: Option<u32>,
    number: u32,
    has_arguments: bool,
    is_done: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    delta: Option<Text<'a>>,
    item_id: Option<Text<'a>>,
    output_index: Option<u32>,
    #[serde(default)]
    item: Value,
    response: Option<Response>,
    error: Option<serde::de::IgnoredAny>,
}

/// Only these fields: the rest repeats the whole request and reply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    usage: Value,
    incomplete_details: Value,
}

impl Format for Events {
    const NAME: &str = "Responses";

    fn read(&mut self, sse::Event { name, data }: sse::Event, reply: &mut Reply) -> Result<()> {
        if data.trim_ascii() == "[DONE]" {
            return Ok(());
        }
        let event: Event = parse(data)?;
        let (delta, index) = (Text::of(&event.delta), event.output_index);
        match event.r#type.as_ref().map_or(name, |name| &name.0) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.has_text = true;
                reply.text(delta);
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.has_reasoning = true;
                reply.reasoning(delta);
            }
            "response.reasoning_summary_part.added" if self.has_reasoning => reply.reasoning("\n\n"),
            "response.function_call_arguments.delta" => {
                if let Some(call) = self.open_call(event.item_id.as_ref().map(|id| &*id.0), index) {
                    call.has_arguments |= !delta.is_empty();
                    reply.arguments(call.number, delta);
                }
            }
            "response.output_item.added" if event.item["type"] == "function_call" => {
                self.start_call(&event.item, index, reply);
            }
            "response.output_item.added" if event.item["type"] == "message" => {
                reply.text(if std::mem::replace(&mut self.has_message, true) { "\n\n" } else { "" });
            }
            "response.output_item.done" => self.end_item(event.item, index, reply),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let Response { usage, incomplete_details } = event.response.unwrap_or_default();
                count(&usage, reply);
                match incomplete_details["reason"].as_str() {
                    _ if kind == "response.failed" => return Err(Error::from_body(None, data)),
                    Some("max_output_tokens") => reply.stop(StopReason::Length),
                    Some("content_filter") => reply.stop(StopReason::Refusal),
                    Some(other) => reply.stop(StopReason::Other(other.into())),
                    None => {}
                }
                reply.end();
            }
            kind if kind == "error" || event.error.is_some() => return Err(Error::from_body(None, data)),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    /// Servers name a call by its item, by its index or not at all, and some change the item's id with each event.
    fn open_call(&mut self, item: Option<&str>, index: Option<u32>) -> Option<&mut Call> {
        let fit =
            |call: &Call| [item.is_some() && call.item.as_deref() == item, index.is_some() && call.index == index];
        let open = self.calls.iter_mut().filter(|call| !call.is_done);
        open.filter(|call| fit(call).contains(&true) || index.is_none() && (item.is_none() || call.item.is_none()))
            .max_by_key(|call| fit(call))
    }

    fn start_call(&mut self, item: &Value, index: Option<u32>, reply: &mut Reply) -> u32 {
        let text = |key| item[key].as_str().unwrap_or_default();
        let number = reply.tool_call(text("call_id"), text("name"));
        let item = item["id"].as_str().map(Into::into);
        self.calls.push(Call { item, index, number, has_arguments: false, is_done: false });
        number
    }

    /// An item holds all of its text again, which counts if none was streamed.
    fn end_item(&mut self, mut item: Value, index: Option<u32>, reply: &mut Reply) {
        let parts = ["summary", "content"].into_iter().flat_map(|key| item[key].as_array()).flatten();
        let whole: String = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect();
        match item["type"].as_str() {
            Some("function_call") => {
                let open = self.open_call(item["id"].as_str(), index).map(|call| call.number);
                let number = open.unwrap_or_else(|| self.start_call(&item, index, reply));
                let call = &mut self.calls[number as usize];
                call.is_done = true;
                reply.arguments(number, item["arguments"].as_str().filter(|_| !call.has_arguments).unwrap_or_default());
            }
            Some("message") => {
                reply.text(if std::mem::take(&mut self.has_text) { "" } else { &whole });
                // Not the item itself: the gates may yet change its text.
                if item["phase"].is_string() && !whole.is_empty() {
                    reply.opaque(item["phase"].to_string());
                }
            }
            Some("reasoning") => {
                // Some servers end this item only after the message that follows it has begun.
                reply.start_reasoning();
                reply.reasoning(if std::mem::take(&mut self.has_reasoning) { "" } else { &whole });
                // With nothing stored at the vendor, an item that has only an id cannot be sent back.
                if item["encrypted_content"].is_string() || !item["content"][0].is_null() {
                    item.as_object_mut().map(|fields| fields.remove("status"));
                    reply.opaque(item.to_string());
                }
            }
            _ => {}
        }
    }
}

fn count(usage: &Value, reply: &mut Reply) {
    let tokens = |at: &str| usage.pointer(at).and_then(Value::as_u64).unwrap_or(0);
    let (read, written) =
        (tokens("/input_tokens_details/cached_tokens"), tokens("/input_tokens_details/cache_write_tokens"));
    reply.usage(
        tokens("/input_tokens").saturating_sub(read).saturating_sub(written),
        tokens("/output_tokens"),
        read,
        written,
    );
}
