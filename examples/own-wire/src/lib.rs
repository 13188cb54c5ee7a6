//! A provider for an invented text-only service: `POST /generate` with the key in `X-Service-Key`, answered by
//! server-sent events named `token`, and then one named `end`.

use serde_json::{Value, json};
use tidewell_sdk::provider::{self, Delta, Error, ErrorKind, Provider, Request, Result};
use tidewell_sdk::{Capability, Role, StopReason, Usage, http, sse};

struct OwnWire;

impl Provider for OwnWire {
    fn capabilities() -> Vec<Capability> {
        vec![Capability::HeaderCredential("x-service-key".into())]
    }

    fn complete(request: &Request) -> Result<StopReason> {
        let dialogue =
            request.messages.iter().map(|it| json!({ "mine": it.role == Role::Assistant, "text": it.text() }));
        let body = json!({ "engine": request.model, "preamble": request.instructions, "dialogue": dialogue.collect::<Value>() });
        let mut response = http::post_json(&request.url("/generate")?, &body)?.error_for_status()?;

        let (mut decoder, mut has_ended) = (sse::Decoder::default(), false);
        while !has_ended {
            let bytes = response.read()?.ok_or(Error::new(ErrorKind::Unavailable, "the reply broke off"))?;
            let mut deltas = Vec::new();
            decoder.push(&bytes, |event| {
                match event.name {
                    "token" => deltas.push(Delta::Text(serde_json::from_str(event.data)?)),
                    "end" => {
                        let [input, output]: [u64; 2] = serde_json::from_str(event.data)?;
                        let context = input.saturating_add(output);
                        deltas.push(Delta::Usage(Usage { input, output, context, cache_read: 0, cache_creation: 0 }));
                        has_ended = true;
                    }
                    _ => {}
                }
                Ok::<_, Error>(())
            })?;
            provider::emit(&deltas);
        }
        Ok(StopReason::Finished)
    }
}

tidewell_sdk::export_provider!(OwnWire);
