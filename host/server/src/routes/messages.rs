use std::sync::Arc;

use axum::Extension;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use tidewell_core::{Input, MessageId, Mode, SessionId, Submission};
use tidewell_runtime::Accepted;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{LogPaging, MAX_PAGE, Reply, execute, page_size, reply};
use crate::command::{Cancellation, Command};
use crate::error::ApiError;
use crate::extract::{Body, Caller, Path, Query};
use crate::intake::Meter;
use crate::openapi::lists::Events;
use crate::{sse, websocket};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Promotion {
    #[serde(default)]
    mode: Mode,
}

#[derive(Serialize, ToSchema)]
struct Queue {
    data: Vec<Input>,
    paused: bool,
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default()
        .routes(routes!(send_message))
        .routes(routes!(list_events))
        .routes(routes!(open_websocket))
        .routes(routes!(cancel))
        .routes(routes!(show_queue))
        .routes(routes!(remove_message))
        .routes(routes!(promote_message))
        .routes(routes!(pause))
        .routes(routes!(resume))
}

/// Send a message
///
/// With `Accept: text/event-stream`, the reply is the session's events up to the end of the message's turn.
#[utoipa::path(
    post, path = "/v1/sessions/{id}/messages", tag = "messages",
    request_body = Submission,
    responses(
        (status = ACCEPTED, description = "It is stored", body = Accepted),
        (status = OK, description = "An `Event` in each `data:` line", content(("text/event-stream"))),
    ),
)]
async fn send_message(
    Caller(host): Caller,
    Path(id): Path<SessionId>,
    headers: HeaderMap,
    Body(message): Body<Submission>,
) -> Reply {
    match sse::is_wanted(&headers) {
        true => Ok(sse::respond(host.send_and_follow(&id, message).await?)),
        false => execute(&host, &id, Command::Message(message)).await,
    }
}

/// List a session's events
///
/// With `Accept: text/event-stream`, the reply stays open for those to come, with an `Event` in each `data:` line.
#[utoipa::path(
    get, path = "/v1/sessions/{id}/events", tag = "messages",
    params(LogPaging, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Takes the place of `after`")),
    responses((
        status = OK, description = "In order",
        content((Events = "application/json"), ("text/event-stream")),
    )),
)]
async fn list_events(
    Caller(host): Caller,
    Path(id): Path<SessionId>,
    Query(page): Query<LogPaging>,
    headers: HeaderMap,
) -> Reply {
    // A browser that reconnects sends the first URL again, with this header to say how far it got.
    let resumed = headers.get("last-event-id").map(|id| id.to_str().ok().and_then(|id| id.parse().ok()));
    let resumed =
        resumed.map(|seq| seq.ok_or(ApiError::bad_request("Last-Event-ID must be the seq of an event"))).transpose()?;
    let after = resumed.or(page.after).unwrap_or(0);
    match sse::is_wanted(&headers) {
        true => Ok(sse::respond(host.subscribe(&id, after).await?)),
        false => reply(StatusCode::OK, host.events(&id, after, page_size(page.limit.or(Some(MAX_PAGE)))).await?),
    }
}

/// Open a WebSocket to a session
#[utoipa::path(
    get, path = "/v1/sessions/{id}/ws", tag = "messages",
    params(("after" = Option<u64>, Query, description = "Begin with the stored events after this `seq`")),
    responses((status = SWITCHING_PROTOCOLS, description = "A snapshot, then events; it takes commands")),
)]
async fn open_websocket(
    Caller(host): Caller,
    Path(id): Path<SessionId>,
    Query(page): Query<LogPaging>,
    meter: Option<Extension<Arc<Meter>>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Reply {
    let upgrade = upgrade.map_err(|why| ApiError::bad_request(format!("this route takes only a WebSocket: {why}")))?;
    websocket::open(upgrade, meter.unwrap_or_default().0, host, id, page.after).await
}

/// Stop the turn and those of all descendants, and pause the queue
#[utoipa::path(
    post, path = "/v1/sessions/{id}/cancel", tag = "messages",
    request_body = Option<Cancellation>,
    responses((status = ACCEPTED, description = "It is stored", body = Object)),
)]
async fn cancel(Caller(host): Caller, Path(id): Path<SessionId>, Body(cancellation): Body<Cancellation>) -> Reply {
    execute(&host, &id, Command::Cancel(cancellation)).await
}

/// List the messages that wait for a turn
#[utoipa::path(
    get, path = "/v1/sessions/{id}/queue", tag = "queue",
    responses((status = OK, description = "In order", body = Queue)),
)]
async fn show_queue(Caller(host): Caller, Path(id): Path<SessionId>) -> Reply {
    let session = host.session(&id).await?;
    reply(StatusCode::OK, Queue { data: session.queue.unwrap_or_default(), paused: session.paused })
}

/// Remove a message from the queue
#[utoipa::path(
    delete, path = "/v1/sessions/{id}/queue/{message}", tag = "queue",
    responses((status = OK, description = "It is stored", body = Object)),
)]
async fn remove_message(Caller(host): Caller, Path((id, message)): Path<(SessionId, MessageId)>) -> Reply {
    execute(&host, &id, Command::Remove { message }).await
}

/// Make a message the next, or offer it to the running turn
#[utoipa::path(
    post, path = "/v1/sessions/{id}/queue/{message}/promote", tag = "queue",
    request_body = Option<Promotion>,
    responses((status = OK, description = "It is stored", body = Object)),
)]
async fn promote_message(
    Caller(host): Caller,
    Path((id, message)): Path<(SessionId, MessageId)>,
    Body(Promotion { mode }): Body<Promotion>,
) -> Reply {
    execute(&host, &id, Command::Promote { message, mode }).await
}

/// Hold the queue back
#[utoipa::path(
    post, path = "/v1/sessions/{id}/pause", tag = "queue",
    responses((status = OK, description = "It is stored", body = Object)),
)]
async fn pause(Caller(host): Caller, Path(id): Path<SessionId>) -> Reply {
    execute(&host, &id, Command::Pause {}).await
}

/// Let the queue go on
#[utoipa::path(
    post, path = "/v1/sessions/{id}/resume", tag = "queue",
    responses((status = OK, description = "It is stored", body = Object)),
)]
async fn resume(Caller(host): Caller, Path(id): Path<SessionId>) -> Reply {
    execute(&host, &id, Command::Resume {}).await
}
