//! A model's address, and the idle connections to it.

use std::collections::VecDeque;
use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::uri::Scheme;
use http::{HeaderName, HeaderValue, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tidewell_core::{error_chain, is_same_origin, origin, with_causes};
use tower_service::Service;
use wasmtime_wasi_http::Error;

use super::connection::Connection;

const CONNECT_TIME: Duration = Duration::from_secs(15);
const IDLE_TIME: Duration = Duration::from_secs(30);
const MAX_IDLE: usize = 256;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Reading the system's certificates takes a while, so it waits for the first `https` request.
static TLS: LazyLock<io::Result<ClientConfig>> = LazyLock::new(|| {
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(builder.with_native_roots()?.with_no_client_auth())
});

/// A model's address.
pub struct Endpoint {
    base_url: String,
    uri: Uri,
    host_header: HeaderValue,
    /// The header that carries the key, in place of the one that the provider declares.
    pub key_header: Option<HeaderName>,
    idle: Mutex<VecDeque<(Instant, Connection)>>,
}

impl Endpoint {
    /// The error says what is wrong with the URL.
    pub fn new(base_url: &str) -> Result<Self, &'static str> {
        let not_url = "it must be a URL such as https://api.example.com/v1";
        let uri: Uri = base_url.parse().map_err(|_| not_url)?;
        let is_web = [Some(&Scheme::HTTP), Some(&Scheme::HTTPS)].contains(&uri.scheme());
        let authority = uri.authority().filter(|_| is_web).ok_or(not_url)?.as_str();
        // Azure needs this one. Any other might be a key, which only the `api_key` settings keep secret.
        let is_version = |query: &str| query.starts_with("api-version=") && !query.contains('&');
        if authority.contains('@') || !uri.query().is_none_or(is_version) {
            return Err("it cannot hold a password, or a query other than `api-version`. Use api_key_env for a key");
        }
        let host_header = authority.parse().map_err(|_| not_url)?;
        let base_url = [uri.scheme_str().ok_or(not_url)?, "://", authority, uri.path().trim_end_matches('/')].concat();
        Ok(Self { base_url, uri, host_header, key_header: None, idle: Mutex::default() })
    }

    /// The scheme, host and port, which are all that its provider may reach.
    pub fn origin(&self) -> String {
        origin(&self.uri)
    }

    pub(crate) fn base_url(&self) -> &str {
        &self.base_url
    }

    pub(super) fn is_origin_of(&self, uri: &Uri) -> bool {
        is_same_origin(uri, &self.uri)
    }

    /// Only the request's path is used: where it goes is never the guest's to say.
    pub(super) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(Response<Incoming>, Connection), Error> {
        *request.uri_mut() = request.uri().path_and_query().cloned().map_or_default(Uri::from);
        if let Some(query) = self.uri.query() {
            let (path, joint) = (request.uri(), if request.uri().query().is_some() { '&' } else { '?' });
            *request.uri_mut() = format!("{path}{joint}{query}").parse().map_err(|_| Error::HttpRequestUriInvalid)?;
        }
        request.headers_mut().insert(header::HOST, self.host_header.clone());
        // The server may close an idle connection just as the request goes out.
        if let Some(mut connection) = self.take_idle()
            && let Ok(response) = connection.send(request.clone()).await
        {
            return Ok((response, connection));
        }
        let connected = tokio::time::timeout(CONNECT_TIME, Box::pin(self.connect())).await;
        let mut connection = connected.map_err(|elapsed| explain(elapsed.into()))?.map_err(explain)?;
        Ok((connection.send(request).await.map_err(|error| explain(error.into()))?, connection))
    }

    fn take_idle(&self) -> Option<Connection> {
        self.close_idle();
        loop {
            let (_, mut connection) = self.idle.lock().pop_back()?;
            if connection.is_ready() {
                return Some(connection);
            }
        }
    }

    pub(super) fn put_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        idle.push_back((Instant::now(), connection));
        idle.retain_back(MAX_IDLE);
    }

    /// Closes the connections that have lain unused for too long to be used again.
    pub fn close_idle(&self) {
        let mut idle = self.idle.lock();
        while idle.pop_front_if(|(since, _)| since.elapsed() >= IDLE_TIME).is_some() {}
    }

    async fn connect(&self) -> Result<Connection, BoxError> {
        let (uri, mut tcp) = (self.uri.clone(), HttpConnector::new());
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        if uri.scheme() == Some(&Scheme::HTTP) {
            return Ok(Connection::over(tcp.call(uri).await?).await?);
        }
        let tls = tokio::task::spawn_blocking(|| TLS.as_ref()).await?.map_err(ToString::to_string)?.clone();
        Ok(match Matcher::from_env().intercept(&uri) {
            None => Connection::over(HttpsConnector::from((tcp, tls)).call(uri).await?).await?,
            Some(proxy) => {
                let tunnel = proxy
                    .basic_auth()
                    .into_iter()
                    .cloned()
                    .fold(Tunnel::new(proxy.uri().clone(), tcp), Tunnel::with_auth);
                Connection::over(HttpsConnector::from((tunnel, tls)).call(uri).await?).await?
            }
        })
    }
}

/// WASI's error codes carry little text, and the cause is what a person needs.
fn explain(error: BoxError) -> Error {
    if error_chain(&*error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|io| io.kind() == io::ErrorKind::ConnectionRefused)
    {
        return Error::ConnectionRefused;
    }
    Error::InternalError(Some(with_causes(&*error)))
}
