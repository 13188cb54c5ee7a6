//! Acts on commits: publishes their events, starts the work that they leased, and keeps each runner's inbox current.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::Committed;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::{Inbox, Shutdown, jobs};
use crate::runner;
use crate::shared::Shared;

pub(crate) struct Dispatcher {
    runtime: Handle,
    /// A session's runner, its jobs and its deliveries.
    runners: Mutex<HashMap<SessionId, Vec<Entry>>>,
    /// Each task holds a receiver, so this also counts them.
    shutdown: watch::Sender<Option<Shutdown>>,
    /// Each turn that runs, and each message on its way to the store, holds a clone.
    load: Arc<()>,
}

struct Entry {
    lease: Lease,
    version: u64,
    inbox: watch::Sender<Inbox>,
}

impl Dispatcher {
    pub(crate) fn new() -> Self {
        Self {
            runtime: Handle::current(),
            runners: Mutex::default(),
            shutdown: watch::Sender::new(None),
            load: Arc::default(),
        }
    }

    /// How many turns are running or about to.
    pub(crate) fn load(&self) -> usize {
        Arc::strong_count(&self.load) - 1
    }

    /// Holds a place for a message until it is stored. Work that has been accepted is never refused.
    pub(crate) fn admit(&self, limit: u32) -> crate::Result<Arc<()>> {
        let place = self.load.clone();
        let full = || {
            crate::Error::Unavailable(format!(
                "the server is running its limit of {limit} turns. Send it again shortly."
            ))
        };
        (self.load() <= limit as usize).then_some(place).ok_or_else(full)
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

    pub(super) fn is_halting(&self) -> bool {
        *self.shutdown.borrow() == Some(Shutdown::Halting)
    }

    /// Waits until no leased work is left running.
    pub(crate) async fn idle(&self) {
        self.shutdown.closed().await;
    }

    fn enlist(&self, session: &Session, lease: Lease) -> watch::Receiver<Inbox> {
        let mut runners = self.runners.lock();
        let (inbox, receiver) = watch::channel(Inbox::of(session, *self.shutdown.borrow()));
        runners.entry(session.id.clone()).or_default().push(Entry { lease, version: session.version, inbox });
        receiver
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let counted = self.shutdown.subscribe();
        self.runtime.spawn(async move {
            work.await;
            drop(counted);
        });
    }
}

impl Shared {
    /// An answer is stored whichever config the process has, but its turn then waits for one that has the session's.
    fn warn_if_stranded(&self, session: &Session) {
        let (worker, Profile { config, agent, .. }) = (self.worker(), &session.profile);
        if worker.takes_work && *config != worker.config && session.run().is_some_and(|run| run.worker.is_none()) {
            worker
                .model_for(config, agent)
                .err()
                .inspect(|why| tracing::warn!(session = %session.id, "its turn waits: {why}"));
        }
    }

    /// Runs on the store's thread, in the order of the commits.
    pub(crate) fn on_commit(self: &Arc<Self>, committed: &Arc<Committed>) {
        let Applied { session, changes, .. } = &committed.applied;
        self.dispatcher.update(&session.id, (!changes.deleted).then_some(session));
        self.telemetry.note_commit(&committed.applied);
        if changes.deleted {
            self.hub.announce(&session.id, None);
            self.lent_servers.lock().remove(&session.id);
        } else if !changes.events.is_empty() {
            self.hub.publish(&session.id, &changes.events);
        }
        self.tell_peers(&committed.applied);
        if changes.leaves_work() {
            self.work_prepared.notify_one();
            self.warn_if_stranded(session);
        }
        for operation in changes.leased() {
            let (host, lease) = (self.clone(), operation.lease());
            let inbox = || self.dispatcher.enlist(session, operation.lease());
            let (committed, id) = (committed.clone(), session.id.clone());
            match &operation.work {
                Work::RunTurn { .. } => {
                    let place = self.dispatcher.load.clone();
                    self.dispatcher.spawn(runner::run(host, committed, lease, inbox()).map(|()| drop(place)));
                }
                Work::Job { call, command, .. } => {
                    let (command, inbox) = ((call.clone(), command.clone()), inbox());
                    self.dispatcher.spawn(async move {
                        let ending =
                            jobs::run(host.clone(), &committed.applied.session, lease.clone(), command, inbox).await;
                        host.conclude(id, lease, ending).await;
                    });
                }
                Work::Deliver { webhook, events } => {
                    let (owed, inbox) = ((webhook.clone(), events[0]), inbox());
                    self.dispatcher.spawn(async move {
                        Box::pin(host.deliver(&committed.applied.session, owed, lease, inbox)).await
                    });
                }
                Work::Fire { .. } => self.dispatcher.spawn(host.conclude(id, lease, self.firing(session, operation))),
                Work::FollowUp { .. } | Work::StopWaiting { .. } | Work::Expire { .. } | Work::Wake { .. } => {
                    self.dispatcher.spawn(host.conclude(id, lease.clone(), Command::Complete(lease)));
                }
            }
        }
    }
}
