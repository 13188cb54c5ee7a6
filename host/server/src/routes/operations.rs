use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tidewell_core::{OperationId, OperationStatus};
use tidewell_runtime::OperationFilter;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Paging, Reply, page_size, reply};
use crate::extract::{Caller, Path, Query};
use crate::openapi::lists::Operations;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ByStatus {
    /// Only those that stand so.
    status: Option<OperationStatus>,
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default().routes(routes!(list_operations)).routes(routes!(retry_operation))
}

/// List the operation store
#[utoipa::path(
    get, path = "/v1/operations", tag = "operations",
    params(Paging, ByStatus),
    responses((status = OK, description = "Oldest session first", body = Operations)),
)]
async fn list_operations(Caller(host): Caller, Query(page): Query<Paging>, Query(by): Query<ByStatus>) -> Reply {
    let filter = OperationFilter { status: by.status, after: page.after.map(Into::into) };
    reply(StatusCode::OK, host.operations(filter, page_size(page.limit)).await?)
}

/// Make an operation that was put off or set aside due now
#[utoipa::path(
    post, path = "/v1/operations/{id}/retry", tag = "operations",
    responses((status = ACCEPTED, description = "It is due", body = Object)),
)]
async fn retry_operation(Caller(host): Caller, Path(id): Path<OperationId>) -> Reply {
    host.retry_operation(id).await?;
    reply(StatusCode::ACCEPTED, json!({}))
}
