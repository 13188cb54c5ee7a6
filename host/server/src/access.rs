//! Who may call. A web page can reach a loopback port, so the token is always needed and `Host` and `Origin` are checked.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::future::RouteFuture;
use futures_util::future::Either;
use subtle::ConstantTimeEq;
use tower_service::Service;

use crate::error::ApiError;
use crate::{console, openapi, websocket};

/// What is asked of clients.
pub struct Access {
    /// The operator's token.
    pub token: String,
    /// The address at which clients reach the server through a proxy.
    pub public_url: Option<Uri>,
    /// How long a client may read nothing of what is sent to it, before it is cut off.
    pub stalled_client: Duration,
}

/// Stands in front of the router, so that no route can be added without it.
#[derive(Clone)]
pub(crate) struct Guard {
    access: Arc<Access>,
    router: Router,
}

impl Access {
    pub(crate) fn guard(self, router: Router) -> Guard {
        Guard { access: Arc::new(self), router }
    }

    fn check(&self, request: &Request) -> Result<(), ApiError> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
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
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token = bearer.map(Vec::from).or_else(|| websocket::offered_token(request.headers()));
        if !is_public(request.uri().path()) && !token.is_some_and(|token| token.ct_eq(self.token.as_bytes()).into()) {
            let message =
                "send `Authorization: Bearer TOKEN`, with TIDEWELL_TOKEN or the `token` file in the data directory.";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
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
        let port = |url: &Uri| url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
        let is_same = |a: &Uri, b: &Uri| {
            a.scheme() == b.scheme()
                && port(a) == port(b)
                && a.host().zip(b.host()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let direct = format!("http://{host}").parse::<Uri>().ok();
        origin.parse().is_ok_and(|origin| direct.iter().chain(&self.public_url).any(|own| is_same(own, &origin)))
    }
}

/// These hold nothing but what is in the binary.
fn is_public(path: &str) -> bool {
    ["/healthz", openapi::PATH].contains(&path) || console::file_name(path).is_some()
}

impl Service<Request> for Guard {
    type Response = Response;
    type Error = Infallible;
    type Future = Either<RouteFuture<Infallible>, Ready<Result<Response, Infallible>>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match self.access.check(&request) {
            Ok(()) => Either::Left(self.router.call(request)),
            Err(refusal) => Either::Right(ready(Ok(refusal.into_response()))),
        }
    }
}
