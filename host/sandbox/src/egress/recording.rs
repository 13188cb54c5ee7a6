//! Responses that a test plays back in place of the network, so that it decides where each read ends.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use wasmtime_wasi_http::{Error, WasiBody};

/// Answers a provider's request. None is a connection that is refused.
pub type Recording = Arc<dyn Fn(Request<Bytes>) -> Option<Response<Recorded>> + Send + Sync>;

/// A response's body.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// What each read returns.
    pub pieces: Vec<Bytes>,
    /// Whether the connection then breaks, instead of the body ending.
    pub breaks: bool,
}

pub(super) fn play(recording: &Recording, request: Request<Bytes>) -> Result<Response<WasiBody>, Error> {
    Ok(recording(request).ok_or(Error::ConnectionRefused)?.map(|Recorded { pieces, breaks }| {
        let frames = pieces.into_iter().filter(|piece| !piece.is_empty()).map(|piece| Ok(Frame::data(piece)));
        StreamBody::new(stream::iter(frames.chain(breaks.then_some(Err(Error::ConnectionTerminated))))).boxed_unsync()
    }))
}
