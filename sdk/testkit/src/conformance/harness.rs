use std::time::Duration;

use serde_json::json;
use tidewell_core::ToolStatus;

use super::{Checks, as_expected, play_each, spread};
use crate::expect::diff;
use crate::script::Disturbance;
use crate::stage::Stage;
use crate::{ModelError, Played, Reply, Status};

const MOST_PLACES: usize = 200;
const SEEDS: u64 = 6;
const DOWNTIME: Duration = Duration::from_mins(5);

pub(super) async fn check(stage: &Stage<'_>, clean: &Played, checks: &mut Checks) {
    let trace = &clean.trace;
    let steps =
        spread(trace.steps.len(), MOST_PLACES).map(|step| (step, format!("step {} ({})", step + 1, trace.steps[step])));

    let cancels =
        steps.clone().map(|(step, place)| (format!("With a cancel before {place}"), Disturbance::Cancel { step }));
    checks.add("cancel", "", play_each(stage, cancels, |played, _| stops_when_cancelled(played, clean))).await;

    // Where the script goes by the clock, a crash rightly changes what happens.
    let is_timed =
        stage.scenario.cancel_after.is_some() || clean.all("message.accepted").len() > stage.scenario.input.len();
    let crashes = steps.map(|(step, place)| {
        (
            format!("With a crash before {place}, and five minutes of downtime"),
            Disturbance::Crash { step, downtime: DOWNTIME },
        )
    });
    let carries_on = |played: &Played, _: &_| {
        if is_timed {
            survives(played, clean)
        } else {
            as_expected(stage, played).and_then(|()| has_same_calls(played, clean))
        }
    };
    checks.add("crash", "", play_each(stage, crashes, carries_on)).await;

    let seeds =
        (1..=SEEDS).map(|seed| ("With other random numbers and hash map order".into(), Disturbance::Seed(seed)));
    checks.add("replay", "", play_each(stage, seeds, |played, _| as_expected(stage, played))).await;

    let replies = [
        ("is unavailable", Reply::error(ModelError::Unavailable)),
        ("finds the context too long", Reply::error(ModelError::ContextLength)),
        ("says nothing", Reply::default()),
        ("calls a tool that does not exist", Reply::call("no_such_tool", json!({}))),
        ("gives arguments that are not JSON", Reply::call("read_file", json!("{\"path\": "))),
    ];
    let faults = spread(trace.model_calls.len(), MOST_PLACES / replies.len()).flat_map(|call| {
        replies.clone().map(|(what, reply)| {
            (format!("When, at call {}, the model {what}", call + 1), Disturbance::Model { call, reply })
        })
    });
    let copes = |played: &Played, fault: &_| survives(played, clean).and_then(|()| owns_up(played, fault, clean));
    checks.add("model errors", "it calls no model", play_each(stage, faults, copes)).await;

    let statuses = [ToolStatus::Error, ToolStatus::Denied, ToolStatus::OutcomeUnknown];
    let faults = spread(trace.tool_calls.len(), MOST_PLACES / statuses.len()).flat_map(|call| {
        let place = format!("tool call {} ({})", call + 1, trace.tool_calls[call]);
        statuses.map(|status| {
            (format!("When {place} has the status {}", json!(status)), Disturbance::Tool { call, status })
        })
    });
    checks.add("tool errors", "it calls no tool", play_each(stage, faults, |played, _| survives(played, clean))).await;
}

fn is_breakdown(code: &str) -> bool {
    code.starts_with("plugin_") || ["turn_idle", "replay_diverged", "operation_failed"].contains(&code)
}

/// It may fail the turn, but not trap, hang or loop, unless the scenario is about just that.
fn survives(played: &Played, clean: &Played) -> Result<(), String> {
    let mut errors = played.all("turn.failed").into_iter().map(|event| &event["error"]);
    let is_new_breakdown = |code: &str| is_breakdown(code) && clean.error() != Some(code);
    match errors.find(|error| error["code"].as_str().is_some_and(is_new_breakdown)) {
        Some(error) => {
            Err(format!("It should cope, or return an error, but {}", error["message"].as_str().unwrap_or_default()))
        }
        None if played.trace.is_runaway => Err("It went on without end. Bound its retries.".into()),
        None => Ok(()),
    }
}

fn stops_when_cancelled(played: &Played, clean: &Played) -> Result<(), String> {
    match &played.trace.ending {
        None => {
            Err("The host had to stop it. Return when a call fails with `cancelled`, or when `cancelled` is true."
                .into())
        }
        Some(Err(failure))
            if is_breakdown(&failure.code.to_string()) && clean.error() != Some(&failure.code.to_string()) =>
        {
            Err(format!("It should return, but {}", failure.message))
        }
        Some(_) => Ok(()),
    }
}

fn has_same_calls(played: &Played, clean: &Played) -> Result<(), String> {
    let calls = |run: &Played| {
        let mut calls: Vec<_> =
            run.all("tool.completed").iter().map(|it| format!("{} {}", it["name"], it["status"])).collect();
        // Commands that run side by side may finish in any order.
        calls.sort();
        calls.join("\n")
    };
    let (expected, actual) = (calls(clean), calls(played));
    if expected == actual { Ok(()) } else { Err(diff("Its tool calls differ", &expected, &actual)) }
}

/// A turn that completes with nothing to say, after its model failed, hides the failure from everyone.
fn owns_up(played: &Played, fault: &Disturbance, clean: &Played) -> Result<(), String> {
    let is_last_and_failed = matches!(fault, Disturbance::Model { call, reply } if reply.error.is_some() && call + 1 == played.model_calls().len());
    if is_last_and_failed
        && played.status() == Status::Completed
        && played.answer().is_empty()
        && !clean.answer().is_empty()
    {
        return Err(
            "The turn completed with no answer, so the error was lost. Return it, or say what went wrong.".into()
        );
    }
    Ok(())
}
