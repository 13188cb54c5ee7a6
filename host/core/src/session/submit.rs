//! A message arrives.

use std::sync::Arc;

use super::transaction::Transaction;
use crate::*;

/// How many messages may wait in one session.
pub(super) const MAX_QUEUE: usize = 256;
const MAX_SETTINGS_BYTES: usize = 16 << 10;
const MAX_ID_BYTES: usize = 256;
const TITLE_CHARS: usize = 60;

impl Transaction<'_> {
    pub(super) fn submit(&mut self, submission: &Submission, seen: Option<SeenRequest>) -> Result<(), Rejection> {
        let Submission { content, id, mode, settings, require } = submission;
        let requiring =
            |require| Arc::new(Settings { require: Some(require), ..settings.as_deref().cloned().unwrap_or_default() });
        let settings = require.clone().filter(|it| *it != Requirements::default()).map(requiring).or(settings.clone());
        if let (Some(id), Some(seen)) = (id, seen) {
            if seen.fingerprint != Fingerprint::of(content) {
                return Err(Rejection::Conflict(format!("message {id} was sent with other content. Use a new id.")));
            }
            self.message =
                Some(Queued { id: id.clone(), seq: seen.seq, origin: Origin::User, settings: None, parent_turn: None });
            self.repeated = true;
            return Ok(());
        }
        self.check_submission(submission, settings.as_deref())?;

        if self.session.profile.title.is_none() {
            self.session.profile.title = content.first_words(TITLE_CHARS);
        }
        let message = self.accept(id.clone(), content.clone(), Origin::User, settings);
        self.message = Some(message.clone());
        self.session.paused = false;
        self.route(message, *mode);
        Ok(())
    }

    /// A message of the host's own. It steers a running turn, starts one when idle, and otherwise only queues.
    pub(super) fn deliver(&mut self, text: String, origin: Origin, settings: Option<Arc<Settings>>) {
        let message = self.accept(None, InputContent::Text(text), origin, settings);
        self.route(message, Mode::Steer);
    }

    pub(super) fn route(&mut self, message: Queued, mode: Mode) {
        let steered = self.steerable_turn().filter(|_| mode == Mode::Steer);
        match steered {
            Some(turn) => turn.steering.push(message),
            None => self.session.queue.push_back(message),
        }
    }

    pub(super) fn steerable_turn(&mut self) -> Option<&mut Turn> {
        self.session.turn.as_mut().filter(|turn| turn.stop.is_none() && !self.session.paused)
    }

    fn check_submission(
        &self,
        Submission { content, id, .. }: &Submission,
        settings: Option<&Settings>,
    ) -> Result<(), Rejection> {
        if content.is_blank() {
            return Err(Rejection::Invalid("the message is blank. Send some text or an image.".into()));
        }
        if let Some(id) = id
            && (!(1..=MAX_ID_BYTES).contains(&id.as_str().len()) || self.session.id.reserves(id))
        {
            let rule = format!("an id has 1 to {MAX_ID_BYTES} bytes, and is not of a form that the host makes");
            return Err(Rejection::Invalid(format!("the message's id cannot be used: {rule}. Choose another.")));
        }
        if settings.is_some_and(|settings| to_json(settings).len() > MAX_SETTINGS_BYTES) {
            return Err(Rejection::Invalid(
                "a message's settings and requirements hold at most 16 KiB. Shorten them.".into(),
            ));
        }
        let steering = self.session.turn.as_ref().map_or(0, |turn| turn.steering.len());
        if self.session.queue.len() + steering >= MAX_QUEUE {
            return Err(Rejection::Full(format!(
                "{MAX_QUEUE} messages already wait. Remove some, or let them run first."
            )));
        }
        self.model().map(drop).map_err(Rejection::Conflict)
    }

    /// The one way into a session, for messages of every origin.
    pub(super) fn accept(
        &mut self,
        id: Option<MessageId>,
        content: InputContent,
        origin: Origin,
        settings: Option<Arc<Settings>>,
    ) -> Queued {
        let seq = self.next_seq();
        let id = id.unwrap_or_else(|| self.session.id.message(seq));
        self.changes.seen_requests.push(SeenRequest {
            key: SeenRequest::message_key(&id),
            fingerprint: Fingerprint::of(&content),
            seq,
        });
        self.log_in(
            None,
            EventBody::MessageAccepted {
                message: Input { id: id.clone(), content, origin, settings: settings.clone() },
            },
        );
        Queued { id, seq, origin, settings, parent_turn: None }
    }
}
