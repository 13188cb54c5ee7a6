//! A provider without a model, for demos and tests. It plays back the model's `options.replies`, in a cycle: the
//! number of replies already in the conversation picks the next one, so it needs no state.

use serde::Deserialize;
use tidewell_sdk::provider::{self, CallArguments, CallStart, Delta, Error, ErrorKind, Provider, Request, Result};
use tidewell_sdk::{Role, StopReason};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    replies: Vec<Reply>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    text: String,
    tool_calls: Vec<Call>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: serde_json::Map<String, serde_json::Value>,
}

struct Scripted;

impl Provider for Scripted {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn complete(request: &Request) -> Result<StopReason> {
        let Script { mut replies } = serde_json::from_str(&request.options).map_err(bad_script)?;
        let played = request.messages.iter().filter(|message| message.role == Role::Assistant).count();
        let next = played.checked_rem(replies.len()).ok_or_else(|| bad_script("it has no replies"))?;
        let reply = replies.swap_remove(next);

        for word in reply.text.split_inclusive(' ') {
            provider::emit(&[Delta::Text(word.into())]);
        }
        for (call, Call { name, arguments }) in (0..).zip(reply.tool_calls) {
            let text = serde_json::Value::from(arguments).to_string();
            let start = CallStart { id: format!("call_{played}_{call}"), name };
            provider::emit(&[Delta::ToolCall(start), Delta::Arguments(CallArguments { call, text })]);
        }
        Ok(StopReason::Finished)
    }
}

fn bad_script(cause: impl std::fmt::Display) -> Error {
    let remedy = r#"Give the model `options = { replies = [{ text = "Hello." }] }`."#;
    Error::unsent(ErrorKind::InvalidRequest, format!("the script cannot be played: {cause}. {remedy}"))
}

tidewell_sdk::export_provider!(Scripted);
