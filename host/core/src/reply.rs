//! Puts a provider's deltas together into a message.

use crate::*;

/// The size of one message from a model or a harness.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// How many tools can be called at once.
pub const MAX_CALLS: usize = 128;
const MAX_BLOCKS: usize = 4096;

/// What a message past [`MAX_MESSAGE_BYTES`] comes to.
pub fn too_long() -> Failure {
    let message = "a message grew past 8 MiB. Limit the model's output, or mend the plugin's loop.";
    Failure::new(FailureCode::PluginOutputLimit, message)
}

/// A reply so far.
#[derive(Default)]
pub struct Assembly {
    /// What it holds.
    pub blocks: Vec<Block>,
    /// The latest report.
    pub usage: Usage,
    /// Where each tool call is among the blocks.
    calls: Vec<usize>,
    bytes: usize,
}

impl Assembly {
    /// Returns whether the reply grew. `model` tags opaque data.
    pub fn add(&mut self, delta: &Delta, model: &str) -> Result<bool, Failure> {
        let invalid = |what: &str| Failure::new(FailureCode::ModelInvalidResponse, format!("model `{model}`: {what}"));
        let open = self.blocks.last_mut().filter(|block| block.opaque.is_none());
        let bytes = match (delta, open) {
            (Delta::Usage(usage), _) => {
                self.usage = *usage;
                0
            }
            (Delta::Text(more) | Delta::Reasoning(more), _) if more.is_empty() => 0,
            (Delta::Text(more), Some(Block { content: Content::Text(text), .. }))
            | (Delta::Reasoning(more), Some(Block { content: Content::Reasoning(text), .. })) => {
                text.push_str(more);
                more.len()
            }
            (Delta::Text(text), _) => self.start(Content::Text(text.clone()), text.len()),
            (Delta::Reasoning(text), _) => self.start(Content::Reasoning(text.clone()), text.len()),
            (Delta::ToolCall { id, name }, _) => {
                let call = ToolCall { id: id.as_str().into(), name: name.clone(), arguments: String::new() };
                self.start(Content::ToolCall(call), id.len() + name.len())
            }
            (Delta::Block(content), _) => self.start(content.clone(), to_json(content).len()),
            (Delta::Arguments { call, text }, _) => {
                match self.calls.get(*call as usize).map(|&at| &mut self.blocks[at].content) {
                    Some(Content::ToolCall(call)) => {
                        call.arguments.push_str(text);
                        text.len()
                    }
                    _ => return Err(invalid("its provider sent arguments for a call that had not started")),
                }
            }
            (Delta::Opaque(data), open) => {
                let opaque = Some(Opaque { model: model.into(), data: data.clone() });
                match open {
                    Some(block) => block.opaque = opaque,
                    // Reasoning that is withheld has a signature and no text.
                    None => self.blocks.push(Block { content: Content::Reasoning(String::new()), opaque }),
                }
                data.len()
            }
        };
        self.bytes += bytes;
        if self.calls.len() > MAX_CALLS {
            return Err(invalid(&format!("it asked for more than {MAX_CALLS} tool calls at once")));
        }
        if self.bytes > MAX_MESSAGE_BYTES || self.blocks.len() > MAX_BLOCKS { Err(too_long()) } else { Ok(bytes > 0) }
    }

    fn start(&mut self, content: Content, bytes: usize) -> usize {
        if matches!(content, Content::ToolCall(_)) {
            self.calls.push(self.blocks.len());
        }
        self.blocks.push(content.into());
        bytes
    }
}
