//! The leased work that runs in this process, and how it hears of changes and of a shutdown.

mod inbox;
mod load;

use std::collections::HashMap;

pub(crate) use inbox::{Inbox, Shutdown, halted};
use load::Load;
use parking_lot::Mutex;
use tidewell_core::*;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub(crate) struct Leases {
    runtime: Handle,
    /// A session's runner, its jobs and its deliveries.
    runners: Mutex<HashMap<SessionId, Vec<Entry>>>,
    /// Each task holds a receiver, so this also counts them.
    shutdown: watch::Sender<Option<Shutdown>>,
    pub(crate) load: Load,
}

struct Entry {
    lease: Lease,
    version: u64,
    inbox: watch::Sender<Inbox>,
}

impl Leases {
    pub(crate) fn new() -> Self {
        Self {
            runtime: Handle::current(),
            runners: Mutex::default(),
            shutdown: watch::Sender::new(None),
            load: Load::default(),
        }
    }

    pub(crate) fn runs(&self, session: &SessionId) -> bool {
        self.runners.lock().contains_key(session)
    }

    pub(crate) fn sessions(&self) -> Vec<SessionId> {
        self.runners.lock().keys().cloned().collect()
    }

    /// Passes a session's state, or with None its deletion, to its runner here.
    pub(crate) fn update(&self, id: &SessionId, session: Option<&Session>) {
        let mut runners = self.runners.lock();
        let Some(entries) = runners.get_mut(id) else { return };
        entries.retain_mut(|entry| match session {
            Some(session) if session.version <= entry.version => true,
            Some(session) if session.honours(&entry.lease) => {
                entry.version = session.version;
                entry.inbox.send_if_modified(|inbox| {
                    let latest = Inbox::of(session, inbox.shutdown);
                    std::mem::replace(inbox, latest) != *inbox
                });
                true
            }
            _ => {
                entry.inbox.send_modify(|inbox| inbox.lease_lost = true);
                false
            }
        });
        if entries.is_empty() {
            runners.remove(id);
        }
    }

    pub(crate) fn announce(&self, shutdown: Shutdown) {
        let runners = self.runners.lock();
        self.shutdown.send_replace(Some(shutdown));
        runners.values().flatten().for_each(|entry| entry.inbox.send_modify(|inbox| inbox.shutdown = Some(shutdown)));
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.shutdown.borrow().is_some()
    }

    pub(crate) fn is_halting(&self) -> bool {
        *self.shutdown.borrow() == Some(Shutdown::Halting)
    }

    /// Waits until no leased work is left running.
    pub(crate) async fn idle(&self) {
        self.shutdown.closed().await;
    }

    pub(crate) fn enlist(&self, session: &Session, lease: Lease) -> watch::Receiver<Inbox> {
        let mut runners = self.runners.lock();
        let (inbox, receiver) = watch::channel(Inbox::of(session, *self.shutdown.borrow()));
        runners.entry(session.id.clone()).or_default().push(Entry { lease, version: session.version, inbox });
        receiver
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let counted = self.shutdown.subscribe();
        self.runtime.spawn(async move {
            work.await;
            drop(counted);
        });
    }
}
