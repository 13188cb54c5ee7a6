//! Between the host's types and those of the `types` interface.

use tidewell_core::*;

use crate::bindings::types as wit;

/// Converts both ways between two enums whose cases have the same names.
macro_rules! same_cases {
    ($name:ident: $($case:ident $(($field:ident))?),*) => {
        impl From<wit::$name> for $name {
            fn from(value: wit::$name) -> Self {
                match value { $(wit::$name::$case $(($field))? => Self::$case $(($field))?),* }
            }
        }

        impl From<$name> for wit::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$case $(($field))? => Self::$case $(($field))?),* }
            }
        }
    };
}

same_cases!(Role: User, Assistant, Tool);
same_cases!(ToolStatus: Ok, Error, Denied, NotStarted, OutcomeUnknown);
same_cases!(StopReason: Finished, Length, Refusal, Other(name));

pub(crate) fn each<From: Into<To>, To>(items: impl IntoIterator<Item = From>) -> Vec<To> {
    items.into_iter().map(Into::into).collect()
}

impl From<wit::Message> for Message {
    fn from(message: wit::Message) -> Self {
        let block = |block: wit::Block| Block {
            content: block.content.into(),
            opaque: block.opaque.map(|wit::Opaque { model, data }| Opaque { model, data }),
        };
        Self { role: message.role.into(), blocks: message.blocks.into_iter().map(block).collect() }
    }
}

impl From<&Message> for wit::Message {
    fn from(message: &Message) -> Self {
        let block = |block: &Block| wit::Block {
            content: block.content.clone().into(),
            opaque: block.opaque.clone().map(|Opaque { model, data }| wit::Opaque { model, data }),
        };
        Self { role: message.role.into(), blocks: message.blocks.iter().map(block).collect() }
    }
}

impl From<wit::Content> for Content {
    fn from(content: wit::Content) -> Self {
        match content {
            wit::Content::Text(text) => Self::Text(text),
            wit::Content::Image(wit::Image { media_type, data }) => Self::Image { media_type, data },
            wit::Content::Reasoning(text) => Self::Reasoning(text),
            wit::Content::ToolCall(call) => Self::ToolCall(call.into()),
            wit::Content::ToolResult(wit::ToolResult { call, status, output }) => {
                Self::ToolResult(ToolResult { call: call.into(), status: status.into(), output })
            }
            wit::Content::Other(wit::Extension { name, value }) => Self::Other { name, value },
        }
    }
}

impl From<Content> for wit::Content {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => Self::Text(text),
            Content::Image { media_type, data } => Self::Image(wit::Image { media_type, data }),
            Content::Reasoning(text) => Self::Reasoning(text),
            Content::ToolCall(ToolCall { id, name, arguments }) => {
                Self::ToolCall(wit::ToolCall { id: id.as_str().into(), name, arguments })
            }
            Content::ToolResult(result) => Self::ToolResult(result.into()),
            Content::Other { name, value } => Self::Other(wit::Extension { name, value }),
        }
    }
}

impl From<wit::ToolCall> for ToolCall {
    fn from(wit::ToolCall { id, name, arguments }: wit::ToolCall) -> Self {
        Self { id: id.into(), name, arguments }
    }
}

impl From<ToolResult> for wit::ToolResult {
    fn from(ToolResult { call, status, output }: ToolResult) -> Self {
        Self { call: call.as_str().into(), status: status.into(), output }
    }
}

impl From<wit::Tool> for Tool {
    fn from(wit::Tool { name, description, parameters }: wit::Tool) -> Self {
        Self { name, description, parameters }
    }
}

impl From<&Tool> for wit::Tool {
    fn from(tool: &Tool) -> Self {
        let Tool { name, description, parameters } = tool.clone();
        Self { name, description, parameters }
    }
}

impl From<wit::Usage> for Usage {
    fn from(usage: wit::Usage) -> Self {
        Self {
            input_tokens: usage.input,
            output_tokens: usage.output,
            total_tokens: usage.input.saturating_add(usage.output),
            context_tokens: usage.context,
            cache_read_input_tokens: usage.cache_read,
            cache_creation_input_tokens: usage.cache_creation,
            cost_usd: None,
        }
    }
}

impl From<Usage> for wit::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input: usage.input_tokens,
            output: usage.output_tokens,
            context: usage.context_tokens,
            cache_read: usage.cache_read_input_tokens,
            cache_creation: usage.cache_creation_input_tokens,
        }
    }
}
