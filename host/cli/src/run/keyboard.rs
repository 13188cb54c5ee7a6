//! Reads from the person at the terminal.

use std::io::{self, BufRead};
use std::time::Duration;

use rustix::termios::{QueueSelector, tcflush};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

const POLL: Duration = Duration::from_millis(20);

/// Reads messages, with editing and history.
pub(super) struct Editor(DefaultEditor);

impl Editor {
    pub(super) fn new() -> rustyline::Result<Self> {
        DefaultEditor::with_config(rustyline::Config::builder().auto_add_history(true).build()).map(Self)
    }

    /// None once the person leaves.
    pub(super) fn message(&mut self) -> rustyline::Result<Option<String>> {
        loop {
            match tokio::task::block_in_place(|| self.0.readline("> ")) {
                Ok(line) if !line.trim().is_empty() => return Ok(Some(line)),
                Ok(_) | Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }
}

/// What was typed before a question appeared is no answer to it.
pub(super) fn discard_typing() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

/// A line in reply to a question, or None at the end of input. The question may be settled elsewhere meanwhile, so this
/// reads only once the terminal has a whole line, and dropping the future leaves no read behind.
pub(super) async fn reply() -> Option<String> {
    use rustix::event::{PollFd, PollFlags, poll};
    while poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Default::default())) != Ok(1) {
        tokio::time::sleep(POLL).await;
    }
    io::stdin().lock().lines().next()?.ok()
}
