//! One session's connection to one server.

use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::{HeaderValue, header};
use rmcp::RoleClient;
use rmcp::model::*;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService, ServiceError,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tidewell_core::root_cause;
use tokio::time::timeout;

use super::client::{Caller, Client, Line};
use super::process::Process;
use super::{Address, Server, Web};

const CLOSE_TIME: Duration = Duration::from_secs(1);
const MAX_TOOL_PAGES: usize = 100;
/// A shorter value is hardly a secret, and blanking it would spoil other text.
const SHORTEST_SECRET: usize = 8;
const FLOODED: &str = "sent more than 64 MiB, or 65,000 messages, and was stopped";

pub(super) struct Connection {
    service: RunningService<RoleClient, Client>,
    process: Option<Process>,
    secrets: Vec<String>,
    /// Whether it began with `initialize`, as all versions before 2026-07-28 do.
    has_handshake: bool,
}

/// Why a call has no result. The texts complete "The server …".
pub(crate) enum Fault {
    /// The call was never sent, or the server refused it.
    Refused(String),
    /// It was sent, and the connection is of no more use.
    Broke(String),
    Cancelled,
}

impl Connection {
    pub(super) async fn open(server: &Server, has_new_tools: &Arc<AtomicBool>) -> Result<Self, String> {
        // Asking with `server/discover` first would cost ten seconds with each older server that ignores it.
        match Self::begin(server, has_new_tools, ClientLifecycleMode::Initialize).await {
            Err((why, true)) => {
                let mode = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
                Self::begin(server, has_new_tools, mode).await.map_err(|_| why)
            }
            begun => begun.map_err(|(why, _)| why),
        }
    }

    /// An error comes with whether the server may only have refused this way to begin.
    async fn begin(
        server: &Server,
        has_new_tools: &Arc<AtomicBool>,
        mode: ClientLifecycleMode,
    ) -> Result<Self, (String, bool)> {
        let (line, has_handshake) = (Arc::new(Line::default()), mode == ClientLifecycleMode::Initialize);
        let client = Client { line: line.clone(), has_new_tools: has_new_tools.clone() };
        let (begun, process, secrets) = match &server.address {
            Address::Program(program) => {
                let unstarted = |error| (format!("cannot be started: {}: {error}", program.words[0]), false);
                let (process, pipes) = Process::start(program, &line).map_err(unstarted)?;
                let begun = timeout(server.start_timeout, client.serve_with_lifecycle(pipes, mode)).await;
                (begun, Some(process), program.secrets.clone())
            }
            Address::Web(web) => {
                let (config, secrets) = web_config(web).await.map_err(|why| (format!("has no key: {why}"), false))?;
                let begin = client.serve_with_lifecycle(StreamableHttpClientTransport::from_config(config), mode);
                (timeout(server.start_timeout, begin).await, None, secrets)
            }
        };
        let (why, may_be_newer) = match begun {
            Ok(Ok(service)) => {
                *line.switch.lock() = Some(service.cancellation_token());
                return Ok(Self { service, process, secrets, has_handshake });
            }
            _ if line.is_flooded() => (FLOODED.into(), false),
            Ok(Err(error)) if error.is_authorization_required() => {
                ("asks for authorization. Give it a token with api_key_env; OAuth is not supported".into(), false)
            }
            Ok(Err(error)) => {
                let may_be_newer = process.is_none() || matches!(error, ClientInitializeError::JsonRpcError(_));
                (format!("did not start: {}", root_cause(&error)), may_be_newer)
            }
            Err(_) => (format!("did not start in {:?}, which is its start_timeout", server.start_timeout), false),
        };
        Err((blank(with_last_words(why, &process).await, &secrets), may_be_newer))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.service.is_closed() && !self.service.is_transport_closed()
    }

    pub(super) async fn tools(&self, server: &Server) -> Result<Vec<Tool>, String> {
        if self.service.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        self.line().renew_allowance();
        let why = match timeout(server.start_timeout, self.service.list_all_tools_with_max_pages(MAX_TOOL_PAGES)).await
        {
            Ok(Ok(tools)) => return Ok(tools.items),
            Ok(Err(error)) => format!("did not list its tools: {}", root_cause(&error)),
            Err(_) => format!("did not list its tools in {:?}, which is its start_timeout", server.start_timeout),
        };
        Err(self.give_up(why).await)
    }

