//! Tells what went wrong from a status and an error's body, in the shapes that the common vendors use.

use serde_json::Value;

use super::{Error, ErrorKind};

const QUOTE_CHARS: usize = 500;

/// Few vendors give this error a code of its own.
const CONTEXT_PHRASES: [&str; 8] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "input token count",
];

/// The start of something that a server said, short enough for an error message.
pub(crate) fn quote(text: &str) -> String {
    text.trim().chars().take(QUOTE_CHARS).collect()
}

impl Error {
    /// An error from a request that may have reached the model.
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), retry_after_ms: None, sent: true }
    }

    /// An error from a request that never left.
    pub fn unsent(kind: ErrorKind, message: impl ToString) -> Self {
        Self { sent: false, ..Self::new(kind, message) }
    }

    /// What a server's error means. `status` is None for one that arrived inside a stream.
    pub fn from_body(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let error = ["/error", "/0/error", "/response/error"].iter().find_map(|at| json.pointer(at)).unwrap_or(&json);
        let said = quote(error["message"].as_str().or(error.as_str()).unwrap_or(body));
        let names = [&error["code"], &error["type"]].map(|name| name.as_str().unwrap_or_default());
        let inner_status = error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| *code >= 400);
        let usual = status.or(inner_status).or(names.into_iter().find_map(status_of)).map(ErrorKind::from_status);

        let words = format!("{} {} {}", names[0], names[1], said.to_lowercase());
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let (kind, remedy) = match usual {
            _ if has(&["insufficient_quota", "billing_error", "credit balance"]) => (ErrorKind::QuotaExhausted, ""),
            Some(ErrorKind::Auth) => (ErrorKind::Auth, " (check the model's API key)"),
            Some(ErrorKind::RateLimited) => (ErrorKind::RateLimited, ""),
            _ if status == Some(413) || has(&CONTEXT_PHRASES) => (ErrorKind::ContextLength, ""),
            Some(kind) if status == Some(404) => (kind, " (check the model's name and base_url)"),
            kind => (kind.unwrap_or(ErrorKind::Unavailable), ""),
        };
        let message = match status {
            Some(status @ 300..=399) => {
                format!("HTTP {status}: redirects are not followed. Set base_url to the new address.")
            }
            Some(status) => format!("HTTP {status}: {said}{remedy}"),
            None => said + remedy,
        };
        Self::new(kind, message)
    }
}

/// The status that an error of this name would have had, had the stream not begun.
fn status_of(name: &str) -> Option<u16> {
    Some(match name {
        "authentication_error" | "permission_error" | "invalid_api_key" => 401,
        "rate_limit_error" | "rate_limit_exceeded" => 429,
        "not_found_error" => 404,
        _ if name.starts_with("invalid_") || name.contains("policy") => 400,
        _ => return None,
    })
}

/// For what the model sent.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(ErrorKind::InvalidResponse, format!("the reply cannot be read: {error}"))
    }
}

impl ErrorKind {
    /// What an HTTP status that is not a success usually means.
    pub fn from_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Auth,
            402 => Self::QuotaExhausted,
            429 => Self::RateLimited,
            408 | 500.. => Self::Unavailable,
            400..500 => Self::InvalidRequest,
            _ => Self::InvalidResponse,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorKind::*;
    use super::*;

    #[test]
    fn each_vendors_errors_get_their_kind() {
        for (status, body, kind) in [
            (Some(429), r#"{"error":{"message":"No credit","type":"insufficient_quota"}}"#, QuotaExhausted),
            (Some(400), r#"{"error":{"message":"Your credit balance is too low"}}"#, QuotaExhausted),
            (Some(429), r#"{"error":{"message":"Input token count per minute exceeded"}}"#, RateLimited),
            (Some(400), r#"{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}"#, ContextLength),
            (Some(400), r#"[{"error":{"code":400,"message":"The input token count (9) is over"}}]"#, ContextLength),
            (Some(400), r#"{"object":"error","message":"The maximum context length is 8"}"#, ContextLength),
            (Some(500), r#"{"error":"prompt too long; exceeded max context length"}"#, ContextLength),
            (Some(413), "<html>", ContextLength),
            (Some(529), "", Unavailable),
            (None, r#"{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}"#, Unavailable),
            (None, r#"{"type":"error","error":{"type":"authentication_error","message":"No"}}"#, Auth),
            (None, r#"{"type":"error","code":"rate_limit_exceeded","message":"Slow"}"#, RateLimited),
            (None, r#"{"response":{"error":{"code":"invalid_prompt","message":"No"}}}"#, InvalidRequest),
            (None, r#"{"error":{"code":402,"message":"Pay"}}"#, QuotaExhausted),
        ] {
            assert_eq!(Error::from_body(status, body).kind, kind, "{body}");
        }
    }
}
