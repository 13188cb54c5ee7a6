//! A session delegates, and its child reports back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::transaction::Transaction;
use crate::*;

/// A session that another has delegated to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Child {
    /// Its session.
    pub id: SessionId,
    /// Its agent.
    pub agent: String,
    /// Delegating to the same agent under this title continues it.
    pub title: String,
    /// Whether it has a task that it has not reported on.
    pub busy: bool,
    /// Those of the turn that delegated, for the turn that its report starts. They never apply to the child.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Arc<Settings>>,
}

/// A task for a child, new or not.
#[derive(Clone, Debug, PartialEq)]
pub struct Delegation {
    /// The child.
    pub child: SessionId,
    /// What it is made from, if it is new.
    pub profile: Profile,
    /// What it is to do.
    pub task: String,
}

/// The report that a child owes its parent, as things stand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Debt {
    /// No turn has ended since it began the task.
    Working,
    /// This answer stands, unless something that it still waits for leads to another.
    Answered(String),
    /// A turn failed.
    Failed(Failure),
    /// It was cancelled.
    Cancelled,
}

impl Child {
    /// How notices name it.
    pub(super) fn label(&self) -> String {
        format!("{}/{}", self.agent, self.title)
    }
}

impl Transaction<'_> {
    pub(super) fn delegate(&mut self, delegation: &Delegation) {
        let Some(turn) = &self.session.turn else { return };
        let (id, Profile { agent, title, .. }) = (delegation.child.clone(), delegation.profile.clone());
        let unattended = turn.message.settings.as_ref().is_some_and(|settings| settings.unattended);
        let task = Relay::Task { delegation: Box::new(delegation.clone()), parent_turn: turn.id.clone(), unattended };
        self.changes.relays.push((id.clone(), Command::Relay(task)));
        if turn.stop == Some(Stop::Cancelled) {
            self.changes.relays.push((id.clone(), Command::Cancel(None)));
        }
        let settings = self.session.turn_settings();
        self.session.children.retain(|child| child.id != id);
        self.session.children.push(Child { id, agent, title: title.unwrap_or_default(), busy: true, settings });
    }

    /// A task for a child that is at work steers it, and one report covers both.
    pub(super) fn take_task(&mut self, task: &str, parent_turn: &TurnId, unattended: bool) {
        let settings = unattended.then(|| Arc::new(Settings { unattended, ..Settings::default() }));
        let message = self.accept(None, InputContent::Text(task.into()), Origin::User, settings);
        self.session.paused = false;
        self.route(Queued { parent_turn: Some(parent_turn.clone()), ..message }, Mode::Steer);
    }

    pub(super) fn take_report(&mut self, id: &SessionId, text: &str, is_last: bool) {
        if let Some(child) = self.session.children.iter_mut().find(|child| child.id == *id) {
            child.busy = !is_last;
            let (text, settings) = (format!("[Sub-agent {} {text}", child.label()), child.settings.clone());
            self.deliver(text, Origin::Child, settings);
        }
    }

    pub(super) fn note_ending(&mut self, terminal: &EventBody) {
        if let Some(debt) = &mut self.session.debt {
            *debt = match terminal {
                EventBody::TurnCompleted { answer, .. } => Debt::Answered(answer.clone()),
                EventBody::TurnFailed { error, .. } => Debt::Failed(error.clone()),
                _ => Debt::Cancelled,
            };
        }
    }

    /// A child that has only said "I have asked around" is not done. It reports once nothing more can come of the task.
    pub(super) fn report_if_done(&mut self) {
        let Some(debt) = self.session.debt.as_ref().filter(|_| self.is_free()) else { return };
        let session = &self.session;
        let is_task = |message: &Queued| message.parent_turn.is_some();
        let expects_more = !session.elicitations.is_empty()
            || session.jobs().next().is_some()
            || session.children.iter().any(|child| child.busy)
            || session.queue.iter().any(|message| message.origin != Origin::User);
        let text = match debt {
            Debt::Working => return,
            Debt::Answered(_) if expects_more && !session.queue.front().is_some_and(is_task) => return,
            Debt::Answered(answer) => format!("finished]\n\n{answer}"),
            Debt::Failed(error) => format!("failed]\n\n{error}"),
            Debt::Cancelled => "was cancelled]".into(),
        };
        // A task that is held back after a failure or a cancel would keep the parent waiting for ever.
        while let Some(place) = self.session.queue.iter().position(is_task).filter(|_| self.session.paused) {
            let message = self.session.queue.remove(place).expect("it was just found").id;
            self.log_in(None, EventBody::MessageRemoved { message });
        }
        let (child, is_last) = (self.session.id.clone(), !self.session.queue.iter().any(is_task));
        self.session.debt.take().into_iter().for_each(|debt| self.tell_ledger(debt));
        self.tell_parent(|| Relay::Report { child, text, is_last });
    }

    pub(super) fn cancel_children(&mut self) {
        let cancels = self.session.children.iter().map(|child| (child.id.clone(), Command::Cancel(None)));
        self.changes.relays.extend(cancels);
    }

    /// What it waited for leaves its ancestors' view, and nothing is delivered.
    pub(super) fn delete(&mut self) {
        self.changes.deleted = true;
        self.session.debt.take().into_iter().for_each(|_| self.tell_ledger(Debt::Cancelled));
        let Session { id, elicitations, mirrored, children, .. } = self.session.clone();
        for elicitation in elicitations.into_iter().map(|open| open.id).chain(mirrored.into_iter().map(|it| it.id)) {
            self.tell_parent(|| Relay::Resolved { elicitation, outcome: None, by: None });
        }
        self.tell_parent(|| Relay::Deleted { child: id });
        self.changes.relays.extend(children.into_iter().map(|child| (child.id, Command::Delete)));
    }
}
