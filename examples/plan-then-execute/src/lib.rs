//! One model plans, a person approves, and the agent's own model carries the plan out a step at a time.
//!
//! The steps that are left are the session's state, so after a failure or a cancel, "continue" goes on from there.

use tidewell_sdk::harness::{Failure, Form, FormAnswer, Harness, ModelRequest, Result, Turn};
use tidewell_sdk::{Capability, Message};

const STEPS_LEFT: &str = "steps";

struct PlanThenExecute;

impl Harness for PlanThenExecute {
    fn capabilities() -> Vec<Capability> {
        vec![Capability::Models]
    }

    fn run_turn(turn: &Turn) -> Result<()> {
        let steps = match turn.get_state(STEPS_LEFT) {
            Some(left) if turn.input.text().trim().eq_ignore_ascii_case("continue") => serde_json::from_str(&left)?,
            _ => plan(turn)?,
        };
        for (done, step) in steps.iter().enumerate() {
            turn.set_state(STEPS_LEFT, Some(&serde_json::to_string(&steps[done..])?))?;
            execute(turn, step)?;
        }
        turn.set_state(STEPS_LEFT, None)
    }
}

/// No steps if the person does not approve.
fn plan(turn: &Turn) -> Result<Vec<String>> {
    let prompt =
        format!("Split this task into a few steps, one a line, and write nothing else:\n{}", turn.input.text());
    // The agent's own model is the first, and those that the operator granted follow.
    let planner = turn.models.last().cloned();
    let plan = turn.call_model(&ModelRequest { model: planner, ..ModelRequest::aside(prompt) })?.message.text();
    let steps: Vec<String> = plan.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect();
    if steps.is_empty() {
        return Err(Failure::new("the planning model gave no steps"));
    }
    let form = Form { message: format!("Carry out this plan?\n{}", steps.join("\n")), schema: None, timeout_ms: None };
    if let FormAnswer::Accepted(_) = turn.elicit(&form)? {
        return Ok(steps);
    }
    turn.emit("The plan was not approved, so I did nothing.");
    Ok(Vec::new())
}

fn execute(turn: &Turn, step: &str) -> Result<()> {
    let request =
        ModelRequest { messages: vec![Message::user(format!("Do only this step: {step}"))], ..Default::default() };
    loop {
        let calls = turn.call_model(&request)?.message.tool_calls();
        if calls.is_empty() {
            return Ok(());
        }
        turn.call_tools(&calls)?;
    }
}

tidewell_sdk::export_harness!(PlanThenExecute);
