//! The provider for Anthropic's Messages API.

mod events;
mod request;

use tidewell_sdk::provider::stream::Stream;
use tidewell_sdk::provider::{Provider, Request, Result};
use tidewell_sdk::{Capability, StopReason};

/// The next version refuses `temperature`, `top_p` and `top_k`, and adds nothing that is used here.
const VERSION: &str = "2023-06-01";

struct Anthropic;

impl Provider for Anthropic {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        vec![Capability::HeaderCredential("x-api-key".into())]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        let (body, betas) = request::body(request)?;
        // Anthropic's own SDKs take the URL without `/v1`, and many others' with it.
        let has_version = request.base_url.as_ref().is_some_and(|url| url.ends_with("/v1"));
        let mut headers = vec![("anthropic-version", VERSION)];
        headers.extend(betas.iter().map(|beta| ("anthropic-beta", beta.as_str())));
        let events = events::Events::new(body.conversation);
        Stream::new(events).call(request, if has_version { "/messages" } else { "/v1/messages" }, &headers, &body)
    }
}

tidewell_sdk::export_provider!(Anthropic);
