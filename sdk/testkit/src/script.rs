//! Plays a scenario's part as the world outside, with at most one disturbance.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tidewell_core::{CallId, Failure, HostCall, ToolStatus, TurnId};
use tidewell_runtime::rehearsal::{Cue, ModelCallPlace, ToolOutcome, World};
use tidewell_sandbox::{ProviderRequest, Recorded, Step};

use crate::{ModelCall, ModelError, Reply, Scenario};

pub(crate) const KEY: &str = "test-key";
/// Virtual time stands still while a harness loops without waiting, so these bound it.
const MAX_STEPS: usize = 20_000;
const MAX_STEPS_AFTER_CANCEL: usize = 200;

/// How one run differs from the scenario as it was written. Steps and calls count from 0.
#[derive(Clone, Debug, Default)]
pub(crate) enum Disturbance {
    #[default]
    None,
    Seed(u64),
    Cancel {
        step: usize,
    },
    Crash {
        step: usize,
        downtime: Duration,
    },
    /// This reply comes before the call's own.
    Model {
        call: usize,
        reply: Reply,
    },
    Tool {
        call: usize,
        status: ToolStatus,
    },
}

/// What the world saw of a run.
#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) model_calls: Vec<ModelCall>,
    /// For each request of a provider, the model call that it was for.
    pub(crate) requests: Vec<usize>,
    pub(crate) tool_calls: Vec<String>,
    /// What the harness did, a line a step.
    pub(crate) steps: Vec<String>,
    /// How the harness last ended, if that was after its last call.
    pub(crate) ending: Option<Result<(), Failure>>,
    /// How the run departed from the script.
    pub(crate) complaints: Vec<String>,
    pub(crate) is_runaway: bool,
    pub(crate) used_tools: Vec<usize>,
    /// A crash repeats calls, which must get what they got before.
    places: HashMap<ModelCallPlace, usize>,
    outcomes: HashMap<CallId, Option<ToolOutcome>>,
}

#[derive(Clone)]
pub(crate) struct Script {
    pub(crate) scenario: Arc<Scenario>,
    /// Whether the plugin under test answers model calls.
    pub(crate) has_own_provider: bool,
    pub(crate) run: Arc<Mutex<(Disturbance, Trace)>>,
}

impl Script {
    fn reply(&self, number: usize, disturbance: &Disturbance, trace: &mut Trace) -> Reply {
        let scripted = match *disturbance {
            Disturbance::Model { call, ref reply } if call == number => return reply.clone(),
            Disturbance::Model { call, .. } if call < number => number - 1,
            _ => number,
        };
        let Some(reply) = self.scenario.model.get(scripted) else {
            trace.complaints.push(format!("Model call {} has no reply. Add one under [[model]].", number + 1));
            let is_off_script = matches!(disturbance, Disturbance::Model { .. } | Disturbance::Tool { .. });
            return if is_off_script { Reply::text("Done.") } else { Reply::error(ModelError::InvalidRequest) };
        };
        let (call, what) = (&trace.model_calls[number], format!("Model call {}", number + 1));
        if let Some(name) = reply.name.as_ref().filter(|name| **name != call.model) {
            trace.complaints.push(format!("{what} should be to `{name}`, but is to `{}`.", call.model));
        }
        trace.complaints.extend(unseen(&what, &reply.sees, &call.text()));
        reply.clone()
    }

    fn respond(&self, request: http::Request<Bytes>) -> Option<http::Response<Recorded>> {
        let trace = &mut self.run.lock().1;
        trace.requests.push(trace.model_calls.len() - 1);
        let what = format!("Request {}", trace.requests.len());
        let Some(response) = self.scenario.http.get(trace.requests.len() - 1) else {
            trace.complaints.push(format!("{what} has no response. Add one under [[http]]."));
            return None;
        };
        let mut text = format!("{} {}\n", request.method(), request.uri().path_and_query()?);
        for (name, value) in request.headers() {
            text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        text += &format!("\n{}", String::from_utf8_lossy(request.body()));
        trace.complaints.extend(unseen(&what, &response.sees, &text));
        response.response()
    }

    fn outcome(&self, tool: &str, command: Option<&str>, trace: &mut Trace) -> Option<ToolOutcome> {
        let mut fitting = self.scenario.tools.iter().enumerate().filter(|(_, it)| {
            it.name == tool && it.command.as_ref().is_none_or(|part| command.is_some_and(|line| line.contains(part)))
        });
        let found = fitting.clone().find(|(at, _)| !trace.used_tools.contains(at)).or(fitting.next_back());
        let Some((at, result)) = found else {
            // A test runs no real command: scenarios are shared, and their results must not depend on the machine.
            trace.complaints.push(format!("The command {:?} has no result. Add one under [[tools]].", command?));
            return Some(failed(ToolStatus::Error));
        };
        trace.used_tools.push(at);
        let status = result.status.unwrap_or(if result.exit_code == 0 { ToolStatus::Ok } else { ToolStatus::Error });
        let exit_code = matches!(status, ToolStatus::Ok | ToolStatus::Error).then_some(result.exit_code);
        Some(ToolOutcome { status, output: result.output.clone(), exit_code, after: result.after })
    }
}

impl World for Script {
    fn seed(&self, turn: &TurnId) -> u64 {
        let base = if let Disturbance::Seed(seed) = self.run.lock().0 { seed << 32 } else { 0 };
        base + turn.seq().unwrap_or(0)
    }

