//! An editor's prompt as a message, and back.

use agent_client_protocol::Result;
use agent_client_protocol::v1::schema::*;
use tidewell_core::{InputBlock, InputContent, fenced};

use super::invalid;

const MAX_PROMPT_BYTES: usize = 16 << 20;

/// Mentions and attached files become part of the text around them.
pub(super) fn content(prompt: Vec<ContentBlock>) -> Result<InputContent> {
    let mut blocks = Vec::new();
    for block in prompt {
        match (input(block)?, blocks.last_mut()) {
            (InputBlock::Text { text: more }, Some(InputBlock::Text { text })) => {
                let is_apart = text.ends_with(char::is_whitespace) || more.starts_with(char::is_whitespace);
                text.extend([if is_apart { "" } else { " " }, &more]);
            }
            (block, _) => blocks.push(block),
        }
    }
    let content = match &mut blocks[..] {
        [InputBlock::Text { text }] => InputContent::Text(std::mem::take(text)),
        _ => InputContent::Blocks(blocks),
    };
    match content.bytes() {
        ..=MAX_PROMPT_BYTES => Ok(content),
        _ => Err(invalid("a prompt holds at most 16 MiB. Put large content in the workspace, as a file.")),
    }
}

fn input(block: ContentBlock) -> Result<InputBlock> {
    let text = match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => return Ok(InputBlock::Image { media_type: image.mime_type, data: image.data }),
        ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                format!("\n\n{}\n{}\n\n", file.uri, fenced(&file.text))
            }
            EmbeddedResourceResource::BlobResourceContents(file) => match file.mime_type {
                Some(media_type) if media_type.starts_with("image/") => {
                    return Ok(InputBlock::Image { media_type, data: file.blob });
                }
                _ => file.uri,
            },
            _ => return Err(invalid("that kind of resource is not known. Attach text or an image.")),
        },
        _ => return Err(invalid("a prompt can hold text, images and files, but no audio. Leave it out.")),
    };
    Ok(InputBlock::Text { text })
}

pub(super) fn blocks(content: &InputContent) -> Vec<ContentBlock> {
    let block = |block: &InputBlock| match block {
        InputBlock::Text { text } => text.into(),
        InputBlock::Image { media_type, data } => ContentBlock::Image(ImageContent::new(data, media_type)),
    };
    match content {
        InputContent::Text(text) => vec![text.into()],
        InputContent::Blocks(blocks) => blocks.iter().map(block).collect(),
    }
}
