//! What passes between the host and its plugins, in the host's own types. `wit/` describes each field.
#![expect(missing_docs)]

use serde::{Deserialize, Serialize};

use crate::*;

/// The part of a turn's input that comes from the config. It is pinned, so that a config edit cannot break a replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The harness's name in the config.
    pub harness: String,
    pub instructions: String,
    pub models: Vec<String>,
    pub tools: Vec<Tool>,
    pub settings: String,
}

/// Something that a harness asks of the host.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum HostCall {
    Emit(String),
    EndMessage,
    Model(Box<ModelRequest>),
    Tools(Vec<ToolCall>),
    RecordToolCall { call: ToolCall, output: String, failed: bool },
    Elicit { message: String, schema: Option<String>, timeout_ms: Option<u64> },
    TakeSteering { timeout_ms: u64 },
    Sleep { micros: u64 },
    Cancelled,
    ReportUsage(Usage),
    ReadHistory { start: u32, limit: u32 },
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
