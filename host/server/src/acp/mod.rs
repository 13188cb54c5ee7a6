//! An agent for editors, over version 1 of the Agent Client Protocol. `docs/editors.md` says what it supports.

mod asking;
mod prompt;
mod thread;
mod tool_call;
mod transcript;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{self, *};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, JsonRpcResponse, Lines, Result, on_receive_notification, on_receive_request,
};
use futures_util::future::{BoxFuture, Shared};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use thread::{Order, Thread};
use tidewell_core::Rejection;
use tidewell_runtime::{Host, LentServer, NewSession, SessionFilter, Snapshot, Transport};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

/// A prompt of 16 MiB, with room for its escapes.
const MAX_LINE_BYTES: usize = 64 << 20;
const OUTPUT_BYTES: usize = 64 << 10;
/// How long an editor that has closed its end has to read the last replies.
const FAREWELL: Duration = Duration::from_secs(2);
const PAGE: usize = 100;
const WAITING_ORDERS: usize = 64;

/// A host that may still be opening: an editor is greeted without waiting for plugins to load.
pub type Opening = Shared<BoxFuture<'static, tidewell_runtime::Result<Host>>>;

struct Editor {
    host: Opening,
    agent: tidewell_runtime::Result<String>,
    capabilities: OnceLock<ClientCapabilities>,
    threads: Mutex<HashMap<SessionId, mpsc::Sender<Order>>>,
}

