//! Asks the person at the terminal.

use std::io::{self, Write};

use serde_json::json;
use tidewell_core::*;
use tokio::sync::mpsc;

use crate::terminal::note;

/// Lines from the terminal. A read cannot be called off, so one thread makes them all.
pub(super) struct Keyboard(Option<mpsc::Receiver<String>>);

impl Keyboard {
    pub(super) fn new() -> Self {
        Self(None)
    }

    /// None at the end of input.
    pub(super) async fn line(&mut self, prompt: &str) -> Option<String> {
        let lines = self.0.get_or_insert_with(|| {
            let (sender, lines) = mpsc::channel(1);
            std::thread::spawn(move || {
                io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
            });
            lines
        });
        let _ = write!(io::stderr(), "{prompt}");
        lines.recv().await
    }

    /// None if the person leaves it open.
    pub(super) async fn answer(&mut self, Elicitation { ask, .. }: &Elicitation) -> Option<Answer> {
        note(&ask.message);
        // What was typed before the question appeared is no answer to it.
        while self.0.as_mut().is_some_and(|lines| lines.try_recv().is_ok()) {}
        ask.schema.iter().for_each(|schema| note(format_args!("It takes JSON that fits {schema}")));
        let accept = |content| Answer { content, ..Answer::new(Action::Accept) };
        loop {
            let prompt = match ask.kind {
                ElicitationKind::Approval => "[y]es, [a]lways in this session, [n]o, or say what to do instead: ",
                _ => "Your answer, or [n]o: ",
            };
            let line = self.line(prompt).await?;
            return Some(match (ask.kind, line.trim().to_lowercase().as_str()) {
                (_, "") => continue,
                (_, "n" | "no") => Answer::new(Action::Decline),
                (ElicitationKind::Approval, "y" | "yes") => accept(None),
                (ElicitationKind::Approval, "a" | "always") => accept(Some(json!({ "scope": "session" }))),
                (ElicitationKind::Approval, _) => Answer { message: Some(line), ..Answer::new(Action::Decline) },
                _ => accept(Some(serde_json::from_str(&line).unwrap_or(line.into()))),
            });
        }
    }
}
