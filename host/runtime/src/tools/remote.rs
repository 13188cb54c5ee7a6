//! A call to a tool of an MCP server.

use std::sync::Arc;

use serde_json::{Map, Value};
use tidewell_core::{CommandRun, Effect, ToolStatus};

use super::survey::file_time_now;
use super::{OUTPUT_BYTES, Output, ToolContext};
use crate::mcp::{Caller, Fault, Pool, Server};

/// Of the arguments, in a receipt.
const KEPT_BYTES: usize = 4096;

pub(crate) struct Remote {
    pub(crate) server: Arc<Server>,
    pub(crate) arguments: Map<String, Value>,
}

impl Remote {
    pub(crate) async fn run(
        self,
        pool: Arc<Pool>,
        caller: Caller,
        context: ToolContext,
        cancelled: impl Future<Output = ()>,
    ) -> Output {
        let (started, server) = (file_time_now(), &self.server.name);
        let command = caller.call.arguments[..caller.call.arguments.floor_char_boundary(KEPT_BYTES)].to_owned();
        let result = pool.call(&self.server, &context.session, caller, self.arguments, cancelled).await;
        let (status, exit_code, mut text) = match result {
            Ok((text, false)) => (ToolStatus::Ok, Some(0), text),
            Ok((text, true)) => (ToolStatus::Error, Some(1), text),
            Err(Fault::Refused(why)) => (ToolStatus::Error, None, format!("The MCP server `{server}` {why}")),
            Err(Fault::Broke(why)) => {
                let advice = "The next call starts it again. Check what this one did before you repeat it.";
                (ToolStatus::Error, None, format!("The MCP server `{server}` {why}. {advice}"))
            }
            Err(Fault::Cancelled) => {
                (ToolStatus::OutcomeUnknown, None, "The call was stopped, so its outcome is unknown.".into())
            }
        };
        if text.len() > OUTPUT_BYTES {
            text =
                format!("{}\n[Cut short, from {} bytes.]", &text[..text.floor_char_boundary(OUTPUT_BYTES)], text.len());
        }
        // A server may work in the workspace too.
        let mut run = CommandRun { command, exit_code, output: text.clone(), ..CommandRun::default() };
        context.note_changes(&mut run, started).await;
        Output { status, text, effect: Some(Effect::Called(run)) }
    }
}
