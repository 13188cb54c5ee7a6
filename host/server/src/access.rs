//! Who may call. A web page can reach a loopback port, so the token is always needed and `Host` and `Origin` are checked.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tidewell_core::is_same_origin;
use tidewell_runtime::{Error, Host};
use tower_service::Service;

use crate::error::ApiError;
use crate::intake::Share;
use crate::{console, openapi, websocket};

/// What is asked of clients.
pub struct Access {
    /// A token of the operator's, beside those that are stored.
    pub token: Option<String>,
    /// The address at which clients reach the server through a proxy.
    pub public_url: Option<Uri>,
}

/// Stands in front of the router, so that no route can be added without it.
#[derive(Clone)]
pub(crate) struct Guard {
    access: Arc<Access>,
    host: Host,
    router: Router,
}

impl Access {
    pub(crate) fn guard(self, host: Host, router: Router) -> Guard {
        Guard { access: Arc::new(self), host, router }
    }

    fn check_origin(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        if !host.parse().is_ok_and(|host| self.is_own_host(&host)) {
            let message = format!(
                "this server does not answer to the host {host:?}. If it is its name, set public_url under [server]."
            );
            return Err(ApiError::new(StatusCode::FORBIDDEN, "host_not_allowed", message));
        }
        if let Some(origin) = text(header::ORIGIN).filter(|origin| !self.is_own_origin(origin, host)) {
            let message = format!(
                "pages from {origin:?} may not call this server. If it is its address, set public_url under [server]."
            );
            return Err(ApiError::new(StatusCode::FORBIDDEN, "origin_not_allowed", message));
        }
        Ok(())
    }

    /// DNS rebinding needs a name of the attacker's, so an address is always safe.
    fn is_own_host(&self, authority: &Authority) -> bool {
        let name = authority.host();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.public_url.as_ref().and_then(Uri::host).is_some_and(|public| public.eq_ignore_ascii_case(name))
    }

    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let direct = format!("http://{host}").parse::<Uri>().ok();
        origin.parse().is_ok_and(|origin| direct.iter().chain(&self.public_url).any(|own| is_same_origin(own, &origin)))
    }
}

impl Guard {
    /// The host as the request's user has it.
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Host, ApiError> {
        let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token = bearer.map(Vec::from).or_else(|| websocket::offered_token(headers)).ok_or(Error::Unauthorized)?;
        if self.access.token.as_ref().is_some_and(|own| token.ct_eq(own.as_bytes()).into()) {
            return Ok(self.host.clone());
        }
        let host = self.host.authenticate(&token).await?;
        Ok(host.count_request().map(|()| host)?)
    }

    /// Gives the request its user's host, and returns it with its body, which is read only for a user.
    async fn admit(&self, request: Request, has_place: bool, share: &mut Share) -> Result<Request, ApiError> {
        let (mut head, mut body) = request.into_parts();
        self.access.check_origin(&head.headers)?;
        // A full server is not one that needs a restart.
        if !has_place && head.uri.path() != "/healthz" {
            let why = "the server has all the connections that limits.connections allows. Try again shortly.";
            return Err(Error::Unavailable(why.into()).into());
        }
        if is_public(head.uri.path()) {
            head.extensions.insert(self.host.clone());
        } else {
            head.extensions.insert(self.authenticate(&head.headers).await?);
            body = share.read(body).await?.into();
        }
        Ok(Request::from_parts(head, body))
    }

    pub(crate) async fn handle(mut self, request: Request, has_place: bool) -> Result<Response, Infallible> {
        let (method, uri, has_body) =
            (request.method().clone(), request.uri().clone(), !request.body().is_end_stream());
        let mut share = Share::default();
        let (mut response, is_read) = match self.admit(request, has_place, &mut share).await {
            Ok(request) => (self.router.call(request).await?, !is_public(uri.path())),
            Err(refusal) => (refusal.into_response(), false),
        };
        // A body that is left unread ends the connection, so the client must not send its next request there.
        if has_body && !is_read {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.host.count_response(response.status().as_u16());
        tracing::debug!(%method, path = uri.path(), status = response.status().as_u16(), "request");
        Ok(response)
    }
}

/// These hold nothing of any user's.
fn is_public(path: &str) -> bool {
    ["/healthz", "/readyz", openapi::PATH].contains(&path) || console::file_name(path).is_some()
}
