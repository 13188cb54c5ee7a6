//! The default harness: call the model, run the tools that it asks for, and repeat until it asks for none.

mod compaction;

use std::time::Duration;

use compaction::Compactor;
use tidewell_sdk::Message;
use tidewell_sdk::harness::{Harness, ModelRequest, Result, Turn};

struct Agent;

impl Harness for Agent {
    const SETTINGS_SCHEMA: Option<&str> = Some(r#"{"type": "object", "additionalProperties": false}"#);

    // The host bounds this loop with the agent's `max_steps`.
    fn run_turn(turn: &Turn) -> Result<()> {
        let (mut compactor, request) =
            (Compactor::new(turn), ModelRequest { instructions: instructions(turn), ..Default::default() });
        loop {
            let reply = compactor.call_model(&request)?;
            let calls = reply.message.tool_calls();
            if !calls.is_empty() {
                turn.call_tools(&calls)?;
            }
            if turn.take_steering(Duration::ZERO)?.is_empty() && calls.is_empty() {
                // Some models fall silent after their last tool call, and whoever asked would get no answer.
                if reply.message.text().trim().is_empty() && !reply.replaced {
                    let prompt = "[System: you ended without an answer. Say briefly what you did and what came of it.]";
                    compactor.call_model(&ModelRequest {
                        messages: vec![Message::user(prompt)],
                        tools: Some(Vec::new()),
                        ..request
                    })?;
                }
                return Ok(());
            }
        }
    }
}

fn instructions(turn: &Turn) -> Option<String> {
    let notes = format!("The workspace's AGENTS.md says how to work in it:\n\n{}", turn.agents_md.as_ref()?);
    Some(if turn.instructions.is_empty() { notes } else { format!("{}\n\n{notes}", turn.instructions) })
}

tidewell_sdk::export_harness!(Agent);
