//! The OpenAPI document: what the routes declare, and what holds for all of them.

use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use crate::error::Refusal;
use crate::routes;

pub(crate) const PATH: &str = "/openapi.json";

/// Each with the name of its component, and whether only a `POST` or a `DELETE` meets it.
const REFUSALS: [(&str, &str, bool, &str); 11] = [
    ("400", "BadRequest", false, "The request is malformed"),
    ("401", "Unauthorized", false, "The token is missing, wrong, expired, revoked or held"),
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
    for (template, path) in &mut document.paths.paths {
        let names = template.split('/').filter_map(|part| part.strip_circumfix('{', '}'));
        let parameter = |name| {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            parameter.required(Required::True).schema(Some(String::schema())).build().into()
        };
        path.parameters = Some(names.map(parameter).collect::<Vec<_>>()).filter(|all| !all.is_empty());
        for (operation, changes) in [(&mut path.get, false), (&mut path.post, true), (&mut path.delete, true)] {
            let met = REFUSALS.iter().filter(|(_, _, only_changes, _)| changes || !only_changes);
            let met = met.map(|(status, name, ..)| (status.to_string(), RefOr::Ref(Ref::from_response_name(*name))));
            operation.iter_mut().for_each(|operation| operation.responses.responses.extend(met.clone()));
        }
    }
    document
}

/// The shapes of `Page` and `List` for each kind of item. Utoipa would copy the item's schema into a generic one's,
/// and generated clients would get a type for each copy.
#[expect(dead_code, reason = "only their schemas are used")]
pub(crate) mod lists {
    use tidewell_core::*;
    use tidewell_runtime::{AgentStatus, ScheduleStatus, Snapshot};

    use crate::markdown::Step;

    macro_rules! lists {
        ($($name:ident { data: [$($item:tt)+] $(, next: $cursor:ident)? })*) => {$(
            #[derive(utoipa::ToSchema)]
            pub(crate) struct $name {
                data: Vec<$($item)+>,
                $(
                    /// What to pass as `after` for the rest, if there is more.
                    #[schema(nullable = false)]
                    next: Option<$cursor>,
                )?
            }
        )*};
    }

    lists! {
        Agents { data: [AgentStatus] }
        Elicitations { data: [Elicitation], next: ElicitationId }
        Events { data: [Event], next: u64 }
        ModelCalls { data: [ModelCall] }
        Operations { data: [Operation], next: OperationId }
        Parsed { data: [Vec<Step>] }
        Schedules { data: [ScheduleStatus] }
        Sessions { data: [Snapshot], next: SessionId }
    }
}
