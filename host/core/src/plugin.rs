//! What passes between the host and its plugins, in the host's own types. `wit/` describes each field.
#![expect(missing_docs)]

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::*;

/// The part of a turn's input that comes from the config, the workspace and MCP servers. It is pinned, so that no change
/// to them can break a replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The harness's name in the config.
    pub harness: String,
    pub instructions: String,
    pub models: Vec<String>,
    pub tools: Vec<Tool>,
    pub settings: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agents_md: Option<String>,
}

impl Setup {
    /// What the store keeps of it.
    pub fn pin(&self) -> Pin {
        let bytes = to_json(self).into_bytes();
        Pin { kind: PinKind::Setup, digest: Digest::of(&bytes), bytes: bytes.into() }
    }
}

/// Something that a harness asks of the host. Journals hold the fingerprint of its JSON, so that is part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HostCall {
    Emit(String),
    EndMessage,
    CallModel(Box<ModelRequest>),
    CallTools(Vec<ToolCall>),
    RecordToolCall { call: ToolCall, output: String, failed: bool },
    Elicit { message: String, schema: Option<String>, timeout_ms: Option<u64> },
    TakeSteering { timeout_ms: u64 },
    Sleep { micros: u64 },
    Cancelled,
    ReportUsage(Usage),
    ReadHistory { start: u32, limit: u32 },
    MeasureContext,
    ReadSummary,
    Compact { before: u32, summary: Vec<Message> },
    GetState(String),
    SetState(String, Option<String>),
}

/// What a [`HostCall`] returns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostResult {
    Done,
    Failed(Failure),
    Reply(Box<Reply>),
    Results(Vec<ToolResult>),
    Answer { outcome: Outcome, content: String },
    Messages(Vec<Message>),
    Context { start: u32, end: u32, tokens: u64, window: Option<u64> },
    Flag(bool),
    Value(Option<String>),
}

/// A model call, as a harness asks for it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ModelRequest {
    pub model: Option<String>,
    pub instructions: Option<String>,
    pub history: bool,
    pub messages: Vec<Message>,
    pub tools: Option<Vec<Tool>>,
    pub options: Option<String>,
    pub hidden: bool,
}

/// A model's whole reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub message: Message,
    pub replaced: bool,
    pub stop: StopReason,
    pub usage: Usage,
}

/// A piece of a model's reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
    ToolCall { id: String, name: String },
    Arguments { call: u32, text: String },
    Block(Content),
    Opaque(String),
    Usage(Usage),
}

/// The start of some text that may be long, quoted.
pub struct Excerpt<'a>(pub &'a str);

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0[..self.0.floor_char_boundary(100)] {
            whole if whole.len() == self.0.len() => write!(f, "{whole:?}"),
            start => write!(f, "{start:?}… ({} bytes)", self.0.len()),
        }
    }
}

/// A line of bounded length, under the call's name in the WIT. The journal keeps it, so that a divergence can be shown.
impl fmt::Display for HostCall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Emit(text) => write!(f, "emit {}", Excerpt(text)),
            Self::EndMessage => f.write_str("end-message"),
            Self::CallModel(request) => write!(f, "call-model{request}"),
            Self::CallTools(calls) => {
                f.write_str("call-tools")?;
                calls
                    .iter()
                    .take(3)
                    .try_for_each(|call| write!(f, " {:.64} {}", call.name, Excerpt(&call.arguments)))?;
                if calls.len() > 3 { write!(f, " and {} more", calls.len() - 3) } else { Ok(()) }
            }
            Self::RecordToolCall { call, .. } => write!(f, "record-tool-call {:.64}", call.name),
            Self::Elicit { message, .. } => write!(f, "elicit {}", Excerpt(message)),
            Self::TakeSteering { timeout_ms } => write!(f, "take-steering {timeout_ms}"),
            Self::Sleep { micros } => write!(f, "sleep {}", micros / 1000),
            Self::Cancelled => f.write_str("cancelled"),
            Self::ReportUsage(usage) => write!(f, "report-usage {} {}", usage.input_tokens, usage.output_tokens),
            Self::ReadHistory { start, limit } => write!(f, "read-history {start} {limit}"),
            Self::MeasureContext => f.write_str("measure-context"),
            Self::ReadSummary => f.write_str("read-summary"),
            Self::Compact { before, .. } => write!(f, "compact {before}"),
            Self::GetState(key) => write!(f, "get-state {}", Excerpt(key)),
            Self::SetState(key, Some(value)) => write!(f, "set-state {} {}", Excerpt(key), Excerpt(value)),
            Self::SetState(key, None) => write!(f, "set-state {} none", Excerpt(key)),
        }
    }
}

/// Only how it differs from a plain call.
impl fmt::Display for ModelRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let last = self.messages.last().map(Message::text);
        let texts = [
            ("model", &self.model),
            ("instructions", &self.instructions),
            ("options", &self.options),
            ("message", &last),
        ];
        for (name, text) in texts {
            text.iter().try_for_each(|text| write!(f, " {name}={}", Excerpt(text)))?;
        }
        self.tools.iter().try_for_each(|tools| write!(f, " tools={}", tools.len()))?;
        f.write_str(if self.history { "" } else { " without history" })?;
        f.write_str(if self.hidden { " hidden" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::HostCall::*;
    use super::*;

    /// A call whose JSON changed would fail every parked turn that had made it.
    #[test]
    fn each_call_keeps_the_form_that_stored_journals_were_made_from() {
        let text = || "t".to_owned();
        let call = ToolCall { id: "c".into(), name: text(), arguments: text() };
        let messages = vec![Message::new(Role::User, Content::Text(text()))];
        let tools = Some(vec![Tool { name: text(), description: text(), parameters: text() }]);
        let (model, instructions, options) = Default::default();
        let calls = [
            CallModel(Box::new(ModelRequest {
                model,
                instructions,
                history: true,
                messages,
                tools,
                options,
                hidden: false,
            })),
            CallTools(vec![call.clone()]),
            RecordToolCall { call, output: text(), failed: false },
            Elicit { message: text(), schema: None, timeout_ms: None },
            TakeSteering { timeout_ms: 1 },
            Sleep { micros: 1 },
            ReportUsage(Usage::default()),
            ReadHistory { start: 1, limit: 2 },
            MeasureContext,
            ReadSummary,
            Compact { before: 1, summary: Vec::new() },
            GetState(text()),
            SetState(text(), None),
        ];
        let stored = include_str!("../../../tests/fixtures/host-calls.jsonl");
        assert_eq!(calls.map(|call| to_json(&call))[..], stored.lines().collect::<Vec<_>>());
        assert_eq!(Fingerprint::of(&ReadSummary), Fingerprint(-3_792_881_072_463_825_537));
    }
}
