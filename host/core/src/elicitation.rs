//! Anything that waits for a person or a client.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{CallId, ElicitationId, Fingerprint, SessionId, Timestamp, ToolCall};

/// Something that was asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Elicitation {
    /// What an answer names.
    pub id: ElicitationId,
    /// The session that asked.
    pub session: SessionId,
    /// What it asked.
    #[serde(flatten)]
    pub ask: Ask,
}

/// What an elicitation asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ask {
    /// What sort of answer it wants.
    pub kind: ElicitationKind,
    /// What to tell the person.
    pub message: String,
    /// What an approved call would change, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Answers that a question offers. Any other text will do too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// When the turn goes on without a question's answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_until: Option<Timestamp>,
    /// A JSON Schema that the `content` of an acceptance must satisfy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// The call that waits for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<AskedCall>,
    /// When it expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

/// What sort of answer an elicitation wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ElicitationKind {
    /// Leave to run one tool call.
    Approval,
    /// Some text, which may come after the turn has moved on.
    Question,
    /// Content that fits a schema.
    Form,
    /// The result of a tool that the client runs.
    Tool,
}

/// The tool call that an elicitation is about. An approval covers exactly these arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AskedCall {
    /// The call's id.
    pub call: CallId,
    /// The tool.
    pub name: String,
    /// The arguments.
    pub arguments: Value,
}

/// A reply to an elicitation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// Yes, no, or neither.
    pub action: Action,
    /// With an acceptance: the form's values, the tool's result, or an approval's `{"scope": "session"}`.
    pub content: Option<Value>,
    /// With a decline: ends the turn, and is sent as the next message.
    pub message: Option<String>,
}

/// What an answer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Action {
    Accept,
    Decline,
    Cancel,
}

/// How an elicitation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Outcome {
    Accepted,
    Declined,
    Cancelled,
    Expired,
}

/// How an elicitation ended, kept with its turn until the turn has used it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    /// The call that waited for it. None for a harness's own form, of which there is one at a time.
    pub call: Option<CallId>,
    /// How it ended. For a question, `Expired` means that the turn's wait did, and the question is still open.
    pub outcome: Outcome,
    /// What came with an acceptance.
    pub content: Option<Value>,
}

impl Ask {
    /// An elicitation with nothing attached.
    pub fn new(kind: ElicitationKind, message: String) -> Self {
        Self {
            kind,
            message,
            diff: None,
            options: Vec::new(),
            waits_until: None,
            schema: None,
            tool: None,
            deadline: None,
        }
    }

    /// An elicitation about a tool call.
    pub fn about(call: &ToolCall, kind: ElicitationKind, message: String) -> Self {
        let tool = AskedCall { call: call.id.clone(), name: call.name.clone(), arguments: call.shown_arguments() };
        Self { tool: Some(tool), ..Self::new(kind, message) }
    }

    /// The answer that a typed line stands for. None if it must be asked again.
    pub fn understand(&self, line: &str) -> Option<Answer> {
        let accept = |content| Answer { content, ..Answer::new(Action::Accept) };
        let line = line.trim();
        Some(match (self.kind, line.to_lowercase().as_str()) {
            (ElicitationKind::Question, "") => Answer::new(Action::Decline),
            (ElicitationKind::Question, _) => {
                let option = line.parse::<usize>().ok().and_then(|number| self.options.get(number.checked_sub(1)?));
                accept(Some(json!({ "answer": option.map_or(line, String::as_str) })))
            }
            (_, "") => return None,
            (_, "n" | "no") => Answer::new(Action::Decline),
            (ElicitationKind::Approval, "y" | "yes") => accept(None),
            (ElicitationKind::Approval, "a" | "always") => accept(Some(json!({ "scope": "session" }))),
            (ElicitationKind::Approval, _) => Answer { message: Some(line.into()), ..Answer::new(Action::Decline) },
            _ => accept(Some(serde_json::from_str(line).unwrap_or(line.into()))),
        })
    }
}

impl Answer {
    /// An answer with nothing attached.
    pub fn new(action: Action) -> Self {
        Self { action, content: None, message: None }
    }

    /// The same for the same answer, whatever the order of its keys.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let mut answer = self.clone();
        answer.content.iter_mut().for_each(Value::sort_all_objects);
        Fingerprint::of(&answer)
    }

    /// Whether, as an approval, it covers the tool for the rest of the session.
    pub(crate) fn covers_session(&self) -> bool {
        self.content.as_ref().is_some_and(|content| content["scope"] == "session")
    }

    /// What is wrong with it as an answer to this kind of elicitation, a form's schema aside.
    pub(crate) fn fault(&self, kind: ElicitationKind) -> Option<&'static str> {
        let is_scope = |content: &Value| {
            let scope = |(key, value): (&String, &Value)| key == "scope" && (value == "once" || value == "session");
            content.as_object().is_some_and(|fields| fields.iter().all(scope))
        };
        match (self.action, kind, &self.content, &self.message) {
            (Action::Decline, _, _, Some(message)) if message.trim().is_empty() => {
                Some("the message is blank. Write the follow-up, or leave it out")
            }
            (Action::Accept | Action::Cancel, _, _, Some(_)) => Some("a message goes only with the action `decline`"),
            (Action::Accept, ElicitationKind::Approval, Some(content), _) if !is_scope(content) => {
                Some(r#"an approval covers the arguments shown. Send no content, or {"scope": "session"}"#)
            }
            (Action::Accept, ElicitationKind::Tool, None, _) => {
                Some("the answer is blank. Send the tool's result as content")
            }
            (Action::Accept, ElicitationKind::Question, content, _) if answer_text(content.as_ref()).is_none() => {
                Some(r#"the answer is blank. Send {"answer": "some text"} as content, or decline to skip it"#)
            }
            _ => None,
        }
    }
}

fn answer_text(content: Option<&Value>) -> Option<&str> {
    content?["answer"].as_str().filter(|text| !text.trim().is_empty())
}

/// What a model is told of its question, whether as the call's result or later. None is a question that is still open.
pub fn question_result(call: &CallId, outcome: Option<Outcome>, content: Option<&Value>) -> String {
    #[derive(Serialize)]
    struct Told<'a> {
        task_id: &'a CallId,
        status: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        answer: Option<&'a str>,
    }
    let status = match outcome {
        None => "pending",
        Some(Outcome::Accepted) => "answered",
        Some(Outcome::Declined | Outcome::Cancelled) => "skipped",
        Some(Outcome::Expired) => "expired",
    };
    crate::to_json(&Told { task_id: call, status, answer: answer_text(content) })
}

impl From<Action> for Outcome {
    fn from(action: Action) -> Self {
        match action {
            Action::Accept => Self::Accepted,
            Action::Decline => Self::Declined,
            Action::Cancel => Self::Cancelled,
        }
    }
}
