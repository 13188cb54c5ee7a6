//! A tool call whose outcome a test supplies.

use tidewell_core::*;

use super::{FileWork, HostTool, Invocation, Output, ToolContext, exec};
use crate::rehearsal::ToolOutcome;

impl Invocation {
    pub(super) fn rehearsed_outcome(&self, call: &CallId, context: &ToolContext) -> Option<ToolOutcome> {
        let world = context.world.as_ref()?;
        let (tool, command) = match self {
            Self::Exec(arguments) => (HostTool::Exec, Some(arguments.command.as_str())),
            Self::File(FileWork::Read(_)) => (HostTool::ReadFile, None),
            Self::File(FileWork::Write(_)) => (HostTool::WriteFile, None),
            Self::File(FileWork::Edit(_)) => (HostTool::EditFile, None),
            Self::File(FileWork::List(_)) => (HostTool::ListFiles, None),
            Self::File(FileWork::Search(_)) => (HostTool::Search, None),
        };
        world.tool_call(call, tool.name(), command)
    }

    /// A command leaves the receipt that a real one would.
    pub(super) async fn rehearse(
        self,
        ToolOutcome { status, output, exit_code, after }: ToolOutcome,
        context: ToolContext,
        cancelled: impl Future<Output = ()>,
    ) -> Output {
        if tokio::time::timeout(after, cancelled).await.is_ok() {
            return Output { status: ToolStatus::OutcomeUnknown, text: "It was stopped.".into(), effect: None };
        }
        match (self, exit_code) {
            (Self::Exec(exec::Arguments { command, .. }), Some(code)) => {
                let run = CommandRun {
                    command,
                    exit_code,
                    output,
                    sources: context.sources().await,
                    ..CommandRun::default()
                };
                exec::output(status, &format!("exit code {code}"), run)
            }
            _ => Output { status, text: output, effect: None },
        }
    }
}
