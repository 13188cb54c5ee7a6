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
        self.session.elicitations.push(OpenElicitation { id: id.clone(), seq, kind: ask.kind, call });
        self.changes.elicitations = true;
        let elicitation = Elicitation { id: id.clone(), session: self.session.id.clone(), ask: ask.clone() };
        self.log(EventBody::ElicitationRequested { elicitation: Box::new(elicitation) });
        if let Some(deadline) = ask.deadline {
            self.prepare(Work::Expire { elicitation: id }, deadline);
        }
    }

    pub(super) fn answer(
        &mut self,
        id: &ElicitationId,
        answer: &Answer,
        schema_fault: Option<&str>,
        claim: Option<Claim>,
    ) -> Result<(), Rejection> {
        let fingerprint = Fingerprint::of(answer);
        let Some(open) = self.session.elicitations.iter().find(|open| open.id == *id).cloned() else {
            let why = match claim {
                Some(claim) if claim.fingerprint == fingerprint => {
                    self.repeated = true;
                    return Ok(());
                }
                Some(_) => "it already has a different answer",
                None => "it expired, or its turn was stopped",
            };
            return Err(Rejection::Conflict(format!("elicitation {id} is closed: {why}.")));
        };
        if self.is_overdue(id) {
            return Err(Rejection::Conflict(format!("elicitation {id} is closed: its deadline has passed.")));
        }
        if let Some(fault) = answer.fault(open.kind).or(schema_fault) {
            return Err(Rejection::Invalid(format!("elicitation {id} is still open: {fault}.")));
        }

        self.changes.claims.push(Claim { key: Claim::answer_key(id), fingerprint, seq: self.next_seq() });
        if (open.kind, answer.action) == (ElicitationKind::Approval, Action::Accept) && answer.covers_session() {
            let calls = self.session.turn.iter().flat_map(|turn| &turn.progress.calls);
            let tool = calls.filter(|call| Some(&call.id) == open.call.as_ref()).map(|call| call.name.clone());
            self.session.allowed_tools.extend(tool);
        }
        let content = answer.content.clone().filter(|_| answer.action == Action::Accept);
        self.resolve(id, answer.action.into(), content);
        match &answer.message {
            Some(message) => {
                self.stop(Stop::Declined);
                self.prepare(Work::FollowUp { elicitation: id.clone(), message: message.clone() }, self.now);
            }
            None => self.wake(),
        }
        Ok(())
    }

    /// A deadline holds even if no process was there to fire it.
    fn is_overdue(&self, id: &ElicitationId) -> bool {
        let expiry = Work::Expire { elicitation: id.clone() };
        self.session.operations.iter().any(|operation| operation.work == expiry && operation.due <= self.now)
    }

    pub(super) fn expire(&mut self, id: &ElicitationId) {
        self.resolve(id, Outcome::Expired, None);
        self.wake();
    }

    /// Closes an elicitation, and leaves the outcome for the turn that waits.
    fn resolve(&mut self, id: &ElicitationId, outcome: Outcome, content: Option<Value>) {
        if let Some(OpenElicitation { call, .. }) = self.close_elicitation(id, outcome)
            && let Some(turn) = &mut self.session.turn
        {
            turn.resolutions.push(Resolution { call, outcome, content });
        }
    }

    pub(super) fn close_turn_elicitations(&mut self) {
        while let Some(open) = self.session.elicitations.first() {
            self.close_elicitation(&open.id.clone(), Outcome::Cancelled);
        }
    }

    fn close_elicitation(&mut self, id: &ElicitationId, outcome: Outcome) -> Option<OpenElicitation> {
        let open = self.session.elicitations.extract_if(.., |open| open.id == *id).next()?;
        self.changes.elicitations = true;
        self.log(EventBody::ElicitationResolved { elicitation: id.clone(), outcome });
        self.settle(&Work::Expire { elicitation: id.clone() }.id());
        Some(open)
    }
}
