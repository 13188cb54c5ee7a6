//! `exec`: a shell line, confined by the operating system.
//!
//! The host starts its own program again as a helper, which confines the command and watches over it. The helper's
//! standard input is a lifeline: when that closes, for a cancel, a timeout or the host's death, all its processes die.

mod capture;
#[cfg(target_os = "linux")]
mod confine;
#[cfg(target_os = "linux")]
mod helper;
mod plan;

use std::io;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use capture::Capture;
use plan::Plan;
use serde::Deserialize;
use tidewell_core::{CommandRun, Effect, ToolStatus};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::survey::file_time_now;
use super::workspace::Workspace;
use super::{Output, ToolContext};

const HELPER_FLAG: &str = "--tidewell-exec-helper";
/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128_000;

static HAS_HELPER: AtomicBool = AtomicBool::new(false);

#[derive(Deserialize)]
pub(crate) struct Arguments {
    pub(super) command: String,
    pub(super) background: Option<bool>,
}

/// Call this first in `main`, before any thread is started. If the process was started as the helper of an `exec`
/// call, it does that job and never returns. A program that does not call it cannot run `exec`.
pub fn run_exec_helper_if_asked() {
    #[cfg(target_os = "linux")]
    {
        if std::env::args_os().nth(1).is_some_and(|first| first == HELPER_FLAG) {
            helper::main();
        }
        HAS_HELPER.store(true, Ordering::Relaxed);
    }
}

pub(super) async fn run(
    Arguments { command, .. }: Arguments,
    context: ToolContext,
    cancelled: impl Future<Output = ()>,
) -> Output {
    if !HAS_HELPER.load(Ordering::Relaxed) {
        return Output::error("exec needs Linux, and a host program that calls `run_exec_helper_if_asked`.".into());
    }
    if command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
        return Output::error(format!(
            "A command has at most {MAX_COMMAND_BYTES} bytes, and no NUL. Write a script to a file, and run that."
        ));
    }
    let (timeout, started, surveyor) = (context.exec.timeout, file_time_now(), context.clone());
    let prepare = move || {
        let workspace = Workspace::open(&context.workspace, &context.protected).map_err(io::Error::other)?;
        Plan::new(command, workspace.root, &context)
    };
    let run = async { supervise(tokio::task::spawn_blocking(prepare).await??, timeout, cancelled).await };
    let mut output = run.await.unwrap_or_else(|error| Output::error(format!("The command did not run: {error}")));
    if let Some(Effect::Ran(run)) = &mut output.effect {
        surveyor.note_changes(run, started).await;
    }
    output
}

async fn supervise(plan: Plan, timeout: Duration, cancelled: impl Future<Output = ()>) -> io::Result<Output> {
    // This name still leads to the running program after an upgrade has replaced its file.
    let mut helper = Command::new("/proc/self/exe");
    helper.arg(HELPER_FLAG).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut helper = helper.spawn()?;
    let pipes = (helper.stdin.take(), helper.stdout.take(), helper.stderr.take());
    let (Some(mut lifeline), Some(mut output), Some(mut complaints)) = pipes else {
        unreachable!("all three are piped")
    };
    lifeline.write_all(format!("{}\n", serde_json::to_string(&plan)?).as_bytes()).await?;

    let mut capture = Capture::default();
    let cut_short = tokio::select! {
        () = capture.read_all(&mut output) => None,
        () = tokio::time::sleep(timeout) => Some((ToolStatus::Error, format!("stopped at its time limit of {timeout:?}"))),
        () = cancelled => Some((ToolStatus::OutcomeUnknown, "stopped part of the way, so its outcome is unknown".into())),
    };
    // The helper holds the output open until every process is gone.
    drop(lifeline);
    capture.read_all(&mut output).await;
    let mut complaint = String::new();
    let _ = complaints.read_to_string(&mut complaint).await;
    if !complaint.is_empty() {
        return Err(io::Error::other(complaint.trim().to_owned()));
    }
    let exit_code = helper.wait().await.ok().and_then(|status| status.code()).filter(|_| cut_short.is_none());

    let (status, ending) = cut_short.unwrap_or_else(|| match exit_code {
        Some(code) => (if code == 0 { ToolStatus::Ok } else { ToolStatus::Error }, format!("exit code {code}")),
        None => (ToolStatus::OutcomeUnknown, "killed from outside, so its outcome is unknown".into()),
    });
    let run = CommandRun { command: plan.command, exit_code, output: capture.into_text(), ..CommandRun::default() };
    Ok(self::output(status, &ending, run))
}

pub(super) fn output(status: ToolStatus, ending: &str, run: CommandRun) -> Output {
    let gap = if run.output.is_empty() || run.output.ends_with('\n') { "" } else { "\n" };
    Output { status, text: format!("{}{gap}[{ending}]", run.output), effect: Some(Effect::Ran(run)) }
}
