use serde_json::value::RawValue;

use crate::provider::{Error, ErrorKind};
use crate::{Block, Content, Image, Message, Role, Tool, ToolCall};

/// For a block's punctuation, id and name.
const BLOCK_BYTES: usize = 48;

impl Message {
    /// A message from the user that holds only `text`.
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: Role::User, blocks: vec![Content::Text(text.into()).into()] }
    }

    /// A message from the model that holds only `text`.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self { role: Role::Assistant, ..Self::user(text) }
    }

    /// What each block holds.
    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        self.blocks.iter().map(|block| &block.content)
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        self.contents()
            .filter_map(|content| if let Content::Text(text) = content { Some(&**text) } else { None })
            .collect()
    }

    /// About how large it is on the wire.
    pub fn bytes(&self) -> usize {
        let bytes = |block: &Block| {
            let content = match &block.content {
                Content::Text(text) | Content::Reasoning(text) => text,
                Content::Image(image) => &image.data,
                Content::ToolCall(call) => &call.arguments,
                Content::ToolResult(result) => &result.output,
                Content::Other(other) => &other.value,
            };
            BLOCK_BYTES + content.len() + block.opaque.as_ref().map_or(0, |opaque| opaque.data.len())
        };
        self.blocks.iter().map(bytes).sum()
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        self.contents()
            .filter_map(|content| if let Content::ToolCall(call) = content { Some(call.clone()) } else { None })
            .collect()
    }
}

impl ToolCall {
    /// A call of a harness's own. The host gives it an id.
    pub fn new(name: impl Into<String>, arguments: &serde_json::Value) -> Self {
        Self { id: String::new(), name: name.into(), arguments: arguments.to_string() }
    }

    /// The arguments if they are a JSON object, and else `{}`: servers refuse a whole conversation that holds any others.
    pub fn sound_arguments(&self) -> &RawValue {
        let parsed = serde_json::from_str::<&RawValue>(&self.arguments).ok().filter(|it| it.get().starts_with('{'));
        parsed.unwrap_or_else(|| serde_json::from_str("{}").expect("it is JSON"))
    }
}

impl Tool {
    /// Its `parameters`, to be put in a request as they are.
    pub fn schema(&self) -> Result<&RawValue, Error> {
        serde_json::from_str(&self.parameters).map_err(|error| {
            Error::unsent(ErrorKind::InvalidRequest, format!("the schema of {} is not JSON: {error}", self.name))
        })
    }
}

impl Image {
    /// As a `data:` URL.
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

impl Block {
    /// Its opaque data, if that is JSON of this shape.
    pub fn opaque_as<'a, T: serde::Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(&self.opaque.as_ref()?.data).ok()
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        Self { content, opaque: None }
    }
}
