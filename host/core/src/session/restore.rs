//! A session comes out of a backup. Its original may have gone on since, so what the backup shows as still to do may have
//! been done. That work is held until a person asks for it.

use std::path::PathBuf;

use super::transaction::Transaction;
use crate::OperationStatus::*;
use crate::*;

/// What differs between the place of a backup and the place that it is restored to, each as it was and as it is.
#[derive(Clone, Debug)]
pub struct Restoration {
    /// The config's identity.
    pub config: (String, String),
    /// The directory of the workspaces that the host makes.
    pub workspaces: (PathBuf, PathBuf),
    /// The machine.
    pub machine: MachineId,
}

impl Session {
    /// Whether it has nothing unfinished, and no event since then.
    pub fn has_rested_since(&self, time: Timestamp) -> bool {
        self.updated < time && self.queue.is_empty() && !self.is_unfinished()
    }

    fn is_unfinished(&self) -> bool {
        let leads_to_a_turn =
            |it: &Operation| it.status != Failed && !matches!(it.work, Work::Fire { .. } | Work::Deliver { .. });
        self.turn.is_some()
            || !self.elicitations.is_empty()
            || self.children.iter().any(|child| child.busy)
            || self.operations.iter().any(leads_to_a_turn)
    }
}

impl Transaction<'_> {
    pub(super) fn restore(&mut self, Restoration { config, workspaces, machine }: &Restoration) {
        let profile = &mut self.session.profile;
        if profile.config == config.0 {
            profile.config.clone_from(&config.1);
        }
        if let Ok(own) = profile.workspace.strip_prefix(&workspaces.0) {
            profile.workspace = workspaces.1.join(own);
        }
        profile.machine = profile.machine.as_ref().map(|_| machine.clone());

        // A schedule starts afresh, so that it does not make up for a firing that has happened.
        self.session.timer().map(|timer| timer.id.clone()).inspect(|timer| self.settle(timer));
        self.session.held = self.session.is_unfinished();
        self.session.paused |= self.session.held;
        for id in self.session.operations.iter().map(|operation| operation.id.clone()).collect::<Vec<_>>() {
            self.update(&id, |operation| {
                operation.worker = None;
                if matches!(operation.status, Prepared | Leased) {
                    operation.status = if operation.work.runs_tools() { Held } else { Prepared };
                }
            });
        }
    }

    /// A refused command stores nothing, so it resumes nothing.
    pub(super) fn resume_if_asked(&mut self, command: &Command) {
        use QueueChange::{Promote, SetPaused};
        let is_asked = matches!(
            command,
            Command::Submit(_)
                | Command::Answer { .. }
                | Command::Cancel(None)
                | Command::Retry(_)
                | Command::Queue(Promote(..) | SetPaused(false))
                | Command::Relay(Relay::Resume | Relay::Task { .. })
        );
        if !is_asked || !std::mem::take(&mut self.session.held) {
            return;
        }
        self.session.paused = false;
        let held = self.session.operations.iter().filter(|operation| operation.status == Held);
        for id in held.map(|operation| operation.id.clone()).collect::<Vec<_>>() {
            self.update(&id, |operation| operation.status = Prepared);
        }
        if !matches!(command, Command::Cancel(_)) {
            let children = self.session.children.iter().filter(|child| child.busy);
            self.changes.relays.extend(children.map(|child| (child.id.clone(), Command::Relay(Relay::Resume))));
        }
    }
}