    fn model_call(&self, place: ModelCallPlace, request: &mut ProviderRequest) {
        let (disturbance, trace) = &mut *self.run.lock();
        let next = trace.places.len();
        let number = *trace.places.entry(place).or_insert(next);
        let call = ModelCall {
            model: request.name.into(),
            instructions: request.instructions.into(),
            messages: request.messages.concat(),
            tools: request.tools.concat(),
            options: request.options.clone(),
        };
        match trace.model_calls.get_mut(number) {
            Some(earlier) => *earlier = call,
            None => trace.model_calls.push(call),
        }
        if let Some(egress) = request.egress.as_mut().filter(|_| self.has_own_provider) {
            let script = self.clone();
            egress.key = Some(KEY.into());
            egress.recording = Some(Arc::new(move |request| script.respond(request)));
        } else {
            let Reply { text, reasoning, tool_calls, usage, error, after, .. } = self.reply(number, disturbance, trace);
            let reply = json!({
                "text": text, "reasoning": reasoning, "tool_calls": tool_calls, "usage": usage, "error": error,
                "after_ms": after.as_millis() as u64,
            });
            request.options = json!({ "replies": [reply] }).to_string();
        }
    }

    fn tool_call(&self, call: &CallId, tool: &str, command: Option<&str>) -> Option<ToolOutcome> {
        let (disturbance, trace) = &mut *self.run.lock();
        if let Some(outcome) = trace.outcomes.get(call) {
            return outcome.clone();
        }
        let outcome = match *disturbance {
            Disturbance::Tool { call, status } if call == trace.tool_calls.len() => Some(failed(status)),
            _ => self.outcome(tool, command, trace),
        };
        trace.tool_calls.push(tool.into());
        trace.outcomes.insert(call.clone(), outcome.clone());
        outcome
    }

    fn harness_step(&self, step: &Step<HostCall, ()>) -> Cue {
        let (disturbance, trace) = &mut *self.run.lock();
        let number = trace.steps.len();
        let (line, ending) = match step {
            Step::Call(call) => (call.to_string(), None),
            Step::Done(result) => ("the end of the turn".into(), Some(result.clone())),
        };
        trace.steps.push(line);
        trace.ending = ending;
        match *disturbance {
            Disturbance::Cancel { step } if number == step => Cue::Cancel,
            Disturbance::Cancel { step } if number > step + MAX_STEPS_AFTER_CANCEL => Cue::Stop,
            Disturbance::Crash { step, downtime } if number == step => Cue::Crash(downtime),
            _ if number >= MAX_STEPS => {
                trace.complaints.push(format!("The harness was stopped after {MAX_STEPS} steps. Mend its loop."));
                trace.is_runaway = true;
                Cue::Stop
            }
            _ => Cue::Go,
        }
    }
}

fn failed(status: ToolStatus) -> ToolOutcome {
    ToolOutcome { status, output: "It did not succeed.".into(), exit_code: None, after: Duration::ZERO }
}

fn unseen(what: &str, wanted: &[String], text: &str) -> Option<String> {
    let lacking = wanted.iter().find(|part| !text.contains(*part))?;
    let (head, tail) =
        (&text[..text.floor_char_boundary(600)], &text[text.ceil_char_boundary(text.len().saturating_sub(600))..]);
    let shown = if text.len() > 1200 { format!("{head}\n…\n{tail}") } else { text.into() };
    Some(format!("{what} should hold {lacking:?}, but is:\n  {}", shown.trim().replace('\n', "\n  ")))
}
