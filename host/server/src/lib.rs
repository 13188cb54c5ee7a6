//! Tidewell's HTTP API: a thin adapter over [`Host`]. `docs/http.md` describes each route.

mod access;
mod error;
mod extract;
mod routes;
mod sse;

use std::future::IntoFuture;
use std::io;
use std::time::Duration;

pub use access::Access;
use axum::ServiceExt;
use axum::serve::ListenerExt;
use tidewell_runtime::Host;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// How long clients have to read their last events, once the host has shut down.
const FAREWELL: Duration = Duration::from_millis(500);

/// Serves until `stop` is ready, and then shuts the host down. New work gets 503 meanwhile.
pub async fn serve(
    listener: TcpListener,
    host: Host,
    access: Access,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    // Deltas are small, and must not wait for one another.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let (close, closing) = oneshot::channel::<()>();
    let service = access.guard(routes::router(host.clone())).into_make_service();
    let server = axum::serve(listener, service).with_graceful_shutdown(async { drop(closing.await) });
    let server = tokio::spawn(server.into_future());

    stop.await;
    host.shut_down().await;
    drop(close);
    tokio::time::timeout(FAREWELL, server).await.map_or(Ok(()), |ended| ended?)
}
