//! Where `tidewell-testkit` takes the place of the world outside: models, commands, chance and crashes. All else in a
//! rehearsed turn is the real thing.

use std::sync::Arc;
use std::time::Duration;

use tidewell_core::*;
use tidewell_sandbox::{ProviderRequest, Sandbox, Step};

/// What makes a host a rehearsal.
pub struct Rehearsal {
    /// Shared between a test's hosts.
    pub sandbox: Arc<Sandbox>,
    /// The world outside.
    pub world: Arc<dyn World>,
}

/// The world outside a rehearsed host.
pub trait World: Send + Sync {
    /// The source of a new turn's random numbers.
    fn seed(&self, turn: &TurnId) -> u64;

    /// Amends a model call before its provider gets it.
    fn model_call(&self, place: ModelCallPlace, request: &mut ProviderRequest);

    /// A tool's outcome, or None to run it. `command` is that of an `exec`.
    fn tool_call(&self, call: &CallId, tool: &str, command: Option<&str>) -> Option<ToolOutcome>;

    /// Hears of each step of a harness that is not a replay, before the host acts on it.
    fn harness_step(&self, step: &Step<HostCall, ()>) -> Cue;
}

/// Tells one model call from the others. A call that is made again after a crash has the same place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelCallPlace {
    pub(crate) turn: TurnId,
    pub(crate) attempt: u32,
    pub(crate) step: u32,
}

/// What a tool that did not really run comes to.
#[derive(Clone, Debug)]
pub struct ToolOutcome {
    /// How it ended.
    pub status: ToolStatus,
    /// What it printed.
    pub output: String,
    /// That of a command which ran to its end.
    pub exit_code: Option<i32>,
    /// How long it takes.
    pub after: Duration,
}

/// What happens to a turn before its next step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cue {
    /// Nothing.
    Go,
    /// It is cancelled.
    Cancel,
    /// All that is not stored is lost, and it is taken up again after this long.
    Crash(Duration),
    /// It ends where it stands.
    Stop,
}

/// Tokio's virtual clock jumps ahead whenever no task can run, unless a blocking one is under way. A commit waits for
/// the store's own thread, so it keeps such a task for as long as this is held.
pub(crate) fn hold_clock() -> std::sync::mpsc::Sender<()> {
    let (held, released) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv());
    held
}
