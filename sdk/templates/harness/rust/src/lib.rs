//! A tool loop that notices when the model goes round in circles.
//!
//! Write it as plain blocking code: the host carries a turn across approvals and restarts.

use std::time::Duration;

use serde::Deserialize;
use tidewell_sdk::harness::{Harness, ModelRequest, Result, Turn};

#[derive(Deserialize)]
struct Settings {
    /// How often in a row the model may make the same calls.
    max_repeats: Option<u32>,
}

struct Plugin;

impl Harness for Plugin {
    const SETTINGS_SCHEMA: Option<&str> = Some(
        r#"{"additionalProperties": false, "properties": {"max_repeats": {"type": "integer", "minimum": 1}}}"#,
    );

    fn run_turn(turn: &Turn) -> Result<()> {
        let max_repeats = turn.settings::<Settings>()?.max_repeats.unwrap_or(3);
        let (mut last, mut repeats) = (Vec::new(), 0);
        loop {
            let calls = turn
                .call_model(&ModelRequest::default())?
                .message
                .tool_calls();
            let work: Vec<_> = calls
                .iter()
                .map(|call| (call.name.clone(), call.arguments.clone()))
                .collect();
            repeats = if work == last { repeats + 1 } else { 1 };
            last = work;
            if let Some(call) = calls.first() {
                if repeats > max_repeats {
                    turn.emit(&format!(
                        "I stopped, because I kept calling {} in the same way.",
                        call.name
                    ));
                    return Ok(());
                }
                turn.call_tools(&calls)?;
            }
            if turn.take_steering(Duration::ZERO)?.is_empty() && calls.is_empty() {
                return Ok(());
            }
        }
    }
}

tidewell_sdk::export_harness!(Plugin);
