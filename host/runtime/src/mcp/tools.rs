//! A server's tools as a model sees them, and their results as a model gets them.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::json;
use tidewell_core::{Digest, Tool, to_json};

use super::SEPARATOR;

const MAX_TOOLS: usize = 1024;
const MAX_TOOLS_BYTES: usize = 4 << 20;
/// OpenAI takes no longer name.
const MAX_NAME_BYTES: usize = 64;

pub(crate) struct Offered {
    pub(crate) tool: Tool,
    /// What the server calls it.
    pub(super) own_name: String,
}

/// By name, so that a server which lists them in another order each time does not spoil a model's cache.
pub(super) fn offered(server: &str, listed: Vec<rmcp::model::Tool>) -> Result<Vec<Offered>, String> {
    let offer = |listed: rmcp::model::Tool| {
        let mut schema = (*listed.input_schema).clone();
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(json!({}));
        let (name, description) = (name(server, &listed.name), listed.description.unwrap_or_default().into());
        Offered { tool: Tool { name, description, parameters: to_json(&schema) }, own_name: listed.name.into() }
    };
    let mut tools: Vec<_> = listed.into_iter().map(offer).collect();
    tools.sort_by(|a, b| a.tool.name.cmp(&b.tool.name));
    tools.dedup_by(|a, b| a.tool.name == b.tool.name);
    let bytes: usize = tools.iter().map(|it| it.tool.description.len() + it.tool.parameters.len()).sum();
    if tools.len() > MAX_TOOLS || bytes > MAX_TOOLS_BYTES {
        return Err(format!("lists more than {MAX_TOOLS} tools, or 4 MiB of them"));
    }
    Ok(tools)
}

/// A name that models would refuse is mended, and then ends in a hash to keep it apart from its like.
fn name(server: &str, tool: &str) -> String {
    let whole = [server, SEPARATOR, tool].concat();
    let plain: String = whole.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if plain == whole && whole.len() <= MAX_NAME_BYTES {
        return whole;
    }
    format!("{plain:.*}_{:.6}", MAX_NAME_BYTES - 7, Digest::of(tool.as_bytes()).as_str())
}

pub(super) fn text(result: CallToolResult) -> String {
    let unseen = |kind: &str| format!("[{kind}, which cannot be shown]");
    let part = |block| match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => unseen(&image.mime_type),
        ContentBlock::Audio(audio) => unseen(&audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => unseen("binary data"),
        },
        _ => unseen("content of a new kind"),
    };
    // A server that gives both is meant to repeat the structured content as text.
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    let structured = result.structured_content.filter(|_| !has_text).map(|json| json.to_string());
    result.content.into_iter().map(part).chain(structured).collect::<Vec<_>>().join("\n")
}
