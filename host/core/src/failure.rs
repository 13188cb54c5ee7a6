//! Why a turn failed, and why a command was refused. `docs/errors.md` gives each code's remedy.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The stable name of a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum FailureCode {
    BudgetExceeded,
    Cancelled,
    CapabilityDenied,
    ContextLength,
    GateFailed,
    HarnessFailed,
    InvalidHostCall,
    ModelAuth,
    ModelFailed,
    ModelInvalidRequest,
    ModelInvalidResponse,
    ModelQuotaExhausted,
    ModelRateLimited,
    ModelStalled,
    ModelTimeout,
    ModelUnavailable,
    OperationFailed,
    OriginDenied,
    PluginComputeLimit,
    PluginLogLimit,
    PluginMemoryLimit,
    PluginOutputLimit,
    PluginPanicked,
    PluginTrapped,
    PluginUnavailable,
    ReplayDiverged,
    StepLimit,
    TurnIdle,
    TurnTimeLimit,
}

/// Why a turn, or a call within one, failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[error("{message} ({code})")]
pub struct Failure {
    /// The cause, for programs.
    pub code: FailureCode,
    /// The cause and the remedy, for people.
    pub message: String,
}

impl Failure {
    /// Plugins write much of `message`, so it is cut to a size that suits an event.
    pub fn new(code: FailureCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(4096));
        Self { code, message }
    }
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    /// The thing named does not exist.
    #[error("{0} does not exist")]
    NotFound(String),
    /// It clashes with what has already happened.
    #[error("{0}")]
    Conflict(String),
    /// It is well formed, but its content cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// It is past a stated limit on how much may wait.
    #[error("{0}")]
    Full(String),
    /// The sender no longer holds the lease that it needs.
    #[error("the lease has passed to another worker")]
    LeaseLost,
}

impl Rejection {
    /// For a user who is not among an agent's `users`.
    pub fn barred_from(agent: &str) -> Self {
        Self::Invalid(format!("you are not among the users of agent {agent:?}. Choose another."))
    }
}
