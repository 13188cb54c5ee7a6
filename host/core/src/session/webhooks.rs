//! Events that are owed to webhooks. A session has one operation for each webhook, so its events arrive in order, and a
//! receiver that is down costs it only a list of numbers.

use serde::Deserialize;

use super::transaction::Transaction;
use crate::*;

/// A type of event that a webhook can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[expect(missing_docs)]
pub enum Topic {
    #[serde(rename = "elicitation.requested")]
    ElicitationRequested,
    #[serde(rename = "turn.completed")]
    TurnCompleted,
    #[serde(rename = "turn.failed")]
    TurnFailed,
    #[serde(rename = "turn.cancelled")]
    TurnCancelled,
}

impl Topic {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::ElicitationRequested, Self::TurnCompleted, Self::TurnFailed, Self::TurnCancelled];

    fn of(event: &Event) -> Option<Self> {
        match &event.body {
            // The copies in its ancestors' logs are not news.
            EventBody::ElicitationRequested { elicitation } if elicitation.session == event.session => {
                Some(Self::ElicitationRequested)
            }
            EventBody::TurnCompleted { .. } => Some(Self::TurnCompleted),
            EventBody::TurnFailed { .. } => Some(Self::TurnFailed),
            EventBody::TurnCancelled { .. } => Some(Self::TurnCancelled),
            _ => None,
        }
    }
}

impl Transaction<'_> {
    pub(super) fn owe_webhooks(&mut self) {
        let worker = self.worker;
        if worker.config != self.session.profile.config {
            return;
        }
        for (webhook, topics) in &worker.webhooks {
            let wanted =
                self.changes.events.iter().filter(|event| Topic::of(event).is_some_and(|it| topics.contains(&it)));
            let news: Vec<_> = wanted.filter_map(|event| event.seq).collect();
            if !news.is_empty() {
                self.owe(webhook, news);
            }
        }
    }

    /// The first of `events` has arrived.
    pub(super) fn deliver_rest(&mut self, webhook: String, events: &[u64]) {
        if let [_, rest @ ..] = events
            && !rest.is_empty()
        {
            self.prepare(Work::Deliver { webhook, events: rest.into() }, self.now);
        }
    }

    fn owe(&mut self, webhook: &str, mut news: Vec<u64>) {
        let owed = self.session.operations.iter().find_map(|operation| match &operation.work {
            Work::Deliver { webhook: its, events } if its == webhook => {
                Some((operation.id.clone(), operation.status, events.clone()))
            }
            _ => None,
        });
        match owed {
            // The news goes first, in case it is the oldest event that the receiver cannot take.
            Some((id, OperationStatus::Failed, older)) => {
                self.settle(&id);
                news.extend(older);
            }
            Some((id, _, older)) => {
                let work = Work::Deliver { webhook: webhook.into(), events: [older, news].concat() };
                return self.update(&id, |operation| operation.work = work);
            }
            None => {}
        }
        self.prepare(Work::Deliver { webhook: webhook.into(), events: news }, self.now);
    }
}
