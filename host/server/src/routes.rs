use axum::extract::State;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tidewell_core::*;
use tidewell_runtime::{Error, ExportFormat, Host, NewFork, NewSession, OperationFilter};

use crate::command::{Answering, Cancellation, Command};
use crate::error::ApiError;
use crate::extract::{Body, Path, Query};
use crate::{sse, websocket};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

type Reply = Result<Response, ApiError>;

#[derive(Deserialize)]
struct Paging<Cursor> {
    after: Option<Cursor>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct InFormat {
    #[serde(default)]
    format: ExportFormat,
}

#[derive(Deserialize)]
struct ByStatus {
    status: Option<OperationStatus>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Promotion {
    #[serde(default)]
    mode: Mode,
}

pub(crate) fn router(host: Host) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/v1/sessions", get(list_sessions).post(create_session))
        .route("/v1/sessions/{id}", get(show_session).delete(delete_session))
        .route("/v1/sessions/{id}/messages", post(send_message))
        .route("/v1/sessions/{id}/events", get(list_events))
        .route("/v1/sessions/{id}/fork", post(fork_session))
        .route("/v1/sessions/{id}/export", get(export_session))
        .route("/v1/sessions/{id}/ws", get(open_websocket))
        .route("/v1/sessions/{id}/queue", get(show_queue))
        .route("/v1/sessions/{id}/queue/{message}", delete(remove_message))
        .route("/v1/sessions/{id}/queue/{message}/promote", post(promote_message))
        .route("/v1/sessions/{id}/pause", post(pause))
        .route("/v1/sessions/{id}/resume", post(resume))
        .route("/v1/sessions/{id}/cancel", post(cancel))
        .route("/v1/sessions/{id}/elicitations/{elicitation}", post(answer))
        .route("/v1/elicitations", get(list_elicitations))
        .route("/v1/plugins", get(list_plugins))
        .route("/v1/schedules", get(list_schedules))
        .route("/v1/schedules/{name}/run", post(run_schedule))
        .route("/v1/schedules/{name}/history", get(schedule_history))
        .route("/v1/operations", get(list_operations))
        .route("/v1/operations/{id}/retry", post(retry_operation))
        .fallback(async |uri: Uri| {
            ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                format!("{} does not take {method}", uri.path()),
            )
        })
        .with_state(host)
}

fn reply(status: StatusCode, body: impl Serialize) -> Reply {
    Ok((status, Json(body)).into_response())
}

async fn execute(host: &Host, session: &SessionId, command: Command) -> Reply {
    let (status, body) = command.execute(host, session).await?;
    reply(status, body)
}

impl<Cursor> Paging<Cursor> {
    fn limit_or(&self, default: usize) -> usize {
        self.limit.unwrap_or(default).clamp(1, MAX_PAGE)
    }
}

async fn health(State(host): State<Host>) -> Reply {
    match host.is_ready() {
        true => reply(StatusCode::OK, json!({ "status": "ok" })),
        false => Err(Error::Unavailable("the server is shutting down".into()).into()),
    }
}

async fn create_session(State(host): State<Host>, Body(session): Body<NewSession>) -> Reply {
    reply(StatusCode::CREATED, host.create_session(session).await?)
}

async fn list_sessions(State(host): State<Host>, Query(page): Query<Paging<SessionId>>) -> Reply {
    reply(StatusCode::OK, host.sessions(page.after.clone(), page.limit_or(DEFAULT_PAGE)).await?)
}

async fn show_session(State(host): State<Host>, Path(id): Path<SessionId>) -> Reply {
    reply(StatusCode::OK, host.session(&id).await?)
}

