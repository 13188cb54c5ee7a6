//! The conversation, as models and harnesses see it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{CallId, MessageId, Policy, Requirements};

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Role {
    User,
    Assistant,
    Tool,
}

/// One entry of history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// What it holds, in order.
    pub blocks: Vec<Block>,
}

/// A part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// What it holds.
    pub content: Content,
    /// Provider data that must survive a round trip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

/// What a block holds. `wit/types.wit` describes each case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Content {
    Text(String),
    Image { media_type: String, data: String },
    Reasoning(String),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    Other { name: String, value: String },
}

/// Data that only the provider of one model understands, such as a reasoning signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    /// The model that made it.
    pub model: String,
    /// The data.
    pub data: String,
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// What the model calls it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema for its arguments, as text: it is passed on far more often than it is read.
    pub parameters: String,
}

/// A request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: CallId,
    /// The tool.
    pub name: String,
    /// As the model wrote them, so perhaps not valid JSON.
    pub arguments: String,
}

/// What became of a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call that it answers.
    pub call: CallId,
    /// Whether it ran, and how it ended.
    pub status: ToolStatus,
    /// What the model is told.
    pub output: String,
}

/// Whether a tool call ran, and how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    /// It ran and succeeded.
    Ok,
    /// It failed, or the call was malformed.
    Error,
    /// Policy or a person refused it.
    Denied,
    /// The turn ended or moved on first.
    NotStarted,
    /// It started, and was cut off before its outcome was recorded.
    OutcomeUnknown,
}

/// Why a model stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum StopReason {
    Finished,
    Length,
    Refusal,
    Other(String),
}

/// A message that was sent to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Input {
    /// The sender's id for it, or else the host's.
    pub id: MessageId,
    /// As it was sent.
    pub content: InputContent,
    /// Set by the host, so that typed text cannot pose as anything else.
    pub origin: Origin,
    /// How its turn differs from the agent's others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Arc<Settings>>,
}

/// How one message's turn differs from the agent's others. Messages that the turn gives rise to inherit it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Another of the config's models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Laid over the model's options.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub options: Map<String, Value>,
    /// Rules that take the place of the agent's, except of its `deny` rules.
    pub approval: Policy,
    /// Whether nobody is there, so that questions are skipped. Sub-agents inherit this, and nothing else.
    pub unattended: bool,
    /// What must hold when the model ends its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require: Option<Requirements>,
}

/// What a client can send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = r#"expected a string, or a list of {"type": "text", "text"} and {"type": "image", "media_type", "data"}"#
)]
pub enum InputContent {
    /// Plain text.
    Text(String),
    /// Text and images.
    Blocks(Vec<InputBlock>),
}

/// A part of what a client sends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs)]
pub enum InputBlock {
    Text { text: String },
    Image { media_type: String, data: String },
}

/// Where a message came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A client sent it, or it is a task from the session's parent.
    User,
    /// It came with a declined elicitation.
    FollowUp,
    /// A question ended after its turn had stopped waiting for it.
    LateAnswer,
    /// A child session has finished, or is blocked.
    Child,
    /// A schedule fired.
    Schedule,
    /// A background command ended.
    Job,
}

impl Message {
    /// A message of one block.
    pub fn new(role: Role, content: Content) -> Self {
        Self { role, blocks: vec![content.into()] }
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match &block.content {
            Content::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// Puts `text` in the place of the first text block, and drops the others with their opaque data.
    pub fn replace_text(&mut self, text: &str) {
        let is_text = |block: &Block| matches!(block.content, Content::Text(_));
        let place = self.blocks.iter().position(is_text).unwrap_or(0);
        self.blocks.retain(|block| !is_text(block));
        if !text.is_empty() {
            self.blocks.insert(place, Content::Text(text.into()).into());
        }
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        Self { content, opaque: None }
    }
}

impl ToolCall {
    /// The arguments as JSON. None at all count as `{}`.
    pub fn parse_arguments(&self) -> serde_json::Result<Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }

    /// The arguments for an event: their JSON, or else their text.
    pub(crate) fn shown_arguments(&self) -> Value {
        self.parse_arguments().unwrap_or_else(|_| self.arguments.as_str().into())
    }
}

impl From<ToolResult> for Message {
    fn from(result: ToolResult) -> Self {
        Self::new(Role::Tool, Content::ToolResult(result))
    }
}

impl InputContent {
    /// The size of its text and images.
    pub fn bytes(&self) -> usize {
        self.parts().map(str::len).sum()
    }

    /// Whether there is nothing in it to answer.
    pub fn is_blank(&self) -> bool {
        self.parts().all(|part| part.trim().is_empty())
    }

    /// The start of its first line of text.
    pub(crate) fn first_words(&self, chars: usize) -> Option<String> {
        let text = match self {
            Self::Text(text) => text,
            Self::Blocks(blocks) => {
                blocks.iter().find_map(|block| if let InputBlock::Text { text } = block { Some(text) } else { None })?
            }
        };
        let mut line = text.trim_start().chars().take_while(|c| !matches!(c, '\r' | '\n'));
        let start: String = line.by_ref().take(chars).collect();
        let is_cut = start.chars().count() == chars && line.next().is_some();
        Some(start.trim_end().to_owned() + if is_cut { "…" } else { "" }).filter(|words| !words.is_empty())
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        let (text, blocks) = match self {
            Self::Text(text) => (Some(text), &[][..]),
            Self::Blocks(blocks) => (None, &blocks[..]),
        };
        text.into_iter()
            .chain(blocks.iter().map(|(InputBlock::Text { text: part } | InputBlock::Image { data: part, .. })| part))
            .map(String::as_str)
    }
}

impl From<InputContent> for Message {
    fn from(content: InputContent) -> Self {
        let block = |block| match block {
            InputBlock::Text { text } => Content::Text(text).into(),
            InputBlock::Image { media_type, data } => Content::Image { media_type, data }.into(),
        };
        match content {
            InputContent::Text(text) => Self::new(Role::User, Content::Text(text)),
            InputContent::Blocks(blocks) => Self { role: Role::User, blocks: blocks.into_iter().map(block).collect() },
        }
    }
}
