//! The one router that every elicitation passes. Answer, expiry and cancel all close an elicitation here, so
//! whichever commits first wins and the others find it gone.

use serde_json::Value;

use super::transaction::Transaction;
use crate::*;

impl Transaction<'_> {
    pub(super) fn open_elicitation(&mut self, ask: &Ask) {
        let seq = self.next_seq();
        let id = self.session.id.elicitation(seq);
        let call = ask.tool.as_ref().map(|tool| tool.call.clone());
        let question = Question { stage: Stage::Foreground, settings: self.session.turn_settings() };
        let question = (ask.kind == ElicitationKind::Question).then_some(question);
        self.session.elicitations.push(OpenElicitation { id: id.clone(), seq, kind: ask.kind, call, question });
        self.changes.elicitations = true;
        let elicitation = Box::new(Elicitation { id: id.clone(), session: self.session.id.clone(), ask: ask.clone() });
        self.tell_parent(|| Relay::Asked(elicitation.clone()));
        self.log(EventBody::ElicitationRequested { elicitation });
        if let Some(until) = ask.waits_until {
            self.prepare(Work::StopWaiting { elicitation: id.clone() }, until);
        }
        if let Some(deadline) = ask.deadline {
            self.prepare(Work::Expire { elicitation: id }, deadline);
        }
    }

    pub(super) fn answer(
        &mut self,
        id: &ElicitationId,
        (answer, by): (&Answer, &UserId),
        schema_fault: Option<&str>,
        seen: Option<SeenRequest>,
    ) -> Result<(), Rejection> {
        let fingerprint = answer.fingerprint();
        let Some(open) = self.session.elicitations.iter().find(|open| open.id == *id).cloned() else {
            let why = match seen {
                Some(seen) if seen.fingerprint == fingerprint => {
                    self.repeated = true;
                    return Ok(());
                }
                Some(_) => "it already has a different answer",
                None => "it expired, or its turn was stopped",
            };
            return Err(Rejection::Conflict(format!("elicitation {id} is closed: {why}.")));
        };
        if self.is_overdue(&Work::Expire { elicitation: id.clone() }) {
            return Err(Rejection::Conflict(format!("elicitation {id} is closed: its deadline has passed.")));
        }
        if let Some(fault) = answer.fault(open.kind).or(schema_fault) {
            return Err(Rejection::Invalid(format!("elicitation {id} is still open: {fault}.")));
        }

        self.changes.seen_requests.push(SeenRequest {
            key: SeenRequest::answer_key(id),
            fingerprint,
            seq: self.next_seq(),
        });
        if (open.kind, answer.action) == (ElicitationKind::Approval, Action::Accept) && answer.covers_session() {
            let calls = self.session.turn.iter().flat_map(|turn| &turn.progress.calls);
            let tool = calls.filter(|call| Some(&call.id) == open.call.as_ref()).map(|call| call.name.clone());
            self.session.allowed_tools.extend(tool);
        }
        if self.is_overdue(&Work::StopWaiting { elicitation: id.clone() }) {
            self.stop_waiting(id);
        }
        let settings = open.question.map_or(self.session.turn_settings(), |question| question.settings);
        let content = answer.content.clone().filter(|_| answer.action == Action::Accept);
        // First, so that nothing else starts ahead of it.
        if let Some(message) = answer.message.clone() {
            self.prepare(Work::FollowUp { elicitation: id.clone(), message, settings }, self.now);
        }
        match (self.resolve(id, answer.action.into(), content, Some(by)), &answer.message) {
            (true, Some(_)) => self.stop(Stop::Declined),
            (true, None) => self.wake(),
            (false, _) => {}
        }
        Ok(())
    }

    /// A deadline holds even if no process was there to fire it.
    pub(super) fn is_overdue(&self, timer: &Work) -> bool {
        self.session.operations.iter().any(|operation| operation.work == *timer && operation.due <= self.now)
    }

    pub(super) fn expire(&mut self, id: &ElicitationId) {
        self.stop_waiting(id);
        if self.resolve(id, Outcome::Expired, None, None) {
            self.wake();
        }
    }

    /// Closes an elicitation, and picks the one route for its outcome. Returns whether the turn was waiting for it.
    fn resolve(&mut self, id: &ElicitationId, outcome: Outcome, content: Option<Value>, by: Option<&UserId>) -> bool {
        match (self.close_elicitation(id, outcome, by), &mut self.session.turn) {
            (Some(OpenElicitation { call: Some(call), question: Some(question), .. }), _)
                if question.stage != Stage::Foreground =>
            {
                self.deliver_late(question, question_result(&call, Some(outcome), content.as_ref()));
                false
            }
            (Some(OpenElicitation { call, .. }), Some(turn)) => {
                turn.resolutions.push(Resolution { call, outcome, content });
                true
            }
            _ => false,
        }
    }

    /// For a turn that is ending. Questions stay open.
    pub(super) fn close_turn_elicitations(&mut self) {
        for OpenElicitation { id, question, .. } in self.session.elicitations.clone() {
            match question {
                Some(_) => self.keep_question(&id),
                None => drop(self.close_elicitation(&id, Outcome::Cancelled, None)),
            }
        }
    }

    pub(super) fn withdraw_form(&mut self, call: &CallId) {
        let is_it = |open: &&OpenElicitation| open.kind == ElicitationKind::Form && open.call.as_ref() == Some(call);
        if let Some(id) = self.session.elicitations.iter().find(is_it).map(|open| open.id.clone()) {
            self.close_elicitation(&id, Outcome::Cancelled, None);
        }
        if let Some(turn) = &mut self.session.turn {
            turn.resolutions.retain(|resolution| resolution.call.as_ref() != Some(call));
        }
    }

    pub(super) fn withdraw_timers(&mut self, id: &ElicitationId) {
        for timer in [Work::StopWaiting { elicitation: id.clone() }, Work::Expire { elicitation: id.clone() }] {
            self.settle(&timer.id(&self.session.id));
        }
    }

    fn close_elicitation(
        &mut self,
        id: &ElicitationId,
        outcome: Outcome,
        by: Option<&UserId>,
    ) -> Option<OpenElicitation> {
        let open = self.session.elicitations.extract_if(.., |open| open.id == *id).next()?;
        self.changes.elicitations = true;
        let is_late = open.question.as_ref().is_some_and(|question| question.stage != Stage::Foreground);
        let turn = self.session.turn.as_ref().filter(|_| !is_late).map(|turn| turn.id.clone());
        self.log_in(turn, EventBody::ElicitationResolved { elicitation: id.clone(), outcome, by: by.cloned() });
        self.tell_parent(|| Relay::Resolved { elicitation: id.clone(), outcome: Some(outcome), by: by.cloned() });
        self.withdraw_timers(id);
        Some(open)
    }
}
