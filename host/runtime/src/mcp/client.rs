//! What a server can ask of the host, and how much it may send.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, RunningServiceCancellationToken};
use rmcp::{ErrorData, RoleClient, Service};
use serde_json::{Map, Value, json};
use tidewell_core::{Outcome, Resolution, ToolCall};
use tokio::sync::{mpsc, oneshot, watch};

/// From the start of one call to the start of the next.
const MAX_BYTES: usize = 64 << 20;
/// What a notification or a request counts as, however short.
const MESSAGE_BYTES: usize = 1024;
const MAX_FORMS: usize = 32;

/// A server's question.
pub(crate) struct Form {
    pub(crate) call: ToolCall,
    pub(crate) message: String,
    pub(crate) schema: Value,
    /// Dropping it unused says that the call has ended.
    pub(crate) reply: oneshot::Sender<Resolution>,
}

/// A call that is under way, and where its questions go.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) call: ToolCall,
    pub(crate) forms: mpsc::Sender<Form>,
}

/// What the calls on a connection share with its handler.
#[derive(Default)]
pub(super) struct Line {
    pub(super) callers: Mutex<Vec<Caller>>,
    /// How many questions wait for a person.
    pub(super) asking: watch::Sender<usize>,
    /// Cuts the connection.
    pub(super) switch: Mutex<Option<RunningServiceCancellationToken>>,
    bytes: AtomicUsize,
    forms: AtomicUsize,
}

pub(super) struct Client {
    pub(super) line: Arc<Line>,
    pub(super) has_new_tools: Arc<AtomicBool>,
}

impl Line {
    /// Counts what has arrived, and cuts off a server that has sent too much.
    pub(super) fn receive(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        if self.is_flooded() {
            self.cut();
        }
    }

    pub(super) fn is_flooded(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > MAX_BYTES
    }

    pub(super) fn renew_allowance(&self) {
        [&self.bytes, &self.forms].iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }

    pub(super) fn cut(&self) {
        self.switch.lock().take().into_iter().for_each(RunningServiceCancellationToken::cancel);
    }

    /// With several calls under way, the question is the first's. If that ends before the answer, it was another's.
    async fn ask(&self, message: String, schema: &Value) -> Option<Resolution> {
        if self.forms.fetch_add(1, Ordering::Relaxed) >= MAX_FORMS {
            return None;
        }
        let callers = self.callers.lock().clone();
        for Caller { call, forms } in callers {
            let (reply, answer) = oneshot::channel();
            if forms.send(Form { call, message: message.clone(), schema: schema.clone(), reply }).await.is_ok()
                && let Ok(resolution) = answer.await
            {
                return Some(resolution);
            }
        }
        None
    }
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        self.line.receive(MESSAGE_BYTES);
        let (message, schema) = match request {
            ServerRequest::PingRequest(_) => return Ok(ClientResult::empty(())),
            ServerRequest::ElicitRequest(request) => match request.params {
                ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } => {
                    (message, json!(requested_schema))
                }
                _ => return Err(ErrorData::invalid_params("only forms are supported", None)),
            },
            _ => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Tidewell does not support this", None)),
        };
        self.line.asking.send_modify(|count| *count += 1);
        let resolution = context.ct.run_until_cancelled(self.line.ask(message, &schema)).await.flatten();
        self.line.asking.send_modify(|count| *count -= 1);

        let mut result = ElicitResult::new(ElicitationAction::Cancel);
        match resolution {
            Some(Resolution { outcome: Outcome::Accepted, content, .. }) => {
                (result.action, result.content) = (ElicitationAction::Accept, Some(with_defaults(content, &schema)));
            }
            Some(Resolution { outcome: Outcome::Declined, .. }) => result.action = ElicitationAction::Decline,
            _ => {}
        }
        Ok(ClientResult::ElicitResult(result))
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        self.line.receive(MESSAGE_BYTES);
        if let ServerNotification::ToolListChangedNotification(_) = notification {
            self.has_new_tools.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities = serde_json::from_value(json!({ "elicitation": { "form": {} } })).expect("it is valid");
        let mut config = ClientConfig::new(capabilities, Implementation::new("tidewell", env!("CARGO_PKG_VERSION")));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }
}

fn with_defaults(content: Option<Value>, schema: &Value) -> Value {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let mut whole: Map<_, _> =
        fields.filter_map(|(key, field)| Some((key.clone(), field.get("default")?.clone()))).collect();
    if let Some(Value::Object(given)) = content {
        whole.extend(given);
    }
    whole.into()
}
