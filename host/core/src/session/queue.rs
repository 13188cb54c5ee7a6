//! A person rearranges the queue.

use super::transaction::Transaction;
use crate::*;

impl Transaction<'_> {
    pub(super) fn change_queue(&mut self, change: &QueueChange) -> Result<(), Rejection> {
        match change {
            QueueChange::Remove(id) => {
                if self.unqueue(id)?.parent_turn.is_some() {
                    self.session.debt.get_or_insert(Debt::Cancelled);
                }
                self.log_in(None, EventBody::MessageRemoved { message: id.clone() });
                return Ok(());
            }
            QueueChange::Promote(id, mode) => {
                let message = self.unqueue(id)?;
                self.session.paused = false;
                match self.steerable_turn().filter(|_| *mode == Mode::Steer) {
                    Some(turn) => turn.steering.push(message),
                    None => self.session.queue.push_front(message),
                }
            }
            QueueChange::SetPaused(paused) if *paused == self.session.paused => return Ok(()),
            QueueChange::SetPaused(paused) => self.session.paused = *paused,
        }
        let queue = self.session.queue.iter().map(|message| message.id.clone()).collect();
        self.log_in(None, EventBody::QueueChanged { queue, paused: self.session.paused });
        Ok(())
    }

    fn unqueue(&mut self, id: &MessageId) -> Result<Queued, Rejection> {
        let place = self.session.queue.iter().position(|message| message.id == *id);
        place
            .and_then(|place| self.session.queue.remove(place))
            .ok_or_else(|| Rejection::NotFound(format!("queued message {id}")))
    }
}
