//! Writes the body of a Chat Completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tidewell_sdk::provider::{Error, ErrorKind, Request, Result};
use tidewell_sdk::{Content, Message, Role};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<'a, Definition<'a>>>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
}

#[derive(Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Option<WireContent<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Function<'a, Invocation<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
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

pub(crate) fn encode(request: &Request) -> Result<Vec<u8>> {
    let invalid = |error| Error::unsent(ErrorKind::InvalidRequest, format!("a tool schema or option is bad: {error}"));
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    if !request.instructions.is_empty() {
        messages.push(WireMessage::text("system", request.instructions.as_str().into()));
    }
    for message in &request.messages {
        append(message, &mut messages);
    }
    let tools = request.tools.iter().map(|tool| {
        let parameters = serde_json::from_str(&tool.parameters).map_err(invalid)?;
        Ok(Function { id: None, function: Definition { name: &tool.name, description: &tool.description, parameters } })
    });
    let mut options: Map<String, Value> = serde_json::from_str(&request.options).map_err(invalid)?;
    options.retain(|key, _| !["model", "messages", "tools", "stream"].contains(&key.as_str()));
    options.entry("stream_options").or_insert_with(|| serde_json::json!({ "include_usage": true }));

    let body = Body { model: &request.model, messages, tools: tools.collect::<Result<_>>()?, stream: true, options };
    let mut bytes = Vec::with_capacity(4096);
    serde_json::to_writer(&mut bytes, &body).map_err(invalid)?;
    Ok(bytes)
}

fn append<'a>(message: &'a Message, out: &mut Vec<WireMessage<'a>>) {
    let (mut text, mut tool_calls, mut has_image) = (Cow::Borrowed(""), Vec::new(), false);
    for content in message.contents() {
        match content {
            Content::Text(more) => text += more.as_str(),
            Content::Image(_) => has_image = true,
            Content::ToolCall(call) => {
                // Many servers refuse a whole conversation that holds arguments which do not parse.
                let parses = serde_json::from_str::<&RawValue>(&call.arguments).is_ok();
                let function = Invocation { name: &call.name, arguments: if parses { &call.arguments } else { "{}" } };
                tool_calls.push(Function { id: Some(&call.id), function });
            }
            Content::ToolResult(result) => {
                let tool_call_id = Some(result.call.as_str());
                out.push(WireMessage { tool_call_id, ..WireMessage::text("tool", result.output.as_str().into()) });
            }
            Content::Reasoning(_) | Content::Other(_) => {}
        }
    }
    match message.role {
        Role::User if has_image => {
            let content = Some(WireContent::Parts(message.contents().filter_map(part).collect()));
            out.push(WireMessage { content, ..WireMessage::text("user", text) });
        }
        Role::User => out.push(WireMessage::text("user", text)),
        Role::Assistant => {
            let content = (tool_calls.is_empty() || !text.is_empty()).then_some(WireContent::Text(text));
            out.push(WireMessage { role: "assistant", content, tool_calls, tool_call_id: None });
        }
        Role::Tool => {}
    }
}

fn part(content: &Content) -> Option<Value> {
    match content {
        Content::Text(text) => Some(serde_json::json!({ "type": "text", "text": text })),
        Content::Image(image) => {
            let url = format!("data:{};base64,{}", image.media_type, image.data);
            Some(serde_json::json!({ "type": "image_url", "image_url": { "url": url } }))
        }
        _ => None,
    }
}

impl<'a> WireMessage<'a> {
    fn text(role: &'static str, text: Cow<'a, str>) -> Self {
        Self { role, content: Some(WireContent::Text(text)), tool_calls: Vec::new(), tool_call_id: None }
    }
}
