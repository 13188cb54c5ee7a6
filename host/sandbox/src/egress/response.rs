//! A model's response as a guest gets it: in as few pieces as have arrived, and without the key.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use wasmtime_wasi_http::{Error, WasiBody};

use super::connection::Connection;
use super::redact::Redactor;
use super::{Egress, Endpoint};

const BATCH_BYTES: usize = 64 << 10;
/// A guest stops reading at the last event, often just before the end of the body that makes its connection reusable.
const LINGER: Duration = Duration::from_millis(100);

pub(super) fn guard(response: Response<Incoming>, connection: Connection, egress: Egress) -> Response<WasiBody> {
    let (mut head, body) = response.into_parts();
    let redactor = egress.key.and_then(|key| Redactor::new(&key, head.status.is_success()));
    if let Some(redactor) = &redactor {
        for value in head.headers.values_mut().filter(|value| redactor.finds(value.as_bytes())) {
            *value = http::HeaderValue::from_static("*");
        }
    }
    let body =
        GuardedBody { source: Some(Source { body, connection, endpoint: egress.endpoint }), redactor, error: None };
    Response::from_parts(head, body.boxed_unsync())
}

struct GuardedBody {
    source: Option<Source>,
    redactor: Option<Redactor>,
    error: Option<Error>,
}

struct Source {
    body: Incoming,
    connection: Connection,
    endpoint: Arc<Endpoint>,
}

impl Source {
    /// Appends what has arrived. Ready with whether that was the end, or else once the batch is full.
    fn poll_batch(&mut self, cx: &mut Context, batch: &mut Vec<u8>) -> Poll<hyper::Result<bool>> {
        self.connection.drive(cx, |cx| {
            while batch.len() < BATCH_BYTES {
                match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()? {
                    Some(frame) => batch.extend_from_slice(&frame.into_data().unwrap_or_default()),
                    None => return Poll::Ready(Ok(true)),
                }
            }
            Poll::Ready(Ok(false))
        })
    }

    fn put_back(self) {
        self.endpoint.put_back(self.connection);
    }
}

impl Body for GuardedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        loop {
            let Some(source) = &mut self.source else { return Poll::Ready(self.error.take().map(Err)) };
            let mut batch = Vec::new();
            let polled = source.poll_batch(cx, &mut batch);
            let waits = polled.is_pending();
            match polled {
                Poll::Ready(Ok(true)) => self.source.take().into_iter().for_each(Source::put_back),
                Poll::Ready(Err(error)) => (self.source, self.error) = (None, Some(error.into())),
                Poll::Ready(Ok(false)) | Poll::Pending => {}
            }
            let is_last = self.source.is_none();
            if let Some(redactor) = &mut self.redactor {
                redactor.redact(&mut batch, is_last);
            }
            if !batch.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(batch.into()))));
            }
            if waits {
                return Poll::Pending;
            }
        }
    }
}

impl Drop for GuardedBody {
    fn drop(&mut self) {
        if let (Some(mut source), Ok(runtime)) = (self.source.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(tokio::time::timeout(LINGER, async move {
                let mut rest = Vec::new();
                if let Ok(true) = poll_fn(|cx| source.poll_batch(cx, &mut rest)).await {
                    source.put_back();
                }
            }));
        }
    }
}
