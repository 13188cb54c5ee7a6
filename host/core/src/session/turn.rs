//! A turn starts, wakes and ends.

use super::transaction::Transaction;
use crate::*;

impl Transaction<'_> {
    /// Starts the next turn, if it is time for one.
    pub(super) fn advance(&mut self) {
        if self.is_free()
            && !self.session.paused
            && let Some(message) = self.session.queue.pop_front()
        {
            self.start_turn(message);
        }
    }

    pub(super) fn is_free(&self) -> bool {
        self.session.turn.is_none() && !self.session.awaits_follow_up()
    }

    pub(super) fn start_turn(&mut self, message: Queued) {
        let (id, parent_turn) = (self.session.id.turn(self.next_seq()), message.parent_turn.clone());
        if parent_turn.is_some() {
            self.session.debt = Some(Debt::Working);
        }
        self.log_in(Some(id.clone()), EventBody::TurnStarted { message: message.id.clone(), parent_turn });
        self.remember(HistoryEntry::Event(message.seq));
        self.session.turn = Some(Turn {
            id,
            message,
            started: self.now,
            attempted: false,
            progress: Progress::default(),
            journal_chunks: 0,
            steering: Vec::new(),
            resolutions: Vec::new(),
            stop: None,
        });
        self.wake();
    }

    /// Sees to it that the turn runs.
    pub(super) fn wake(&mut self) {
        if let Some(turn) = &self.session.turn {
            self.prepare(Work::RunTurn { turn: turn.id.clone(), message: turn.message.clone() }, self.now);
        }
    }

    /// Makes the turn's one terminal event. Cancelled outranks failed, which outranks completed.
    pub(super) fn finish(&mut self, result: Result<(), Failure>) {
        self.close_turn_elicitations();
        let Some(turn) = &mut self.session.turn else { return };
        let mut draft = Draft { progress: std::mem::take(&mut turn.progress), records: Vec::new() };
        draft.close_calls(&turn.resolutions);
        let (stop, steering) = (turn.stop, std::mem::take(&mut turn.steering));
        draft.records.iter().for_each(|record| self.record(record));

        let Progress { answer, usage, unmet, .. } = draft.progress;
        let terminal = match (stop, result) {
            (Some(Stop::Cancelled), _) => EventBody::TurnCancelled { usage },
            (_, Ok(())) => EventBody::TurnCompleted { answer, usage, unmet },
            (_, Err(error)) => {
                self.session.paused = true;
                EventBody::TurnFailed { error, usage }
            }
        };
        self.note_ending(&terminal);
        self.log(terminal);

        if let Some(run) = self.session.run().filter(|run| run.status != OperationStatus::Failed) {
            self.settle(&run.id.clone());
        }
        self.changes.ended.extend(self.session.turn.take());
        let queue = &mut self.session.queue;
        let place = queue.iter().take_while(|message| message.origin == Origin::FollowUp).count();
        steering.into_iter().rev().for_each(|message| queue.insert(place, message));
    }
}
