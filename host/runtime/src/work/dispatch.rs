//! Acts on commits and on other processes' signals, and runs the chores.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Committed, Signal};
use tokio::task::JoinSet;

use super::deletion::{self, Leftovers};
use super::peers::Peers;
use super::reload::Reloader;
use super::webhooks::Courier;
use super::worker::{self, OperationWorker};
use super::{jobs, schedules};
use crate::callers::Callers;
use crate::config::Config;
use crate::node::Node;
use crate::runner;

pub(crate) struct Dispatcher {
    pub(crate) node: Arc<Node>,
    pub(crate) callers: Callers,
    pub(crate) worker: OperationWorker,
    pub(crate) leftovers: Leftovers,
    pub(crate) reloader: Reloader,
    peers: Peers,
    courier: Courier,
    chores: Mutex<JoinSet<()>>,
}

impl Dispatcher {
    /// A server takes up the work of every session, and any other host only of those that it attends.
    pub(crate) fn new(node: Arc<Node>, is_server: bool) -> Self {
        Self {
            node,
            callers: Callers::default(),
            worker: OperationWorker::new(is_server),
            leftovers: Leftovers::default(),
            reloader: Reloader::default(),
            peers: Peers::default(),
            courier: Courier::default(),
            chores: Mutex::default(),
        }
    }

    pub(crate) async fn start_chores(self: &Arc<Self>, config: Config) {
        if self.worker.takes_everything() {
            schedules::plan(&self.node).await;
            self.start(async |it| it.reloader.follow(&it.node, &it.worker, config).await);
            self.start(async |it| close_idle_servers(&it.node).await);
            self.start(async |it| close_idle_connections(&it.node).await);
            self.start(async |it| it.peers.follow_plugins(&it.node).await);
            self.start(async |it| deletion::enforce_retention(&it.node).await);
            // The store itself reports damage, and stops writing.
            self.start(async |it| drop(it.node.store().verify().await));
        }
        self.start(async |it| it.worker.work(&it.node, &it.leftovers).await);
        self.start(async |it| worker::renew(&it.node).await);
        self.start(async |it| it.peers.follow_sessions(&it.node).await);
        self.start(async |it| it.callers.watch_revocations(&it.node).await);
        self.start(async |it| it.leftovers.follow(&it.node).await);
    }

    fn start<Chore: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, chore: impl FnOnce(Arc<Self>) -> Chore) {
        self.chores.lock().spawn(chore(self.clone()));
    }

    pub(crate) fn stop_chores(&self) {
        self.chores.lock().abort_all();
    }

    pub(crate) fn on_signal(&self, signal: Signal) {
        let Node { leases, streams, .. } = &*self.node;
        match signal {
            Signal::Anything => {
                self.peers.note_changes(leases.sessions().into_iter().chain(streams.hub.sessions()));
                [Signal::Work, Signal::Tokens, Signal::Plugins].into_iter().for_each(|signal| self.on_signal(signal));
            }
            Signal::Sessions(ids) => {
                self.peers.note_changes(ids.into_iter().filter(|id| leases.runs(id) || streams.hub.follows(id)))
            }
            Signal::Work => self.worker.wake(),
            Signal::Tokens => self.callers.doubt(),
            Signal::Plugins => self.peers.note_new_plugins(),
            Signal::Live(session, passed) => streams.hub.publish_passed(&session, passed),
            Signal::Watch(session) => streams.begin_passing(session, leases),
        }
    }

    /// Runs on the store's thread, in the order of the commits.
    pub(crate) fn on_commit(self: &Arc<Self>, committed: &Arc<Committed>) {
        let (node, Applied { session, changes, .. }) = (&self.node, &committed.applied);
        node.leases.update(&session.id, (!changes.deleted).then_some(session));
        node.telemetry.note_commit(&committed.applied);
        node.streams.publish(&committed.applied);
        if changes.deleted {
            node.lent_servers.lock().remove(&session.id);
        }
        if changes.leaves_work() {
            self.worker.wake();
            self.warn_if_stranded(session);
        }
        changes.leased().for_each(|operation| self.begin(committed, operation));
    }

    fn begin(self: &Arc<Self>, committed: &Arc<Committed>, operation: &Operation) {
        let (leases, session) = (&self.node.leases, &committed.applied.session);
        let (node, committed, id, lease) =
            (self.node.clone(), committed.clone(), session.id.clone(), operation.lease());
        let inbox = || leases.enlist(session, operation.lease());
        match &operation.work {
            Work::RunTurn { .. } => {
                let place = leases.load.place(&id);
                leases.spawn(runner::run(node, committed, lease, inbox()).map(|()| drop(place)));
            }
            Work::Job { call, command, .. } => {
                let (command, inbox) = ((call.clone(), command.clone()), inbox());
                leases.spawn(async move {
                    let ending = jobs::run(&node, &committed.applied.session, lease.clone(), command, inbox).await;
                    node.conclude(id, lease, ending).await;
                });
            }
            Work::Deliver { webhook, events } => {
                let (this, owed, inbox) = (self.clone(), (webhook.clone(), events[0]), inbox());
                leases.spawn(async move {
                    Box::pin(this.courier.deliver(node, &committed.applied.session, owed, lease, inbox)).await
                });
            }
            Work::Fire { .. } => {
                leases.spawn(node.conclude(id, lease, schedules::fire(&self.node, session, operation)))
            }
            Work::FollowUp { .. } | Work::StopWaiting { .. } | Work::Expire { .. } | Work::Wake { .. } => {
                leases.spawn(node.conclude(id, lease.clone(), Command::Complete(lease)));
            }
        }
    }

    /// An answer is stored whichever config the process has, but its turn then waits for one that has the session's.
    fn warn_if_stranded(&self, session: &Session) {
        let (worker, Profile { config, agent, .. }) = (self.node.worker(), &session.profile);
        if worker.takes_work && *config != worker.config && session.run().is_some_and(|run| run.worker.is_none()) {
            worker
                .model_for(config, agent)
                .err()
                .inspect(|why| tracing::warn!(session = %session.id, "its turn waits: {why}"));
        }
    }
}

async fn close_idle_servers(node: &Node) {
    loop {
        let limit = node.catalog().timeouts.mcp_idle;
        tokio::time::sleep(limit / 10).await;
        node.servers.close(|_, idle| idle >= limit).await;
    }
}

/// After a crowd, those to its models hold a good part of the memory that it took.
async fn close_idle_connections(node: &Node) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        node.catalog().models.values().flat_map(|model| &model.endpoint).for_each(|endpoint| endpoint.close_idle());
    }
}
