use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use tidewell_runtime::Error;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Reply, reply};
use crate::extract::Caller;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default().routes(routes!(health)).routes(routes!(readiness)).routes(routes!(metrics))
}

/// Check that the server has started, and is not shutting down
#[utoipa::path(
    get, path = "/healthz", tag = "server", security(()),
    responses((status = OK, description = "It is up", body = Health)),
)]
async fn health(Caller(host): Caller) -> Reply {
    match host.is_ready() {
        true => reply(StatusCode::OK, Health { status: "ok" }),
        false => Err(Error::Unavailable("the server is shutting down".into()).into()),
    }
}

/// Check that it would take a message now
#[utoipa::path(
    get, path = "/readyz", tag = "server", security(()),
    responses((status = OK, description = "It has room, and its store answers", body = Health)),
)]
async fn readiness(Caller(host): Caller) -> Reply {
    // Anyone may ask, and the cause can name the database.
    let unready = |_| Error::Unavailable("the server is shutting down or full, or cannot use its store.".into());
    host.check_readiness().await.map_err(unready)?;
    reply(StatusCode::OK, Health { status: "ok" })
}

/// Read the metrics
#[utoipa::path(
    get, path = "/metrics", tag = "server",
    responses((status = OK, description = "For Prometheus", body = String, content_type = "application/openmetrics-text")),
)]
async fn metrics(Caller(host): Caller) -> Reply {
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], host.metrics().await).into_response())
}
