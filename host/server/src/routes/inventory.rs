use axum::extract::State;
use axum::http::StatusCode;
use tidewell_runtime::{Host, Plugins};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{List, Reply, reply};
use crate::openapi::lists::Agents;

pub(super) fn routes() -> OpenApiRouter<Host> {
    OpenApiRouter::default().routes(routes!(list_agents)).routes(routes!(list_plugins))
}

/// List the agents
#[utoipa::path(
    get, path = "/v1/agents", tag = "server",
    responses((status = OK, description = "By name", body = Agents)),
)]
async fn list_agents(State(host): State<Host>) -> Reply {
    reply(StatusCode::OK, List { data: host.agents() })
}

/// List the plugins, with their grants
#[utoipa::path(
    get, path = "/v1/plugins", tag = "server",
    responses((status = OK, description = "By name", body = Plugins)),
)]
async fn list_plugins(State(host): State<Host>) -> Reply {
    reply(StatusCode::OK, host.plugins().await)
}
