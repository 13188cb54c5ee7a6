use axum::http::StatusCode;
use serde::Serialize;
use tidewell_core::SessionId;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{List, LogPaging, Reply, page_size, reply};
use crate::extract::{Caller, Path, Query};
use crate::openapi::lists::{Events, Schedules};

#[derive(Serialize, ToSchema)]
struct Fired {
    session: SessionId,
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default()
        .routes(routes!(list_schedules))
        .routes(routes!(run_schedule))
        .routes(routes!(schedule_history))
}

/// List the schedules
#[utoipa::path(
    get, path = "/v1/schedules", tag = "schedules",
    responses((status = OK, description = "By name", body = Schedules)),
)]
async fn list_schedules(Caller(host): Caller) -> Reply {
    reply(StatusCode::OK, List { data: host.schedules().await? })
}

/// Fire a schedule now
#[utoipa::path(
    post, path = "/v1/schedules/{name}/run", tag = "schedules",
    responses((status = ACCEPTED, description = "The run's session", body = Fired)),
)]
async fn run_schedule(Caller(host): Caller, Path(name): Path<String>) -> Reply {
    reply(StatusCode::ACCEPTED, Fired { session: host.run_schedule(&name).await? })
}

/// List a schedule's firings, and how each run ended
#[utoipa::path(
    get, path = "/v1/schedules/{name}/history", tag = "schedules",
    params(LogPaging),
    responses((status = OK, description = "Oldest first", body = Events)),
)]
async fn schedule_history(Caller(host): Caller, Path(name): Path<String>, Query(page): Query<LogPaging>) -> Reply {
    reply(StatusCode::OK, host.schedule_history(&name, page.after.unwrap_or(0), page_size(page.limit)).await?)
}
