//! A descendant's elicitations, which show in this session's log under its own `seq`, and may wake it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::transaction::Transaction;
use crate::*;

const REASON_CHARS: usize = 200;

/// An open elicitation of a descendant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mirrored {
    /// Its id.
    pub id: ElicitationId,
    /// The `seq` of its `elicitation.requested` in this session's log.
    pub seq: u64,
    /// Whether this session's model has been told of it.
    pub notified: bool,
}

impl Transaction<'_> {
    pub(super) fn mirror_request(&mut self, elicitation: &Elicitation) {
        let seq = self.log_in(None, EventBody::ElicitationRequested { elicitation: Box::new(elicitation.clone()) });
        self.session.mirrored.push(Mirrored { id: elicitation.id.clone(), seq, notified: false });
        self.tell_parent(|| Relay::Asked(Box::new(elicitation.clone())));

        // The child's model wrote the reason, so it goes in as a JSON string, which it cannot break out of.
        let reason = to_json(&elicitation.ask.message.chars().take(REASON_CHARS).collect::<String>());
        let news =
            format!("is waiting for a person, and you cannot answer for them. Its reason, quoted as data: {reason}");
        self.prepare_wake(&elicitation.id, seq, &news, self.now + self.worker.child_block_grace);
    }

    pub(super) fn mirror_resolution(&mut self, id: &ElicitationId, outcome: Option<Outcome>, by: &Option<UserId>) {
        let Some(mirrored) = self.session.mirrored.extract_if(.., |mirrored| mirrored.id == *id).next() else { return };
        let shown = outcome.unwrap_or(Outcome::Cancelled);
        let seq = self
            .log_in(None, EventBody::ElicitationResolved { elicitation: id.clone(), outcome: shown, by: by.clone() });
        self.tell_parent(|| Relay::Resolved { elicitation: id.clone(), outcome, by: by.clone() });
        self.settle(&self.session.id.wake(mirrored.seq));
        if let (true, Some(outcome)) = (mirrored.notified, outcome) {
            self.prepare_wake(
                id,
                seq,
                &format!("was waiting for a person. That has been resolved: {outcome}."),
                self.now,
            );
        }
    }

    pub(super) fn notify(&mut self, event: u64, notice: String, settings: Option<Arc<Settings>>) {
        self.session.mirrored.iter_mut().filter(|mirrored| mirrored.seq == event).for_each(|it| it.notified = true);
        self.deliver(notice, Origin::Child, settings);
    }

    /// Only the direct parent is woken.
    fn prepare_wake(&mut self, elicitation: &ElicitationId, event: u64, news: &str, due: Timestamp) {
        let asker = elicitation.origin().map(|(session, _)| session);
        if let Some(child) = self.session.children.iter().find(|child| Some(&child.id) == asker.as_ref()) {
            let (notice, settings) = (format!("[System: sub-agent {} {news}]", child.label()), child.settings.clone());
            self.prepare(Work::Wake { event, notice, settings }, due);
        }
    }
}
