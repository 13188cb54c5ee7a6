//! The default harness: call the model, run the tools that it asks for, and repeat until it asks for none.

use std::time::Duration;

use tidewell_sdk::Message;
use tidewell_sdk::harness::{Harness, ModelRequest, Result, Turn};

struct Agent;

impl Harness for Agent {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    // The host bounds this loop with the agent's `max_steps`.
    fn run_turn(turn: &Turn) -> Result<()> {
        loop {
            let reply = turn.call_model(&ModelRequest::default())?;
            let calls = reply.message.tool_calls();
            if !calls.is_empty() {
                turn.call_tools(&calls)?;
            }
            if turn.take_steering(Duration::ZERO)?.is_empty() && calls.is_empty() {
                if reply.message.text().trim().is_empty() && !reply.replaced {
                    summarise(turn)?;
                }
                return Ok(());
            }
        }
    }
}

/// Some models fall silent after their last tool call, and whoever asked would get no answer.
fn summarise(turn: &Turn) -> Result<()> {
    let prompt = Message::user("[System: you ended without an answer. Say briefly what you did and what came of it.]");
    turn.call_model(&ModelRequest { messages: vec![prompt], tools: Some(Vec::new()), ..ModelRequest::default() })
        .map(drop)
}

tidewell_sdk::export_harness!(Agent);
