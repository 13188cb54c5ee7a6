//! Shows a session's events as they happen.

use std::io::{self, IsTerminal, Write};

use serde_json::Value;
use tidewell_core::*;

use crate::terminal::{glimpse, inert};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// Each is its SGR code.
#[derive(Clone, Copy)]
pub(super) enum Style {
    Plain = 0,
    Asking = 1,
    Quiet = 2,
    Trouble = 31,
    Added = 32,
    Warning = 33,
}

/// What the terminal's last line holds.
#[derive(Clone, Copy, PartialEq)]
enum Cursor {
    Nothing,
    Spinner,
    Text,
    Prompt,
}

pub(super) struct Screen {
    /// Whether text streams to standard output. Otherwise that is kept for the answer, and all else is progress.
    streams: bool,
    /// Whether standard error can take escape sequences.
    is_fancy: bool,
    cursor: Cursor,
    frame: usize,
    /// What has been shown of the current message.
    shown: String,
    /// A finished message that is progress if more work follows it, and the answer if none does.
    held: Option<String>,
}

impl Screen {
    pub(super) fn new(streams: bool) -> Self {
        let is_fancy = io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { streams, is_fancy, cursor: Cursor::Nothing, frame: 0, shown: String::new(), held: None }
    }

    pub(super) fn show(&mut self, event: &EventBody) {
        match event {
            EventBody::TextDelta { text } if self.streams => self.stream(text),
            EventBody::TextCompleted { text } if self.streams => {
                // Another process's deltas never come here.
                let shown = std::mem::take(&mut self.shown);
                self.stream(text.trim_prefix(&shown));
                self.shown.clear();
                self.clear();
            }
            EventBody::TextCompleted { text } => {
                self.release_held();
                self.held = Some(text.clone());
            }
            EventBody::TextReset if !std::mem::take(&mut self.shown).is_empty() => {
                self.line(Style::Quiet, "(that text was taken back)")
            }
            EventBody::MessageAccepted {
                message: Input { content: InputContent::Text(text), origin: Origin::Child | Origin::Job, .. },
            } => {
                self.line(Style::Quiet, &format!("← {}", glimpse(text, 100)));
            }
            EventBody::ToolStarted { name, arguments, .. } => {
                self.line(Style::Quiet, &format!("→ {name} {}", subject(arguments)))
            }
            EventBody::ToolCompleted { name, status, output, .. } if *status != ToolStatus::Ok => {
                self.line(
                    Style::Trouble,
                    &format!("  {name}: {}", glimpse(output.lines().last().unwrap_or_default(), 160)),
                );
            }
            EventBody::ModelRetrying { delay_ms, error, .. } => self.line(
                Style::Warning,
                &format!("Trying again in {:.1} s: {}", *delay_ms as f64 / 1000.0, error.message),
            ),
            EventBody::ModelFallback { to, error, .. } => {
                self.line(Style::Warning, &format!("Going on with the model {to}: {}", error.message))
            }
            EventBody::HistoryCompacted { .. } => self.line(Style::Quiet, "(the earlier messages were summarised)"),
            EventBody::ToolsUnavailable { message, .. } => {
                self.line(Style::Warning, &format!("Some tools are missing, because {message}"))
            }
            EventBody::AttemptStarted { model, parent_attempt: Some(_), .. } => {
                self.line(Style::Warning, &format!("The model {model} takes over."))
            }
            EventBody::GateDecided(GateDecision { gate, status, removed, .. }) if !removed.is_empty() => {
                let what = match status {
                    GateStatus::Unmet => "Not done".into(),
                    GateStatus::SentBack | GateStatus::Escalated => "The answer was sent back".into(),
                    GateStatus::Released | GateStatus::Replaced => format!("The {gate} gate removed something"),
                };
                let reasons: Vec<_> = removed.iter().map(|removal| removal.reason.as_str()).collect();
                self.line(Style::Warning, &format!("{what}: {}.", reasons.join("; ")));
            }
            EventBody::ElicitationResolved { outcome: Outcome::Expired, .. } => {
                self.line(Style::Quiet, "(no answer came in time)")
            }
            EventBody::TurnCompleted { .. } => self.held = None,
            EventBody::TurnFailed { error, .. } => self.line(Style::Trouble, &format!("The turn failed: {error}")),
            EventBody::TurnCancelled { .. } => self.line(Style::Warning, "Cancelled."),
            _ => {}
        }
    }

    /// A line on standard error.
    pub(super) fn line(&mut self, style: Style, line: &str) {
        self.release_held();
        self.clear();
        let line = inert(line);
        match self.is_fancy && std::env::var_os("NO_COLOR").is_none() {
            true => say(format_args!("\x1b[{}m{line}\x1b[0m\n", style as u8)),
            false => say(format_args!("{line}\n")),
        }
    }

    pub(super) fn prompt(&mut self, prompt: &str) {
        self.clear();
        say(format_args!("{prompt}"));
        self.cursor = Cursor::Prompt;
    }

    /// Whether nothing has been written since the prompt.
    pub(super) fn is_at_prompt(&self) -> bool {
        self.cursor == Cursor::Prompt
    }

    /// Whether a message is still streaming.
    pub(super) fn is_in_message(&self) -> bool {
        !self.shown.is_empty()
    }

    /// The person's Enter has ended the prompt's line.
    pub(super) fn leave_prompt(&mut self) {
        self.cursor = Cursor::Nothing;
    }

    /// Turns the spinner, unless that would break into a line.
    pub(super) fn spin(&mut self) {
        if self.is_fancy && self.shown.is_empty() && matches!(self.cursor, Cursor::Nothing | Cursor::Spinner) {
            self.frame += 1;
            say(format_args!("\r{} working\x1b[K", SPINNER[self.frame % SPINNER.len()]));
            self.cursor = Cursor::Spinner;
        }
    }

    /// Leaves the cursor at the start of an empty line.
    pub(super) fn clear(&mut self) {
        match std::mem::replace(&mut self.cursor, Cursor::Nothing) {
            Cursor::Nothing => {}
            Cursor::Spinner => say(format_args!("\r\x1b[K")),
            Cursor::Prompt => say(format_args!("\n")),
            Cursor::Text => drop(writeln!(io::stdout())),
        }
    }

    fn release_held(&mut self) {
        if let Some(text) = self.held.take() {
            self.line(Style::Plain, &text);
        }
    }

    fn stream(&mut self, text: &str) {
        if text.is_empty() {
            return;
        } else if self.cursor != Cursor::Text {
            self.clear();
        }
        self.shown += text;
        self.cursor = if text.ends_with('\n') { Cursor::Nothing } else { Cursor::Text };
        let mut out = io::stdout();
        let _ = out.write_all(inert(text).as_bytes()).and_then(|()| out.flush());
    }
}

fn say(text: std::fmt::Arguments) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// The argument that says most about a call.
fn subject(arguments: &Value) -> String {
    let telling =
        ["command", "pattern", "path", "task", "question"].into_iter().find_map(|key| arguments[key].as_str());
    glimpse(&telling.map_or_else(|| arguments.to_string(), Into::into), 100)
}
