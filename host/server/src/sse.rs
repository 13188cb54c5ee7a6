//! Writes a subscription as server-sent events, all that are ready in one write.

use std::io::Write;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use tidewell_core::Event;
use tidewell_runtime::Subscription;

const MEDIA_TYPE: &str = "text/event-stream";

pub(crate) fn is_wanted(headers: &HeaderMap) -> bool {
    headers.get_all(header::ACCEPT).iter().any(|accept| accept.to_str().is_ok_and(|accept| accept.contains(MEDIA_TYPE)))
}

pub(crate) fn respond(subscription: Subscription) -> Response {
    let frames = futures_util::stream::try_unfold(subscription, async |mut subscription| {
        Ok::<_, tidewell_runtime::Error>(subscription.next().await?.map(|events| (encode(&events), subscription)))
    });
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE)),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        // Without this, nginx holds the stream back.
        (HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no")),
    ];
    (headers, Body::from_stream(frames)).into_response()
}

/// JSON has no raw line breaks, so no text can end its event early.
fn encode(events: &[Arc<Event>]) -> Bytes {
    let mut out = Vec::with_capacity(events.len() * 320);
    for event in events {
        if let Some(seq) = event.seq {
            let _ = writeln!(out, "id: {seq}");
        }
        out.extend(b"data: ");
        serde_json::to_writer(&mut out, event).expect("events serialize");
        out.extend(b"\n\n");
    }
    out.into()
}
