use axum::Json;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tidewell_core::Rejection;
use tidewell_runtime::Error;
use utoipa::ToSchema;

/// The body of every reply that is not a success.
#[derive(Serialize, ToSchema)]
pub(crate) struct Refusal {
    error: ApiError,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, for programs.
    code: &'static str,
    /// The cause and the remedy, for people.
    message: String,
}

impl ApiError {
    /// A message may quote the request, so it is cut to a sensible size.
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(2048));
        Self { status, code, message }
    }

    pub(crate) fn no_route(uri: &Uri) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", format!("there is no route {}", uri.path()))
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::Rejected(Rejection::NotFound(_)) => (StatusCode::NOT_FOUND, "not_found"),
            Error::Rejected(Rejection::Conflict(_) | Rejection::LeaseLost) => (StatusCode::CONFLICT, "conflict"),
            Error::Rejected(Rejection::Invalid(_)) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
            Error::Rejected(Rejection::Full(_)) => (StatusCode::TOO_MANY_REQUESTS, "too_many"),
            Error::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Error::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Error::Store(_) | Error::Config(_) => (StatusCode::INTERNAL_SERVER_ERROR, "store_failed"),
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        match error.is_data() {
            true => Self::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "invalid",
                format!("the request's fields are wrong: {error}"),
            ),
            false => Self::bad_request(format!("the request is not JSON: {error}")),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status;
        let mut response = (status, Json(Refusal { error: self })).into_response();
        let hint = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
