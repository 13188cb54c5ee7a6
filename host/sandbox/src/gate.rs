//! Runs a gate, and implements the `gate-host` interface.

use std::sync::Arc;
use std::time::Duration;

use tidewell_core::*;

use tokio::time::timeout;
use wasmtime::Store;
use wasmtime_wasi::WasiCtxBuilder;

use crate::bindings::gate::Gate;
use crate::bindings::gate::exports::tidewell::plugin::gate_guest as guest;
use crate::bindings::gate::tidewell::plugin::gate_host as host;
use crate::convert::each;
use crate::coroutine::{Coroutine, Port, SharedPort, suspend};
use crate::guest::{Guest, fault};
use crate::link::Linked;
use crate::seat::Seat;
use crate::{Kind, Plugin, Sandbox, Step};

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
    patience: Duration,
}

/// A gate in the middle of `screen` or `judge`.
pub struct GateRun<'a, Output> {
    coroutine: Coroutine<'a, Output>,
    name: Arc<str>,
    /// A gate has nothing to wait for but the host, so a step that outlasts its time to compute is asleep.
    patience: Duration,
}

impl Sandbox {
    /// A fresh instance of each gate, with its settings, once there are seats for them all.
    pub async fn open_gates(&self, plugins: &[(&Plugin, &str)]) -> Result<Vec<GateInstance>, Failure> {
        let mut reserved = self.reserve(Kind::Gate, plugins.len() as u32).await;
        let mut gates = Vec::with_capacity(plugins.len());
        for &(plugin, settings) in plugins {
            let reserved = reserved.split(1).expect("there is a seat for each");
            let mut seat = self.seat(plugin, reserved, SharedPort::default(), &mut WasiCtxBuilder::new()).await?;
            let Seat { store, linked: Linked::Gate(linked), .. } = &mut seat else {
                unreachable!("a plugin's kind is checked at load")
            };
            let patience = plugin.compute * 2;
            let gate =
                timeout(patience, linked.instantiate_async(&mut *store)).await.map_err(|_| hung(&plugin.name))?;
            let gate = gate.map_err(|error| store.data().explain(error))?;
            store.data_mut().gate_settings = Some(settings.into());
            gates.push(GateInstance { gate, seat, patience });
        }
        Ok(gates)
    }
}

impl GateInstance {
    /// Shows it the next piece of the message.
    pub fn screen<'a>(&'a mut self, more: &'a str) -> GateRun<'a, Screening> {
        self.run(async move |gate, store| {
            let screening = gate.call_screen(&mut *store, more).await;
            Ok(match screening.map_err(|error| store.data().explain(error))? {
                guest::Screening::Clear(bytes) => Screening { cleared: bytes as usize, hold: false },
                guest::Screening::Hold(bytes) => Screening { cleared: bytes as usize, hold: true },
            })
        })
    }

    /// Asks for its verdict on the whole message.
    pub fn judge(&mut self, draft: GateDraft) -> GateRun<'_, Verdict> {
        let GateDraft { request, text, interim, requirements } = draft;
        let requirement = |Requirement { what, met }: &Requirement| match what.clone() {
            Required::File(path) => guest::Requirement { what: guest::Required::File(path), met: *met },
            Required::Command(line) => guest::Requirement { what: guest::Required::Command(line), met: *met },
        };
        let requirements = requirements.iter().map(requirement).collect();
        let draft = guest::Draft { request: request.into(), text: text.into(), interim, requirements };
        self.run(async move |gate, store| {
            let verdict = gate.call_judge(&mut *store, &draft).await.map_err(|error| store.data().explain(error))?;
            let guest::Verdict { replacement, removed, evidence, next } =
                verdict.map_err(|error| store.data().undecided(&error))?;
            let removed = removed.into_iter().map(|guest::Removal { kind, reason }| Removal { kind, reason }).collect();
            let objection = match next {
                guest::Next::Accept => None,
                guest::Next::Repair(feedback) => Some(Objection::Repair(feedback)),
                guest::Next::Escalate => Some(Objection::Escalate),
            };
            Ok(Verdict { replacement, removed, evidence: each(evidence), objection })
        })
    }

    fn run<'a, Output, Call: Future<Output = Result<Output, Failure>> + Send + 'a>(
        &'a mut self,
        call: impl FnOnce(&'a guest::Guest, &'a mut Store<Guest>) -> Call,
    ) -> GateRun<'a, Output> {
        let store = &mut self.seat.store;
        let (port, name) = (store.data().port.clone(), store.data().name.clone());
        // Each call has its own time to compute.
        *port.lock() = Port::default();
        store.set_epoch_deadline(1);
        let guest = Box::pin(call(self.gate.tidewell_plugin_gate_guest(), store));
        GateRun { coroutine: Coroutine { port, guest }, name, patience: self.patience }
    }
}

impl<Output> GateRun<'_, Output> {
    /// Runs it until its next host call, which must be [answered](Self::resume) before the step after.
    pub async fn next(&mut self) -> Step<GateCall, Output> {
        let step = timeout(self.patience, self.coroutine.next(|port| port.gate_call.take())).await;
        step.unwrap_or_else(|_| Step::Done(Err(hung(&self.name))))
    }

    /// Answers its call.
    pub fn resume(&mut self, result: GateResult) {
        self.coroutine.port.lock().gate_result = Some(result);
    }
}

fn hung(gate: &str) -> Failure {
    fault(gate, FailureCode::GateFailed, "hung without giving a verdict")
}

impl Guest {
    /// None outside a message, as in `describe`.
    async fn call_for_gate(&mut self, call: GateCall) -> Option<GateResult> {
        self.gate_settings.as_ref()?;
        self.port.lock().gate_call = Some(call);
        Some(suspend(&self.port, |port| port.gate_result.take()).await)
    }

    /// Clients see the failure, and a gate's own words may quote the text that it held.
    fn undecided(&self, own_words: &str) -> Failure {
        self.log.warn(own_words);
        let cause = self.model_failure.as_ref().map_or("its reason is in the log".into(), Failure::to_string);
        self.fault(FailureCode::GateFailed, &format!("could not decide: {cause}"))
    }

    async fn read_receipts(&mut self, latest: Option<u32>) -> Vec<host::Receipt> {
        let Some(GateResult::Receipts(receipts)) = self.call_for_gate(GateCall::Receipts(latest)).await else {
            return Vec::new();
        };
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
        receipts.into_iter().map(receipt).collect()
    }
}

impl host::Host for Guest {
    async fn settings(&mut self) -> wasmtime::Result<String> {
        Ok(self.gate_settings.clone().unwrap_or_else(|| "{}".into()))
    }

    async fn receipts(&mut self) -> wasmtime::Result<Vec<host::Receipt>> {
        Ok(self.read_receipts(None).await)
    }

    async fn latest_receipts(&mut self, count: u32) -> wasmtime::Result<Vec<host::Receipt>> {
        Ok(self.read_receipts(Some(count)).await)
    }

    async fn call_model(
        &mut self,
        model: Option<String>,
        instructions: String,
        prompt: String,
    ) -> wasmtime::Result<Result<String, String>> {
        let Some(GateResult::Reply(reply)) =
            self.call_for_gate(GateCall::CallModel { model, instructions, prompt }).await
        else {
            return Ok(Err("there is no turn to call a model in".into()));
        };
        self.model_failure = reply.as_ref().err().cloned();
        Ok(reply.map_err(|failure| failure.to_string()))
    }
}
