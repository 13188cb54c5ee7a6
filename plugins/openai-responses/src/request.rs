//! Writes the body of a Responses request.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tidewell_sdk::provider::{Request, Result};
use tidewell_sdk::{Block, Content, Message, Role};

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Definition<'a>>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
    /// Here the default is strict, which makes every optional argument a required one.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Vec<Part<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    #[serde(untagged)]
    Reasoning(&'a RawValue),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    InputImage { image_url: String, detail: &'static str },
    OutputText { text: &'a str },
}

pub(crate) fn body(request: &Request) -> Result<Body<'_>> {
    let mut input = Vec::with_capacity(request.messages.len());
    request.messages.iter().for_each(|message| append(message, &mut input));
    let tools = request.tools.iter().map(|tool| {
        Ok(Definition { name: &tool.name, description: &tool.description, parameters: tool.schema()?, strict: false })
    });
    let mut options = request.options(&["model", "instructions", "input", "tools", "stream"])?;
    // So that a harness can limit a reply whichever provider it has.
    if let Some(limit) = options.remove("max_tokens") {
        options.insert("max_output_tokens".into(), limit);
    }
    options.retain(|key, _| key != "tool_choice" || !request.tools.is_empty());
    options.entry("store").or_insert(false.into());
    options.entry("include").or_insert_with(|| json!(["reasoning.encrypted_content"]));
    let (model, instructions) = (&request.model, &request.instructions);
    Ok(Body { model, instructions, input, tools: tools.collect::<Result<_>>()?, stream: true, options })
}

fn append<'a>(message: &'a Message, input: &mut Vec<Item<'a>>) {
    if message.role == Role::User {
        let part = |content: &'a Content| match content {
            Content::Text(text) => Some(Part::InputText { text }),
            Content::Image(image) => Some(Part::InputImage { image_url: image.url(), detail: "auto" }),
            _ => None,
        };
        let content = message.contents().filter_map(part).collect();
        return input.push(Item::Message { role: "user", content, phase: None });
    }
    let start = input.len();
    input.extend(message.blocks.iter().filter_map(item));
    // Reasoning must come before what it led to. Some servers end it last, and the API refuses it alone.
    match input[start..].iter().rev().position(|item| !matches!(item, Item::Reasoning(_))) {
        Some(trailing) => input[start..].rotate_right(trailing),
        None => input.truncate(start),
    }
}

fn item(block: &Block) -> Option<Item<'_>> {
    Some(match &block.content {
        Content::Text(text) if !text.trim().is_empty() => {
            Item::Message { role: "assistant", content: vec![Part::OutputText { text }], phase: block.opaque_as() }
        }
        Content::Reasoning(_) => Item::Reasoning(block.opaque_as()?),
        Content::ToolCall(call) => {
            Item::FunctionCall { call_id: &call.id, name: &call.name, arguments: call.sound_arguments().get() }
        }
        Content::ToolResult(result) => Item::FunctionCallOutput { call_id: &result.call, output: &result.output },
        Content::Text(_) | Content::Image(_) | Content::Other(_) => return None,
    })
}
