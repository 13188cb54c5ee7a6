//! A message arrives.

use super::transaction::Transaction;
use crate::*;

/// How many messages may wait in one session.
pub const MAX_QUEUE: usize = 256;
const MAX_ID_BYTES: usize = 256;

impl Transaction<'_> {
    pub(super) fn submit(&mut self, submission: &Submission, claim: Option<Claim>) -> Result<(), Rejection> {
        let Submission { content, id, mode } = submission;
        if let (Some(id), Some(claim)) = (id, claim) {
            if claim.fingerprint != Fingerprint::of(content) {
                return Err(Rejection::Conflict(format!("message {id} was sent with other content. Use a new id.")));
            }
            self.message = Some(Queued { id: id.clone(), seq: claim.seq, origin: Origin::User });
            self.repeated = true;
            return Ok(());
        }
        self.check_submission(submission)?;

        let message = self.accept(id.clone(), content.clone(), Origin::User);
        self.message = Some(message.clone());
        self.session.paused = false;
        match &mut self.session.turn {
            Some(turn) if *mode == Mode::Steer && turn.stop.is_none() => turn.steering.push(message),
            _ => self.session.queue.push_back(message),
        }
        Ok(())
    }

    fn check_submission(&self, Submission { content, id, .. }: &Submission) -> Result<(), Rejection> {
        if content.is_blank() {
            return Err(Rejection::Invalid("the message is blank. Send some text or an image.".into()));
        }
        if let Some(id) = id
            && (!(1..=MAX_ID_BYTES).contains(&id.as_str().len()) || self.session.id.reserves(id))
        {
            let rule = format!("an id has 1 to {MAX_ID_BYTES} bytes, and is not of a form that the host makes");
            return Err(Rejection::Invalid(format!("the message's id cannot be used: {rule}. Choose another.")));
        }
        let steering = self.session.turn.as_ref().map_or(0, |turn| turn.steering.len());
        // A paused queue takes one more, since a new message is what sets it going again.
        if self.session.queue.len() + steering >= MAX_QUEUE + usize::from(self.session.paused) {
            return Err(Rejection::Full(format!("{MAX_QUEUE} messages already wait. Send it when some have run.")));
        }
        self.model().map(drop).map_err(Rejection::Conflict)
    }

    /// The one way into a session, for messages of every origin.
    pub(super) fn accept(&mut self, id: Option<MessageId>, content: InputContent, origin: Origin) -> Queued {
        let seq = self.next_seq();
        let id = id.unwrap_or_else(|| self.session.id.message(seq));
        self.changes.claims.push(Claim { key: Claim::message_key(&id), fingerprint: Fingerprint::of(&content), seq });
        self.log_in(None, EventBody::MessageAccepted { message: Input { id: id.clone(), content, origin } });
        Queued { id, seq, origin }
    }
}
