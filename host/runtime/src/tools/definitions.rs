//! Each tool's name, schema and arguments.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tidewell_core::{Approval, Tool};

use super::{FileWork, Invocation, Remote, exec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HostTool {
    ReadFile,
    WriteFile,
    EditFile,
    ListFiles,
    Search,
    Exec,
    AskUser,
    Delegate,
}

/// A call whose arguments make sense. All but the first two change only sessions, so the runner carries them out.
pub(crate) enum Request {
    Work(Invocation),
    Remote(Remote),
    Question(Question),
    Delegate(Task),
    Job(String),
}

#[derive(Deserialize)]
pub(crate) struct Question {
    pub(crate) question: String,
    pub(crate) options: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(crate) struct Task {
    pub(crate) agent: String,
    pub(crate) task: String,
    pub(crate) title: Option<String>,
}

impl HostTool {
    pub(crate) const ALL: [Self; 8] = [
        Self::ReadFile,
        Self::WriteFile,
        Self::EditFile,
        Self::ListFiles,
        Self::Search,
        Self::Exec,
        Self::AskUser,
        Self::Delegate,
    ];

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
            Self::AskUser => "ask_user",
            Self::Delegate => "delegate",
        }
    }

    pub(crate) fn default_rule(self) -> Approval {
        if self == Self::Exec { Approval::Ask } else { Approval::Allow }
    }

    pub(crate) fn definition(self, subagents: &[String]) -> Tool {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let number = |description: &str| json!({ "type": "integer", "minimum": 1, "description": description });
        let (path, dir) = (text("Relative to the workspace."), text("Where to look. By default the whole workspace."));
        let glob = text("Only files that match, such as *.rs");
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
            Self::ListFiles => {
                ("List files, except those that git ignores.", json!({ "path": dir, "glob": glob }), &[])
            }
            Self::Search => (
                "Find the lines that match a regular expression.",
                json!({ "pattern": text("A regular expression."), "path": dir, "glob": glob }),
                &["pattern"],
            ),
            Self::Exec => (
                "Run a shell line in the workspace, and get its output and exit code. Whatever it leaves running is stopped.",
                json!({ "command": text("The shell line."), "background": { "type": "boolean", "description": "Return at once, and get the result later as a message." } }),
                &["command"],
            ),
            Self::AskUser => (
                "Ask the user a question. If the status is `pending`, go on with what you can: the answer comes later, as a message.",
                json!({ "question": text("The question."), "options": { "type": "array", "items": text("An answer to offer.") } }),
                &["question"],
            ),
            Self::Delegate => (
                "Give a task to a sub-agent. This returns at once, and the result comes later, as a message.",
                json!({
                    "agent": { "type": "string", "enum": subagents },
                    "task": text("All that it needs to know: it cannot see this conversation."),
                    "title": text("A short name. Use an earlier one to go on with that sub-agent."),
                }),
                &["agent", "task"],
            ),
        };
        let parameters = json!({ "type": "object", "properties": properties, "required": required }).to_string();
        Tool { name: self.name().into(), description: description.into(), parameters }
    }

    pub(crate) fn parse(self, arguments: Value) -> serde_json::Result<Request> {
        let arguments = Map::deserialize(arguments)?;
        let file = |work| Request::Work(Invocation::File(work));
        Ok(match self {
            Self::ReadFile => file(FileWork::Read(Deserialize::deserialize(arguments)?)),
            Self::WriteFile => file(FileWork::Write(Deserialize::deserialize(arguments)?)),
            Self::EditFile => file(FileWork::Edit(Deserialize::deserialize(arguments)?)),
            Self::ListFiles => file(FileWork::List(Deserialize::deserialize(arguments)?)),
            Self::Search => file(FileWork::Search(Deserialize::deserialize(arguments)?)),
            Self::Exec => match Deserialize::deserialize(arguments)? {
                exec::Arguments { command, background: Some(true) } => Request::Job(command),
                arguments => Request::Work(Invocation::Exec(arguments)),
            },
            Self::AskUser => Request::Question(Deserialize::deserialize(arguments)?),
            Self::Delegate => Request::Delegate(Deserialize::deserialize(arguments)?),
        })
    }
}

impl Request {
    /// What a person is asked, to approve it.
    pub(crate) fn approval_message(&self, tool: &str) -> String {
        match self {
            Self::Remote(remote) => format!("Call {tool} with {}?", json!(remote.arguments)),
            Self::Work(Invocation::Exec(exec)) => format!("Run `{}`?", exec.command),
            Self::Work(Invocation::File(FileWork::Read(read))) => format!("Read {}?", read.path),
            Self::Work(Invocation::File(FileWork::Write(write))) => format!("Write {}?", write.path),
            Self::Work(Invocation::File(FileWork::Edit(edit))) => format!("Edit {}?", edit.path),
            Self::Work(Invocation::File(FileWork::List(_))) => "List the files?".into(),
            Self::Work(Invocation::File(FileWork::Search(search))) => format!("Search for `{}`?", search.pattern),
            Self::Job(command) => format!("Run `{command}` in the background?"),
            Self::Question(_) => "Put a question to you?".into(),
            Self::Delegate(Task { agent, task, .. }) => format!("Give {agent} this task? {task}"),
        }
    }
}
