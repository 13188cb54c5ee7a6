//! Serves the web console's files, which are embedded as they are written.

use axum::http::{HeaderName, Uri, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use crate::error::ApiError;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

/// With no trusted type allowed, the browser refuses every way of turning a string into markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

/// The name of the file that a path is for.
pub(crate) fn file_name(path: &str) -> Option<&str> {
    if path == "/" { Some("index.html") } else { path.strip_prefix("/console/") }
}

pub(crate) async fn serve(uri: Uri) -> Result<Response, ApiError> {
    let file = file_name(uri.path()).and_then(|name| FILES.get_file(name)).ok_or_else(|| ApiError::no_route(&uri))?;
    let media_type = match file.path().extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return Err(ApiError::no_route(&uri)),
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::X_DNS_PREFETCH_CONTROL, "off"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    ];
    Ok((headers, file.contents()).into_response())
}
