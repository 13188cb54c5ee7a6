//! Runs a gate, and implements the `gate-host` interface.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tidewell_core::*;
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
use crate::link::Linked;
use crate::seat::Seat;
use crate::{Capability, Kind, Plugin, Sandbox};

/// What a gate can ask of the host.
pub trait GateServices: Send + Sync {
    /// The gate's settings, as JSON.
    fn settings(&self) -> String;

    /// The session's receipts, each with whether it is of this turn.
    fn receipts(&self) -> BoxFuture<'_, Result<Vec<(Receipt, bool)>, Failure>>;

    /// The text of a granted model's reply.
    fn call_model(
        &self,
        model: Option<String>,
        instructions: String,
        prompt: String,
    ) -> BoxFuture<'_, Result<String, Failure>>;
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
    pub requirements: &'a [Requirement],
}

/// What a gate decided. `wit/gate.wit` describes each field.
#[derive(Debug, PartialEq)]
#[expect(missing_docs)]
pub struct Verdict {
    pub replacement: Option<String>,
    pub removed: Vec<Removal>,
    pub evidence: Vec<CallId>,
    pub objection: Option<Objection>,
}

/// A gate that serves one message.
pub struct GateInstance {
    seat: Seat,
    gate: Gate,
    /// A gate with no model has nothing to wait for, so a call that outlasts its time to compute is asleep.
    deadline: Duration,
}

impl Sandbox {
    /// A fresh instance of each gate, once there are seats for them all.
    pub async fn open_gates(
        &self,
        plugins: Vec<(&Plugin, Box<dyn GateServices>)>,
    ) -> Result<Vec<GateInstance>, Failure> {
        let mut reserved = self.reserve(Kind::Gate, plugins.len() as u32).await;
        let mut gates = Vec::with_capacity(plugins.len());
        for (plugin, services) in plugins {
            let reserved = reserved.split(1).expect("there is a seat for each");
            let mut seat = self.seat(plugin, reserved, SharedPort::default(), &mut WasiCtxBuilder::new()).await?;
            let Seat { store, linked: Linked::Gate(linked), .. } = &mut seat else {
                unreachable!("a plugin's kind is checked at load")
            };
            store.data_mut().services = Some(services);
            let waits = plugin.module.manifest.capabilities.contains(&Capability::Models);
            let deadline = if waits { Duration::MAX } else { plugin.compute * 2 };
            let gate = timeout(deadline, linked.instantiate_async(&mut *store)).await;
            gates.push(GateInstance { gate: settle(store, gate)?, seat, deadline });
        }
        Ok(gates)
    }
}

impl GateInstance {
    /// Shows it the next piece of the message.
    pub async fn screen(&mut self, more: &str) -> Result<Screening, Failure> {
        self.seat.store.set_epoch_deadline(1);
        let call = self.gate.tidewell_plugin_gate_guest().call_screen(&mut self.seat.store, more);
        let screening = timeout(self.deadline, call).await;
        Ok(match settle(&mut self.seat.store, screening)? {
            guest::Screening::Clear(bytes) => Screening { cleared: bytes as usize, hold: false },
            guest::Screening::Hold(bytes) => Screening { cleared: bytes as usize, hold: true },
        })
    }

    /// Asks for its verdict on the whole message.
    pub async fn judge(&mut self, draft: GateDraft<'_>) -> Result<Verdict, Failure> {
        let GateDraft { request, text, interim, requirements } = draft;
        let requirement = |Requirement { what, met }: &Requirement| match what.clone() {
            Required::File(path) => guest::Requirement { what: guest::Required::File(path), met: *met },
            Required::Command(line) => guest::Requirement { what: guest::Required::Command(line), met: *met },
        };
        let requirements = requirements.iter().map(requirement).collect();
        let draft = guest::Draft { request: request.into(), text: text.into(), interim, requirements };
        self.seat.store.set_epoch_deadline(1);
        let call = self.gate.tidewell_plugin_gate_guest().call_judge(&mut self.seat.store, &draft);
        let verdict = timeout(self.deadline, call).await;
        let guest::Verdict { replacement, removed, evidence, next } =
            settle(&mut self.seat.store, verdict)?.map_err(|error| self.seat.store.data().undecided(&error))?;
        let removed = removed.into_iter().map(|guest::Removal { kind, reason }| Removal { kind, reason }).collect();
        let objection = match next {
            guest::Next::Accept => None,
            guest::Next::Repair(feedback) => Some(Objection::Repair(feedback)),
            guest::Next::Escalate => Some(Objection::Escalate),
        };
        Ok(Verdict { replacement, removed, evidence: each(evidence), objection })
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

impl Guest {
    /// Clients see the failure, and a gate's own words may quote the text that it held.
    fn undecided(&self, own_words: &str) -> Failure {
        self.log.warn(own_words);
        let cause = self.model_failure.as_ref().map_or("its reason is in the log".into(), Failure::to_string);
        self.fault(FailureCode::GateFailed, &format!("could not decide: {cause}"))
    }
}

impl host::Host for Guest {
    async fn settings(&mut self) -> wasmtime::Result<String> {
        Ok(self.services.as_ref().map_or("{}".into(), |services| services.settings()))
    }

    async fn receipts(&mut self) -> wasmtime::Result<Vec<host::Receipt>> {
        let Some(services) = &self.services else { return Ok(Vec::new()) };
        let shown = |CommandRun { command, exit_code, output, wrote, untracked, stale, .. }| host::CommandRun {
            command,
            exit_code,
            output,
            wrote,
            untracked,
            stale,
        };
        let receipt = |(Receipt { call, tool, effect, .. }, this_turn)| host::Receipt {
            call: call.to_string(),
            tool,
            this_turn,
            effect: match effect {
                Effect::Read(path) => host::Effect::Read(path),
                Effect::Wrote(path) => host::Effect::Wrote(path),
                Effect::Ran(run) => host::Effect::Ran(shown(run)),
                Effect::Called(run) => host::Effect::Called(shown(run)),
            },
        };
        Ok(services.receipts().await?.into_iter().map(receipt).collect())
    }

    async fn call_model(
        &mut self,
        model: Option<String>,
        instructions: String,
        prompt: String,
    ) -> wasmtime::Result<Result<String, String>> {
        let Some(services) = &self.services else { return Ok(Err("there is no turn to call a model in".into())) };
        let reply = services.call_model(model, instructions, prompt).await;
        self.model_failure = reply.as_ref().err().cloned();
        Ok(reply.map_err(|failure| failure.to_string()))
    }
}
