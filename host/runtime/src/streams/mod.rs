//! How events reach those who follow a session. Live text passes between machines only while someone asks for it.

mod hub;

use std::collections::HashSet;
use std::sync::Arc;

use hub::Hub;
pub(crate) use hub::{Feed, Item};
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Passed, Signal, Store};

use crate::leases::Leases;

/// Even if every byte of it needs an escape, it fits in a signal.
const PIECE_BYTES: usize = 1200;

pub(crate) struct Streams {
    pub(crate) hub: Hub,
    store: Arc<Store>,
    /// The sessions that run here and are followed elsewhere. Holding the lock keeps their text in order.
    watched: Mutex<HashSet<SessionId>>,
}

impl Streams {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { hub: Hub::default(), store, watched: Mutex::default() }
    }

    /// Another machine asks for a session's live text.
    pub(crate) fn begin_passing(&self, session: SessionId, leases: &Leases) {
        let mut watched = self.watched.lock();
        if leases.runs(&session) {
            self.hub.text(&session).into_iter().for_each(|text| self.pass_on(&session, 0, text));
            watched.insert(session);
        }
    }

    /// For what another process has made of a session, or with None for its deletion.
    pub(crate) fn publish_foreign(&self, id: &SessionId, session: Option<&Session>, leases: &Leases) {
        self.hub.announce(id, session);
        session.inspect(|session| self.watch_if_elsewhere(session));
        if !leases.runs(id) {
            self.watched.lock().remove(id);
        }
    }

    /// Sends an event that is not stored.
    pub(crate) fn publish_live(&self, session: &SessionId, live: Live) {
        let watched = self.store.is_shared().then(|| self.watched.lock());
        let copy = watched.as_ref().is_some_and(|watched| watched.contains(session)).then(|| live.clone());
        let offset = self.hub.publish_live(session, live);
        copy.into_iter().for_each(|live| self.pass_on(session, offset, live));
    }

    /// For each commit of this process.
    pub(crate) fn publish(&self, Applied { session, changes, .. }: &Applied) {
        if changes.deleted {
            self.hub.announce(&session.id, None);
        } else if !changes.events.is_empty() {
            self.hub.publish(&session.id, &changes.events);
        }
        if !self.store.is_shared() {
            return;
        }
        let mut watched = self.watched.lock();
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
