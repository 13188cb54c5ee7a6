//! Durable work that must happen even if the process that wanted it dies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

/// How often an operation may be tried without getting anywhere before it is set aside.
pub(crate) const MAX_ATTEMPTS: u32 = 10;

/// The identity of the user's own config, and of having none. Any other config's is its `config_id`, or else its path.
pub const DEFAULT_CONFIG: &str = "default";

/// A piece of durable work: `prepared → leased → completed | failed`, and back to `prepared` for a retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    /// Follows from the work.
    pub id: OperationId,
    /// The session whose work it is.
    pub session: SessionId,
    /// What to do, with all that is needed to do it.
    pub work: Work,
    /// Where it stands.
    pub status: OperationStatus,
    /// When it may be taken.
    pub due: Timestamp,
    /// Who holds its lease.
    pub worker: Option<WorkerId>,
    /// Its latest lease. Each lease in a session has a higher one.
    pub epoch: u64,
    /// Tries that failed or died since it last made progress.
    pub attempts: u32,
    /// How often it was put off, for whatever reason. This sets the next delay.
    pub retries: u32,
    /// Why it was last put off or set aside.
    pub error: Option<String>,
}

/// What an operation does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Work {
    /// Runs a turn until it ends or parks. Its lease is the session's.
    RunTurn { turn: TurnId, message: Queued },
    /// Sends the message that came with a decline. The denial was delivered in the commit that prepared this.
    FollowUp { elicitation: ElicitationId, message: String, settings: Option<Arc<Settings>> },
    /// Lets a turn go on without the answer to its question.
    StopWaiting { elicitation: ElicitationId },
    /// Closes an elicitation at its deadline.
    Expire { elicitation: ElicitationId },
    /// Runs a command in the background. `event` is the `seq` of its call's result.
    Job { event: u64, turn: TurnId, call: CallId, command: String, settings: Option<Arc<Settings>> },
    /// Fires a schedule.
    Fire { number: u64 },
    /// Tells a parent that its child is blocked, or no longer is. `event` is the `seq` of that news in its own log.
    Wake { event: u64, notice: String, settings: Option<Arc<Settings>> },
    /// Sends the first of these events to a webhook, and leaves the rest to another such operation.
    Deliver { webhook: String, events: Vec<u64> },
}

/// Where an operation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum OperationStatus {
    Prepared,
    Leased,
    /// Its session was restored from a backup, and has not been resumed.
    Held,
    Completed,
    Failed,
}

/// The right to work on an operation. Every write made under it is checked against the latest one.
#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    /// The operation.
    pub operation: OperationId,
    /// Which of its leases this is.
    pub epoch: u64,
}

/// A process, and the work that it can do.
#[derive(Clone, Debug)]
pub struct Worker {
    /// Its name in leases.
    pub id: WorkerId,
    /// The identity of its config. It takes work only for sessions made under the same one.
    pub config: String,
    /// Where it runs.
    pub machine: MachineId,
    /// Whether every machine sees the same workspaces.
    pub shares_workspaces: bool,
    /// Its agents, each with the name of its model.
    pub agents: BTreeMap<String, String>,
    /// False once it is shutting down.
    pub takes_work: bool,
    /// How long a child may wait for an answer before its parent is told.
    pub child_block_grace: Duration,
    /// Its webhooks, each with the types of event that it is sent.
    pub webhooks: BTreeMap<String, Vec<Topic>>,
}

impl Worker {
    /// One that can do no work.
    pub fn bystander(id: WorkerId, machine: MachineId) -> Self {
        let (config, agents, webhooks, child_block_grace) = Default::default();
        Self { id, config, machine, shares_workspaces: false, agents, takes_work: false, child_block_grace, webhooks }
    }

    /// Whether it can work in a workspace that is on this machine.
    pub fn reaches(&self, machine: Option<&MachineId>) -> bool {
        self.shares_workspaces || machine.is_none_or(|machine| *machine == self.machine)
    }

    /// The model that a session of this config and agent would run on here, or why it cannot run here.
    pub fn model_for(&self, config: &str, agent: &str) -> Result<&str, String> {
        if config != self.config {
            let usual = if config == DEFAULT_CONFIG { "leave out --config" } else { "name it with --config" };
            return Err(format!(
                "the session was made under another config, {config}. To go on, {usual}. If this is that config in a new place, put config_id = {config:?} under [server]."
            ));
        }
        let missing = || format!("the session's agent `{agent}` is not in the config. Add [agents.{agent}] again.");
        self.agents.get(agent).map(String::as_str).ok_or_else(missing)
    }
}

impl Work {
    pub(crate) fn id(&self, session: &SessionId) -> OperationId {
        match self {
            Self::RunTurn { turn, .. } => format!("run:{turn}"),
            Self::FollowUp { elicitation, .. } => format!("follow-up:{elicitation}"),
            Self::StopWaiting { elicitation } => format!("stop-waiting:{elicitation}"),
            Self::Expire { elicitation } => format!("expire:{elicitation}"),
            Self::Job { event, .. } => format!("job:{session}_{event}"),
            Self::Fire { number } => format!("fire:{session}_{number}"),
            Self::Deliver { webhook, events } => format!("webhook-{webhook}:{session}_{}", events[0]),
            Self::Wake { event, .. } => return session.wake(*event),
        }
        .into()
    }

    /// Whether it runs tools, and so must be done where its session's workspace is.
    pub fn runs_tools(&self) -> bool {
        matches!(self, Self::RunTurn { .. } | Self::Job { .. })
    }

    /// Whether it stays listed once done. Turns, firings and deliveries are many, and the log tells of them.
    pub fn is_kept(&self) -> bool {
        !matches!(self, Self::RunTurn { .. } | Self::Fire { .. } | Self::Deliver { .. })
    }
}

impl Operation {
    /// Its latest lease.
    pub fn lease(&self) -> Lease {
        Lease { operation: self.id.clone(), epoch: self.epoch }
    }

    /// From 1 s, doubling to 256 s. Up to a quarter more, by id, spreads out operations that failed together.
    pub(crate) fn retry_delay(&self) -> Duration {
        let jitter = Fingerprint::of(&(&self.id, self.retries)).0.unsigned_abs() % 250;
        Duration::from_millis((1000 + jitter) << self.retries.min(8))
    }
}
