//! Takes connections. axum's own loop would take any number, and keep one that sends no request for ever.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::io::InspectReader;

use crate::access::Guard;
use crate::intake::Meter;

/// It bounds a request's head, which is read before any token is checked.
const BUFFER_BYTES: usize = 64 << 10;
/// For a connection past the limit, which gets only a refusal.
const TIME_TO_ASK: Duration = Duration::from_secs(1);

/// How many connections clients may hold, and for how long without using them.
#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    /// WebSockets and streams included.
    pub count: usize,
    /// For the whole head of the next request.
    pub idle: Duration,
    /// For a client to read any of what is sent to it.
    pub stall: Duration,
}

/// Each connection holds a copy of `closing`, and ends after its current reply once that changes.
pub(crate) async fn accept(
    mut listener: TcpListener,
    guard: Guard,
    limits: ConnectionLimits,
    closing: watch::Receiver<()>,
) {
    let places = Arc::new(Semaphore::new(limits.count));
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        tokio::spawn(converse(socket, places.clone().try_acquire_owned().ok(), guard.clone(), limits, closing.clone()));
    }
}

async fn converse(
    socket: TcpStream,
    place: Option<OwnedSemaphorePermit>,
    guard: Guard,
    limits: ConnectionLimits,
    mut closing: watch::Receiver<()>,
) {
    // Deltas are small, and must not wait for one another.
    let _ = socket.set_nodelay(true);
    // A stream whose client has stopped reading is not polled, so only the kernel can notice.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(limits.stall));

    let (has_place, meter) = (place.is_some(), Arc::<Meter>::default());
    let counted = meter.clone();
    let socket = InspectReader::new(socket, move |bytes: &[u8]| {
        // The socket keeps the place, because a WebSocket outlives this function.
        let _ = &place;
        counted.count(bytes.len());
    });
    let service = service_fn(move |mut request: hyper::Request<_>| {
        if request.headers().contains_key(header::UPGRADE) {
            request.extensions_mut().insert(meter.clone());
        }
        guard.clone().handle(request.map(Body::new), has_place)
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(if has_place { limits.idle } else { TIME_TO_ASK })
            .keep_alive(has_place)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), service)
            .with_upgrades()
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
