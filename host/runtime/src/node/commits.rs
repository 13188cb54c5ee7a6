//! How the host's own work reaches the store, and what it does while that cannot be used.

use std::sync::Arc;
use std::time::Duration;

use tidewell_core::*;
use tidewell_store::{Committed, Quota, Reader, Request};

use super::Node;
use crate::rehearsal;

/// How often finished work is offered again to a store that cannot take it.
pub(crate) const STORE_RETRY: Duration = Duration::from_millis(200);

impl Node {
    pub(crate) async fn commit(
        &self,
        session: &SessionId,
        command: impl Into<Arc<Command>>,
    ) -> tidewell_store::Result<Arc<Committed>> {
        self.commit_within(None, session, command.into()).await
    }

    pub(crate) async fn commit_within(
        &self,
        quota: Option<Quota>,
        session: &SessionId,
        command: Arc<Command>,
    ) -> tidewell_store::Result<Arc<Committed>> {
        let _clock_held = self.world.is_some().then(rehearsal::hold_clock);
        self.store()
            .commit(Request { session: session.clone(), command, worker: self.worker(), now: self.now(), quota })
            .await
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
                Err(error @ tidewell_store::Error::Unavailable(_)) if !self.leases.is_halting() => {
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
            match self.store().read(query()).await {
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
