//! Runs a harness, and implements the `harness-host` interface by passing each call to the runtime.

use std::time::Duration;

use tidewell_core::*;
use wasmtime::bail;
use wasmtime_wasi::WasiCtxBuilder;

use crate::bindings::harness::exports::tidewell::plugin::harness_guest::Turn;
use crate::bindings::harness::tidewell::plugin::harness_host as host;
use crate::bindings::types as wit;
use crate::convert::each;
use crate::coroutine::{Coroutine, SharedPort, suspend};
use crate::guest::Guest;
use crate::link::Linked;
use crate::seat::Seat;
use crate::{Kind, Plugin, Sandbox, Step, wasi};

const SHUTDOWN_TIME: Duration = Duration::from_secs(1);

/// All that a harness can observe when its turn starts.
pub struct TurnInput<'a> {
    /// The session.
    pub session: &'a Session,
    /// The turn.
    pub turn: &'a TurnId,
    /// What comes from the config.
    pub setup: &'a Setup,
    /// The message that started the turn.
    pub message: &'a Message,
    /// The length of history with that message.
    pub history_len: usize,
    /// The source of all of its random numbers.
    pub seed: [u8; 32],
    /// What its clocks read at first.
    pub now: Timestamp,
}

/// A harness in the middle of `run-turn`.
pub struct HarnessRun {
    coroutine: Coroutine<'static, Result<(), host::Failure>>,
    /// The latest failure that it was handed. It may pass that on, but not make up one of the host's codes.
    handed: Option<Failure>,
}

impl Sandbox {
    /// Starts a turn on a fresh instance, once a seat is free.
    pub async fn run_turn(&self, plugin: &Plugin, input: TurnInput<'_>) -> HarnessRun {
        let reserved = self.reserve(Kind::Harness, 1).await;
        let turn = Turn {
            session: input.session.id.as_str().into(),
            id: input.turn.as_str().into(),
            agent: input.session.profile.agent.clone(),
            input: input.message.into(),
            agents_md: input.setup.agents_md.clone(),
            instructions: input.setup.instructions.clone(),
            models: input.setup.models.clone(),
            tools: each(input.setup.tools.iter().chain(&input.session.profile.client_tools)),
            settings: input.setup.settings.clone(),
            history_length: input.history_len as u32,
        };
        let (port, mut context) = (SharedPort::default(), WasiCtxBuilder::new());
        port.lock().now = micros(input.now);
        wasi::pin_clocks_and_randomness(&mut context, &port, input.seed);
        let seat = self.seat(plugin, reserved, port.clone(), &mut context).await;
        let guest = Box::pin(async move {
            let Seat { store, linked: Linked::Harness(linked), .. } = &mut seat? else {
                unreachable!("a plugin's kind is checked at load")
            };
            let run = async {
                let instance = linked.instantiate_async(&mut *store).await?;
                instance.tidewell_plugin_harness_guest().call_run_turn(&mut *store, &turn).await
            };
            run.await.map_err(|error| store.data().explain(error))
        });
        HarnessRun { coroutine: Coroutine { port, guest }, handed: None }
    }

    /// Runs a harness's shutdown hook.
    pub async fn shut_down(&self, plugin: &Plugin) {
        if plugin.module.kind() != Kind::Harness {
            return;
        }
        let reserved = self.reserve(Kind::Harness, 1).await;
        let mut seat = self.seat(plugin, reserved, SharedPort::default(), &mut WasiCtxBuilder::new()).await;
        let Ok(Seat { store, linked: Linked::Harness(linked), .. }) = &mut seat else {
            return tracing::warn!("the shutdown hook of `{}` could not be started", plugin.name);
        };
        let hook = async {
            linked
                .instantiate_async(&mut *store)
                .await?
                .tidewell_plugin_harness_guest()
                .call_shutdown(&mut *store)
                .await
        };
        match tokio::time::timeout(SHUTDOWN_TIME, hook).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("in its shutdown hook, {:?}", store.data().explain(error).message),
            Err(_) => tracing::warn!("the shutdown hook of `{}` was stopped after {SHUTDOWN_TIME:?}", plugin.name),
        }
    }
}

fn micros(time: Timestamp) -> u64 {
    time.as_microsecond().try_into().unwrap_or(0)
}

impl HarnessRun {
    /// Runs it until its next host call, which must be [answered](Self::resume) before the step after.
    pub async fn next(&mut self) -> Step<HostCall, ()> {
        let step = self.coroutine.next(|port| {
            port.call.take().or_else(|| Some(HostCall::Sleep { micros: port.alarm?.saturating_sub(port.now) }))
        });
        match step.await {
            Step::Call(call) => {
                if matches!(call, HostCall::CallModel(_) | HostCall::CallTools(_) | HostCall::Elicit { .. })
                    || matches!(call, HostCall::Sleep { micros: 1.. } | HostCall::TakeSteering { timeout_ms: 1.. })
                {
                    self.coroutine.port.lock().ticks = 0;
                }
                Step::Call(call)
            }
            Step::Done(result) => Step::Done(result.and_then(|result| result.map_err(|failure| self.vouch(failure)))),
        }
    }

    /// Answers its call. `now` is the time of the journal's latest entry.
    pub fn resume(&mut self, result: HostResult, now: Timestamp) {
        if let HostResult::Failed(failure) = &result {
            self.handed = Some(failure.clone());
        }
        let mut port = self.coroutine.port.lock();
        port.now = port.now.max(micros(now));
        match port.alarm.take() {
            // The timer fires even if a cancel cut the sleep short, since WASI has no way to say so.
            Some(due) => port.now = port.now.max(due),
            None => port.result = Some(result),
        }
    }

