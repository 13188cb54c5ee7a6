//! Writes the body of a Chat Completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tidewell_sdk::provider::{Request, Result};
use tidewell_sdk::{Block, Content, Message, Role};

use crate::events::Carried;

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    model: &'a str,
    messages: Vec<WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<'a, Definition<'a>>>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
}

#[derive(Default, Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Option<WireContent<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Function<'a, Invocation<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(flatten)]
    carried: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum WireContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    function: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(crate) fn body(request: &Request) -> Result<Body<'_>> {
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    if !request.instructions.is_empty() {
        messages.push(WireMessage::text("system", request.instructions.as_str().into()));
    }
    request.messages.iter().for_each(|message| append(message, &mut messages));
    let tools = request.tools.iter().map(|tool| {
        let function = Definition { name: &tool.name, description: &tool.description, parameters: tool.schema()? };
        Ok(Function { id: None, function, extra_content: None })
    });
    let mut options = request.options(&["model", "messages", "tools", "stream"])?;
    if request.tools.is_empty() {
        options.retain(|key, _| key != "tool_choice" && key != "parallel_tool_calls");
    }
    if options.entry("stream_options").or_insert_with(|| json!({ "include_usage": true })) == false {
        options.remove("stream_options");
    }
    Ok(Body { model: &request.model, messages, tools: tools.collect::<Result<_>>()?, stream: true, options })
}

fn append<'a>(message: &'a Message, out: &mut Vec<WireMessage<'a>>) {
    let mut carried: Carried = message.blocks.iter().rev().find_map(Block::opaque_as).unwrap_or_default();
    let (mut text, mut reasoning, mut tool_calls, mut has_image) =
        (Cow::Borrowed(""), String::new(), Vec::new(), false);
    for content in message.contents() {
        match content {
            Content::Text(more) => text += more.as_str(),
            Content::Reasoning(more) => reasoning += more,
            Content::Image(_) => has_image = true,
            Content::ToolCall(call) => tool_calls.push(Function {
                id: Some(&call.id),
                function: Invocation { name: &call.name, arguments: call.sound_arguments().get() },
                extra_content: carried.calls.remove(&(tool_calls.len() as u32)),
            }),
            Content::ToolResult(result) => {
                let tool_call_id = Some(result.call.as_str());
                out.push(WireMessage { tool_call_id, ..WireMessage::text("tool", result.output.as_str().into()) });
            }
            Content::Other(_) => {}
        }
    }
    match message.role {
        Role::User if has_image => {
            let content = Some(WireContent::Parts(message.contents().filter_map(part).collect()));
            out.push(WireMessage { role: "user", content, ..WireMessage::default() });
        }
        Role::User => out.push(WireMessage::text("user", text)),
        Role::Assistant => {
            let content = (tool_calls.is_empty() || !text.is_empty()).then_some(WireContent::Text(text));
            let details = Some(carried.reasoning_details).filter(|details| !details.is_empty());
            let fields = [
                carried.reasoning_in.map(|field| (field, reasoning.into())),
                details.map(|details| ("reasoning_details".into(), details.into())),
                carried.extra_content.map(|extra| ("extra_content".into(), extra)),
            ];
            let carried = fields.into_iter().flatten().collect();
            out.push(WireMessage { role: "assistant", content, tool_calls, tool_call_id: None, carried });
        }
        Role::Tool => {}
    }
}

fn part(content: &Content) -> Option<Value> {
    match content {
        Content::Text(text) => Some(json!({ "type": "text", "text": text })),
        Content::Image(image) => Some(json!({ "type": "image_url", "image_url": { "url": image.url() } })),
        _ => None,
    }
}

impl<'a> WireMessage<'a> {
    fn text(role: &'static str, text: Cow<'a, str>) -> Self {
        Self { role, content: Some(WireContent::Text(text)), ..Self::default() }
    }
}
