//! The life of an operation.

use super::transaction::Transaction;
use crate::OperationStatus::*;
use crate::*;

impl Transaction<'_> {
    /// Adds work, unless it is already there. If it is due and this worker can do it, it is leased at once.
    pub(super) fn prepare(&mut self, work: Work, due: Timestamp) {
        let id = work.id(&self.session.id);
        if self.operation(&id).is_some() {
            return;
        }
        let (is_held, can_do) = (self.session.held && work.runs_tools(), self.reaches(&work) && self.model().is_ok());
        self.session.operations.push(Operation {
            id: id.clone(),
            session: self.session.id.clone(),
            work,
            status: if is_held { Held } else { Prepared },
            due,
            worker: None,
            epoch: 0,
            attempts: 0,
            retries: 0,
            error: None,
        });
        if due <= self.now && self.worker.takes_work && can_do && !is_held {
            self.lease(&id);
        } else {
            self.update(&id, |_| {});
        }
    }

    pub(super) fn take(&mut self, seen: &Lease) -> Result<(), Rejection> {
        let id = &seen.operation;
        let is_free = |operation: &&Operation| match operation.status {
            // One that was put off may be tried early, as a worker does when it starts.
            Prepared => operation.due <= self.now || operation.error.is_some(),
            Leased => operation.worker.as_ref() != Some(&self.worker.id),
            Held | Completed | Failed => false,
        };
        let operation = self.operation(id).filter(|operation| operation.epoch == seen.epoch).filter(is_free);
        let operation = operation.filter(|_| self.worker.takes_work).ok_or(Rejection::LeaseLost)?;
        let (worker_was_lost, attempts) = (operation.status == Leased, operation.attempts);
        let obstacle = match operation.work {
            Work::StopWaiting { .. } | Work::Expire { .. } | Work::Fire { .. } | Work::Deliver { .. } => None,
            Work::Job { .. } if operation.epoch > 0 => {
                self.lose_job(id);
                return Ok(());
            }
            Work::RunTurn { .. } | Work::FollowUp { .. } | Work::Wake { .. } | Work::Job { .. } => self.model().err(),
        };
        let (is_wake, is_reached) = (matches!(operation.work, Work::Wake { .. }), self.reaches(&operation.work));

        if self.is_stopping_run(id) {
            self.finish(Ok(()));
        } else if !is_reached && worker_was_lost {
            // It waits for its own machine. Without a lease, it can be cancelled from any.
            self.update(id, |operation| (operation.status, operation.worker) = (Prepared, None));
            self.update(id, |operation| operation.attempts = (attempts + 1).min(MAX_ATTEMPTS - 1));
        } else if !is_reached {
            return Err(Rejection::LeaseLost);
        } else if let Some(why) = obstacle {
            // What a user sent waits for as long as it takes. A notice is not worth that.
            if is_wake { self.fail_attempt(id, attempts + 1, &why) } else { self.put_off(id, why) }
        } else if worker_was_lost && attempts + 1 >= MAX_ATTEMPTS {
            self.set_aside(id, "each process that took it died before it got any further");
        } else {
            self.update(id, |operation| operation.attempts += u32::from(worker_was_lost));
            self.lease(id);
        }
        Ok(())
    }

    pub(super) fn complete(&mut self, lease: &Lease) -> Result<(), Rejection> {
        match self.leased(lease)?.work.clone() {
            Work::RunTurn { .. } => return Err(Rejection::Invalid("a turn ends with a checkpoint".into())),
            Work::Job { .. } => self.lose_job(&lease.operation),
            Work::Fire { .. } => {}
            Work::Deliver { webhook, events } => self.deliver_rest(webhook, &events),
            Work::Expire { elicitation } => self.expire(&elicitation),
            Work::StopWaiting { elicitation } => self.stop_waiting(&elicitation),
            Work::Wake { event, notice, settings } => self.notify(event, notice, settings),
            Work::FollowUp { message, settings, .. } => {
                let id = lease.operation.follow_up_message();
                let message = self.accept(Some(id), InputContent::Text(message), Origin::FollowUp, settings);
                self.session.queue.push_front(message);
            }
        }
        self.settle(&lease.operation);
        Ok(())
    }

    pub(super) fn release(&mut self, lease: &Lease, error: Option<&str>) -> Result<(), Rejection> {
        let (id, attempts) = (&lease.operation, self.leased(lease)?.attempts + 1);
        match error {
            _ if self.is_stopping_run(id) => self.finish(Ok(())),
            None => self.update(id, |operation| (operation.status, operation.worker) = (Prepared, None)),
            Some(error) => self.fail_attempt(id, attempts, error),
        }
        Ok(())
    }

    pub(super) fn retry(&mut self, id: &OperationId) -> Result<(), Rejection> {
        let operation = self.operation(id).filter(|operation| operation.error.is_some() && operation.status != Leased);
        let operation = operation.ok_or_else(|| {
            Rejection::Conflict(format!("operation {id} is not set aside or put off, so needs no retry."))
        })?;
        if let (Work::RunTurn { message, .. }, Failed) = (&operation.work, operation.status) {
            // Its turn has had its terminal event, so the message gets a new one.
            self.session.queue.push_front(Queued { parent_turn: None, ..message.clone() });
            self.session.paused = false;
            self.settle(id);
        } else {
            let now = self.now;
            self.update(id, |operation| {
                (operation.status, operation.due, operation.attempts, operation.retries) = (Prepared, now, 0, 0)
            });
        }
        Ok(())
    }

    /// The model that the session would run on here, or why it cannot run here.
    pub(super) fn model(&self) -> Result<&str, String> {
        self.worker.model_for(&self.session.profile.config, &self.session.profile.agent)
    }

    fn reaches(&self, work: &Work) -> bool {
        !work.runs_tools() || self.worker.reaches(self.session.profile.machine.as_ref())
    }

    pub(super) fn leased(&self, lease: &Lease) -> Result<&Operation, Rejection> {
        self.operation(&lease.operation).filter(|_| self.session.honours(lease)).ok_or(Rejection::LeaseLost)
    }

    /// Completes an operation, if it is there: its work is done, or no longer needed.
    pub(super) fn settle(&mut self, id: &OperationId) {
        self.update(id, |operation| (operation.status, operation.worker, operation.error) = (Completed, None, None));
        self.session.operations.retain(|operation| operation.id != *id);
    }

    pub(super) fn update(&mut self, id: &OperationId, change: impl FnOnce(&mut Operation)) {
        if let Some(operation) = self.session.operations.iter_mut().find(|operation| operation.id == *id) {
            change(operation);
            self.changes.operations.retain(|changed| changed.id != *id);
            self.changes.operations.push(operation.clone());
        }
    }

    fn operation(&self, id: &OperationId) -> Option<&Operation> {
        self.session.operations.iter().find(|operation| operation.id == *id)
    }

    fn is_run(&self, id: &OperationId) -> bool {
        self.session.run().is_some_and(|run| run.id == *id)
    }

    /// Such a turn can be ended from its stored progress, without a replay.
    fn is_stopping_run(&self, id: &OperationId) -> bool {
        self.is_run(id) && self.session.turn.as_ref().is_some_and(|turn| turn.stop.is_some())
    }

    fn lease(&mut self, id: &OperationId) {
        self.session.epoch += 1;
        let (worker, epoch) = (Some(self.worker.id.clone()), self.session.epoch);
        self.update(id, |operation| (operation.status, operation.worker, operation.epoch) = (Leased, worker, epoch));

        if self.is_run(id)
            && let Ok(model) = self.model().map(str::to_owned)
            && let Some(turn) = self.session.turn.as_mut().filter(|turn| !turn.attempted)
        {
            turn.attempted = true;
            let model = turn.message.settings.as_ref().and_then(|settings| settings.model.clone()).unwrap_or(model);
            self.log(EventBody::AttemptStarted { attempt: 1, model, parent_attempt: None });
        }
    }

    fn fail_attempt(&mut self, id: &OperationId, attempts: u32, error: &str) {
        self.update(id, |operation| operation.attempts = attempts);
        if attempts >= MAX_ATTEMPTS { self.set_aside(id, error) } else { self.put_off(id, error.into()) }
    }

    fn put_off(&mut self, id: &OperationId, error: String) {
        let now = self.now;
        self.update(id, |operation| {
            (operation.status, operation.worker, operation.error) = (Prepared, None, Some(error));
            operation.due = now + operation.retry_delay();
            operation.retries += 1;
        });
    }

    fn set_aside(&mut self, id: &OperationId, error: &str) {
        self.update(id, |operation| {
            (operation.status, operation.worker, operation.attempts) = (Failed, None, MAX_ATTEMPTS);
            operation.error = Some(error.into());
        });
        let is_awaited = match self.operation(id).map(|operation| &operation.work) {
            Some(Work::StopWaiting { elicitation } | Work::Expire { elicitation }) => self.turn_waits_for(elicitation),
            _ => self.is_run(id),
        };
        if is_awaited {
            let message =
                format!("the turn could not be run: {error}. Once that is mended, run `tidewell ops retry {id}`.");
            self.finish(Err(Failure::new(FailureCode::OperationFailed, message)));
        }
    }
}