async fn delete_session(State(host): State<Host>, Path(id): Path<SessionId>) -> Reply {
    host.delete_session(&id).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn fork_session(State(host): State<Host>, Path(id): Path<SessionId>, Body(fork): Body<NewFork>) -> Reply {
    reply(StatusCode::CREATED, host.fork(&id, fork).await?)
}

async fn export_session(
    State(host): State<Host>,
    Path(id): Path<SessionId>,
    Query(InFormat { format }): Query<InFormat>,
) -> Reply {
    let media_type = if format == ExportFormat::Json { "application/json" } else { "text/markdown; charset=utf-8" };
    let headers = [(header::CONTENT_TYPE, media_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, axum::body::Body::from_stream(host.export(&id, format).await?)).into_response())
}

async fn send_message(
    State(host): State<Host>,
    Path(id): Path<SessionId>,
    headers: HeaderMap,
    Body(message): Body<Submission>,
) -> Reply {
    match sse::is_wanted(&headers) {
        true => Ok(sse::respond(host.send_and_follow(&id, message).await?)),
        false => execute(&host, &id, Command::Message(message)).await,
    }
}

async fn list_events(
    State(host): State<Host>,
    Path(id): Path<SessionId>,
    Query(page): Query<Paging<u64>>,
    headers: HeaderMap,
) -> Reply {
    // A browser that reconnects sends the first URL again, with this header to say how far it got.
    let resumed = headers.get("last-event-id").map(|id| id.to_str().ok().and_then(|id| id.parse().ok()));
    let resumed =
        resumed.map(|seq| seq.ok_or(ApiError::bad_request("Last-Event-ID must be the seq of an event"))).transpose()?;
    let after = resumed.or(page.after).unwrap_or(0);
    match sse::is_wanted(&headers) {
        true => Ok(sse::respond(host.subscribe(&id, after).await?)),
        false => reply(StatusCode::OK, host.events(&id, after, page.limit_or(MAX_PAGE)).await?),
    }
}

async fn open_websocket(
    State(host): State<Host>,
    Path(id): Path<SessionId>,
    Query(page): Query<Paging<u64>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Reply {
    let upgrade = upgrade.map_err(|why| ApiError::bad_request(format!("this route takes only a WebSocket: {why}")))?;
    websocket::open(upgrade, host, id, page.after).await
}

async fn show_queue(State(host): State<Host>, Path(id): Path<SessionId>) -> Reply {
    let session = host.session(&id).await?;
    reply(StatusCode::OK, json!({ "data": session.queue, "paused": session.paused }))
}

async fn remove_message(State(host): State<Host>, Path((id, message)): Path<(SessionId, MessageId)>) -> Reply {
    execute(&host, &id, Command::Remove { message }).await
}

async fn promote_message(
    State(host): State<Host>,
    Path((id, message)): Path<(SessionId, MessageId)>,
    Body(Promotion { mode }): Body<Promotion>,
) -> Reply {
    execute(&host, &id, Command::Promote { message, mode }).await
}

async fn pause(State(host): State<Host>, Path(id): Path<SessionId>) -> Reply {
    execute(&host, &id, Command::Pause {}).await
}

async fn resume(State(host): State<Host>, Path(id): Path<SessionId>) -> Reply {
    execute(&host, &id, Command::Resume {}).await
}

async fn cancel(State(host): State<Host>, Path(id): Path<SessionId>, Body(cancellation): Body<Cancellation>) -> Reply {
    execute(&host, &id, Command::Cancel(cancellation)).await
}

async fn answer(
    State(host): State<Host>,
    Path((id, elicitation)): Path<(SessionId, ElicitationId)>,
    Body(answer): Body<Answer>,
) -> Reply {
    execute(&host, &id, Command::Answer(Answering { elicitation, answer })).await
}

async fn list_elicitations(State(host): State<Host>, Query(page): Query<Paging<ElicitationId>>) -> Reply {
    reply(StatusCode::OK, host.elicitations(page.after.clone(), page.limit_or(DEFAULT_PAGE)).await?)
}

async fn list_plugins(State(host): State<Host>) -> Reply {
    reply(StatusCode::OK, host.plugins())
}

async fn list_schedules(State(host): State<Host>) -> Reply {
    reply(StatusCode::OK, json!({ "data": host.schedules().await? }))
}

async fn run_schedule(State(host): State<Host>, Path(name): Path<String>) -> Reply {
    reply(StatusCode::ACCEPTED, json!({ "session": host.run_schedule(&name).await? }))
}

async fn schedule_history(
    State(host): State<Host>,
    Path(name): Path<String>,
    Query(page): Query<Paging<u64>>,
) -> Reply {
    reply(StatusCode::OK, host.schedule_history(&name, page.after.unwrap_or(0), page.limit_or(DEFAULT_PAGE)).await?)
}

async fn list_operations(
    State(host): State<Host>,
    Query(page): Query<Paging<OperationId>>,
    Query(by): Query<ByStatus>,
) -> Reply {
    let filter = OperationFilter { status: by.status, after: page.after.clone() };
    reply(StatusCode::OK, host.operations(filter, page.limit_or(DEFAULT_PAGE)).await?)
}

async fn retry_operation(State(host): State<Host>, Path(id): Path<OperationId>) -> Reply {
    host.retry_operation(id).await?;
    reply(StatusCode::ACCEPTED, json!({}))
}