    pub(super) async fn call(
        &self,
        server: &Server,
        request: CallToolRequestParams,
        caller: Caller,
        cancelled: impl Future<Output = ()>,
    ) -> Result<CallToolResult, Fault> {
        let _listed =
            DropGuard::new(caller.call.id.clone(), |id| self.line().callers.lock().retain(|it| it.call.id != id));
        self.line().renew_allowance();
        self.line().callers.lock().push(caller);
        let mut id = None;
        let ending = tokio::select! {
            result = self.send(request, &mut id) => Ok(result),
            () = self.patience(server.timeout) => Err(Some(format!("gave no result in {:?}, which is its timeout", server.timeout))),
            () = cancelled => Err(None),
        };
        let why = match ending {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(Fault::Refused(self.blank(format!("refused the call: {}", error.message))));
            }
            Ok(Err(ServiceError::TransportClosed)) => "closed the connection".into(),
            Ok(Err(error)) => format!("failed: {}", root_cause(&error)),
            Err(why) => {
                let notice =
                    id.map(|id| self.service.notify_cancelled(CancelledNotificationParam::new(Some(id), None)));
                let is_told = if let Some(notice) = notice { timeout(CLOSE_TIME, notice).await.is_ok() } else { false };
                match why {
                    Some(why) => why,
                    None if is_told => return Err(Fault::Cancelled),
                    None => return Err((self.line().cut(), Fault::Cancelled).1),
                }
            }
        };
        Err(Fault::Broke(self.give_up(why).await))
    }

    /// Newer servers ask their questions by having the call made again, so such a call has no one id to cancel.
    async fn send(
        &self,
        request: CallToolRequestParams,
        id: &mut Option<RequestId>,
    ) -> Result<CallToolResult, ServiceError> {
        if !self.has_handshake {
            return self.service.call_tool(request).await;
        }
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(request));
        let handle = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        *id = Some(handle.id.clone());
        match handle.await_response().await? {
            ServerResult::CallToolResult(result) => Ok(result),
            _ => Err(ServiceError::UnexpectedResponse),
        }
    }

    /// Ends after `limit`, which starts again whenever a person has answered.
    async fn patience(&self, limit: Duration) {
        let mut asking = self.line().asking.subscribe();
        while asking.wait_for(|count| *count == 0).await.is_ok() && timeout(limit, asking.changed()).await.is_ok() {}
    }

    async fn give_up(&self, why: String) -> String {
        let why = if self.line().is_flooded() { FLOODED.into() } else { with_last_words(why, &self.process).await };
        self.line().cut();
        self.blank(why)
    }

    pub(super) fn blank(&self, text: String) -> String {
        blank(text, &self.secrets)
    }

    /// In good order. Dropping it is abrupt.
    pub(super) async fn close(mut self) {
        let _ = self.service.close_with_timeout(CLOSE_TIME).await;
        if let Some(process) = self.process {
            process.stop().await;
        }
    }

    fn line(&self) -> &Line {
        &self.service.service().line
    }
}

async fn web_config(web: &Web) -> Result<(StreamableHttpClientTransportConfig, Vec<String>), String> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(&*web.url).custom_headers(web.headers.clone());
    let values = web.headers.values().filter_map(|value| value.to_str().ok()?.split(' ').next_back());
    let query = web.url.split_once('?').map(|(_, query)| query);
    let mut secrets: Vec<String> = values.chain(query).map(Into::into).collect();
    if let Some(credential) = &web.credential {
        let key = credential.key().await?;
        let (name, value) = match &web.key_header {
            Some(name) => (name.clone(), key.to_string()),
            None => (header::AUTHORIZATION, format!("Bearer {key}")),
        };
        config.custom_headers.insert(name, HeaderValue::try_from(value).map_err(|error| error.to_string())?);
        secrets.push(key.to_string());
    }
    Ok((config, secrets))
}

fn blank(text: String, secrets: &[String]) -> String {
    secrets
        .iter()
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .fold(text, |text, secret| text.replace(secret, "********"))
}

async fn with_last_words(why: String, process: &Option<Process>) -> String {
    let Some(process) = process else { return why };
    match process.last_words().await {
        words if words.is_empty() => why,
        words => format!("{why}. It last printed: {words:?}"),
    }
}
