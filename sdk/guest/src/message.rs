use crate::{Block, Content, Message, Role, ToolCall};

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
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        Self { content, opaque: None }
    }
}
