//! A tool call, as an editor draws it.

use std::path::Path;

use agent_client_protocol::v1::schema::*;
use serde_json::Value;
use tidewell_core::fenced;

pub(super) fn describe(id: String, tool: &str, arguments: &Value, workspace: &Path) -> ToolCall {
    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    let (kind, title) = match tool {
        "read_file" => (ToolKind::Read, format!("Read {}", text("path"))),
        "write_file" => (ToolKind::Edit, format!("Write {}", text("path"))),
        "edit_file" => (ToolKind::Edit, format!("Edit {}", text("path"))),
        "list_files" => (ToolKind::Search, format!("List files {}", text("glob"))),
        "search" => (ToolKind::Search, format!("Search for {}", text("pattern"))),
        "exec" => (ToolKind::Execute, text("command").into()),
        "ask_user" => (ToolKind::Other, format!("Ask: {}", text("question"))),
        "delegate" => (ToolKind::Think, format!("Delegate to {}", text("agent"))),
        _ => (ToolKind::Other, tool.into()),
    };
    let path = workspace.join(text("path"));
    let content = match tool {
        "write_file" => vec![Diff::new(&path, text("content")).into()],
        "edit_file" => vec![Diff::new(&path, text("new")).old_text(text("old")).into()],
        _ => Vec::new(),
    };
    let locations = matches!(kind, ToolKind::Read | ToolKind::Edit).then(|| ToolCallLocation::new(path));
    let call = ToolCall::new(id, title.trim_end()).name(tool).kind(kind).raw_input(arguments.clone());
    call.content(content).locations(Vec::from_iter(locations))
}

/// Editors draw text as Markdown, which a command or its output is not.
pub(super) fn verbatim(text: &str) -> ToolCallContent {
    fenced(text).into()
}
