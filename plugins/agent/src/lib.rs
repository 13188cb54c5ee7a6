//! The default harness: call the model, run the tools that it asks for, and repeat until it asks for none.

use std::time::Duration;

use tidewell_sdk::harness::{Harness, ModelRequest, Result, Turn};

struct Agent;

impl Harness for Agent {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    // The host bounds this loop with the agent's `max_steps`.
    fn run_turn(turn: &Turn) -> Result<()> {
        loop {
            let calls = turn.call_model(&ModelRequest::default())?.message.tool_calls();
            if !calls.is_empty() {
                turn.call_tools(&calls)?;
            }
            let steering = turn.take_steering(Duration::ZERO)?;
            if calls.is_empty() && steering.is_empty() {
                return Ok(());
            }
        }
    }
}

tidewell_sdk::export_harness!(Agent);
