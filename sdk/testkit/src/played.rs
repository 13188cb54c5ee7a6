//! What came of a scenario.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidewell_core::{Content, Excerpt, Message, Tool};

use crate::script::Trace;

/// How many of the last events and log lines a failure shows.
const SHOWN_LINES: usize = 40;

/// How a scenario's last turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Status {
    Completed,
    Failed,
    Cancelled,
    /// It is parked for an answer that the scenario does not give.
    Waiting,
}

/// What a model was asked.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub struct ModelCall {
    pub model: String,
    pub instructions: String,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub options: String,
}

/// What came of a scenario. Its `Display` is a transcript.
#[derive(Default)]
pub struct Played {
    pub(crate) events: Vec<Value>,
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) logs: Vec<String>,
    pub(crate) elapsed: Duration,
    pub(crate) trace: Trace,
}

impl Played {
    /// The session's events as clients get them, deltas included.
    pub fn events(&self) -> &[Value] {
        &self.events
    }

    /// Those of one type, such as `tool.completed`.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["type"] == kind).collect()
    }

    /// How the last turn ended.
    pub fn status(&self) -> Status {
        match self.last_turn_event()["type"].as_str() {
            Some("turn.completed") => Status::Completed,
            Some("turn.failed") => Status::Failed,
            Some("turn.cancelled") => Status::Cancelled,
            _ => Status::Waiting,
        }
    }

    /// The last turn's answer. It is empty unless the turn completed.
    pub fn answer(&self) -> &str {
        self.last_turn_event()["answer"].as_str().unwrap_or_default()
    }

    /// The code that the last turn failed with.
    pub fn error(&self) -> Option<&str> {
        self.last_turn_event()["error"]["code"].as_str()
    }

    /// A file of the workspace, as it was left.
    pub fn file(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(String::as_str)
    }

    /// The lines that plugins printed.
    pub fn logs(&self) -> &[String] {
        &self.logs
    }

    /// What the models were asked, in order.
    pub fn model_calls(&self) -> &[ModelCall] {
        &self.trace.model_calls
    }

    /// The virtual time from the first message to the last event.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The end of a sentence about the last turn.
    pub(crate) fn ending(&self) -> String {
        match (self.status(), self.last_turn_event()["error"]["message"].as_str()) {
            (Status::Waiting, _) => "it waits for an answer. Add one under [[answers]].".into(),
            (_, Some(message)) => format!("it failed with {}: {message}", self.error().unwrap_or_default()),
            (status, None) => format!("it is {status}."),
        }
    }

    pub(crate) fn shown_text(&self) -> String {
        let texts = ["text.delta", "text.completed", "reasoning.delta"].into_iter().flat_map(|kind| self.all(kind));
        let removals = self.all("gate.decided").into_iter().filter_map(|event| event["removed"].as_array()).flatten();
        let failures = self.all("turn.failed").into_iter().map(|event| &event["error"]["message"]);
        let asked = self.all("elicitation.requested").into_iter().map(|event| &event["elicitation"]["message"]);
        let shown =
            texts.map(|event| &event["text"]).chain(removals.map(|it| &it["reason"])).chain(failures).chain(asked);
        shown.filter_map(Value::as_str).collect()
    }

    /// A line for each stored event of these types, without what differs from run to run.
    pub(crate) fn outline(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let stored = self.events.iter().filter(|event| event["seq"].is_u64());
        stored.filter(|event| event["type"].as_str().is_some_and(&is_wanted)).map(line).collect()
    }

    fn last_turn_event(&self) -> &Value {
        let is_about_turn = |event: &&Value| event["type"].as_str().is_some_and(|kind| kind.starts_with("turn."));
        self.events.iter().rfind(is_about_turn).unwrap_or(&Value::Null)
    }
}

fn line(event: &Value) -> String {
    let fields = [
        "/message/content",
        "/name",
        "/gate",
        "/arguments",
        "/status",
        "/output",
        "/removed/0/reason",
        "/text",
        "/elicitation/kind",
        "/elicitation/message",
        "/outcome",
        "/error/code",
    ];
    let shown = fields.iter().filter_map(|field| event.pointer(field)).map(|value| match value {
        Value::String(word) if word.len() < 30 && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) => {
            format!(" {word}")
        }
        Value::String(text) => format!(" {}", Excerpt(text)),
        other => format!(" {:.200}", other.to_string()),
    });
    event["type"].as_str().unwrap_or_default().to_owned() + &shown.collect::<String>()
}

impl fmt::Display for Played {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let events = self.outline(|kind| !kind.ends_with(".started") || kind == "tool.started");
        for (title, lines) in [("What happened", &events), ("What the plugin printed", &self.logs)] {
            let skipped = lines.len().saturating_sub(SHOWN_LINES);
            if !lines.is_empty() {
                writeln!(f, "{title}:{}", if skipped > 0 { "\n  …" } else { "" })?;
            }
            lines[skipped..].iter().try_for_each(|line| writeln!(f, "  {line:.300}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl ModelCall {
    /// The instructions, and the text, calls and results in the messages, a line each.
    pub fn text(&self) -> String {
        let parts = self.messages.iter().flat_map(|message| &message.blocks).filter_map(|block| match &block.content {
            Content::Text(text) => Some(text.clone()),
            Content::ToolCall(call) => Some(format!("{} {}", call.name, call.arguments)),
            Content::ToolResult(result) => Some(result.output.clone()),
            Content::Image { .. } | Content::Reasoning(_) | Content::Other { .. } => None,
        });
        parts.fold(self.instructions.clone(), |text, part| text + "\n" + &part)
    }
}
