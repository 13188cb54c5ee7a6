//! Runs a provider, and implements the `provider-host` interface.

use std::time::Duration;

use tidewell_core::*;
use wasmtime_wasi::WasiCtxBuilder;

use crate::bindings::provider::exports::tidewell::plugin::provider_guest::{self as guest, ErrorKind};
use crate::bindings::provider::tidewell::plugin::provider_host as host;
use crate::bindings::types as wit;
use crate::convert::each;
use crate::coroutine::{Coroutine, SharedPort, suspend};
use crate::guest::Guest;
use crate::link::Linked;
use crate::seat::Seat;
use crate::{Egress, Kind, Plugin, Sandbox, Step};

/// One model call.
#[derive(Clone)]
pub struct ProviderRequest<'a> {
    /// The model's name in the config.
    pub name: &'a str,
    /// Only opaque data that carries this is passed on.
    pub tag: &'a str,
    /// The vendor's name for the model.
    pub model: &'a str,
    /// The one origin that the provider may reach, if any.
    pub egress: Option<Egress>,
    /// The system prompt.
    pub instructions: &'a str,
    /// The conversation, in parts.
    pub messages: [&'a [Message]; 3],
    /// The tools, in parts.
    pub tools: [&'a [Tool]; 2],
    /// A JSON object of generation options.
    pub options: String,
    /// The plugin's settings.
    pub settings: &'a str,
}

/// A provider in the middle of `complete`.
pub struct ProviderCall {
    coroutine: Coroutine<'static, Result<StopReason, guest::Error>>,
    model: String,
    /// How long the model asked callers to wait, once the call has failed.
    pub retry_after: Option<Duration>,
}

impl Sandbox {
    /// Starts a model call on a fresh instance, once a seat is free.
    pub async fn complete(&self, plugin: &Plugin, request: ProviderRequest<'_>) -> ProviderCall {
        let reserved = self.reserve(Kind::Provider, 1).await;
        let mut messages: Vec<wit::Message> = each(request.messages.into_iter().flatten());
        for block in messages.iter_mut().flat_map(|message| &mut message.blocks) {
            block.opaque.take_if(|opaque| opaque.model != request.tag);
        }
        let call = guest::Request {
            model: request.model.into(),
            base_url: request.egress.as_ref().map(|egress| egress.endpoint.base_url().into()),
            instructions: request.instructions.into(),
            messages,
            tools: each(request.tools.into_iter().flatten()),
            options: request.options,
            settings: request.settings.into(),
        };
        let (port, model) = (SharedPort::default(), request.name.to_owned());
        let mut seat = self.seat(plugin, reserved, port.clone(), &mut WasiCtxBuilder::new()).await;
        if let Ok(seat) = &mut seat {
            seat.store.data_mut().hooks.grant(request.egress, &plugin.module.manifest.capabilities);
        }
        let guest = Box::pin(async move {
            let Seat { store, linked: Linked::Provider(linked), .. } = &mut seat? else {
                unreachable!("a plugin's kind is checked at load")
            };
            let run = async {
                let instance = linked.instantiate_async(&mut *store).await?;
                instance.tidewell_plugin_provider_guest().call_complete(&mut *store, &call).await
            };
            Ok(run.await.map_err(|error| store.data().explain(error))?.map(Into::into))
        });
        ProviderCall { coroutine: Coroutine { port, guest }, model, retry_after: None }
    }
}

impl ProviderCall {
    /// Runs it until it emits more of the reply.
    pub async fn next(&mut self) -> Step<Vec<Delta>, StopReason> {
        match self.coroutine.next(|port| port.deltas.take()).await {
            Step::Call(deltas) => Step::Call(deltas),
            Step::Done(result) => Step::Done(result.and_then(|result| {
                self.retry_after =
                    result.as_ref().err().and_then(|error| error.retry_after_ms).map(Duration::from_millis);
                result.map_err(|error| failure(&self.model, error))
            })),
        }
    }

    /// Runs it to its end, for a caller that streams nothing, unless it emits nothing for `patience`.
    pub async fn assemble(
        &mut self,
        tag: &str,
        patience: Duration,
        reply: &mut Assembly,
    ) -> Result<StopReason, Failure> {
        loop {
            match tokio::time::timeout(patience, self.next()).await.map_err(|_| self.stalled(patience))? {
                Step::Call(deltas) => deltas.iter().try_for_each(|delta| reply.add(delta, tag).map(drop))?,
                Step::Done(result) => return result,
            }
        }
    }

    /// What a silence of this length comes to.
    pub fn stalled(&self, time: Duration) -> Failure {
        let message =
            format!("model `{}` sent nothing for {time:?}. To wait longer, raise timeouts.model_stall.", self.model);
        Failure::new(FailureCode::ModelStalled, message)
    }
}

fn failure(model: &str, error: guest::Error) -> Failure {
    let code = match error.kind {
        ErrorKind::Unavailable => FailureCode::ModelUnavailable,
        ErrorKind::RateLimited => FailureCode::ModelRateLimited,
        ErrorKind::QuotaExhausted => FailureCode::ModelQuotaExhausted,
        ErrorKind::Auth => FailureCode::ModelAuth,
        ErrorKind::ContextLength => FailureCode::ContextLength,
        ErrorKind::InvalidRequest => FailureCode::ModelInvalidRequest,
        ErrorKind::InvalidResponse => FailureCode::ModelInvalidResponse,
        ErrorKind::Other(_) => FailureCode::ModelFailed,
    };
    let wait = error.retry_after_ms.map_or_default(|ms| format!(" (try again in {} s)", ms.div_ceil(1000)));
    let remedy = if code == FailureCode::ContextLength { ". Send less at once, or put it in a file." } else { "" };
    Failure::new(code, format!("model `{model}`: {}{wait}{remedy}", error.message))
}

impl host::Host for Guest {
    async fn emit(&mut self, deltas: Vec<host::Delta>) -> wasmtime::Result<()> {
        self.port.lock().deltas = Some(deltas.into_iter().filter_map(delta).collect());
        suspend(&self.port, |port| port.deltas.is_none().then_some(())).await;
        Ok(())
    }
}

fn delta(delta: host::Delta) -> Option<Delta> {
    Some(match delta {
        host::Delta::Text(text) | host::Delta::Block(wit::Content::Text(text)) => Delta::Text(text),
        host::Delta::Reasoning(text) => Delta::Reasoning(text),
        host::Delta::ToolCall(host::CallStart { id, name }) => Delta::ToolCall { id, name },
        host::Delta::Arguments(host::CallArguments { call, text }) => Delta::Arguments { call, text },
        // Results are the host's to give.
        host::Delta::Block(wit::Content::ToolResult(_)) | host::Delta::Other(_) => return None,
        host::Delta::Block(content) => Delta::Block(content.into()),
        host::Delta::Opaque(data) => Delta::Opaque(data),
        host::Delta::Usage(usage) => Delta::Usage(usage.into()),
    })
}
