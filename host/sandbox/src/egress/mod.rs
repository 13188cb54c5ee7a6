//! The one way out of the sandbox: `wasi:http`, for a provider, to its model's origin.

mod connection;
mod endpoint;
mod recording;
mod redact;
mod response;

use std::sync::Arc;

pub use endpoint::Endpoint;
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
pub use recording::{Recorded, Recording};
use tidewell_core::{FailureCode, origin};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::Capability;
use crate::coroutine::SharedPort;
use crate::guest::fault;

/// A provider may need a call or two beside the model's own, but it never retries.
const MAX_REQUESTS: u32 = 8;
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Where a provider's requests may go, and the key that the host adds to them.
#[derive(Clone)]
pub struct Egress {
    /// The model's address.
    pub endpoint: Arc<Endpoint>,
    /// The model's key.
    pub key: Option<Arc<str>>,
    /// In a test, what answers in place of the network.
    pub recording: Option<Recording>,
}

pub(crate) struct Hooks {
    plugin: Arc<str>,
    port: SharedPort,
    egress: Option<Egress>,
    credential: Option<(HeaderName, HeaderValue)>,
    requests: u32,
}

/// Beyond the connection's own headers: an encoded or partial body could carry the key past the redaction.
pub(crate) fn is_host_owned(name: &HeaderName) -> bool {
    wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS.contains(name)
        || [header::CONTENT_LENGTH, header::EXPECT, header::ACCEPT_ENCODING, header::RANGE].contains(name)
}

impl Hooks {
    pub(crate) fn new(plugin: Arc<str>, port: SharedPort) -> Self {
        Self { plugin, port, egress: None, credential: None, requests: 0 }
    }

    pub(crate) fn grant(&mut self, egress: Option<Egress>, capabilities: &[Capability]) {
        self.credential = egress.as_ref().and_then(|egress| egress.key.as_deref()).and_then(|key| {
            let (name, value) = capabilities.iter().find_map(|capability| match capability {
                Capability::BearerCredential => Some((header::AUTHORIZATION, ["Bearer ", key].concat())),
                Capability::HeaderCredential(name) => Some((name.clone(), key.into())),
                _ => None,
            })?;
            let chosen = egress.as_ref()?.endpoint.key_header.clone().filter(|name| !is_host_owned(name));
            let (name, value) = chosen.map_or((name, value), |name| (name, key.into()));
            Some((name, value.try_into().ok()?))
        });
        self.egress = egress;
    }

    fn permit(&mut self, request: &Request<WasiBody>) -> Result<Egress, (FailureCode, String)> {
        let (uri, method) = (request.uri(), request.method());
        self.requests += 1;
        match &self.egress {
            None => Err((
                FailureCode::OriginDenied,
                format!("sent a request to {}. Only a provider may, to its model's `base_url`", origin(uri)),
            )),
            Some(egress) if !egress.endpoint.is_origin_of(uri) => Err((
                FailureCode::OriginDenied,
                format!(
                    r#"sent a request to {0}, which is not its model's origin. `base_url = "{0}"` would allow it"#,
                    origin(uri)
                ),
            )),
            // One opens a tunnel to anywhere, and the other echoes the key.
            Some(_) if [Method::CONNECT, Method::TRACE].contains(method) => {
                Err((FailureCode::CapabilityDenied, format!("sent a {method} request, which plugins may not")))
            }
            Some(_) if self.requests > MAX_REQUESTS => Err((
                FailureCode::PluginOutputLimit,
                format!("sent more than {MAX_REQUESTS} requests for one model call"),
            )),
            Some(egress) => Ok(egress.clone()),
        }
    }
}

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Done), Error>> + Send> {
        let egress = match self.permit(&request) {
            Ok(egress) => egress,
            Err((code, what)) => {
                self.port.lock().fault = Some(fault(&self.plugin, code, &what));
                return Box::new(async { Err(Error::HttpRequestDenied) });
            }
        };
        let (mut head, body) = request.into_parts();
        while let Some(name) = head.headers.keys().find(|name| is_host_owned(name)).cloned() {
            head.headers.remove(name);
        }
        head.headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static("tidewell"));
        head.headers.extend(self.credential.clone());

        Box::new(async move {
            // Whole, it goes out in one write, and can go again if an idle connection turns out to be closed.
            let body =
                Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(|_| Error::HttpRequestBodySize(None))?;
            let done = Box::new(async { Ok(()) }) as Done;
            if let Some(recording) = &egress.recording {
                return Ok((recording::play(recording, Request::from_parts(head, body.to_bytes()))?, done));
            }
            let (response, connection) =
                egress.endpoint.send(Request::from_parts(head, Full::new(body.to_bytes()))).await?;
            Ok((response::guard(response, connection, egress), done))
        })
    }
}
