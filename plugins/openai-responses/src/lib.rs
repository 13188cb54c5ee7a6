//! The provider for OpenAI's Responses API. The vendor stores nothing: each request carries the whole conversation.

mod events;
mod request;

use tidewell_sdk::provider::stream::Stream;
use tidewell_sdk::provider::{Provider, Request, Result};
use tidewell_sdk::{Capability, StopReason};

struct Responses;

impl Provider for Responses {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        vec![Capability::BearerCredential]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        Stream::new(events::Events::default()).call(request, "/responses", &[], &request::body(request)?)
    }
}

tidewell_sdk::export_provider!(Responses);
