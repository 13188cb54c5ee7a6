//! Reads a Messages stream. Events and blocks of other types are passed over, as the API's versioning asks.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidewell_sdk::provider::stream::{Format, Reply, Text, parse};
use tidewell_sdk::provider::{Error, Result};
use tidewell_sdk::{StopReason, sse};

/// The opaque data of a block of reasoning.
#[derive(Serialize, Deserialize)]
pub(crate) struct Thought {
    /// The signature, or all that there is of a redacted block.
    pub(crate) seal: String,
    pub(crate) is_redacted: bool,
    /// The hash of the conversation that it was made in.
    pub(crate) conversation: u64,
}

pub(crate) struct Events {
    conversation: u64,
    thought: Option<Thought>,
    /// Each open tool call's index and number, and the input that it began with, until any streams.
    calls: Vec<(Option<u32>, u32, Option<Value>)>,
    usage: Usage,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    index: Option<u32>,
    message: Option<Value>,
    #[serde(alias = "content_block")]
    delta: Option<Piece<'a>>,
    usage: Option<Usage>,
}

/// The start of a block, or a change to a block or to the message.
#[derive(Default, Deserialize)]
struct Piece<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    #[serde(alias = "data")]
    signature: Option<Text<'a>>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    input: Option<Value>,
    partial_json: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl Format for Events {
    const NAME: &str = "Messages";

    fn read(&mut self, sse::Event { name, data }: sse::Event, reply: &mut Reply) -> Result<()> {
        // Gateways that serve several formats end them all alike.
        if data.trim_ascii() == "[DONE]" {
            return Ok(());
        }
        let event: Event = parse(data)?;
        let piece = event.delta.unwrap_or_default();
        match event.r#type.as_ref().map_or(name, |name| &name.0) {
            "error" => return Err(Error::from_body(None, data)),
            "message_start" => {
                let usage = event.message.and_then(|message| Usage::deserialize(message.get("usage")?).ok());
                self.count(usage, reply);
            }
            "content_block_start" => self.start(event.index, piece, reply),
            "content_block_delta" => self.extend(event.index, &piece, reply),
            "content_block_stop" => {
                self.end_thought(reply);
                let call = self.calls.iter_mut().rfind(|(index, ..)| event.index.is_none() || *index == event.index);
                if let Some((number, input)) = call.and_then(|(_, number, input)| Some((*number, input.take()?))) {
                    reply.arguments(number, &input.to_string());
                }
            }
            "message_delta" => {
                self.count(event.usage, reply);
                match Text::of(&piece.stop_reason) {
                    "" => {}
                    "end_turn" | "tool_use" | "stop_sequence" => reply.stop(StopReason::Finished),
                    "max_tokens" | "model_context_window_exceeded" => reply.stop(StopReason::Length),
                    "refusal" => reply.stop(StopReason::Refusal),
                    other => reply.stop(StopReason::Other(other.into())),
                }
            }
            "message_stop" => reply.end(),
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self, reply: &mut Reply) {
        self.end_thought(reply);
    }
}

impl Events {
    pub(crate) fn new(conversation: u64) -> Self {
        Self { conversation, thought: None, calls: Vec::new(), usage: Usage::default() }
    }

    fn start(&mut self, index: Option<u32>, block: Piece, reply: &mut Reply) {
        self.end_thought(reply);
        match Text::of(&block.r#type) {
            "text" => reply.text(Text::of(&block.text)),
            kind @ ("thinking" | "redacted_thinking") => {
                let (seal, is_redacted) = (Text::of(&block.signature).into(), kind != "thinking");
                self.thought = Some(Thought { seal, is_redacted, conversation: self.conversation });
                reply.start_reasoning();
                reply.reasoning(Text::of(&block.thinking));
            }
            "tool_use" => {
                let number = reply.tool_call(Text::of(&block.id), Text::of(&block.name));
                self.calls.push((index, number, block.input));
            }
            _ => {}
        }
    }

    fn extend(&mut self, index: Option<u32>, delta: &Piece, reply: &mut Reply) {
        reply.text(Text::of(&delta.text));
        reply.reasoning(Text::of(&delta.thinking));
        self.thought.iter_mut().for_each(|thought| thought.seal += Text::of(&delta.signature));
        // The arguments of a tool that the vendor runs itself belong to no call here.
        let call = self.calls.iter_mut().rfind(|(open, ..)| index.is_none() || *open == index);
        if let Some((_, number, input)) = call.filter(|_| !Text::of(&delta.partial_json).is_empty()) {
            *input = None;
            reply.arguments(*number, Text::of(&delta.partial_json));
        }
    }

    fn end_thought(&mut self, reply: &mut Reply) {
        if let Some(thought) = self.thought.take() {
            reply.opaque(serde_json::json!(thought).to_string());
        }
    }

    /// Each report holds totals, but only some of them.
    fn count(&mut self, report: Option<Usage>, reply: &mut Reply) {
        let Some(report) = report else { return };
        let update = |known: &mut Option<u64>, reported: Option<u64>| {
            *known = reported.filter(|count| *count > 0).or(*known);
            known.unwrap_or(0)
        };
        reply.usage(
            update(&mut self.usage.input_tokens, report.input_tokens),
            update(&mut self.usage.output_tokens, report.output_tokens),
            update(&mut self.usage.cache_read_input_tokens, report.cache_read_input_tokens),
            update(&mut self.usage.cache_creation_input_tokens, report.cache_creation_input_tokens),
        );
    }
}
