//! Reads a Chat Completions stream. Servers bend the format in many ways, so every field is optional.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tidewell_sdk::provider::stream::{Format, Reply, Text, parse};
use tidewell_sdk::provider::{Error, ErrorKind, Result};
use tidewell_sdk::{StopReason, sse};

/// What a server wants back with the message. It is the opaque data of the message's last block.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Carried {
    /// The field that the reasoning came in.
    pub(crate) reasoning_in: Option<String>,
    /// OpenRouter's.
    pub(crate) reasoning_details: Vec<Map<String, Value>>,
    /// Gemini's signatures, for the message and by the number of the call.
    pub(crate) extra_content: Option<Value>,
    pub(crate) calls: BTreeMap<u32, Value>,
}

#[derive(Default)]
pub(crate) struct Events {
    carried: Carried,
    calls: Vec<OpenCall>,
}

struct OpenCall {
    index: Option<u32>,
    id: String,
    name: String,
    arguments: String,
    /// Whether its name has come again since its last arguments.
    is_renamed: bool,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Usage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    /// A piece of JSON as a string, or from some servers the whole object.
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Default, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Format for Events {
    const NAME: &str = "Chat Completions";

    fn read(&mut self, sse::Event { name, data }: sse::Event, reply: &mut Reply) -> Result<()> {
        if data.trim_ascii() == "[DONE]" {
            reply.end();
            return Ok(());
        }
        let chunk: Chunk = if name == "error" { return Err(Error::from_body(None, data)) } else { parse(data)? };
        if chunk.error.is_some() {
            return Err(Error::from_body(None, data));
        }
        for choice in chunk.choices.into_iter().flatten().filter(|choice| choice.index.unwrap_or(0) == 0) {
            choice.delta.into_iter().try_for_each(|delta| self.delta(delta, reply))?;
            match Text::of(&choice.finish_reason) {
                "" => {}
                "stop" | "tool_calls" | "function_call" => reply.stop(StopReason::Finished),
                "length" => reply.stop(StopReason::Length),
                "content_filter" => reply.stop(StopReason::Refusal),
                "error" | "abort" => return Err(Error::new(ErrorKind::Unavailable, "the model broke off its reply")),
                other => reply.stop(StopReason::Other(other.into())),
            }
        }
        if let Some(usage) = chunk.usage {
            let (prompt, details) = (usage.prompt_tokens.unwrap_or(0), usage.prompt_tokens_details.unwrap_or_default());
            let (read, written) = (details.cached_tokens.unwrap_or(0), details.cache_write_tokens.unwrap_or(0));
            // Gemini counts reasoning, which is paid for, only in the total.
            let output =
                usage.completion_tokens.unwrap_or(0).max(usage.total_tokens.unwrap_or(0).saturating_sub(prompt));
            reply.usage(prompt.saturating_sub(read).saturating_sub(written), output, read, written);
        }
        Ok(())
    }

    fn finish(self, reply: &mut Reply) {
        if self.carried != Carried::default() {
            reply.start_reasoning();
            reply.opaque(serde_json::json!(self.carried).to_string());
        }
    }
}

impl Events {
    fn delta(&mut self, delta: Delta, reply: &mut Reply) -> Result<()> {
        let fields = [("reasoning_content", &delta.reasoning_content), ("reasoning", &delta.reasoning)];
        if let Some((field, text)) = fields.into_iter().find(|(_, text)| !Text::of(text).is_empty()) {
            self.carried.reasoning_in.get_or_insert_with(|| field.into());
            reply.reasoning(Text::of(text));
        }
        reply.text(Text::of(&delta.content));
        reply.text(Text::of(&delta.refusal));
        delta.reasoning_details.into_iter().flatten().for_each(|detail| self.add_detail(detail));
        if delta.extra_content.is_some() {
            self.carried.extra_content = delta.extra_content;
        }
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.tool_call(call, reply))
    }

    fn tool_call(&mut self, call: Call, reply: &mut Reply) -> Result<()> {
        let function = call.function.unwrap_or_default();
        let (id, name) = (Text::of(&call.id), Text::of(&function.name));
        let arguments = match function.arguments.map(RawValue::get) {
            Some(string) if string.starts_with('"') => parse::<Text>(string)?.0,
            other => other.unwrap_or_default().into(),
        };
        let number = self.continued(call.index, id, name, &arguments).unwrap_or_else(|| {
            let renamed = self.calls.iter().rfind(|earlier| earlier.is_renamed && name.is_empty());
            let name = renamed.map_or(name, |earlier| &earlier.name).to_owned();
            let number = reply.tool_call(id, &name);
            self.calls.push(OpenCall {
                index: call.index,
                id: id.into(),
                name,
                arguments: String::new(),
                is_renamed: false,
            });
            number
        });
        self.calls[number as usize].arguments += &arguments;
        reply.arguments(number, &arguments);
        if let Some(extra) = call.extra_content {
            self.carried.calls.entry(number).or_insert(extra);
        }
        Ok(())
    }

    /// The call that a piece belongs to, unless it starts one. Some servers give no index, or the same one to every call, so
    /// a new id or name starts a call too. Others repeat the name with each piece, so the same name again starts one only
    /// if new arguments follow whole ones.
    fn continued(&mut self, index: Option<u32>, id: &str, name: &str, arguments: &str) -> Option<u32> {
        let is_it = |open: &OpenCall| (index.is_none() || index == open.index) && (id.is_empty() || id == open.id);
        let number = self.calls.iter().rposition(is_it)?;
        let open = &mut self.calls[number];
        let is_other_tool = !name.is_empty() && name != open.name;
        open.is_renamed |= name == open.name;
        let is_whole = || open.arguments.trim_end().ends_with('}') && parse::<IgnoredAny>(&open.arguments).is_ok();
        if is_other_tool || open.is_renamed && arguments.starts_with('{') && is_whole() {
            return None;
        }
        open.is_renamed &= arguments.is_empty();
        Some(number as u32)
    }

    /// A text or a summary streams in pieces, with its signature last, and must go back whole.
    fn add_detail(&mut self, mut detail: Map<String, Value>) {
        let details = &mut self.carried.reasoning_details;
        let key = match detail.get("type").and_then(Value::as_str) {
            Some("reasoning.text") => "text",
            Some("reasoning.summary") => "summary",
            _ => return details.push(detail),
        };
        let is_blank = |value: &Value| value.is_null() || value == "";
        let continues = |last: &&mut Map<_, _>| {
            last.get("type") == detail.get("type") && last.get("signature").is_none_or(is_blank)
        };
        let Some(last) = details.last_mut().filter(continues) else { return details.push(detail) };
        if let (Some(Value::String(text)), Some(Value::String(more))) = (last.get_mut(key), detail.get(key)) {
            text.push_str(more);
            detail.remove(key);
        }
        last.extend(detail.into_iter().filter(|(_, value)| !is_blank(value)));
    }
}
