//! An elicitation as a request to the editor, and the editor's reply as an answer.

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Client, Result};
use serde_json::{Value, json};
use tidewell_core::{Action, Answer, Ask, Elicitation, ElicitationKind, fenced};
use tidewell_runtime::Snapshot;

use super::tool_call;

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";

/// Who asks, and in which of the editor's sessions.
pub(super) struct Asker {
    pub(super) client: ConnectionTo<Client>,
    pub(super) thread: SessionId,
    pub(super) session: Snapshot,
}

impl Asker {
    /// None if the person stopped the turn instead. Dropping the future withdraws the request.
    pub(super) async fn ask(
        self,
        Elicitation { ask, .. }: Elicitation,
        fault: Option<String>,
    ) -> Result<Option<Answer>> {
        match ask.kind {
            ElicitationKind::Approval => self.ask_permission(ask).await,
            _ => self.ask_by_form(ask, fault).await.map(Some),
        }
    }

    /// The sub-agent's name, if it is one that asks.
    fn label(&self) -> Option<String> {
        let Snapshot { id, agent, title, .. } = &self.session;
        (id.as_str() != &*self.thread.0).then(|| format!("[{agent}/{}] ", title.as_deref().unwrap_or_default()))
    }

    async fn ask_permission(self, Ask { message, diff, tool, .. }: Ask) -> Result<Option<Answer>> {
        let Some(tool) = tool else { return Ok(None) };
        let label = self.label();
        let id = label.as_ref().map_or(tool.call.to_string(), |_| format!("{}:{}", self.session.id, tool.call));
        let mut call = tool_call::describe(id.clone(), &tool.name, &tool.arguments, &self.session.workspace);
        call.title.insert_str(0, label.as_deref().unwrap_or_default());
        match diff {
            // The arguments alone would draw a file that is replaced as a new one.
            Some(diff) if tool.name == "write_file" && !diff.contains("\n@@ -0,0 ") => {
                call.content = vec![tool_call::verbatim(&diff)]
            }
            Some(_) => {}
            None => call.content = vec![tool_call::verbatim(&message)],
        }
        // A sub-agent's calls are not in this session's log, so the editor hears of this one only here.
        let tell = |update| {
            label.iter().try_for_each(|_| {
                self.client.send_notification(SessionNotification::new(self.thread.clone(), Clone::clone(&update)))
            })
        };
        tell(SessionUpdate::ToolCall(call.clone()))?;
        let options = vec![
            PermissionOption::new(ONCE, "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new(
                ALWAYS,
                format!("Allow {} in this session", tool.name),
                PermissionOptionKind::AllowAlways,
            ),
            PermissionOption::new("reject_once", "Deny", PermissionOptionKind::RejectOnce),
        ];
        let request = RequestPermissionRequest::new(self.thread.clone(), call.into(), options);
        let RequestPermissionOutcome::Selected(chosen) = self.client.send_request(request).block_task().await?.outcome
        else {
            return Ok(None);
        };
        let (answer, status) = match &*chosen.option_id.0 {
            ONCE => (Answer::new(Action::Accept), ToolCallStatus::Completed),
            ALWAYS => (accept(json!({ "scope": "session" })), ToolCallStatus::Completed),
            _ => (Answer::new(Action::Decline), ToolCallStatus::Failed),
        };
        tell(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, ToolCallUpdateFields::new().status(status))))?;
        Ok(Some(answer))
    }

    async fn ask_by_form(self, ask: Ask, fault: Option<String>) -> Result<Answer> {
        let own = ask.schema.as_ref().and_then(flat);
        let fields = own.clone().map_or_else(|| serde_json::from_value(stand_in(&ask)), Ok)?;
        let call =
            ask.tool.as_ref().filter(|_| self.label().is_none()).map(|tool| ToolCallId::from(tool.call.to_string()));
        let scope = ElicitationSessionScope::new(self.thread.clone()).tool_call_id(call);
        let fault = fault.map_or_default(|fault| format!("\n\n{fault}"));
        let message = [self.label().unwrap_or_default(), ask.message.clone(), fault].concat();
        let request = CreateElicitationRequest::new(ElicitationFormMode::new(scope, fields), message);
        let content = match self.client.send_request(request).block_task().await?.action {
            ElicitationAction::Accept(accepted) => json!(accepted.content.unwrap_or_default()),
            ElicitationAction::Decline => return Ok(Answer::new(Action::Decline)),
            _ => return Ok(Answer::new(Action::Cancel)),
        };
        let typed =
            ["answer", "option"].into_iter().filter_map(|key| content[key].as_str()).find(|it| !it.trim().is_empty());
        Ok(match typed {
            _ if own.is_some() => accept(content),
            Some(answer) if ask.kind == ElicitationKind::Question => accept(json!({ "answer": answer })),
            typed => from_text(&ask, typed.unwrap_or_default()),
        })
    }
}

fn accept(content: Value) -> Answer {
    Answer { content: Some(content), ..Answer::new(Action::Accept) }
}

/// An editor's forms have one level of plain fields.
fn flat(schema: &Value) -> Option<ElicitationSchema> {
    let fields = serde_json::from_value::<ElicitationSchema>(schema.clone()).ok()?;
    let is_plain = |field| !matches!(field, &ElicitationPropertySchema::Other(_));
    let is_whole = schema["properties"].as_object().is_some_and(|written| written.len() == fields.properties.len());
    (schema["type"] == "object" && is_whole && fields.properties.values().all(is_plain)).then_some(fields)
}

/// The form for what has no schema that an editor can draw.
fn stand_in(ask: &Ask) -> Value {
    let properties = match (&ask.schema, &ask.options[..]) {
        (Some(schema), _) => {
            json!({ "answer": { "type": "string", "title": "JSON", "description": format!("It must fit {schema}") } })
        }
        (None, []) => json!({ "answer": { "type": "string", "title": "Answer" } }),
        (None, options) => json!({
            "option": { "type": "string", "title": "Choose one", "enum": options },
            "answer": { "type": "string", "title": "Your own answer" },
        }),
    };
    json!({ "type": "object", "properties": properties })
}

/// For an editor that cannot ask it. The next prompt is the answer.
pub(super) fn in_words(ask: &Ask, fault: Option<&str>) -> String {
    let options: String = (1..).zip(&ask.options).map(|(number, option)| format!("\n{number}. {option}")).collect();
    let how = match (ask.kind, &ask.schema) {
        (ElicitationKind::Approval, _) => "Reply `yes` to allow it, or say what to do instead.".into(),
        (_, Some(schema)) => format!("Reply `no`, or with JSON that fits:\n{}", fenced(&schema.to_string())),
        _ => "Your next message is the answer.".into(),
    };
    format!("{}{options}\n\n{}{how}", ask.message, fault.map_or_default(|fault| format!("{fault}\n\n")))
}

pub(super) fn from_text(ask: &Ask, text: &str) -> Answer {
    ask.understand(text).unwrap_or(Answer::new(Action::Decline))
}
