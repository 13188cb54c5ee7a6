//! Takes up operations that are due or orphaned, and renews leases.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Error, Reader};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::deletion::Leftovers;
use crate::node::Node;

const BATCH: usize = 128;
/// How often the holders of other leases are checked for life.
const LIVENESS_POLL: Duration = Duration::from_millis(200);
/// Timers stand still while a machine sleeps, and the time of day can be set, so no wait is longer than this.
const LONGEST_NAP: Duration = Duration::from_secs(30);
const AFTER_TROUBLE: Duration = Duration::from_millis(200);

pub(crate) struct OperationWorker {
    /// The sessions whose work it takes, with that of their descendants. None is all of them.
    attended: Option<Mutex<BTreeSet<SessionId>>>,
    has_work: Notify,
    is_newly_configured: AtomicBool,
}

impl OperationWorker {
    pub(super) fn new(takes_everything: bool) -> Self {
        let attended = (!takes_everything).then(Mutex::default);
        Self { attended, has_work: Notify::new(), is_newly_configured: AtomicBool::new(true) }
    }

    pub(crate) fn takes_everything(&self) -> bool {
        self.attended.is_none()
    }

    pub(crate) fn attend(&self, session: &SessionId) {
        if let Some(attended) = &self.attended {
            attended.lock().insert(session.clone());
            self.wake();
        }
    }

    /// Has it look again.
    pub(super) fn wake(&self) {
        self.has_work.notify_one();
    }

    /// Has it try at once what was put off.
    pub(super) fn reconsider(&self) {
        self.is_newly_configured.store(true, Ordering::SeqCst);
        self.wake();
    }

    pub(super) async fn work(&self, node: &Node, leftovers: &Leftovers) {
        loop {
            let nap = self.round(node, leftovers).await.unwrap_or_else(|error| {
                tracing::debug!("operations cannot be read now: {error}");
                Duration::from_secs(1)
            });
            tokio::select! {
                () = sleep(nap) => {}
                () = self.has_work.notified() => {}
            }
        }
    }

    /// Takes what can be taken, and returns how long until there may be more.
    async fn round(&self, node: &Node, leftovers: &Leftovers) -> Result<Duration, Error> {
        let (worker, attended) = (node.worker(), self.attended.as_ref().map(|attended| attended.lock().clone()));
        // A new process or config may be the very thing that work was put off for, so that work is tried at once.
        let has_sessions = attended.as_ref().is_none_or(|attended| !attended.is_empty());
        let is_first = has_sessions && self.is_newly_configured.swap(false, Ordering::SeqCst);
        let read = async {
            let (lost, alive): (Vec<_>, Vec<_>) =
                node.store().other_holders().await?.into_iter().partition(|(_, is_lost)| *is_lost);
            let lost: Vec<_> = lost.into_iter().map(|(holder, _)| holder).collect();
            let read = move |store: &Reader| {
                Ok((unfinished(store, &worker, attended, &lost, is_first)?, store.leftovers(&worker.machine)?, lost))
            };
            Ok::<_, Error>((node.store().read(read).await?, alive))
        };
        let ((operations, deleted, lost), alive) =
            read.await.inspect_err(|_| _ = self.is_newly_configured.fetch_or(is_first, Ordering::SeqCst))?;
        if !deleted.is_empty() {
            leftovers.notice();
        }

        let (now, mut takes) = (node.now(), Vec::new());
        let mut nap = if alive.is_empty() { LONGEST_NAP } else { LIVENESS_POLL };
        for operation in operations {
            let until_due = now.duration_until(operation.due).try_into().unwrap_or(Duration::ZERO);
            let is_inherited = is_first && operation.error.is_some();
            match (operation.status, &operation.worker) {
                (OperationStatus::Prepared, _) if until_due.is_zero() || is_inherited => {
                    takes.push(take(node, operation))
                }
                (OperationStatus::Prepared, _) => nap = nap.min(until_due),
                (OperationStatus::Leased, Some(holder)) if lost.contains(holder) => takes.push(take(node, operation)),
                _ => {}
            }
        }
        let taken = join_all(takes).await;
        Ok(match (taken.is_empty(), taken.contains(&true)) {
            (true, _) => nap,
            (false, true) => Duration::ZERO,
            (false, false) => AFTER_TROUBLE,
        })
    }
}

fn unfinished(
    store: &Reader,
    worker: &Worker,
    attended: Option<BTreeSet<SessionId>>,
    lost: &[WorkerId],
    with_put_off: bool,
) -> Result<Vec<Operation>, Error> {
    if let Some(attended) = attended {
        let sessions = attended.iter().flat_map(|id| store.tree(id).unwrap_or_default());
        return Ok(sessions
            .filter(|session| session.profile.config == worker.config)
            .flat_map(|session| session.operations)
            .collect());
    }
    let mut operations = store.prepared(worker, BATCH)?;
    for holder in lost {
        operations.extend(store.leased_to(holder, &worker.config)?);
    }
    if with_put_off {
        operations.extend(store.put_off(worker)?);
        operations.sort_by(|a, b| a.id.cmp(&b.id));
        operations.dedup();
    }
    Ok(operations)
}

/// Returns whether it changed anything. The commit itself starts the work.
async fn take(node: &Node, operation: Operation) -> bool {
    match node.commit(&operation.session, Command::Take(operation.lease())).await {
        Ok(_) => true,
        Err(error @ Error::BadRecord(_)) => {
            tracing::error!(operation = %operation.id, "set aside: {error}");
            node.store().set_aside(operation, error.to_string()).await.is_ok()
        }
        Err(_) => false,
    }
}

pub(super) async fn renew(node: &Node) {
    // The store keeps the length of lease that it was opened with, whatever the config says later.
    let period = node.catalog().timeouts.lease / 4;
    loop {
        sleep(period).await;
        if let Err(error) = node.store().renew() {
            tracing::warn!("leases could not be renewed: {error}");
        }
    }
}
