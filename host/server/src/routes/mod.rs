//! The routes. Each handler declares its own path and replies, and the OpenAPI document is made from those.

mod elicitations;
mod health;
mod inventory;
mod messages;
mod operations;
mod schedules;
mod sessions;

use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tidewell_core::SessionId;
use tidewell_runtime::Host;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::command::Command;
use crate::error::ApiError;
use crate::{console, markdown, openapi};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

type Reply = Result<Response, ApiError>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The `next` of the page before.
    after: Option<String>,
    /// At most this many, up to 1,000.
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogPaging {
    /// Only events with a higher `seq`.
    after: Option<u64>,
    /// At most this many, up to 1,000.
    limit: Option<usize>,
}

/// A list that is never long enough to need pages.
#[derive(Serialize)]
pub(crate) struct List<T> {
    pub(crate) data: Vec<T>,
}

pub(crate) fn api() -> OpenApiRouter {
    OpenApiRouter::default()
        .merge(health::routes())
        .merge(sessions::routes())
        .merge(messages::routes())
        .merge(elicitations::routes())
        .merge(inventory::routes())
        .merge(schedules::routes())
        .merge(operations::routes())
        .routes(routes!(markdown::parse_markdown))
}

pub(crate) fn router() -> Router {
    Router::from(api())
        .route(openapi::PATH, get(async || Json(openapi::document())))
        .route("/", get(console::serve))
        .route("/console/{*file}", get(console::serve))
        .fallback(async |uri: Uri| ApiError::no_route(&uri))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let message = format!("{} does not take {method}", uri.path());
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        })
}

fn reply(status: StatusCode, body: impl Serialize) -> Reply {
    Ok((status, Json(body)).into_response())
}

async fn execute(host: &Host, session: &SessionId, command: Command) -> Reply {
    let (status, body) = command.execute(host, session).await?;
    reply(status, body)
}

fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}
