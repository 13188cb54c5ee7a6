//! What a host does of its own accord: the operations that commits lease to it, and its chores.

mod commits;
mod deletion;
mod dispatch;
mod inbox;
mod jobs;
mod reload;
mod schedules;
mod webhooks;
mod worker;

use std::sync::Arc;

pub(crate) use commits::STORE_RETRY;
pub(crate) use dispatch::Dispatcher;
pub(crate) use inbox::{Inbox, Shutdown};
pub(crate) use webhooks::Courier;

use crate::config::Config;
use crate::shared::Shared;
use crate::{streams, users};

/// They run until the host shuts down.
pub(crate) fn start_chores(host: &Arc<Shared>, config: Config) {
    let mut chores = host.chores.lock();
    chores.spawn(worker::work(host.clone()));
    chores.spawn(worker::renew(host.clone()));
    chores.spawn(streams::follow_sessions(host.clone()));
    chores.spawn(users::watch_revocations(host.clone()));
    chores.spawn(deletion::follow_leftovers(host.clone()));
    if host.attended.is_none() {
        chores.spawn(reload::follow(host.clone(), config));
        chores.spawn(close_idle_servers(host.clone()));
        chores.spawn(streams::follow_plugins(host.clone()));
        chores.spawn(deletion::enforce_retention(host.clone()));
        // The store itself reports damage, and stops writing.
        let store = host.store.clone();
        chores.spawn(async move { drop(store.verify().await) });
    }
}

async fn close_idle_servers(host: Arc<Shared>) {
    loop {
        let limit = host.catalog().timeouts.mcp_idle;
        tokio::time::sleep(limit / 10).await;
        host.servers.close(|_, idle| idle >= limit).await;
    }
}
