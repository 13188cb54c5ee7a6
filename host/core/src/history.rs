//! History only grows. A compaction leaves it whole, and changes only where models begin to read.

use serde::{Deserialize, Serialize};

use crate::*;

/// What English and code come to, by most tokenizers.
pub const BYTES_PER_TOKEN: u64 = 4;
const IMAGE_TOKENS: u64 = 1600;
const BLOCK_TOKENS: u64 = 4;

/// The part of a session's history that models are shown.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// What stands for all that comes before `start`.
    pub summary: Vec<Message>,
    /// The position of the first of `messages`.
    pub start: usize,
    /// The messages from there on.
    pub messages: Vec<Message>,
}

/// Where that part starts, and how large a model last found it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The position of the latest compaction, or 0.
    pub start: u32,
    /// The length that history had then, and the tokens that the model counted.
    pub measured: Option<(u32, u64)>,
}

/// Has `summary` stand for the history before a position.
#[derive(Clone, Debug, PartialEq)]
pub struct Compaction {
    /// The position.
    pub before: u32,
    /// What models are shown instead.
    pub summary: Vec<Message>,
    /// The calls that leave their view. No later call may have one of these ids.
    pub calls: Vec<CallId>,
}

impl History {
    /// The position of the next message.
    pub fn end(&self) -> usize {
        self.start + self.messages.len()
    }

    /// About how many tokens a model call would hold, with `fixed` tokens of instructions and tools.
    pub fn tokens(&self, window: Window, fixed: u64) -> u64 {
        let since = |(end, tokens): (u32, u64)| {
            let added = self.messages.get((end as usize).checked_sub(self.start)?..)?;
            Some(tokens.saturating_add(estimate_tokens(added)))
        };
        // A server that cuts a long prompt short, as Ollama does, counts only what it kept.
        let estimate = fixed + estimate_tokens(&self.summary) + estimate_tokens(&self.messages);
        estimate.max(window.measured.and_then(since).unwrap_or(0))
    }

    /// Drops the messages before a position. The error says why that cannot be done.
    pub fn compact(&mut self, before: u32, summary: Vec<Message>, has_open_calls: bool) -> Result<Compaction, String> {
        let count = (before as usize).saturating_sub(self.start);
        let is_call = |block: &Block| matches!(block.content, Content::ToolCall(_) | Content::ToolResult(_));
        if count == 0 || count > self.messages.len() {
            return Err(format!("`before` must be past {} and at most {}", self.start, self.end()));
        } else if self.messages.get(count).map_or(has_open_calls, |next| next.role == Role::Tool) {
            return Err("it would part a tool call from its result. Choose a position where no result follows".into());
        } else if summary.first().is_none_or(|first| first.role != Role::User)
            || summary.iter().any(|message| message.role == Role::Tool || message.blocks.iter().any(is_call))
        {
            return Err("the summary must begin with a user's message, and hold no tool call or result".into());
        } else if to_json(&summary).len() > MAX_MESSAGE_BYTES {
            return Err("the summary is larger than 8 MiB".into());
        }
        let calls = self.messages[..count].iter().flat_map(Message::tool_calls).map(|call| call.id.clone()).collect();
        self.messages.drain(..count);
        (self.start, self.summary) = (before as usize, summary.clone());
        Ok(Compaction { before, summary, calls })
    }
}

/// For when no model has counted them.
pub fn estimate_tokens(messages: &[Message]) -> u64 {
    let tokens = |block: &Block| match &block.content {
        Content::Image { .. } => IMAGE_TOKENS,
        Content::Text(text)
        | Content::Reasoning(text)
        | Content::ToolCall(ToolCall { arguments: text, .. })
        | Content::ToolResult(ToolResult { output: text, .. })
        | Content::Other { value: text, .. } => BLOCK_TOKENS + text.len() as u64 / BYTES_PER_TOKEN,
    };
    messages.iter().flat_map(|message| &message.blocks).map(tokens).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_series_of_compactions_parts_a_call_from_its_result(
            calls_in_each_reply in prop::collection::vec(0..4usize, 1..8),
            positions in prop::collection::vec(0..30u32, 1..8),
        ) {
            let (mut history, summary) = (History::default(), vec![Message::new(Role::User, Content::Text("S".into()))]);
            for (reply, count) in calls_in_each_reply.into_iter().enumerate() {
                let ids = || (0..count).map(|call| CallId::from(format!("{reply}-{call}")));
                let call = |id| Content::ToolCall(ToolCall { id, name: "t".into(), arguments: "{}".into() }).into();
                history.messages.push(Message { role: Role::Assistant, blocks: ids().map(call).collect() });
                history.messages.extend(ids().map(|call| ToolResult { call, status: ToolStatus::Ok, output: "".into() }.into()));
            }
            let end = history.end();
            for before in positions {
                let start = history.compact(before, summary.clone(), false).map_or(history.start, |it| it.before as usize);
                let results = history.messages.iter().filter(|message| message.role == Role::Tool).count();
                prop_assert_eq!(history.messages.iter().flat_map(Message::tool_calls).count(), results);
                prop_assert_eq!((history.start, history.end()), (start, end));
            }
        }
    }
}
