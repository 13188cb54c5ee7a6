//! The OpenAPI document: what the routes declare, and what holds for all of them.

use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder};

use crate::error::Refusal;
use crate::routes;

pub(crate) const PATH: &str = "/openapi.json";

/// Each with the name of its component, and whether only a `POST` or a `DELETE` meets it.
const REFUSALS: [(&str, &str, bool, &str); 11] = [
    ("400", "BadRequest", false, "The request is malformed"),
    ("401", "Unauthorized", false, "The token is missing or wrong"),
    ("403", "Forbidden", false, "The request's `Host` or `Origin` is not the server's"),
    ("404", "NotFound", false, "There is no such thing"),
    ("408", "RequestTimeout", true, "The body took too long to arrive"),
    ("409", "Conflict", true, "It clashes with what has already happened"),
    ("413", "TooLarge", true, "The body is larger than 16 MiB"),
    ("422", "Invalid", true, "It is well formed, but its content cannot be used"),
    ("429", "TooMany", false, "It is past a limit. `Retry-After` says when to try again"),
    ("500", "StoreFailed", false, "What is stored is damaged"),
    ("503", "Unavailable", false, "It may work later. `Retry-After` says when to try again"),
];

#[derive(OpenApi)]
#[openapi(
    info(title = "Tidewell", description = "Sessions with AI agents, whose turns are durable."),
    security(("token" = [])),
    components(schemas(Refusal))
)]
struct Common;

pub(crate) fn document() -> utoipa::openapi::OpenApi {
    let mut document = Common::openapi().merge_from(routes::api().into_openapi());
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    for (_, name, _, description) in REFUSALS {
        let body = Content::new(Some(Ref::from_schema_name("Refusal")));
        let response = ResponseBuilder::new().description(description).content("application/json", body);
        components.responses.insert(name.into(), response.into());
    }
    for path in document.paths.paths.values_mut() {
        for (operation, changes) in [(&mut path.get, false), (&mut path.post, true), (&mut path.delete, true)] {
            let met = REFUSALS.iter().filter(|(_, _, only_changes, _)| changes || !only_changes);
            let met = met.map(|(status, name, ..)| (status.to_string(), RefOr::Ref(Ref::from_response_name(*name))));
            operation.iter_mut().for_each(|operation| operation.responses.responses.extend(met.clone()));
        }
    }
    document
}
