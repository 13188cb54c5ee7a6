//! An HTTP/1 connection that is driven by whoever reads from it.
//!
//! Hyper's pooled client runs each connection as a task of its own, and hands the body over one chunk at a time. A
//! model sends a chunk for every token, so that costs two task switches a token, and the reader cannot tell when it
//! has all that has arrived. Polling the connection in place avoids both.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use futures_util::task::AtomicWaker;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::rt::{Read, Write};

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    io: Fuse<BoxFuture<'static, ()>>,
    relay: Arc<Relay>,
    waker: Waker,
}

/// The two halves wake each other all the time. While they are being polled, that only needs another lap.
#[derive(Default)]
struct Relay {
    polling: AtomicBool,
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, SeqCst);
        if !self.polling.load(SeqCst) {
            self.task.wake();
        }
    }
}

impl Connection {
    pub(super) async fn over(stream: impl Read + Write + Unpin + Send + 'static) -> hyper::Result<Self> {
        let (sender, io) = http1::handshake(stream).await?;
        let relay = Arc::<Relay>::default();
        // An error of the connection reaches the request or the body too.
        Ok(Self { sender, io: io.map(drop).boxed().fuse(), waker: relay.clone().into(), relay })
    }

    pub(super) async fn send(&mut self, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
        let mut response = pin!(self.sender.send_request(request));
        poll_fn(|cx| self.drive(cx, |cx| response.as_mut().poll(cx))).await
    }

    /// Whether it is still open, and can take a request.
    pub(super) fn is_ready(&mut self) -> bool {
        let _ = self.drive(&mut Context::from_waker(Waker::noop()), |_| Poll::<()>::Pending);
        self.sender.is_ready()
    }

    /// Polls the connection and `step` in turn, until `step` is ready or both wait for the network.
    pub(super) fn drive<T>(&mut self, cx: &mut Context, mut step: impl FnMut(&mut Context) -> Poll<T>) -> Poll<T> {
        self.relay.task.register(cx.waker());
        let mut inner = Context::from_waker(&self.waker);
        loop {
            self.relay.polling.store(true, SeqCst);
            self.relay.woken.store(false, SeqCst);
            let _ = self.io.poll_unpin(&mut inner);
            let polled = step(&mut inner);
            if polled.is_ready() {
                // Its caller comes back for more, so a wake until then has nobody to rouse.
                return polled;
            }
            self.relay.polling.store(false, SeqCst);
            if !self.relay.woken.load(SeqCst) {
                return Poll::Pending;
            }
        }
    }
}
