//! What gates are shown, and what they decide.

use serde::{Deserialize, Serialize};

use crate::{CallId, TurnId};

/// The host's own record of something that one of its tools did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The turn that made the call.
    pub turn: TurnId,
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
    Ran { command: String, exit_code: Option<i32>, output: String },
}

/// What a gate did with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    /// It went through unchanged.
    Released,
    /// Other text went in its place.
    Replaced,
}

/// A claim that a gate took out, described without repeating it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// What sort of claim.
    pub kind: String,
    /// Why it went.
    pub reason: String,
}

/// One gate's decision on one message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
