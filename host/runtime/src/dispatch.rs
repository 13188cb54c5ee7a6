//! Acts on commits: publishes their events, starts the work that they leased, and keeps each runner's inbox current.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Committed, Reader};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::host::Shared;
use crate::{jobs, runner};

/// How often finished work is offered again to a store that cannot take it.
pub(crate) const STORE_RETRY: Duration = Duration::from_millis(200);

/// What a runner needs to know of changes that others make.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inbox {
    pub(crate) stop: Option<Stop>,
    pub(crate) steering: Vec<Queued>,
    pub(crate) resolutions: Vec<Resolution>,
    pub(crate) allowed_tools: BTreeSet<String>,
    pub(crate) children: Vec<Child>,
    pub(crate) open_questions: usize,
    pub(crate) jobs: usize,
    pub(crate) lease_lost: bool,
    pub(crate) shutdown: Option<Shutdown>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shutdown {
    /// No new effect may start.
    Draining,
    /// Everything must stop.
    Halting,
}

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

impl Inbox {
    fn of(session: &Session, shutdown: Option<Shutdown>) -> Self {
        let Some(turn) = &session.turn else { return Self { shutdown, ..Self::default() } };
        let (steering, resolutions) = (turn.steering.clone(), turn.resolutions.clone());
        Self {
            stop: turn.stop,
            steering,
            resolutions,
            allowed_tools: session.allowed_tools.clone(),
            children: session.children.clone(),
            open_questions: session.elicitations.iter().filter(|open| open.question.is_some()).count(),
            jobs: session.jobs().count(),
            lease_lost: false,
            shutdown,
        }
    }

    pub(crate) fn resolution(&self, call: Option<&CallId>) -> Option<&Resolution> {
        self.resolutions.iter().find(|resolution| resolution.call.as_ref() == call)
    }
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

    /// Commits the command that completes a leased operation.
    pub(crate) async fn conclude(self: Arc<Self>, session: SessionId, lease: Lease, command: Command) {
        if let Err(error) = self.commit_patiently(&session, command).await {
            self.release(&session, lease, Some(error.to_string())).await;
        }
    }

    /// For work that is done and must not be lost: on a full disk it waits for room, until the host halts.
    pub(crate) async fn commit_patiently(
        &self,
        session: &SessionId,
        command: Command,
    ) -> tidewell_store::Result<Arc<Committed>> {
        let (command, mut is_logged) = (Arc::new(command), false);
        loop {
            match self.commit(session, command.clone()).await {
                Err(error @ tidewell_store::Error::Unavailable(_))
                    if *self.dispatcher.shutdown.borrow() != Some(Shutdown::Halting) =>
                {
                    if !std::mem::replace(&mut is_logged, true) {
                        tracing::warn!(%session, "finished work is waiting to be stored: {error}");
                    }
                }
                outcome => return outcome,
            }
            tokio::time::sleep(STORE_RETRY).await;
        }
    }

    /// For chores, which have nobody to report to.
    pub(crate) async fn read_patiently<T, Query>(&self, query: impl Fn() -> Query) -> T
    where
        T: Send + 'static,
        Query: FnOnce(&Reader) -> tidewell_store::Result<T> + Send + 'static,
    {
        loop {
            match self.store.read(query()).await {
                Ok(found) => return found,
                Err(_) => tokio::time::sleep(STORE_RETRY).await,
            }
        }
    }

    /// Gives a lease back. If even that fails, the lease is void once this process ends.
    pub(crate) async fn release(&self, session: &SessionId, lease: Lease, error: Option<String>) {
        let operation = lease.operation.clone();
        match self.commit_patiently(session, Command::Release(lease, error.clone())).await {
            Ok(_) => error.iter().for_each(|error| tracing::warn!(%operation, "{error:?}")),
            Err(tidewell_store::Error::Rejected(_)) => {}
            Err(error) => tracing::error!(%operation, "its lease could not be given back: {error}"),
        }
    }
}
