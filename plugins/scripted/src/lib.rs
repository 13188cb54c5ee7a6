//! A provider without a model, for demos and tests. It plays back the model's `options.replies`, in a cycle: the
//! number of replies already in the conversation picks the next one, so it needs no state.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tidewell_sdk::provider::{self, CallArguments, CallStart, Delta, Error, ErrorKind, Provider, Request, Result};
use tidewell_sdk::{Role, StopReason, Usage};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    replies: Vec<Reply>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    text: String,
    reasoning: String,
    tool_calls: Vec<Call>,
    usage: Tokens,
    /// Fails the call, after any text.
    error: Option<Fault>,
    after_ms: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tokens {
    input: u64,
    output: u64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    Unavailable,
    RateLimited,
    QuotaExhausted,
    Auth,
    ContextLength,
    InvalidRequest,
    InvalidResponse,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    /// A string is passed on as it is, so that it can be malformed.
    arguments: Option<Value>,
}

struct Scripted;

impl Provider for Scripted {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn complete(request: &Request) -> Result<StopReason> {
        let Script { mut replies } = serde_json::from_str(&request.options).map_err(bad_script)?;
        let played = request.messages.iter().filter(|message| message.role == Role::Assistant).count();
        let next = played.checked_rem(replies.len()).ok_or_else(|| bad_script("it has no replies"))?;
        let reply = replies.swap_remove(next);

        if reply.after_ms > 0 {
            std::thread::sleep(Duration::from_millis(reply.after_ms));
        }
        let Tokens { input, output } = reply.usage;
        let usage = Usage { input, output, context: input.saturating_add(output), cache_read: 0, cache_creation: 0 };
        provider::emit(&[Delta::Usage(usage), Delta::Reasoning(reply.reasoning)]);
        for word in reply.text.split_inclusive(' ') {
            provider::emit(&[Delta::Text(word.into())]);
        }
        for (call, Call { name, arguments }) in (0..).zip(reply.tool_calls) {
            let text = match arguments {
                Some(Value::String(raw)) => raw,
                arguments => arguments.map_or("{}".into(), |json| json.to_string()),
            };
            let start = CallStart { id: format!("call_{played}_{call}"), name };
            provider::emit(&[Delta::ToolCall(start), Delta::Arguments(CallArguments { call, text })]);
        }
        reply.error.map_or(Ok(StopReason::Finished), |fault| Err(fault.into()))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let kind = match fault {
            Fault::Unavailable => ErrorKind::Unavailable,
            Fault::RateLimited => ErrorKind::RateLimited,
            Fault::QuotaExhausted => ErrorKind::QuotaExhausted,
            Fault::Auth => ErrorKind::Auth,
            Fault::ContextLength => ErrorKind::ContextLength,
            Fault::InvalidRequest => ErrorKind::InvalidRequest,
            Fault::InvalidResponse => ErrorKind::InvalidResponse,
        };
        Self::new(kind, format!("its script says to fail: {fault:?}"))
    }
}

fn bad_script(cause: impl std::fmt::Display) -> Error {
    let remedy = r#"Give the model `options = { replies = [{ text = "Hello." }] }`."#;
    Error::unsent(ErrorKind::InvalidRequest, format!("the script cannot be played: {cause}. {remedy}"))
}

tidewell_sdk::export_provider!(Scripted);
