//! Writes the body of a Messages request.

use std::borrow::Cow;
use std::hash::Hash;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tidewell_sdk::provider::{Request, Result};
use tidewell_sdk::{Block, Content, Role, ToolStatus};
use xxhash_rust::xxh64::Xxh64;

use crate::events::Thought;

/// The API has no default. Every current model can write this much.
const ANSWER_TOKENS: u64 = 16_384;

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cached<WireBlock<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cached<Definition<'a>>>,
    messages: Vec<WireMessage<'a>>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    /// The hash of all the above, which the reply's reasoning will be bound to.
    #[serde(skip)]
    pub(crate) conversation: u64,
}

#[derive(Serialize)]
struct Cached<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Vec<Cached<WireBlock<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WireBlock<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: String },
    RedactedThinking { data: String },
    ToolUse { id: Cow<'a, str>, name: &'a str, input: &'a RawValue },
    ToolResult { tool_use_id: Cow<'a, str>, content: &'a str, is_error: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

/// With it come the beta features that the options name, which belong in a header.
pub(crate) fn body(request: &Request) -> Result<(Body<'_>, Vec<String>)> {
    let mut options = request.options(&["model", "messages", "system", "tools", "stream"])?;
    let thinking = options.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64()).unwrap_or(0);
    options.entry("max_tokens").or_insert(ANSWER_TOKENS.saturating_add(thinking).into());
    options.retain(|key, _| key != "tool_choice" || !request.tools.is_empty());
    let betas = options.remove("betas").and_then(|betas| serde_json::from_value(betas).ok()).unwrap_or_default();
    let marker = options.remove("cache_control").unwrap_or(true.into());

    let tools = request.tools.iter().map(|tool| {
        Ok(Definition { name: &tool.name, description: &tool.description, input_schema: tool.schema()? }.into())
    });
    let system = Some(&request.instructions).filter(|text| !text.trim().is_empty());
    let (messages, conversation) = messages(request);
    let mut body = Body {
        model: &request.model,
        system: system.map(|text| WireBlock::Text { text }.into()).into_iter().collect(),
        tools: tools.collect::<Result<_>>()?,
        messages,
        stream: true,
        options,
        conversation,
    };
    match marker {
        Value::Bool(false) => {}
        Value::Bool(true) => body.mark_for_cache(&json!({ "type": "ephemeral" })),
        marker => body.mark_for_cache(&marker),
    }
    Ok((body, betas))
}

/// Newer models refuse reasoning that was made after any other conversation than the one now before it. Compaction, a
/// repair and changed instructions or tools all lead to that, so such reasoning is left out.
fn messages(request: &Request) -> (Vec<WireMessage<'_>>, u64) {
    let (mut messages, mut hash) = (Vec::<WireMessage>::new(), Xxh64::new(0));
    request.instructions.hash(&mut hash);
    request.tools.iter().for_each(|tool| (&tool.name, &tool.description, &tool.parameters).hash(&mut hash));
    for message in &request.messages {
        let (role, conversation) = (if message.role == Role::Assistant { "assistant" } else { "user" }, hash.digest());
        let content: Vec<_> = message.blocks.iter().filter_map(|block| wire_block(block, conversation)).collect();
        if content.iter().all(|block| matches!(block, WireBlock::Thinking { .. } | WireBlock::RedactedThinking { .. }))
        {
            continue;
        }
        for block in &content {
            match block {
                WireBlock::Text { text: part } | WireBlock::ToolResult { content: part, .. } => part.hash(&mut hash),
                WireBlock::Image { source } => source.data.hash(&mut hash),
                WireBlock::ToolUse { id, input, .. } => (id, input.get()).hash(&mut hash),
                WireBlock::Thinking { .. } | WireBlock::RedactedThinking { .. } => {}
            }
        }
        let content = content.into_iter().map(Cached::from);
        // The results of parallel calls must share one message.
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ => messages.push(WireMessage { role, content: content.collect() }),
        }
    }
    (messages, hash.digest())
}

fn wire_block(block: &Block, conversation: u64) -> Option<WireBlock<'_>> {
    Some(match &block.content {
        // The API refuses blank text.
        Content::Text(text) if !text.trim().is_empty() => WireBlock::Text { text },
        Content::Image(image) => {
            WireBlock::Image { source: Source { media_type: &image.media_type, data: &image.data } }
        }
        Content::Reasoning(thinking) => {
            match block.opaque_as::<Thought>().filter(|it| it.conversation == conversation)? {
                Thought { seal, is_redacted: true, .. } => WireBlock::RedactedThinking { data: seal },
                Thought { seal, .. } => WireBlock::Thinking { thinking, signature: seal },
            }
        }
        Content::ToolCall(call) => {
            WireBlock::ToolUse { id: plain_id(&call.id), name: &call.name, input: call.sound_arguments() }
        }
        Content::ToolResult(result) => WireBlock::ToolResult {
            tool_use_id: plain_id(&result.call),
            content: if result.output.is_empty() { "(no output)" } else { &result.output },
            is_error: result.status != ToolStatus::Ok,
        },
        Content::Text(_) | Content::Other(_) => return None,
    })
}

/// Other vendors' ids may hold characters that this one refuses.
fn plain_id(id: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if id.chars().all(is_plain) {
        return id.into();
    }
    id.chars().map(|c| if is_plain(c) { c.into() } else { format!("-{:x}", c as u32) }).collect::<String>().into()
}

impl Body<'_> {
    /// What sessions share, the end of this request, and the end of the one before: the API looks only 20 blocks back
    /// from a mark for something that it has cached.
    fn mark_for_cache(&mut self, marker: &Value) {
        let shared = match (self.system.last_mut(), self.tools.last_mut()) {
            (Some(system), _) => Some(&mut system.cache_control),
            (_, tool) => tool.map(|tool| &mut tool.cache_control),
        };
        let requests = self.messages.iter_mut().rev().filter(|message| message.role == "user").take(2);
        let ends = requests.filter_map(|message| Some(&mut message.content.last_mut()?.cache_control));
        ends.chain(shared).for_each(|mark| *mark = Some(marker.clone()));
    }
}

impl<T> From<T> for Cached<T> {
    fn from(item: T) -> Self {
        Self { item, cache_control: None }
    }
}