    /// Whether what it logs is dropped.
    pub fn mute(&self, muted: bool) {
        self.coroutine.port.lock().muted = muted;
    }

    fn vouch(&self, failure: host::Failure) -> Failure {
        let handed = self.handed.as_ref().map(|handed| handed.code).filter(|code| code.to_string() == failure.code);
        Failure::new(handed.unwrap_or(FailureCode::HarnessFailed), failure.message)
    }
}

impl Guest {
    async fn call(&mut self, call: HostCall) -> HostResult {
        self.port.lock().call = Some(call);
        suspend(&self.port, |port| port.result.take()).await
    }

    async fn call_for_nothing(&mut self, call: HostCall) -> wasmtime::Result<()> {
        self.call(call).await;
        Ok(())
    }
}

/// Makes a call, and picks its result out of the case that belongs to it.
macro_rules! call {
    ($guest:ident, $call:expr, $($pattern:pat => $value:expr),+) => {
        match $guest.call($call).await {
            $($pattern => Ok($value),)+
            other => bail!("the host gave a result of the wrong kind: {other:?}"),
        }
    };
}

macro_rules! fallible_call {
    ($guest:ident, $call:expr, $pattern:pat => $value:expr) => {
        call!($guest, $call, $pattern => Ok($value), HostResult::Failed(failure) => Err(failure.into()))
    };
}

type Fallible<T> = wasmtime::Result<Result<T, host::Failure>>;

impl host::Host for Guest {
    async fn emit(&mut self, text: String) -> wasmtime::Result<()> {
        self.call_for_nothing(HostCall::Emit(text)).await
    }

    async fn end_message(&mut self) -> wasmtime::Result<()> {
        self.call_for_nothing(HostCall::EndMessage).await
    }

    async fn call_model(&mut self, request: host::ModelRequest) -> Fallible<host::Reply> {
        let host::ModelRequest { model, instructions, history, messages, tools, options, hidden } = request;
        let (messages, tools) = (each(messages), tools.map(each));
        let request = ModelRequest { model, instructions, history, messages, tools, options, hidden };
        fallible_call!(self, HostCall::CallModel(Box::new(request)), HostResult::Reply(reply) => {
            host::Reply { message: (&reply.message).into(), replaced: reply.replaced, stop: reply.stop.into(), usage: reply.usage.into() }
        })
    }

    async fn call_tools(&mut self, calls: Vec<wit::ToolCall>) -> Fallible<Vec<wit::ToolResult>> {
        fallible_call!(self, HostCall::CallTools(each(calls)), HostResult::Results(results) => each(results))
    }

    async fn record_tool_call(&mut self, call: wit::ToolCall, output: String, failed: bool) -> wasmtime::Result<()> {
        self.call_for_nothing(HostCall::RecordToolCall { call: call.into(), output, failed }).await
    }

    async fn elicit(&mut self, host::Form { message, schema, timeout_ms }: host::Form) -> Fallible<host::FormAnswer> {
        fallible_call!(self, HostCall::Elicit { message, schema, timeout_ms }, HostResult::Answer { outcome, content } => {
            match outcome {
                Outcome::Accepted => host::FormAnswer::Accepted(content),
                Outcome::Declined => host::FormAnswer::Declined,
                Outcome::Cancelled => host::FormAnswer::Cancelled,
                Outcome::Expired => host::FormAnswer::Expired,
            }
        })
    }

    async fn take_steering(&mut self, timeout_ms: u64) -> Fallible<Vec<wit::Message>> {
        fallible_call!(self, HostCall::TakeSteering { timeout_ms }, HostResult::Messages(messages) => each(&messages))
    }

    async fn sleep(&mut self, ms: u64) -> Fallible<()> {
        fallible_call!(self, HostCall::Sleep { micros: ms.saturating_mul(1000) }, HostResult::Done => ())
    }

    async fn cancelled(&mut self) -> wasmtime::Result<bool> {
        call!(self, HostCall::Cancelled, HostResult::Flag(cancelled) => cancelled)
    }

    async fn report_usage(&mut self, usage: wit::Usage) -> wasmtime::Result<()> {
        self.call_for_nothing(HostCall::ReportUsage(usage.into())).await
    }

    async fn read_history(&mut self, start: u32, limit: u32) -> wasmtime::Result<Vec<wit::Message>> {
        call!(self, HostCall::ReadHistory { start, limit }, HostResult::Messages(messages) => each(&messages))
    }

    async fn measure_context(&mut self) -> wasmtime::Result<host::Context> {
        call!(self, HostCall::MeasureContext, HostResult::Context { start, end, tokens, window } => host::Context { start, end, tokens, window })
    }

    async fn compact(&mut self, before: u32, summary: Vec<wit::Message>) -> Fallible<()> {
        fallible_call!(self, HostCall::Compact { before, summary: each(summary) }, HostResult::Done => ())
    }

    async fn read_summary(&mut self) -> wasmtime::Result<Vec<wit::Message>> {
        call!(self, HostCall::ReadSummary, HostResult::Messages(messages) => each(&messages))
    }

    async fn get_state(&mut self, key: String) -> wasmtime::Result<Option<String>> {
        call!(self, HostCall::GetState(key), HostResult::Value(value) => value)
    }

    async fn set_state(&mut self, key: String, value: Option<String>) -> Fallible<()> {
        fallible_call!(self, HostCall::SetState(key, value), HostResult::Done => ())
    }
}

impl From<Failure> for host::Failure {
    fn from(failure: Failure) -> Self {
        Self { code: failure.code.to_string(), message: failure.message }
    }
}
