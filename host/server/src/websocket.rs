//! A session over one socket: a snapshot, then its events, with commands coming the other way.

use std::sync::Arc;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::{HeaderMap, header};
use axum::response::Response;
use base64::prelude::*;
use futures_util::SinkExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tidewell_core::{SessionId, to_json};
use tidewell_runtime::{Host, Snapshot, Subscription};

use crate::command::Command;
use crate::error::ApiError;
use crate::extract::parse;
use crate::intake::{MAX_BYTES, Meter};

const PROTOCOL: &str = "tidewell";
/// The default of 128 KiB would be most of what an idle subscriber costs.
const READ_BUFFER_BYTES: usize = 1024;
/// Of a client's ping or pong.
const CONTROL_HEAD_BYTES: usize = 6;

/// The frames that are not events.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Frame {
    Snapshot(Box<Snapshot>),
    Ack {
        #[serde(flatten)]
        about: Map<String, Value>,
        result: Value,
    },
    Error {
        #[serde(flatten)]
        about: Map<String, Value>,
        error: ApiError,
    },
}

/// A browser can set no header on a WebSocket but its list of protocols. Unlike a query, that stays out of logs.
pub(crate) fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let offers = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    offers.flat_map(|list| list.split(',')).find_map(|offer| match offer.trim().split_once('.')? {
        ("bearer", token) => Some(token.into()),
        ("bearer64", encoded) => BASE64_URL_SAFE_NO_PAD.decode(encoded).ok(),
        _ => None,
    })
}

pub(crate) async fn open(
    upgrade: WebSocketUpgrade,
    meter: Arc<Meter>,
    host: Host,
    session: SessionId,
    after: Option<u64>,
) -> Result<Response, ApiError> {
    let snapshot = Box::new(host.session(&session).await?);
    let events = host.subscribe(&session, after.unwrap_or(snapshot.last_seq)).await?;
    let upgrade = upgrade.protocols([PROTOCOL]).read_buffer_size(READ_BUFFER_BYTES);
    Ok(upgrade.max_message_size(MAX_BYTES).max_frame_size(MAX_BYTES).on_upgrade(async move |mut socket| {
        // A failed write means that the client has gone, which changes nothing.
        if socket.send(text(&Frame::Snapshot(snapshot))).await.is_ok()
            && let Ok(farewell) = converse(&mut socket, &meter, &host, &session, events).await
        {
            let _ = socket.send(Message::Close(farewell)).await;
        }
    }))
}

async fn converse(
    socket: &mut WebSocket,
    meter: &Meter,
    host: &Host,
    session: &SessionId,
    mut events: Subscription,
) -> Result<Option<CloseFrame>, axum::Error> {
    let close = |code, reason: &'static str| Ok(Some(CloseFrame { code, reason: reason.into() }));
    meter.begin_message();
    // Heartbeats bring it round.
    while !meter.is_overdue() {
        tokio::select! {
            () = meter.overflowed.notified() => return close(close_code::AGAIN, "the server is taking in all that it can. Send it again shortly"),
            ready = events.next() => {
                let ready = match ready {
                    Ok(Some(ready)) => ready,
                    Ok(None) => return close(close_code::AWAY, "the session was deleted, the token was revoked, or the server is shutting down"),
                    Err(_) => return close(close_code::ERROR, "the session's log cannot be read"),
                };
                for event in &ready {
                    socket.feed(text(event)).await?;
                }
                socket.flush().await?;
            }
            received = socket.recv() => match received {
                Some(Ok(Message::Ping(data) | Message::Pong(data))) => meter.discount(CONTROL_HEAD_BYTES + data.len()),
                Some(Ok(Message::Close(_))) | None => return Ok(None),
                Some(Ok(frame)) => {
                    let reply = Box::pin(obey(&frame.into_data(), host, session)).await;
                    meter.begin_message();
                    socket.send(text(&reply)).await?;
                }
                Some(Err(_)) => return close(close_code::PROTOCOL, "a frame broke the WebSocket protocol, or was larger than 16 MiB"),
            },
        }
    }
    close(close_code::POLICY, "a message took too long to arrive")
}

/// The reply repeats the frame's `ref` and the id that it was about, so that a client can tell what it answers.
async fn obey(frame: &[u8], host: &Host, session: &SessionId) -> Frame {
    let mut about = Map::new();
    let execute = async {
        let mut fields: Map<String, Value> = parse(frame)?;
        about.extend(fields.remove_entry("ref"));
        let subject = ["elicitation", "id", "message"].into_iter().find_map(|key| fields.get(key));
        about.extend(subject.map(|id| ("id".into(), id.clone())));
        host.count_request()?;
        Command::deserialize(Value::Object(fields))?.execute(host, session).await
    };
    match execute.await {
        Ok((_, result)) => Frame::Ack { about, result },
        Err(error) => Frame::Error { about, error },
    }
}

fn text(value: &impl Serialize) -> Message {
    Message::text(to_json(value))
}
