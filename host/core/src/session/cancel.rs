//! A turn is told to stop.

use super::transaction::Transaction;
use crate::*;

impl Transaction<'_> {
    pub(super) fn cancel(&mut self, named: Option<&TurnId>) {
        let current = self.session.turn.as_ref().map(|turn| &turn.id);
        // A cancel that names a turn which has ended must not hit the next one.
        if named.is_some_and(|named| current != Some(named)) {
            return;
        }
        self.session.paused = true;
        self.cancel_children();
        self.cancel_jobs();
        self.stop(Stop::Cancelled);
        // It may owe a report with no turn to end, while it waits for its own children.
        if let (None, Some(debt)) = (&self.session.turn, &mut self.session.debt) {
            *debt = Debt::Cancelled;
        }
    }

    /// Ends the turn now if nothing runs it. Otherwise its runner does, having settled the tools that it started.
    pub(super) fn stop(&mut self, stop: Stop) {
        let Some(turn) = &mut self.session.turn else { return };
        if turn.stop != Some(Stop::Cancelled) {
            turn.stop = Some(stop);
        }
        self.close_turn_elicitations();
        if self.session.run().is_none_or(|run| run.status != OperationStatus::Leased) {
            self.finish(Ok(()));
        }
    }
}
