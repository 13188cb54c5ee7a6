//! Reads requests. Unlike axum's own extractors, these refuse in the API's format.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tidewell_runtime::{Error, Host};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::ApiError;

pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
const SMALL_BODY_BYTES: u64 = 16 << 10;
const ALL_BODIES_BYTES: usize = 128 << 20;
const BODY_TIME: Duration = Duration::from_secs(120);

/// A JSON body, whatever its `Content-Type`. An empty one counts as `{}`.
pub(crate) struct Body<T>(pub(crate) T);
/// The host, as the request's user has it.
pub(crate) struct Caller(pub(crate) Host);
pub(crate) struct Path<T>(pub(crate) T);
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let late = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "bad_request", "the body took too long to arrive");
        parse(&tokio::time::timeout(BODY_TIME, read(request)).await.map_err(late)??).map(Self)
    }
}

async fn read(request: Request) -> Result<Vec<u8>, ApiError> {
    let (share, mut body, mut bytes) =
        (request.extensions().get::<BodyShare>().cloned(), request.into_body(), Vec::new());
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| ApiError::bad_request(format!("the body cannot be read: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > MAX_BODY_BYTES {
            let message = "a request holds at most 16 MiB. Put large content in the workspace, as a file.";
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
        }
        share.iter().try_for_each(|share| share.take(data.len()))?;
        bytes.extend(data);
    }
    Ok(bytes)
}

/// What one large body has taken of the memory that all of them share. It is given back with the reply.
#[derive(Clone, Default)]
pub(crate) struct BodyShare(Arc<Mutex<Vec<SemaphorePermit<'static>>>>);

impl BodyShare {
    /// None for a body that is too small to count.
    pub(crate) fn for_body(request: &Request) -> Option<Self> {
        request.body().size_hint().upper().is_none_or(|bytes| bytes > SMALL_BODY_BYTES).then(Self::default)
    }

    fn take(&self, bytes: usize) -> Result<(), Error> {
        static FREE: Semaphore = Semaphore::const_new(ALL_BODIES_BYTES);
        let full = |_| Error::Unavailable("the server is taking in all that it can. Send it again shortly.".into());
        self.0.lock().push(FREE.try_acquire_many(bytes as u32).map_err(full)?);
        Ok(())
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self(parts.extensions.remove().ok_or(Error::Unauthorized)?))
    }
}

pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_end();
    Ok(serde_json::from_slice(if json.is_empty() { b"{}" } else { json })?)
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| ApiError::bad_request(error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::bad_request(error.body_text()))
    }
}
