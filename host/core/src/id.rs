//! Ids. Those that the host makes within a session spell out the session and the event that began them, so they need
//! no randomness, and an id alone leads to its row.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(transparent)]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The id as clients see it.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id.into())
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

ids! {
    /// Names a session. Later sessions sort later.
    SessionId,
    /// Names a turn.
    TurnId,
    /// Names a message within its session. A client may choose it, to make sending safe to repeat.
    MessageId,
    /// Names a tool call within its session.
    CallId,
    /// Names an elicitation.
    ElicitationId,
    /// Names an operation. It follows from the work, so preparing the same work twice is harmless.
    OperationId,
    /// Names one run of one process.
    WorkerId,
    /// Names a data directory, and so the disk that local workspaces are on.
    MachineId,
    /// Names a person, or a program that has tokens of its own.
    UserId,
}

impl UserId {
    /// Whoever runs the host: the command line, `TIDEWELL_TOKEN` and the first token.
    pub fn operator() -> Self {
        "operator".into()
    }
}

const FOLLOW_UP: &str = "interactive-deny:";

impl SessionId {
    /// The id for a new session, from a unique and time-ordered `suffix`.
    pub fn new(suffix: &str) -> Self {
        [Self::PREFIX, suffix].concat().into()
    }

    /// The id of a schedule's ledger. It sorts before [`FIRST`](Self::FIRST), which keeps it out of listings.
    pub fn ledger(config: &str, schedule: &str) -> Self {
        Self::new(&format!("00{:016x}", crate::Fingerprint::of(&(config, schedule)).0))
    }

    /// What every one begins with.
    pub const PREFIX: &str = "ses_";

    /// No ordinary session's id sorts before this.
    pub const FIRST: &str = "ses_01";

    fn suffix(&self) -> &str {
        self.0.trim_prefix(Self::PREFIX)
    }

    /// The turn whose `turn.started` has this `seq`.
    pub fn turn(&self, seq: u64) -> TurnId {
        format!("turn_{}_{seq}", self.suffix()).into()
    }

    pub(crate) fn message(&self, seq: u64) -> MessageId {
        format!("msg_{}_{seq}", self.suffix()).into()
    }

    pub(crate) fn elicitation(&self, seq: u64) -> ElicitationId {
        format!("ask_{}_{seq}", self.suffix()).into()
    }

    pub(crate) fn wake(&self, seq: u64) -> OperationId {
        format!("wake:{self}_{seq}").into()
    }

    /// Whether only the host may coin this message id.
    pub(crate) fn reserves(&self, id: &MessageId) -> bool {
        id.0.starts_with(FOLLOW_UP) || id.0.strip_prefix("msg_").is_some_and(|rest| rest.starts_with(self.suffix()))
    }
}

fn origin(id: &str) -> Option<(SessionId, u64)> {
    let (suffix, seq) = id.split_once('_')?.1.rsplit_once('_')?;
    Some((SessionId::new(suffix), seq.parse().ok()?))
}

impl TurnId {
    /// The `seq` of its `turn.started`.
    pub fn seq(&self) -> Option<u64> {
        self.0.rsplit_once('_')?.1.parse().ok()
    }
}

impl ElicitationId {
    /// The session that asked, and the `seq` of its `elicitation.requested`.
    pub fn origin(&self) -> Option<(SessionId, u64)> {
        origin(&self.0)
    }
}

impl OperationId {
    /// The session whose work it is.
    pub fn session(&self) -> Option<SessionId> {
        Some(origin(self.0.split_once(':')?.1)?.0)
    }

    pub(crate) fn follow_up_message(&self) -> MessageId {
        [FOLLOW_UP, &self.0].concat().into()
    }
}
