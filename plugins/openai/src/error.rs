//! Reads the error bodies of Chat Completions servers.

use serde_json::Value;
use tidewell_sdk::provider::{Error, ErrorKind};

const QUOTE_CHARS: usize = 500;

/// `status` is None for an error that arrived inside a stream.
pub(crate) fn from_body(status: Option<u16>, body: &str) -> Error {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let error = json.get("error").unwrap_or(&json);
    let said = quote(error["message"].as_str().or(error.as_str()).unwrap_or(body));
    let is = |name: &str| error["code"] == name || error["type"] == name;

    let kind = if is("insufficient_quota") {
        ErrorKind::QuotaExhausted
    } else if is("context_length_exceeded") || is("exceed_context_size_error") {
        ErrorKind::ContextLength
    } else {
        let inner_status = error["code"].as_u64().and_then(|code| code.try_into().ok());
        status.or(inner_status).map_or(ErrorKind::Unavailable, ErrorKind::from_status)
    };
    let message = match status {
        Some(status @ 300..=399) => {
            format!("HTTP {status}: redirects are not followed. Set base_url to the new address.")
        }
        Some(status @ (401 | 403)) => format!("HTTP {status}: {said} (check the model's API key)"),
        Some(status @ 404) => format!("HTTP {status}: {said} (check the model's name and base_url)"),
        Some(status) => format!("HTTP {status}: {said}"),
        None => said,
    };
    Error::new(kind, message)
}

/// The start of something that a server said, short enough for an error message.
pub(crate) fn quote(text: &str) -> String {
    text.trim().chars().take(QUOTE_CHARS).collect()
}
