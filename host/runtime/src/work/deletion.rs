//! What follows a session's deletion, and the deletion of those that are past their retention.

use std::time::Duration;

use tidewell_core::*;
use tidewell_store::{Reader, SessionFilter};
use tokio::sync::{Mutex, Notify};

use crate::node::Node;
use crate::storage::{TMP_DIR, WORKSPACES_DIR};

const PAGE: usize = 500;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// Retention can be turned on while the server runs.
const CONFIG_POLL: Duration = Duration::from_secs(5);

/// What deleted sessions had on this machine. The store lists them until it is removed, so a crash leaves nothing.
#[derive(Default)]
pub(crate) struct Leftovers {
    are_listed: Notify,
    /// Whoever deletes a session waits until its leftovers are gone, even if the chore got to them first.
    clearing: Mutex<()>,
}

impl Leftovers {
    pub(super) fn notice(&self) {
        self.are_listed.notify_one();
    }

    pub(super) async fn follow(&self, node: &Node) {
        loop {
            self.are_listed.notified().await;
            self.clear(node).await;
        }
    }

    pub(crate) async fn clear(&self, node: &Node) {
        let _turn = self.clearing.lock().await;
        loop {
            let machine = node.store().machine().clone();
            let sessions = node.store().read(move |store| store.leftovers(&machine)).await.unwrap_or_default();
            node.servers.close(|id, _| sessions.contains(id)).await;
            for dir in sessions.iter().flat_map(|id| [WORKSPACES_DIR, TMP_DIR].map(|kind| node.session_dir(kind, id))) {
                match tokio::fs::remove_dir_all(&dir).await {
                    Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                        tracing::warn!("{} was left: {error}", dir.display())
                    }
                    _ => {}
                }
            }
            if sessions.is_empty() || node.store().clear_leftovers(sessions).await.is_err() {
                return;
            }
        }
    }
}

/// A tree goes as a whole, once all of it has been at rest since the cutoff.
async fn retire(node: &Node, cutoff: Timestamp) -> tidewell_store::Result<()> {
    // Ids begin with the time, so those that are too young are not even read.
    let first_young = ulid::Ulid::from_parts(cutoff.as_millisecond().max(0) as u64, 0).to_string().to_lowercase();
    let mut after = Some(SessionId::new(&first_young));
    while after.is_some() {
        let (filter, config) = (SessionFilter { roots: true, cwd: None, after }, node.catalog().identity.clone());
        let read = move |store: &Reader| {
            let roots = store.sessions(&filter, PAGE)?;
            let has_rested = |session: &Session| session.has_rested_since(cutoff);
            let is_old = |root: &&Session| {
                root.profile.config == config
                    && has_rested(root)
                    && store.tree(&root.id).is_ok_and(|tree| tree.iter().all(has_rested))
            };
            Ok((
                roots.iter().filter(is_old).map(|root| root.id.clone()).collect::<Vec<_>>(),
                roots.last().map(|root| root.id.clone()),
            ))
        };
        let old;
        (old, after) = node.store().read(read).await?;
        for some in old.chunks(32) {
            let retired =
                futures_util::future::join_all(some.iter().map(|id| node.commit(id, Command::Retire(cutoff)))).await;
            tracing::info!(sessions = retired.iter().flatten().count(), "deleted, as past their retention");
        }
    }
    Ok(())
}

pub(super) async fn enforce_retention(node: &Node) {
    loop {
        let retention = node.catalog().retention;
        if let Some(retention) = retention
            && let Err(error) = retire(node, node.now() - retention).await
        {
            tracing::warn!("old sessions could not be deleted: {error}");
        }
        tokio::time::sleep(retention.map_or(CONFIG_POLL, |retention| (retention / 10).min(LONGEST_PAUSE))).await;
    }
}
