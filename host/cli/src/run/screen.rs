//! Shows a session's events as they happen.

use std::io::{self, Write};

use serde_json::Value;
use tidewell_core::*;

use crate::terminal::{glimpse, inert, note};

pub(super) struct Screen {
    /// Whether text streams to standard output. Otherwise that is kept for the answer, and all else is progress.
    streams: bool,
    /// What has been shown of the current message.
    shown: String,
    /// A finished message that is progress if more work follows it, and the answer if none does.
    held: Option<String>,
}

impl Screen {
    pub(super) fn new(streams: bool) -> Self {
        Self { streams, shown: String::new(), held: None }
    }

    pub(super) fn show(&mut self, event: &EventBody) {
        match event {
            EventBody::TextDelta { text } if self.streams => self.stream(text),
            EventBody::TextCompleted { text } if self.streams => {
                // Another process's deltas never come here.
                let rest = text.strip_prefix(&self.shown).unwrap_or(text).to_owned();
                self.stream(&rest);
                self.end_text();
            }
            EventBody::TextCompleted { text } => self.held.replace(text.clone()).into_iter().for_each(note),
            EventBody::TextReset if !self.shown.is_empty() => self.line("(that text was taken back)".into()),
            EventBody::ToolStarted { name, arguments, .. } => {
                self.line(format!("→ {name} {}", glimpse(&subject(arguments), 100)))
            }
            EventBody::ToolCompleted { name, status, output, .. } if *status != ToolStatus::Ok => {
                self.line(format!("  {name}: {}", glimpse(output.lines().last().unwrap_or_default(), 160)));
            }
            EventBody::GateDecided(GateDecision { gate, removed, .. }) if !removed.is_empty() => {
                let reasons: Vec<_> = removed.iter().map(|removal| removal.reason.as_str()).collect();
                self.aside(format!("The {gate} gate removed an unsupported claim: {}.", reasons.join("; ")));
            }
            EventBody::TurnCompleted { .. } => self.held = None,
            EventBody::TurnFailed { error, .. } => self.line(format!("The turn failed: {error}")),
            EventBody::TurnCancelled { .. } => self.line("Cancelled.".into()),
            EventBody::ElicitationRequested { .. } => self.held.take().into_iter().for_each(note),
            _ => {}
        }
    }

    fn stream(&mut self, text: &str) {
        self.shown += text;
        let mut out = io::stdout();
        let _ = out.write_all(inert(text).as_bytes()).and_then(|()| out.flush());
    }

    fn end_text(&mut self) {
        if !self.shown.is_empty() && !self.shown.ends_with('\n') {
            self.stream("\n");
        }
        self.shown.clear();
    }

    /// A remark on the current message, which comes just before its `text.completed`.
    fn aside(&mut self, line: String) {
        if !self.shown.is_empty() && !self.shown.ends_with('\n') {
            let _ = writeln!(io::stdout());
        }
        note(line);
    }

    fn line(&mut self, line: String) {
        self.end_text();
        self.held.take().into_iter().for_each(note);
        note(line);
    }
}

/// The argument that says most about a call.
fn subject(arguments: &Value) -> String {
    let telling = ["command", "pattern", "path"].into_iter().find_map(|key| arguments[key].as_str());
    telling.map_or_else(|| arguments.to_string(), Into::into)
}
