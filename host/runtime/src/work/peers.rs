//! Other processes on the same store. Their cancels, answers and events arrive in the sessions' stored state.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::Reader;
use tokio::sync::Notify;

use crate::node::Node;

#[derive(Default)]
pub(super) struct Peers {
    /// Of the sessions that run or are followed here, those that another process has changed.
    changed: Mutex<BTreeSet<SessionId>>,
    has_changes: Notify,
    has_new_plugins: Notify,
}

impl Peers {
    pub(super) fn note_changes(&self, sessions: impl Iterator<Item = SessionId>) {
        let mut changed = self.changed.lock();
        changed.extend(sessions);
        changed.first().inspect(|_| self.has_changes.notify_one());
    }

    pub(super) fn note_new_plugins(&self) {
        self.has_new_plugins.notify_one();
    }

    pub(super) async fn follow_sessions(&self, node: &Node) {
        loop {
            self.has_changes.notified().await;
            let ids: Arc<[_]> = std::mem::take(&mut *self.changed.lock()).into_iter().collect();
            let sessions = node.read_patiently(|| {
                let ids = ids.clone();
                move |store: &Reader| store.each_session(&ids)
            });
            for (id, session) in ids.iter().zip(sessions.await) {
                if matches!(session, Ok(_) | Err(tidewell_store::Error::Rejected(_))) {
                    node.leases.update(id, session.as_ref().ok());
                    node.streams.publish_foreign(id, session.as_ref().ok(), &node.leases);
                }
            }
        }
    }

    /// The config's own watch on the library takes it from there.
    pub(super) async fn follow_plugins(&self, node: &Node) {
        loop {
            self.has_new_plugins.notified().await;
            if let Err(error) = node.storage.copy_plugins().await {
                tracing::warn!("the installed plugins could not be copied here: {error}");
            }
        }
    }
}
