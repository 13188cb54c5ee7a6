//! Tidewell's HTTP API, its web console and its [agent for editors](acp): thin adapters over [`Host`].

mod access;
pub mod acp;
mod command;
mod connections;
mod console;
mod error;
mod extract;
mod intake;
mod markdown;
mod openapi;
mod routes;
mod sse;
mod websocket;

use std::time::Duration;

pub use access::Access;
pub use connections::ConnectionLimits;
use tidewell_runtime::Host;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// How long clients have to read their last events, once the host has shut down.
const FAREWELL: Duration = Duration::from_millis(500);

/// Serves until `stop` is ready, and then shuts the host down. New work gets 503 meanwhile.
pub async fn serve(
    listener: TcpListener,
    host: Host,
    access: Access,
    limits: ConnectionLimits,
    stop: impl Future<Output = ()>,
) {
    let (close, closing) = watch::channel(());
    let guard = access.guard(host.clone(), routes::router());
    let accepting = tokio::spawn(connections::accept(listener, guard, limits, closing));

    stop.await;
    host.shut_down().await;
    accepting.abort();
    close.send_replace(());
    let _ = tokio::time::timeout(FAREWELL, close.closed()).await;
}
