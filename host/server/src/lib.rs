//! Tidewell's HTTP API, its web console and its [agent for editors](acp): thin adapters over [`Host`].

mod access;
pub mod acp;
mod command;
mod console;
mod error;
mod extract;
mod markdown;
mod openapi;
mod routes;
mod sse;
mod websocket;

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
    let stalled_client = access.stalled_client;
    let listener = listener.tap_io(move |connection| {
        // Deltas are small, and must not wait for one another.
        let _ = connection.set_nodelay(true);
        // A stream whose client has stopped reading is not polled, so only the kernel can notice.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&*connection).set_tcp_user_timeout(Some(stalled_client));
    });
    let (close, closing) = oneshot::channel::<()>();
    let service = access.guard(host.clone(), routes::router()).into_make_service();
    let server = axum::serve(listener, service).with_graceful_shutdown(async { drop(closing.await) });
    let server = tokio::spawn(server.into_future());

    stop.await;
    host.shut_down().await;
    drop(close);
    tokio::time::timeout(FAREWELL, server).await.map_or(Ok(()), |ended| ended?)
}
