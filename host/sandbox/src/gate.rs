//! Runs a gate, and implements the `gate-host` interface.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tidewell_core::*;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use wasmtime::Store;
use wasmtime_wasi::WasiCtxBuilder;

use crate::bindings::gate::Gate;
use crate::bindings::gate::exports::tidewell::plugin::gate_guest as guest;
use crate::bindings::gate::tidewell::plugin::gate_host as host;
use crate::convert::each;
use crate::coroutine::SharedPort;
use crate::guest::Guest;
use crate::load::Linked;
use crate::{Kind, Plugin, Sandbox};

/// Where a gate's receipts come from, if it asks for them.
#[derive(Clone)]
pub struct ReceiptSource {
    /// The turn whose message is judged.
    pub turn: TurnId,
    /// Reads the session's receipts.
    pub read: Arc<dyn Fn() -> BoxFuture<'static, Result<Vec<Receipt>, Failure>> + Send + Sync>,
}

/// How much of a message can go out before the verdict.
#[derive(Clone, Copy, Debug)]
pub struct Screening {
    /// This many bytes from its start.
    pub cleared: usize,
    /// Whether all the rest must wait.
    pub hold: bool,
}

/// A message to be judged. `wit/gate.wit` describes each field.
#[expect(missing_docs)]
pub struct GateDraft<'a> {
    pub request: &'a str,
    pub text: &'a str,
    pub interim: bool,
    pub settings: &'a str,
}

/// What a gate decided. `wit/gate.wit` describes each field.
#[expect(missing_docs)]
pub struct Verdict {
    pub replacement: Option<String>,
    pub removed: Vec<Removal>,
    pub evidence: Vec<CallId>,
}

/// A gate that serves one message.
pub struct GateInstance {
    store: Store<Guest>,
    gate: Gate,
    /// A gate has nothing to wait for, so a call that outlasts its time to compute is asleep.
    deadline: Duration,
    _slot: OwnedSemaphorePermit,
}

impl Sandbox {
    /// A fresh instance of each gate, once there is room for them all.
    pub async fn open_gates(&self, plugins: &[&Plugin], receipts: ReceiptSource) -> Result<Vec<GateInstance>, Failure> {
        let mut slots = self.reserve(Kind::Gate, plugins.len() as u32).await;
        let mut gates = Vec::with_capacity(plugins.len());
        for plugin in plugins {
            let Linked::Gate(linked) = &plugin.module.linked else {
                unreachable!("a plugin's kind is checked at load")
            };
            let _slot = slots.split(1).expect("a slot was reserved for each");
            let mut store = self.store_for(plugin, SharedPort::default(), &mut WasiCtxBuilder::new());
            store.data_mut().receipts = Some(receipts.clone());
            let deadline = plugin.compute * 2;
            let gate = timeout(deadline, linked.instantiate_async(&mut store)).await;
            gates.push(GateInstance { gate: settle(&mut store, gate)?, store, deadline, _slot });
        }
        Ok(gates)
    }
}

impl GateInstance {
    /// Shows it the next piece of the message.
    pub async fn screen(&mut self, more: &str) -> Result<Screening, Failure> {
        self.store.set_epoch_deadline(1);
        let call = self.gate.tidewell_plugin_gate_guest().call_screen(&mut self.store, more);
        let screening = timeout(self.deadline, call).await;
        Ok(match settle(&mut self.store, screening)? {
            guest::Screening::Clear(bytes) => Screening { cleared: bytes as usize, hold: false },
            guest::Screening::Hold(bytes) => Screening { cleared: bytes as usize, hold: true },
        })
    }

    /// Asks for its verdict on the whole message.
    pub async fn judge(&mut self, draft: GateDraft<'_>) -> Result<Verdict, Failure> {
        let GateDraft { request, text, interim, settings } = draft;
        let draft = guest::Draft { request: request.into(), text: text.into(), interim, settings: settings.into() };
        self.store.set_epoch_deadline(1);
        let call = self.gate.tidewell_plugin_gate_guest().call_judge(&mut self.store, &draft);
        let verdict = timeout(self.deadline, call).await;
        let guest::Verdict { replacement, removed, evidence } = settle(&mut self.store, verdict)?
            .map_err(|error| self.store.data().fault(FailureCode::GateFailed, &format!("could not decide: {error}")))?;
        let removed = removed.into_iter().map(|guest::Removal { kind, reason }| Removal { kind, reason }).collect();
        Ok(Verdict { replacement, removed, evidence: each(evidence) })
    }
}

fn settle<T>(store: &mut Store<Guest>, outcome: Result<wasmtime::Result<T>, Elapsed>) -> Result<T, Failure> {
    let guest = store.data();
    let fault = std::mem::take(&mut *guest.port.lock()).fault;
    match (fault, outcome) {
        (Some(fault), _) => Err(fault),
        (None, Ok(result)) => result.map_err(|error| guest.explain(error)),
        (None, Err(_)) => Err(guest.fault(FailureCode::GateFailed, "hung without giving a verdict")),
    }
}

impl host::Host for Guest {
    async fn receipts(&mut self) -> wasmtime::Result<Vec<host::Receipt>> {
        let Some(source) = &self.receipts else { return Ok(Vec::new()) };
        let receipt = |Receipt { turn, call, tool, effect }| host::Receipt {
            call: call.to_string(),
            tool,
            this_turn: turn == source.turn,
            effect: match effect {
                Effect::Read(path) => host::Effect::Read(path),
                Effect::Wrote(path) => host::Effect::Wrote(path),
                Effect::Ran { command, exit_code, output } => {
                    host::Effect::Ran(host::CommandRun { command, exit_code, output })
                }
            },
        };
        Ok((source.read)().await?.into_iter().map(receipt).collect())
    }
}
