//! Takes connections. axum's own loop would keep one that sends no request for ever, and needs no token for it.

use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::access::Guard;

/// How long a client may hold a connection without using it.
#[derive(Clone, Copy)]
pub struct Patience {
    /// For the whole head of the next request.
    pub connection_idle: Duration,
    /// For it to read any of what is sent to it.
    pub client_stall: Duration,
}

/// Each connection holds a copy of `closing`, and ends after its current reply once that changes.
pub(crate) async fn accept(mut listener: TcpListener, guard: Guard, patience: Patience, closing: watch::Receiver<()>) {
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        tokio::spawn(converse(socket, guard.clone(), patience, closing.clone()));
    }
}

async fn converse(socket: TcpStream, guard: Guard, patience: Patience, mut closing: watch::Receiver<()>) {
    // Deltas are small, and must not wait for one another.
    let _ = socket.set_nodelay(true);
    // A stream whose client has stopped reading is not polled, so only the kernel can notice.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(patience.client_stall));

    let service = service_fn(move |request| guard.clone().handle(request.map(Body::new)));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience.connection_idle)
            .serve_connection(TokioIo::new(socket), service)
            .with_upgrades()
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
