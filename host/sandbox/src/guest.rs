//! One instance's state and limits, and what it means when the instance dies.

use std::sync::Arc;

use bytesize::ByteSize;
use tidewell_core::{Failure, FailureCode};
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::coroutine::SharedPort;
use crate::egress::Hooks;
use crate::engine::{Engine, MAX_TABLE_ELEMENTS};
use crate::ticker::{TICK, Ticking};
use crate::wasi::{Log, Subscription};
use crate::{Sandbox, last_words};

/// What a guest may hand over in one call.
const HOST_CALL_BYTES: usize = 32 << 20;
const MAX_RESOURCES: usize = 256;
const BACKTRACE_FRAMES: usize = 12;

pub(crate) struct Guest {
    pub(crate) name: Arc<str>,
    pub(crate) port: SharedPort,
    pub(crate) table: ResourceTable,
    pub(crate) subscriptions: Vec<Subscription>,
    pub(crate) hooks: Hooks,
    /// Only a gate that serves a message has them.
    pub(crate) gate_settings: Option<String>,
    /// That of a gate's latest model call.
    pub(crate) model_failure: Option<Failure>,
    /// Whether looking for files or variables finds none, instead of being a fault.
    pub(crate) empty_environment: bool,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    pub(crate) log: Log,
    memory_limit: u64,
    memory_used: u64,
    _ticking: Ticking,
}

pub(crate) struct Limits {
    pub(crate) memory: u64,
    pub(crate) compute: std::time::Duration,
    pub(crate) empty_environment: bool,
}

impl Sandbox {
    pub(crate) fn store(
        &self,
        engine: &Engine,
        name: Arc<str>,
        limits: Limits,
        port: SharedPort,
        wasi: &mut WasiCtxBuilder,
    ) -> Store<Guest> {
        let log = Log::new(name.clone(), port.clone(), self.log_sink.clone());
        let mut guest = Guest {
            hooks: Hooks::new(name.clone(), port.clone()),
            wasi: wasi.stdout(log.clone()).stderr(log.clone()).max_random_size(1 << 20).build(),
            http: WasiHttpCtx::new(),
            table: ResourceTable::new(),
            subscriptions: Vec::new(),
            gate_settings: None,
            model_failure: None,
            empty_environment: limits.empty_environment,
            memory_limit: limits.memory,
            memory_used: 0,
            _ticking: self.ticker.keep_ticking(),
            name,
            port,
            log,
        };
        guest.table.set_max_capacity(MAX_RESOURCES);

        let mut store = Store::new(&engine.wasmtime, guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(HOST_CALL_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |store| store.data().on_tick(limits.compute));
        store
    }
}

impl Guest {
    fn on_tick(&self, compute: std::time::Duration) -> wasmtime::Result<UpdateDeadline> {
        let mut port = self.port.lock();
        if std::mem::take(&mut port.rested) {
            return Ok(UpdateDeadline::Continue(1));
        }
        port.ticks += 1;
        if TICK * port.ticks > compute {
            let what =
                format!("computed for {compute:?} without a pause. Mend its loop, or raise timeouts.plugin_compute");
            return Err(self.fault(FailureCode::PluginComputeLimit, &what).into());
        }
        port.yielded = true;
        let port = self.port.clone();
        // Wasmtime's own yield wakes at once, which keeps timers and sockets waiting; tokio's lets them in.
        let pause = async move {
            tokio::task::yield_now().await;
            port.lock().yielded = false;
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
    }

    pub(crate) fn fault(&self, code: FailureCode, what: &str) -> Failure {
        fault(&self.name, code, what)
    }

    /// Names the cause of an instance's death.
    pub(crate) fn explain(&self, error: wasmtime::Error) -> Failure {
        if let Some(failure) = error.downcast_ref::<Failure>() {
            return failure.clone();
        }
        let (cause, printed) = (error.root_cause().to_string(), self.log.tail());
        if cause.contains("fuel allocated for hostcalls") {
            let what =
                format!("passed more than {} in one call. Send less at a time", ByteSize(HOST_CALL_BYTES as u64));
            return self.fault(FailureCode::PluginOutputLimit, &what);
        }
        let has_aborted = matches!(error.downcast_ref(), Some(Trap::UnreachableCodeReached));
        let printed = if has_aborted { &*printed } else { "" };
        if printed.contains("memory allocation of") {
            return self.out_of_memory();
        }
        // Clients see the failure, and a gate's own words may quote the text that it held.
        let is_gate = self.gate_settings.is_some();
        let (code, what) = match (last_words::exception(printed), last_words::panic(printed)) {
            (Some(_), _) if is_gate => (FailureCode::PluginTrapped, "raised an exception, which is in the log".into()),
            (Some(exception), _) => return self.fault(FailureCode::PluginTrapped, &format!("raised {exception}")),
            (_, Some(panic)) if is_gate => {
                let place = panic.split(": ").next().unwrap_or_default();
                (FailureCode::PluginPanicked, format!("{place}, and its message is in the log{}", backtrace(&error)))
            }
            (_, Some(panic)) => return self.fault(FailureCode::PluginPanicked, &(panic + &backtrace(&error))),
            (None, None) => (FailureCode::PluginTrapped, format!("stopped: {cause}{}", backtrace(&error))),
        };
        self.log.warn_of_last_words();
        self.fault(code, &what)
    }

    fn out_of_memory(&self) -> Failure {
        let (limit, more) = (ByteSize(self.memory_limit), self.memory_limit.div_ceil(1 << 19));
        let remedy =
            format!(r#"To allow more, put `grant = {{ memory = "{more}MiB" }}` under [plugins.{}]"#, self.name);
        self.fault(FailureCode::PluginMemoryLimit, &format!("needed more than its {limit} of memory. {remedy}"))
    }

    /// Past the limit this traps. A refusal would reach the guest as a failed allocation, and read as a panic.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_used = self.memory_used.saturating_add(bytes as u64);
        if self.memory_used > self.memory_limit { Err(self.out_of_memory().into()) } else { Ok(true) }
    }
}

/// The innermost frames, without those of the panic machinery.
fn backtrace(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names =
        frames.iter().filter_map(|frame| frame.func_name()).map(|name| format!("{:#}", rustc_demangle::demangle(name)));
    let is_machinery =
        |name: &String| ["abort", "panic", "begin_unwind", "short_backtrace"].iter().any(|it| name.contains(it));
    names.skip_while(is_machinery).take(BACKTRACE_FRAMES).fold(String::new(), |trace, name| trace + "\n  in " + &name)
}

pub(crate) fn fault(plugin: &str, code: FailureCode, what: &str) -> Failure {
    Failure::new(code, format!("plugin `{plugin}` {what}"))
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        Err(self.out_of_memory().into())
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool has this limit, and a guest must fare the same outside it.
        Ok(self.grow((desired - current).saturating_mul(size_of::<usize>()))? && desired <= MAX_TABLE_ELEMENTS)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.hooks, table: &mut self.table, ctx: &mut self.http }
    }
}

impl crate::bindings::types::Host for Guest {}
