//! The provider for OpenAI's Chat Completions API, and the many servers that speak it.

mod error;
mod request;
mod stream;

use tidewell_sdk::provider::{self, Error, Provider, Request, Result};
use tidewell_sdk::{Capability, StopReason, http};

const ERROR_BODY_LIMIT: usize = 16 * 1024;

struct OpenAi;

impl Provider for OpenAi {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        vec![Capability::BearerCredential]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        let headers = [("content-type", "application/json"), ("accept", "text/event-stream")];
        let mut response = http::post(&request.url("/chat/completions")?, &headers, &request::encode(request)?)?;

        let status = response.status();
        if !(200..300).contains(&status) {
            let retry_after_ms = response.retry_after_ms();
            return Err(Error { retry_after_ms, ..error::from_body(Some(status), &response.text(ERROR_BODY_LIMIT)) });
        }

        let mut stream = stream::Stream::default();
        while !stream.is_done()
            && let Some(bytes) = response.read()?
        {
            let deltas = stream.push(&bytes)?;
            if !deltas.is_empty() {
                provider::emit(&deltas);
            }
        }
        stream.finish()
    }
}

tidewell_sdk::export_provider!(OpenAi);