/// Speaks to an editor on standard input and output until it goes. New sessions get `agent`, or else its error.
///
/// Nothing is cancelled at the end, so whatever waits is asked again when its session is next loaded.
pub async fn serve(host: Opening, agent: tidewell_runtime::Result<String>) -> io::Result<()> {
    let editor = Arc::new(Editor { host, agent, capabilities: OnceLock::new(), threads: Mutex::default() });
    let input = FramedRead::new(tokio::io::stdin(), LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    // Each write to standard output is a trip to another thread, so the lines that are ready go together.
    let (output, mut ready) = tokio::io::duplex(OUTPUT_BYTES);
    let writing = tokio::spawn(async move { tokio::io::copy(&mut ready, &mut tokio::io::stdout()).await });
    let output = SinkExt::<String>::sink_map_err(FramedWrite::new(output, LinesCodec::new()), io::Error::other);
    let transport = Lines::new(output, input.map(|line| line.map_err(io::Error::other)));
    let dispatch =
        async |request: ClientRequest, responder: Responder, client| editor.obey(request, responder, client).await;
    let cancel = async |cancel: CancelNotification, _| {
        let _ = editor.order(&cancel.session_id, Order::Cancel).await;
        Ok(())
    };
    let agent = Agent.v1().name("tidewell").on_receive_request(dispatch, on_receive_request!());
    let ended = agent.on_receive_notification(cancel, on_receive_notification!()).connect_to(transport).await;
    let _ = tokio::time::timeout(FAREWELL, writing).await;
    ended.map_err(io::Error::other)
}

impl Editor {
    /// Requests are taken one at a time, so that a cancel never overtakes its prompt.
    async fn obey(&self, request: ClientRequest, responder: Responder, client: ConnectionTo<Client>) -> Result<()> {
        fn answer<T: JsonRpcResponse>(responder: Responder, result: Result<T>) -> Result<()> {
            responder.cast().respond_with_result(result)
        }
        match request {
            ClientRequest::InitializeRequest(request) => answer(responder, Ok(self.initialize(request))),
            ClientRequest::NewSessionRequest(request) => answer(responder, self.create(request, client).await),
            ClientRequest::LoadSessionRequest(LoadSessionRequest { session_id, mcp_servers, .. }) => {
                let thread = self.rejoin(&session_id, mcp_servers, &client, true).await;
                answer(responder, thread.as_ref().map(|_| LoadSessionResponse::new()).map_err(Clone::clone))?;
                thread.map_or(Ok(()), |thread| self.start(thread, &client))
            }
            ClientRequest::ResumeSessionRequest(ResumeSessionRequest { session_id, mcp_servers, .. }) => {
                let thread = self.rejoin(&session_id, mcp_servers, &client, false).await;
                answer(responder, thread.as_ref().map(|_| ResumeSessionResponse::new()).map_err(Clone::clone))?;
                thread.map_or(Ok(()), |thread| self.start(thread, &client))
            }
            ClientRequest::ListSessionsRequest(request) => answer(responder, self.list(request).await),
            ClientRequest::CloseSessionRequest(request) => answer(responder, self.close(&request.session_id).await),
            ClientRequest::DeleteSessionRequest(request) => answer(responder, self.delete(&request.session_id).await),
            ClientRequest::PromptRequest(PromptRequest { session_id, prompt, .. }) => {
                match self.order(&session_id, Order::Prompt(prompt, Box::new(responder.cast()))).await {
                    Err(Order::Prompt(_, responder)) => responder.respond_with_error(Error::new(
                        ErrorCode::RESOURCE_NOT_FOUND,
                        format!("session {session_id} is not open here. Load it first."),
                    )),
                    _ => Ok(()),
                }
            }
            _ => responder.respond_with_error(Error::method_not_found()),
        }
    }

    fn initialize(&self, request: InitializeRequest) -> InitializeResponse {
        let _ = self.capabilities.set(request.client_capabilities);
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new())
            .delete(SessionDeleteCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        let identity = Implementation::new("tidewell", env!("CARGO_PKG_VERSION")).title("Tidewell");
        InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(identity)
    }

    async fn host(&self) -> Result<Host> {
        self.host.clone().await.map_err(refusal)
    }

    async fn create(&self, request: NewSessionRequest, client: ConnectionTo<Client>) -> Result<NewSessionResponse> {
        let (host, agent) = (self.host().await?, self.agent.clone().map_err(refusal)?);
        let session = NewSession { cwd: Some(directory(request.cwd)?), ..NewSession::new(agent) };
        let session = host.create_session(session).await.map_err(refusal)?;
        match self.open(&host, &session, request.mcp_servers, &client).await {
            Ok(thread) => self.start(thread, &client).map(|()| NewSessionResponse::new(session.id.to_string())),
            Err(error) => Err((host.delete_session(&session.id).await, error).1),
        }
    }

    async fn rejoin(
        &self,
        id: &SessionId,
        servers: Vec<McpServer>,
        client: &ConnectionTo<Client>,
        replays: bool,
    ) -> Result<Thread> {
        let host = self.host().await?;
        let session = host.session(&id.to_string().into()).await.map_err(refusal)?;
        host.obstacle(&session).map_or(Ok(()), |why| Err(invalid(why)))?;
        self.threads.lock().remove(id);
        let mut thread = self.open(&host, &session, servers, client).await?;
        if replays {
            thread.replay().await?;
        }
        Ok(thread)
    }

    async fn open(
        &self,
        host: &Host,
        session: &Snapshot,
        servers: Vec<McpServer>,
        client: &ConnectionTo<Client>,
    ) -> Result<Thread> {
        host.lend_servers(session, servers.into_iter().filter_map(lent).collect()).await.map_err(refusal)?;
        let has_forms =
            self.capabilities.get().and_then(|it| it.elicitation.as_ref()).is_some_and(|it| it.form.is_some());
        Thread::open(host.clone(), session, client.clone(), has_forms).await
    }

    fn start(&self, thread: Thread, client: &ConnectionTo<Client>) -> Result<()> {
        let (sender, orders) = mpsc::channel(WAITING_ORDERS);
        self.threads.lock().insert(thread.id(), sender);
        client.spawn(thread.run(orders))
    }

    /// Gives the order back if the session is not open.
    async fn order(&self, session: &SessionId, order: Order) -> Result<(), Order> {
        let thread = self.threads.lock().get(session).cloned();
        match thread {
            Some(thread) => thread.send(order).await.map_err(|unsent| unsent.0),
            None => Err(order),
        }
    }

    async fn list(&self, ListSessionsRequest { cwd, cursor, .. }: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let host = self.host().await?;
        let cwd = cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd).to_string_lossy().into());
        let page = host.sessions(SessionFilter { roots: true, cwd, after: cursor.map(Into::into) }, PAGE).await;
        let page = page.map_err(refusal)?;
        let info = |Snapshot { id, cwd, workspace, title, updated, .. }| {
            SessionInfo::new(id.to_string(), cwd.unwrap_or(workspace)).title(title).updated_at(updated.to_string())
        };
        let sessions = page.data.into_iter().filter(|session| host.obstacle(session).is_none()).map(info);
        Ok(ListSessionsResponse::new(sessions.collect()).next_cursor(page.next.map(|next| next.to_string())))
    }

    async fn close(&self, id: &SessionId) -> Result<CloseSessionResponse> {
        let host = self.host().await?;
        let session = host.session(&id.to_string().into()).await.map_err(refusal)?;
        let _ = self.order(id, Order::Cancel).await;
        self.threads.lock().remove(id);
        host.lend_servers(&session, Vec::new()).await.map_err(refusal)?;
        Ok(CloseSessionResponse::new())
    }

    async fn delete(&self, id: &SessionId) -> Result<DeleteSessionResponse> {
        self.threads.lock().remove(id);
        match self.host().await?.delete_session(&id.to_string().into()).await {
            Ok(()) | Err(tidewell_runtime::Error::Rejected(Rejection::NotFound(_))) => Ok(DeleteSessionResponse::new()),
            Err(error) => Err(refusal(error)),
        }
    }
}

fn directory(cwd: PathBuf) -> Result<PathBuf> {
    let found = cwd.canonicalize().ok().filter(|found| cwd.is_absolute() && found.is_dir());
    found.ok_or_else(|| invalid(format!("cwd must be the absolute path of a directory, and {} is not.", cwd.display())))
}

fn lent(server: schema::McpServer) -> Option<LentServer> {
    Some(match server {
        McpServer::Stdio(McpServerStdio { name, command, args, env, .. }) => {
            let (program, env) = (command.to_string_lossy().into(), env.into_iter().map(|it| (it.name, it.value)));
            LentServer { name, transport: Transport::Stdio { program, arguments: args, env: env.collect() } }
        }
        McpServer::Http(McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|it| (it.name, it.value)).collect();
            LentServer { name, transport: Transport::Http { url, headers } }
        }
        _ => {
            tracing::warn!("one of the editor's MCP servers is left out: only stdio and Streamable HTTP are spoken");
            return None;
        }
    })
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::INVALID_PARAMS, why)
}

fn refusal(error: tidewell_runtime::Error) -> Error {
    let code = match error {
        tidewell_runtime::Error::Rejected(Rejection::NotFound(_)) => ErrorCode::RESOURCE_NOT_FOUND,
        tidewell_runtime::Error::Rejected(_) => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    Error::new(code, error.to_string())
}
