//! A session's events as an editor's updates.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    self, ContentChunk, SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use tidewell_core::*;

use super::{prompt, tool_call};

/// An editor cannot take text back, so it is told.
const DISCARDED: &str = "\n\n*The reply above was discarded.*\n\n";

pub(super) struct Transcript {
    workspace: PathBuf,
    /// What the editor has of the message in the making.
    shown: String,
    /// Whether the next message would run on from the last one, in an editor that ignores their ids.
    follows_text: bool,
    /// The `seq` of the last event that ended a message, which names the next.
    message: String,
    /// The calls that the editor knows of and that have not ended, each with whether it is drawn as a diff.
    calls: HashMap<CallId, bool>,
    /// The messages that the editor does not have, until their turn takes them.
    unshown: HashMap<MessageId, InputContent>,
    pub(super) updates: Vec<SessionUpdate>,
}

impl Transcript {
    pub(super) fn new(workspace: PathBuf) -> Self {
        let (shown, message, calls, unshown, updates) = Default::default();
        Self { workspace, shown, follows_text: false, message, calls, unshown, updates }
    }

    /// `is_own` says that the event is of a message that the editor sent, and so has on its screen.
    pub(super) fn add(&mut self, event: &Event, is_own: bool) {
        match &event.body {
            EventBody::MessageAccepted { message }
                if !is_own && !matches!(message.origin, Origin::LateAnswer | Origin::Job | Origin::Child) =>
            {
                self.unshown.insert(message.id.clone(), message.content.clone());
            }
            EventBody::MessageAccepted { .. } => self.follows_text &= !is_own,
            EventBody::TurnStarted { message, .. } | EventBody::MessageSteered { message } => {
                for block in self.unshown.remove(message).iter().flat_map(prompt::blocks) {
                    self.updates
                        .push(SessionUpdate::UserMessageChunk(ContentChunk::new(block).message_id(message.as_str())));
                    self.follows_text = false;
                }
            }
            EventBody::TextDelta { text } => self.speak(text),
            EventBody::ReasoningDelta { text } => {
                self.updates.push(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())))
            }
            EventBody::TextReset | EventBody::TurnFailed { .. } => self.discard(),
            EventBody::TextCompleted { text } => {
                if !text.starts_with(&self.shown) {
                    self.discard();
                }
                self.speak(&text[self.shown.len()..]);
                self.follows_text = true;
            }
            EventBody::ToolStarted { call, name, arguments, .. } => {
                self.announce(call, name, arguments, ToolCallStatus::InProgress)
            }
            EventBody::ElicitationRequested { elicitation } if elicitation.session == event.session => {
                if let Some(AskedCall { call, name, arguments }) =
                    elicitation.ask.tool.as_ref().filter(|it| !self.calls.contains_key(&it.call))
                {
                    self.announce(call, name, arguments, ToolCallStatus::Pending);
                }
            }
            EventBody::ToolCompleted { call, name, status, output } => self.complete(call, name, *status, output),
            EventBody::ToolsUnavailable { message, .. } => self.remark(&format!("*{message}*")),
            _ => {}
        }
        if event.body.ends_text() {
            self.shown.clear();
        }
        if let Some(seq) = event.seq.filter(|_| self.shown.is_empty()) {
            self.message = format!("{}_{seq}", event.session);
        }
    }

    /// Words of the host's own.
    pub(super) fn remark(&mut self, text: &str) {
        self.updates.push(SessionUpdate::AgentMessageChunk(ContentChunk::new(format!("\n\n{text}\n\n").into())));
    }

    fn speak(&mut self, text: &str) {
        if !text.is_empty() {
            let gap = if std::mem::take(&mut self.follows_text) { "\n\n" } else { "" };
            let chunk = ContentChunk::new([gap, text].concat().into()).message_id(self.message.as_str());
            self.updates.push(SessionUpdate::AgentMessageChunk(chunk));
            self.shown += text;
        }
    }

    fn discard(&mut self) {
        if !self.shown.is_empty() {
            self.speak(DISCARDED);
            self.shown.clear();
            self.message.push('+');
        }
    }

    fn announce(&mut self, id: &CallId, tool: &str, arguments: &serde_json::Value, status: ToolCallStatus) {
        let call = tool_call::describe(id.to_string(), tool, arguments, &self.workspace).status(status);
        self.follows_text = false;
        self.updates.push(match self.calls.insert(id.clone(), !call.content.is_empty()) {
            None => SessionUpdate::ToolCall(call),
            Some(_) => SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
                call.tool_call_id,
                ToolCallUpdateFields::new().status(status),
            )),
        });
    }

    fn complete(&mut self, id: &CallId, tool: &str, status: ToolStatus, output: &str) {
        let has_diff = self.calls.remove(id).unwrap_or_else(|| {
            self.updates.push(SessionUpdate::ToolCall(schema::ToolCall::new(id.to_string(), tool)));
            false
        });
        let is_ok = status == ToolStatus::Ok;
        let fields = ToolCallUpdateFields::new()
            .status(if is_ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed })
            .content((!(is_ok && has_diff)).then(|| vec![tool_call::verbatim(output)]))
            .raw_output(serde_json::json!({ "status": status }));
        self.updates.push(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_string(), fields)));
    }
}
