//! The provider for OpenAI's Chat Completions API, and the many servers that speak it.

mod error;
mod request;
mod stream;

use tidewell_sdk::provider::{self, Error, ErrorKind, Provider, Request, Result};
use tidewell_sdk::{Capability, StopReason, http};

const ERROR_BODY_LIMIT: usize = 16 * 1024;

struct OpenAi;

impl Provider for OpenAi {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    fn capabilities() -> Vec<Capability> {
        vec![Capability::BearerCredential]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        let base_url = request.base_url.as_deref().ok_or_else(|| {
            let message = r#"the model has no base_url. Set one, such as base_url = "https://api.openai.com/v1"."#;
            Error::unsent(ErrorKind::InvalidRequest, message)
        })?;
        let headers = [("content-type", "application/json"), ("accept", "text/event-stream")];
        let mut response = http::post(&format!("{base_url}/chat/completions"), &headers, &request::encode(request)?)?;

        let status = response.status();
        if !(200..300).contains(&status) {
            let seconds = response.header("retry-after").and_then(|value| value.trim().parse::<f64>().ok());
            let error = error::from_body(Some(status), &response.text(ERROR_BODY_LIMIT));
            return Err(Error { retry_after_ms: seconds.map(|seconds| (seconds * 1000.0) as u64), ..error });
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
