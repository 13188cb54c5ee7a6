//! A schedule. Its timer and its history live in a ledger: a session of its own, which never has a turn. Each firing
//! makes an ordinary session, with no parent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::transaction::Transaction;
use crate::*;

/// What a ledger knows of its schedule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    /// Of when it fires, to tell that the config has changed.
    pub timing: Option<Fingerprint>,
    /// How many timers it has had.
    pub timers: u64,
    /// The run that has not ended.
    pub run: Option<SessionId>,
}

/// One firing of a schedule.
#[derive(Clone, Debug)]
pub struct Firing {
    /// The timer that is due, with when the next one is. None for "run now".
    pub timer: Option<(Lease, Timestamp)>,
    /// The session to make, and its prompt.
    pub run: Delegation,
}

/// How a scheduled run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum RunStatus {
    Completed,
    Failed,
    Cancelled,
}

impl Session {
    /// A ledger's timer.
    pub fn timer(&self) -> Option<&Operation> {
        self.operations.iter().find(|operation| matches!(operation.work, Work::Fire { .. }))
    }
}

impl Transaction<'_> {
    /// A timer that is already set for the same timing stays, so one that fell due in downtime fires once.
    pub(super) fn plan(&mut self, timing: Fingerprint, due: Timestamp) {
        let is_same = self.session.timetable.get_or_insert_default().timing.replace(timing) == Some(timing);
        if !is_same || self.session.timer().is_none() {
            self.set_timer(due);
        }
    }

    pub(super) fn fire(&mut self, Firing { timer, run }: &Firing) -> Result<(), Rejection> {
        if let Some((lease, next)) = timer {
            self.leased(lease)?;
            self.set_timer(*next);
        }
        let timetable = self.session.timetable.get_or_insert_default();
        match (timetable.run.clone(), timer) {
            (Some(run), None) => {
                return Err(Rejection::Conflict(format!(
                    "its last run, {run}, has not ended. Answer or cancel that first."
                )));
            }
            (Some(run), Some(_)) => {
                self.log(EventBody::ScheduleSkipped { run });
            }
            (None, _) => {
                timetable.run = Some(run.child.clone());
                let (seq, mut run) =
                    (self.log(EventBody::ScheduleFired { run: run.child.clone() }), Box::new(run.clone()));
                run.profile.fired_by = Some((self.session.id.clone(), seq));
                self.changes.relays.push((run.child.clone(), Command::Relay(Relay::Scheduled(run))));
            }
        }
        Ok(())
    }

    pub(super) fn take_firing(&mut self, prompt: &str) {
        let settings = Arc::new(Settings { unattended: true, ..Settings::default() });
        self.session.debt = Some(Debt::Working);
        self.deliver(prompt.into(), Origin::Schedule, Some(settings));
    }

    /// Tells the ledger, if this is a scheduled run, how it ended.
    pub(super) fn tell_ledger(&mut self, debt: Debt) {
        if let Some((ledger, _)) = &self.session.profile.fired_by {
            self.changes
                .relays
                .push((ledger.clone(), Command::Relay(Relay::RunEnded { run: self.session.id.clone(), debt })));
        }
    }

    pub(super) fn note_run(&mut self, run: &SessionId, debt: &Debt) {
        self.session.timetable.get_or_insert_default().run.take_if(|current| current == run);
        let (status, answer, error) = match debt.clone() {
            Debt::Answered(answer) => (RunStatus::Completed, Some(answer), None),
            Debt::Failed(error) => (RunStatus::Failed, None, Some(error)),
            Debt::Working | Debt::Cancelled => (RunStatus::Cancelled, None, None),
        };
        self.log(EventBody::ScheduleFinished { run: run.clone(), status, answer, error });
    }

    fn set_timer(&mut self, due: Timestamp) {
        self.session.timer().map(|timer| timer.id.clone()).inspect(|old| self.settle(old));
        let timetable = self.session.timetable.get_or_insert_default();
        timetable.timers += 1;
        let number = timetable.timers;
        self.prepare(Work::Fire { number }, due);
    }
}
