//! What a client can ask of one session. The HTTP routes and the WebSocket both come through here.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidewell_core::{Answer, ElicitationId, MessageId, Mode, Outcome, QueueChange, SessionId, Submission, TurnId};
use tidewell_runtime::Host;
use utoipa::ToSchema;

use crate::error::ApiError;

/// In this form it is a WebSocket frame.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Command {
    Message(Submission),
    Answer(Answering),
    Cancel(Cancellation),
    #[serde(rename = "queue.remove")]
    Remove {
        message: MessageId,
    },
    #[serde(rename = "queue.promote")]
    Promote {
        message: MessageId,
        #[serde(default)]
        mode: Mode,
    },
    #[serde(rename = "queue.pause")]
    Pause {},
    #[serde(rename = "queue.resume")]
    Resume {},
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Answering {
    pub(crate) elicitation: ElicitationId,
    #[serde(flatten)]
    pub(crate) answer: Answer,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Answered {
    id: ElicitationId,
    outcome: Outcome,
    /// Whether the same answer had been given before.
    repeated: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cancellation {
    /// Do nothing unless this turn is still the current one.
    turn: Option<TurnId>,
}

impl Command {
    pub(crate) async fn execute(self, host: &Host, session: &SessionId) -> Result<(StatusCode, Value), ApiError> {
        let change = match self {
            Self::Message(message) => return Ok((StatusCode::ACCEPTED, json!(host.send(session, message).await?))),
            Self::Answer(Answering { elicitation, answer }) => {
                let outcome = Outcome::from(answer.action);
                let repeated = host.answer(session, elicitation.clone(), answer).await?;
                return Ok((StatusCode::OK, json!(Answered { id: elicitation, outcome, repeated })));
            }
            Self::Cancel(Cancellation { turn }) => {
                host.cancel(session, turn).await?;
                return Ok((StatusCode::ACCEPTED, json!({})));
            }
            Self::Remove { message } => QueueChange::Remove(message),
            Self::Promote { message, mode } => QueueChange::Promote(message, mode),
            Self::Pause {} => QueueChange::SetPaused(true),
            Self::Resume {} => QueueChange::SetPaused(false),
        };
        host.change_queue(session, change).await?;
        Ok((StatusCode::OK, json!({})))
    }
}
