//! Other processes on the same store. Their cancels, answers and events arrive in the sessions' stored state. Live text
//! passes between machines only while someone asks for it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Passed, Reader, Signal};
use tokio::sync::Notify;

use crate::shared::Shared;

/// Even if every byte of it needs an escape, it fits in a signal.
const PIECE_BYTES: usize = 1200;

#[derive(Default)]
pub(crate) struct Peers {
    /// Of the sessions that run or are followed here, those that another process has changed.
    changed: Mutex<BTreeSet<SessionId>>,
    has_changes: Notify,
    has_new_plugins: Notify,
    /// The sessions that run here and are followed elsewhere. Holding the lock keeps their text in order.
    watched: Mutex<HashSet<SessionId>>,
}

impl Shared {
    pub(crate) fn on_signal(&self, signal: Signal) {
        let note = |ids: &mut dyn Iterator<Item = SessionId>| {
            let mut changed = self.peers.changed.lock();
            changed.extend(ids);
            changed.first().inspect(|_| self.peers.has_changes.notify_one());
        };
        match signal {
            Signal::Anything => {
                note(&mut self.dispatcher.sessions().into_iter().chain(self.hub.sessions()));
                [Signal::Work, Signal::Tokens, Signal::Plugins].into_iter().for_each(|signal| self.on_signal(signal));
            }
            Signal::Sessions(ids) => {
                note(&mut ids.into_iter().filter(|id| self.dispatcher.runs(id) || self.hub.follows(id)))
            }
            Signal::Work => self.work_prepared.notify_one(),
            Signal::Tokens => self.callers.in_doubt.notify_one(),
            Signal::Plugins => self.peers.has_new_plugins.notify_one(),
            Signal::Live(session, passed) => self.hub.publish_passed(&session, passed),
            Signal::Watch(session) => {
                let mut watched = self.peers.watched.lock();
                if self.dispatcher.runs(&session) {
                    self.hub.text(&session).into_iter().for_each(|text| self.pass_on(&session, 0, text));
                    watched.insert(session);
                }
            }
        }
    }

    /// Sends an event that is not stored.
    pub(crate) fn stream(&self, session: &SessionId, live: Live) {
        let watched = self.store.is_shared().then(|| self.peers.watched.lock());
        let copy = watched.as_ref().is_some_and(|watched| watched.contains(session)).then(|| live.clone());
        let offset = self.hub.publish_live(session, live);
        copy.into_iter().for_each(|live| self.pass_on(session, offset, live));
    }

    /// For each commit of this process.
    pub(crate) fn tell_peers(&self, Applied { session, changes, .. }: &Applied) {
        if !self.store.is_shared() {
            return;
        }
        let mut watched = self.peers.watched.lock();
        if watched.contains(&session.id) && changes.events.iter().any(|event| event.body.ends_text()) {
            self.store.signal(Signal::Live(session.id.clone(), Passed::End));
        }
        if changes.deleted || !self.runs_here(session) {
            watched.remove(&session.id);
        }
        self.watch_if_elsewhere(session);
    }

    /// Asks for a session's live text, if it is followed here and runs on another worker.
    pub(crate) fn watch_if_elsewhere(&self, session: &Session) {
        if session.run().is_some_and(|run| run.worker.is_some())
            && !self.runs_here(session)
            && self.hub.follows(&session.id)
        {
            self.store.signal(Signal::Watch(session.id.clone()));
        }
    }

    fn runs_here(&self, session: &Session) -> bool {
        session.run().is_some_and(|run| run.worker.as_ref() == Some(self.store.worker()))
    }

    fn pass_on(&self, session: &SessionId, mut offset: usize, live: Live) {
        let send = |offset, body| {
            let live = Box::new(Live { turn: live.turn.clone(), body, ..live });
            self.store.signal(Signal::Live(session.clone(), Passed::Event(offset, live)));
        };
        let (mut rest, delta): (&str, fn(String) -> EventBody) = match &live.body {
            EventBody::TextDelta { text } => (text, |text| EventBody::TextDelta { text }),
            EventBody::ReasoningDelta { text } => (text, |text| EventBody::ReasoningDelta { text }),
            other => return send(offset, other.clone()),
        };
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            send(offset, delta(piece.into()));
            (offset, rest) = (offset + piece.len(), after);
        }
    }
}

pub(crate) async fn follow_sessions(host: Arc<Shared>) {
    loop {
        host.peers.has_changes.notified().await;
        let ids: Arc<[_]> = std::mem::take(&mut *host.peers.changed.lock()).into_iter().collect();
        let sessions = host.read_patiently(|| {
            let ids = ids.clone();
            move |store: &Reader| store.each_session(&ids)
        });
        for (id, session) in ids.iter().zip(sessions.await) {
            if matches!(session, Ok(_) | Err(tidewell_store::Error::Rejected(_))) {
                host.dispatcher.update(id, session.as_ref().ok());
                host.hub.announce(id, session.as_ref().ok());
                session.iter().for_each(|session| host.watch_if_elsewhere(session));
                if !host.dispatcher.runs(id) {
                    host.peers.watched.lock().remove(id);
                }
            }
        }
    }
}

/// The config's own watch on the library takes it from there.
pub(crate) async fn follow_plugins(host: Arc<Shared>) {
    loop {
        host.peers.has_new_plugins.notified().await;
        if let Err(error) = host.storage.copy_plugins().await {
            tracing::warn!("the installed plugins could not be copied here: {error}");
        }
    }
}
