//! A new session goes on from where one of another's turns ended.

use std::collections::BTreeMap;

use super::transaction::Transaction;
use crate::*;

/// What a fork is made from. The store copies the source's log, history and receipts up to that point.
#[derive(Clone, Debug)]
pub struct Fork {
    /// The source.
    pub from: SessionId,
    /// The `seq` of the turn's terminal event.
    pub last_seq: u64,
    /// The length that history had then.
    pub history_len: u32,
    /// The position of the latest compaction until then.
    pub start: u32,
    /// The new session's own.
    pub profile: Profile,
    /// What its harness starts with.
    pub harness_state: BTreeMap<String, String>,
}

impl Transaction<'_> {
    pub(super) fn fork(&mut self, fork: &Fork) {
        let session = &mut self.session;
        (session.last_seq, session.history_len, session.window.start) = (fork.last_seq, fork.history_len, fork.start);
        session.harness_state.clone_from(&fork.harness_state);
        self.log_in(None, EventBody::SessionForked { from: fork.from.clone() });
    }
}
