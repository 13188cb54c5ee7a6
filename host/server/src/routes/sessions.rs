use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use tidewell_core::{SessionId, TurnId};
use tidewell_runtime::{ExportFormat, NewFork, NewSession, SessionFilter, Snapshot};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{List, Paging, Reply, page_size, reply};
use crate::extract::{Body, Caller, Path, Query};
use crate::openapi::lists::{ModelCalls, Sessions};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Among {
    /// Leave out sub-agents' sessions.
    #[serde(default)]
    roots: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct InFormat {
    #[serde(default)]
    #[param(inline)]
    format: ExportFormat,
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default()
        .routes(routes!(create_session, list_sessions))
        .routes(routes!(show_session, delete_session))
        .routes(routes!(fork_session))
        .routes(routes!(export_session))
        .routes(routes!(list_model_calls))
}

/// Make a session
#[utoipa::path(
    post, path = "/v1/sessions", tag = "sessions",
    request_body = NewSession,
    responses((status = CREATED, description = "The new session", body = Snapshot)),
)]
async fn create_session(Caller(host): Caller, Body(session): Body<NewSession>) -> Reply {
    reply(StatusCode::CREATED, host.create_session(session).await?)
}

/// List sessions
#[utoipa::path(
    get, path = "/v1/sessions", tag = "sessions",
    params(Paging, Among),
    responses((status = OK, description = "Newest first", body = Sessions)),
)]
async fn list_sessions(Caller(host): Caller, Query(page): Query<Paging>, Query(among): Query<Among>) -> Reply {
    let filter = SessionFilter { roots: among.roots, after: page.after.map(Into::into), ..SessionFilter::default() };
    reply(StatusCode::OK, host.sessions(filter, page_size(page.limit)).await?)
}

/// Show a session
#[utoipa::path(
    get, path = "/v1/sessions/{id}", tag = "sessions",
    responses((status = OK, description = "It, with all that waits in it", body = Snapshot)),
)]
async fn show_session(Caller(host): Caller, Path(id): Path<SessionId>) -> Reply {
    reply(StatusCode::OK, host.session(&id).await?)
}

/// Delete a session and its descendants
#[utoipa::path(
    delete, path = "/v1/sessions/{id}", tag = "sessions",
    responses((status = NO_CONTENT, description = "They are gone")),
)]
async fn delete_session(Caller(host): Caller, Path(id): Path<SessionId>) -> Reply {
    host.delete_session(&id).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Make a session that goes on from where a turn ended
#[utoipa::path(
    post, path = "/v1/sessions/{id}/fork", tag = "sessions",
    request_body = Option<NewFork>,
    responses((status = CREATED, description = "The fork", body = Snapshot)),
)]
async fn fork_session(Caller(host): Caller, Path(id): Path<SessionId>, Body(fork): Body<NewFork>) -> Reply {
    reply(StatusCode::CREATED, host.fork(&id, fork).await?)
}

/// Export a session's whole log
#[utoipa::path(
    get, path = "/v1/sessions/{id}/export", tag = "sessions",
    params(InFormat),
    responses((status = OK, description = "The log", content((String = "text/markdown"), (Object = "application/json")))),
)]
async fn export_session(
    Caller(host): Caller,
    Path(id): Path<SessionId>,
    Query(InFormat { format }): Query<InFormat>,
) -> Reply {
    let media_type = if format == ExportFormat::Json { "application/json" } else { "text/markdown; charset=utf-8" };
    let headers = [(header::CONTENT_TYPE, media_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, axum::body::Body::from_stream(host.export(&id, format).await?)).into_response())
}

/// List a turn's model calls
#[utoipa::path(
    get, path = "/v1/sessions/{id}/turns/{turn}/model-calls", tag = "sessions",
    responses((status = OK, description = "In order", body = ModelCalls)),
)]
async fn list_model_calls(Caller(host): Caller, Path((id, turn)): Path<(SessionId, TurnId)>) -> Reply {
    reply(StatusCode::OK, List { data: host.model_calls(&id, turn).await? })
}
