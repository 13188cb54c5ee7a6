use axum::http::StatusCode;
use tidewell_runtime::Plugins;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{List, Reply, reply};
use crate::extract::Caller;
use crate::openapi::lists::Agents;

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default().routes(routes!(list_agents)).routes(routes!(list_plugins))
}

/// List the agents
#[utoipa::path(
    get, path = "/v1/agents", tag = "server",
    responses((status = OK, description = "By name", body = Agents)),
)]
async fn list_agents(Caller(host): Caller) -> Reply {
    reply(StatusCode::OK, List { data: host.agents() })
}

/// List the plugins, with their grants
#[utoipa::path(
    get, path = "/v1/plugins", tag = "server",
    responses((status = OK, description = "By name", body = Plugins)),
)]
async fn list_plugins(Caller(host): Caller) -> Reply {
    reply(StatusCode::OK, host.plugins().await)
}
