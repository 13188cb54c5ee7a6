//! Talks to Ollama's own chat API, which streams one JSON object a line.

use serde_json::{Value, json};
use tidewell_sdk::provider::{
    self, CallArguments, CallStart, Delta, Error, ErrorKind, Provider, Request, Result,
};
use tidewell_sdk::{Capability, Content, Message, Role, StopReason, Tool, ToolCall, Usage, http};

struct Plugin;

impl Provider for Plugin {
    /// The host adds the model's key to each request, if it has one. The plugin never sees it.
    fn capabilities() -> Vec<Capability> {
        vec![Capability::BearerCredential]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        let system = (!request.instructions.is_empty())
            .then(|| json!({ "role": "system", "content": request.instructions }));
        let body = json!({
            "model": request.model,
            "messages": system.into_iter().chain(request.messages.iter().map(message)).collect::<Value>(),
            "tools": request.tools.iter().map(tool).collect::<Value>(),
            "options": parse(&request.options),
        });
        let mut response =
            http::post_json(&request.url("/api/chat")?, &body)?.error_for_status()?;

        let mut calls = 0;
        while let Some(line) = response.read_line()? {
            let event: Value = serde_json::from_str(&line)?;
            if let Some(cause) = event["error"].as_str() {
                return Err(Error::new(ErrorKind::Unavailable, cause));
            }
            provider::emit(&[Delta::Text(
                event["message"]["content"]
                    .as_str()
                    .unwrap_or_default()
                    .into(),
            )]);
            for call in event["message"]["tool_calls"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|call| &call["function"])
            {
                // The host makes up an id for a call that has none.
                let start = CallStart {
                    id: String::new(),
                    name: call["name"].as_str().unwrap_or_default().into(),
                };
                let arguments = CallArguments {
                    call: calls,
                    text: call["arguments"].to_string(),
                };
                provider::emit(&[Delta::ToolCall(start), Delta::Arguments(arguments)]);
                calls += 1;
            }
            if event["done"] == true {
                let [input, output] =
                    ["prompt_eval_count", "eval_count"].map(|key| event[key].as_u64().unwrap_or(0));
                let usage = Usage {
                    input,
                    output,
                    context: input + output,
                    cache_read: 0,
                    cache_creation: 0,
                };
                provider::emit(&[Delta::Usage(usage)]);
                return Ok(if event["done_reason"] == "length" {
                    StopReason::Length
                } else {
                    StopReason::Finished
                });
            }
        }
        // A reply that was cut off must not pass for a whole one.
        Err(Error::new(ErrorKind::Unavailable, "the reply broke off"))
    }
}

fn message(message: &Message) -> Value {
    if let Some(Content::ToolResult(result)) = message.contents().next() {
        return json!({ "role": "tool", "content": result.output });
    }
    let call = |call: &ToolCall| json!({ "function": { "name": call.name, "arguments": parse(&call.arguments) } });
    json!({
        "role": if message.role == Role::User { "user" } else { "assistant" },
        "content": message.text(),
        "tool_calls": message.tool_calls().iter().map(call).collect::<Value>(),
    })
}

fn tool(tool: &Tool) -> Value {
    let function = json!({ "name": tool.name, "description": tool.description, "parameters": parse(&tool.parameters) });
    json!({ "type": "function", "function": function })
}

/// Another model's tool arguments may be in history, and may not be JSON.
fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or(json!({}))
}

tidewell_sdk::export_provider!(Plugin);
