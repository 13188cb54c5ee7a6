//! The tools that the host runs itself. `docs/tools.md` describes each.

mod exec;
mod files;
mod search;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use exec::run_exec_helper_if_asked;
use serde::Deserialize;
use serde_json::{Value, json};
use tidewell_core::*;
pub(crate) use workspace::Protected;
use workspace::Workspace;

use crate::catalog::Agent;
use crate::host::Shared;

/// Under the data directory: the workspaces of sessions whose agent has none, and each session's `/tmp`.
pub(crate) const WORKSPACES_DIR: &str = "workspaces";
pub(crate) const TMP_DIR: &str = "tmp";
/// How much of a file, listing or search a model is given at once.
const OUTPUT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostTool {
    ReadFile,
    WriteFile,
    EditFile,
    ListFiles,
    Search,
    Exec,
}

/// A call whose arguments make sense.
pub(crate) enum Invocation {
    File(FileWork),
    Exec(exec::Arguments),
}

pub(crate) enum FileWork {
    Read(files::Read),
    Write(files::Write),
    Edit(files::Edit),
    List(search::List),
    Search(search::Search),
}

/// Where, and for whom, a tool runs.
pub(crate) struct ToolContext {
    pub(crate) host: Arc<Shared>,
    pub(crate) agent: Arc<Agent>,
    pub(crate) session: SessionId,
    pub(crate) workspace: PathBuf,
}

/// What a model is told, and what the receipt says.
pub(crate) struct Output {
    pub(crate) status: ToolStatus,
    pub(crate) text: String,
    pub(crate) effect: Option<Effect>,
}

impl Output {
    fn ok(text: String, effect: Option<Effect>) -> Self {
        Self { status: ToolStatus::Ok, text, effect }
    }

    pub(crate) fn error(text: String) -> Self {
        Self { status: ToolStatus::Error, text, effect: None }
    }
}

impl HostTool {
    pub(crate) const ALL: [Self; 6] =
        [Self::ReadFile, Self::WriteFile, Self::EditFile, Self::ListFiles, Self::Search, Self::Exec];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ReadFile => "read_file",
            Self::WriteFile => "write_file",
            Self::EditFile => "edit_file",
            Self::ListFiles => "list_files",
            Self::Search => "search",
            Self::Exec => "exec",
        }
    }

    pub(crate) fn default_rule(self) -> Approval {
        if self == Self::Exec { Approval::Ask } else { Approval::Allow }
    }

    pub(crate) fn definition(self) -> Tool {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let number = |description: &str| json!({ "type": "integer", "minimum": 1, "description": description });
        let (path, dir) = (text("Relative to the workspace."), text("Where to look. By default the whole workspace."));
        let (description, properties, required): (_, _, &[&str]) = match self {
            Self::ReadFile => (
                "Read a text file. A long one comes in parts.",
                json!({ "path": path, "offset": number("The first line to read."), "limit": number("How many lines.") }),
                &["path"],
            ),
            Self::WriteFile => (
                "Create or replace a file, and any directories above it.",
                json!({ "path": path, "content": text("The whole file.") }),
                &["path", "content"],
            ),
            Self::EditFile => (
                "Replace one piece of text in a file.",
                json!({ "path": path, "old": text("Text that occurs exactly once."), "new": text("What replaces it.") }),
                &["path", "old", "new"],
            ),
            Self::ListFiles => (
                "List files, except those that git ignores.",
                json!({ "path": dir, "glob": text("Only files that match, such as *.rs") }),
                &[],
            ),
            Self::Search => (
                "Find the lines that match a regular expression.",
                json!({ "pattern": text("A regular expression."), "path": dir, "glob": text("Only files that match, such as *.rs") }),
                &["pattern"],
            ),
            Self::Exec => (
                "Run a shell line in the workspace, and get its output and exit code. Whatever it leaves running is stopped.",
                json!({ "command": text("The shell line.") }),
                &["command"],
            ),
        };
        let parameters = json!({ "type": "object", "properties": properties, "required": required }).to_string();
        Tool { name: self.name().into(), description: description.into(), parameters }
    }

    pub(crate) fn parse(self, arguments: Value) -> serde_json::Result<Invocation> {
        let arguments = serde_json::Map::deserialize(arguments)?;
        Ok(Invocation::File(match self {
            Self::ReadFile => FileWork::Read(Deserialize::deserialize(arguments)?),
            Self::WriteFile => FileWork::Write(Deserialize::deserialize(arguments)?),
            Self::EditFile => FileWork::Edit(Deserialize::deserialize(arguments)?),
            Self::ListFiles => FileWork::List(Deserialize::deserialize(arguments)?),
            Self::Search => FileWork::Search(Deserialize::deserialize(arguments)?),
            Self::Exec => return Ok(Invocation::Exec(Deserialize::deserialize(arguments)?)),
        }))
    }
}

impl Invocation {
    /// Whether running it twice could differ from running it once.
    pub(crate) fn has_effect(&self) -> bool {
        matches!(self, Self::Exec(_) | Self::File(FileWork::Write(_) | FileWork::Edit(_)))
    }

    /// Whether the batch's later calls start without waiting for it.
    pub(crate) fn runs_alongside(&self) -> bool {
        matches!(self, Self::Exec(_))
    }

    /// What a person is asked, to approve it.
    pub(crate) fn question(&self) -> String {
        match self {
            Self::Exec(exec) => format!("Run `{}`?", exec.command),
            Self::File(FileWork::Read(read)) => format!("Read {}?", read.path),
            Self::File(FileWork::Write(write)) => format!("Write {}?", write.path),
            Self::File(FileWork::Edit(edit)) => format!("Edit {}?", edit.path),
            Self::File(FileWork::List(_)) => "List the files?".into(),
            Self::File(FileWork::Search(search)) => format!("Search for `{}`?", search.pattern),
        }
    }

    /// Ends soon after `cancelled` does, and always says what really happened.
    pub(crate) async fn run(self, context: ToolContext, cancelled: impl Future<Output = ()>) -> Output {
        let work = match self {
            Self::Exec(arguments) => return exec::run(arguments, context, cancelled).await,
            Self::File(work) => work,
        };
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let mut working = tokio::task::spawn_blocking(move || work.run(&context, &stopped));
        let done = tokio::select! {
            done = &mut working => done,
            () = cancelled => {
                stop.store(true, Ordering::Relaxed);
                working.await
            }
        };
        match done {
            Ok(result) => result.unwrap_or_else(Output::error),
            Err(error) => Output {
                status: ToolStatus::OutcomeUnknown,
                text: format!("The tool broke off: {error}"),
                effect: None,
            },
        }
    }
}

impl FileWork {
    fn run(self, context: &ToolContext, stop: &AtomicBool) -> Result<Output, String> {
        let workspace = Workspace::open(&context.workspace, &context.host.catalog.protected)?;
        match self {
            Self::Read(read) => read.run(&workspace),
            Self::Write(write) => write.run(&workspace),
            Self::Edit(edit) => edit.run(&workspace),
            Self::List(list) => list.run(&workspace, stop),
            Self::Search(search) => search.run(&workspace, stop),
        }
    }
}
