use axum::http::StatusCode;
use tidewell_core::{Answer, ElicitationId, SessionId};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Paging, Reply, execute, page_size, reply};
use crate::command::{Answered, Answering, Command};
use crate::extract::{Body, Caller, Path, Query};
use crate::openapi::lists::Elicitations;

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::default().routes(routes!(list_elicitations)).routes(routes!(answer))
}

/// List everything that waits for an answer
#[utoipa::path(
    get, path = "/v1/elicitations", tag = "elicitations",
    params(Paging),
    responses((status = OK, description = "Oldest session first", body = Elicitations)),
)]
async fn list_elicitations(Caller(host): Caller, Query(page): Query<Paging>) -> Reply {
    reply(StatusCode::OK, host.elicitations(page.after.map(Into::into), page_size(page.limit)).await?)
}

/// Answer an elicitation of a session, or of one of its descendants
#[utoipa::path(
    post, path = "/v1/sessions/{id}/elicitations/{elicitation}", tag = "elicitations",
    request_body = Answer,
    responses((status = OK, description = "It is stored", body = Answered)),
)]
async fn answer(
    Caller(host): Caller,
    Path((id, elicitation)): Path<(SessionId, ElicitationId)>,
    Body(answer): Body<Answer>,
) -> Reply {
    execute(&host, &id, Command::Answer(Answering { elicitation, answer })).await
}
