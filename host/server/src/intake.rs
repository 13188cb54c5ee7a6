//! The memory that large bodies and WebSocket messages share, from their first byte until they are answered.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tidewell_runtime::Error;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::error::ApiError;

pub(crate) const MAX_BYTES: usize = 16 << 20;
const SMALL_BYTES: usize = 16 << 10;
const ALL_BYTES: usize = 128 << 20;
const TIME_TO_ARRIVE: Duration = Duration::from_secs(120);

/// What one body or message has taken. A small one takes nothing.
#[derive(Default)]
pub(crate) struct Share {
    bytes: usize,
    /// With when it ceased to be small.
    taken: Option<(SemaphorePermit<'static>, Instant)>,
}

impl Share {
    fn add(&mut self, bytes: usize) -> Result<(), Error> {
        static FREE: Semaphore = Semaphore::const_new(ALL_BYTES);
        let full = |_| Error::Unavailable("the server is taking in all that it can. Send it again shortly.".into());
        let take = |bytes| FREE.try_acquire_many(bytes as u32).map_err(full);
        self.bytes += bytes;
        match &mut self.taken {
            Some((taken, _)) => taken.merge(take(bytes)?),
            None if self.bytes > SMALL_BYTES => self.taken = Some((take(self.bytes)?, Instant::now())),
            None => {}
        }
        Ok(())
    }

    pub(crate) async fn read(&mut self, mut body: Body) -> Result<Vec<u8>, ApiError> {
        let read = async {
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let frame =
                    frame.map_err(|error| ApiError::bad_request(format!("the body cannot be read: {error}")))?;
                let data = frame.into_data().unwrap_or_default();
                if bytes.len() + data.len() > MAX_BYTES {
                    let message = "a request holds at most 16 MiB. Put large content in the workspace, as a file.";
                    return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
                }
                self.add(data.len())?;
                bytes.extend_from_slice(&data);
            }
            Ok(bytes)
        };
        let late = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "bad_request", "the body took too long to arrive");
        tokio::time::timeout(TIME_TO_ARRIVE, read).await.map_err(late)?
    }
}

/// A WebSocket yields only whole messages, so its bytes are counted as they leave the socket.
#[derive(Default)]
pub(crate) struct Meter {
    /// None while the connection speaks HTTP.
    share: Mutex<Option<Share>>,
    pub(crate) overflowed: Notify,
}

impl Meter {
    pub(crate) fn count(&self, bytes: usize) {
        if self.share.lock().as_mut().is_some_and(|share| share.add(bytes).is_err()) {
            self.overflowed.notify_one();
        }
    }

    pub(crate) fn begin_message(&self) {
        *self.share.lock() = Some(Share::default());
    }

    /// A ping or a pong may come in the middle of a message, and is no part of it.
    pub(crate) fn discount(&self, bytes: usize) {
        self.share.lock().iter_mut().for_each(|share| share.bytes = share.bytes.saturating_sub(bytes));
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.share.lock().iter().flat_map(|share| &share.taken).any(|(_, since)| since.elapsed() > TIME_TO_ARRIVE)
    }
}
