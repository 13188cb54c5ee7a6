//! The provider for OpenAI's Chat Completions API, and the many servers that speak it.

mod events;
mod request;

use tidewell_sdk::provider::stream::Stream;
use tidewell_sdk::provider::{Provider, Request, Result};
use tidewell_sdk::{Capability, StopReason};

struct OpenAi;

impl Provider for OpenAi {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        vec![Capability::BearerCredential]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        Stream::new(events::Events::default()).call(request, "/chat/completions", &[], &request::body(request)?)
    }
}

tidewell_sdk::export_provider!(OpenAi);
