//! What gates are shown, and what they decide.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CallId, Failure, Fingerprint, TurnId};

/// The host's own record of something that one of its tools did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The turn that made the call.
    pub turn: TurnId,
    /// Which attempt of that turn. None for a job, which outlives it.
    pub attempt: Option<u32>,
    /// The call.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// What it did.
    pub effect: Effect,
}

/// What a tool did. Paths are relative to the workspace, with symbolic links resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Effect {
    Read(String),
    Wrote(String),
    Ran(CommandRun),
    /// A tool of an MCP server, whose arguments stand in the place of a command.
    Called(CommandRun),
}

/// What a command did. `wit/gate.wit` describes the fields that gates see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs)]
pub struct CommandRun {
    pub command: String,
    pub exit_code: Option<i32>,
    pub output: String,
    pub wrote: Vec<String>,
    pub untracked: Vec<String>,
    /// As stored, it is set only if the sources changed under the command while it ran.
    pub stale: bool,
    /// Of the workspace's sources when it ended.
    pub sources: Option<Fingerprint>,
    /// Whether any of them changed while it ran.
    pub changed_sources: bool,
}

/// What a gate asks of the host. `wit/gate.wit` describes each case.
#[derive(Debug)]
#[expect(missing_docs)]
pub enum GateCall {
    /// Only the latest, if a number is given.
    Receipts(Option<u32>),
    CallModel {
        model: Option<String>,
        instructions: String,
        prompt: String,
    },
}

/// What comes of a [`GateCall`].
#[derive(Debug)]
pub enum GateResult {
    /// Each with whether it is of this turn.
    Receipts(Vec<(Receipt, bool)>),
    /// The model's text.
    Reply(Result<String, Failure>),
}

/// What a caller requires of a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requirements {
    /// Files that must exist in the workspace.
    pub files: Vec<String>,
    /// A command that must pass.
    pub command: Option<String>,
}

/// One requirement, and whether it is met.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs)]
pub struct Requirement {
    pub what: Required,
    pub met: bool,
}

/// A file that must exist, or a command that must pass.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Required {
    File(String),
    Command(String),
}

impl Effect {
    /// What a command or a server's tool did.
    pub fn run_mut(&mut self) -> Option<&mut CommandRun> {
        if let Self::Ran(run) | Self::Called(run) = self { Some(run) } else { None }
    }
}

impl Required {
    /// What to say if it is not met.
    pub fn failure(&self) -> String {
        match self {
            Self::File(path) => format!("the required file `{path}` does not exist"),
            Self::Command(command) => format!("the required command `{command}` does not pass"),
        }
    }
}

/// Why a final message should not stand.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    /// The model should be sent back, with this feedback.
    Repair(String),
    /// A stronger model should take over.
    Escalate,
}

/// What a gate did with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    /// It went through unchanged.
    Released,
    /// Other text went in its place.
    Replaced,
    /// It went through, although a requirement is not met.
    Unmet,
    /// It was dropped, and the model was sent back to work.
    SentBack,
    /// It was dropped, and a stronger model took over.
    Escalated,
}

/// A claim that a gate took out, described without repeating it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Removal {
    /// What sort of claim.
    pub kind: String,
    /// Why it went.
    pub reason: String,
}

/// One gate's decision on one message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GateDecision {
    /// The gate's name.
    pub gate: String,
    /// What it did.
    pub status: GateStatus,
    /// The claims that it took out.
    pub removed: Vec<Removal>,
    /// The calls whose receipts support the claims that stayed.
    pub evidence: Vec<CallId>,
}
