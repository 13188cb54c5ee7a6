//! What a process hears of its own commits, and of what other processes do.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewell_core::*;

use crate::Committed;

/// Its methods run on the store's threads, and must not block.
pub trait Observer: Send + Sync {
    /// Hears of each commit of this process, in order, even if whoever asked for it has gone.
    fn committed(&self, _: &Arc<Committed>) {}

    /// Hears of each transaction, with how many commits shared it.
    fn transacted(&self, _commits: usize, _: Duration) {}

    /// Hears from other processes.
    fn signalled(&self, _: Signal) {}
}

impl Observer for () {}

/// News from another process. None of it is needed for correctness: the store always has the truth.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Any of the below may have been missed. SQLite can say no more than this.
    Anything,
    /// These have changed.
    Sessions(Vec<SessionId>),
    /// An operation may be due, or a worker lost.
    Work,
    /// One was revoked.
    Tokens,
    /// The installed ones have changed.
    Plugins,
    /// Someone there follows this session, and wants its live text from whoever runs it.
    Watch(SessionId),
    /// Live text of a session that someone watches.
    Live(SessionId, Passed),
}

/// An event that is not stored, on its way to another machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Passed {
    /// With where in its message a text delta begins, so that a repeat or a gap shows.
    Event(usize, Box<Live>),
    /// The message is stored whole.
    End,
}
