//! A session's events in order, each stored one exactly once, whether it comes from the hub or from the log.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tidewell_core::*;
use tokio::time::{Instant, Sleep};

use crate::error::{Error, Result};
use crate::host::Host;
use crate::node::STORE_RETRY;
use crate::streams::{Feed, Item};

const PAGE: u64 = 512;

/// Follows a session.
pub struct Subscription {
    host: Host,
    session: SessionId,
    feed: Arc<Feed>,
    pending: VecDeque<Item>,
    /// The last stored event that was delivered.
    cursor: u64,
    /// The log is known to reach this far.
    logged: u64,
    /// Deltas from before this `seq` belong to a message that has been delivered whole.
    text_ended: u64,
    end: End,
    heartbeat: Pin<Box<Sleep>>,
}

enum End {
    Never,
    WithMessage(MessageId),
    WithTurn,
    Reached,
}

impl Subscription {
    /// Joins the hub first, so that nothing can happen unseen between that and reading the log.
    pub(crate) fn open(host: Host, session: SessionId) -> Self {
        let feed = Arc::default();
        host.node.streams.hub.join(&session, &feed);
        let heartbeat = Box::pin(tokio::time::sleep(host.node.catalog().timeouts.heartbeat));
        Self {
            host,
            session,
            feed,
            pending: VecDeque::new(),
            cursor: 0,
            logged: 0,
            text_ended: 0,
            end: End::Never,
            heartbeat,
        }
    }

    /// From the message's event, which is at `seq`. The log is known to reach to `logged`.
    pub(crate) fn follow_message(&mut self, message: MessageId, seq: u64, logged: u64) {
        (self.cursor, self.logged, self.end) = (seq - 1, logged, End::WithMessage(message));
    }

    pub(crate) async fn resume(&mut self, after: u64) -> Result<()> {
        let id = self.session.clone();
        let session = self.host.read(move |store| store.session(&id)).await?;
        (self.cursor, self.logged) = (after.min(session.last_seq), session.last_seq);
        self.pending.clear();
        self.host.node.streams.watch_if_elsewhere(&session);
        // A client that has been here before may hold deltas of a message, which is about to be sent from its start.
        if let (Some(turn), Status::Running) = (&session.turn, session.status())
            && turn.id.seq().is_some_and(|started| started <= after)
        {
            self.pending.push_back(Item::Live(Live {
                turn: turn.id.clone(),
                epoch: session.epoch,
                after: self.logged,
                body: EventBody::TextReset,
            }));
        }
        Ok(())
    }

    /// The `seq` of the last stored event that was delivered.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Whether nothing more will come.
    pub fn has_ended(&self) -> bool {
        matches!(self.end, End::Reached)
    }

    /// Waits for events, and returns all that are ready. None once the session is deleted, the host has shut down, the
    /// token is revoked, or the turn that was followed has ended. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Vec<Arc<Event>>>> {
        let mut ready = Vec::new();
        while ready.is_empty() {
            if self.has_ended() || self.host.caller.as_ref().is_some_and(|caller| caller.revoked.is_cancelled()) {
                return Ok(None);
            } else if self.cursor < self.logged {
                let (id, after, limit) =
                    (self.session.clone(), self.cursor, PAGE.min(self.logged - self.cursor) as usize);
                let page = match self.host.read(move |store| store.events(&id, after, limit)).await {
                    // A stream outlasts a database that is restarting.
                    Err(Error::Unavailable(_)) if self.host.is_ready() => {
                        tokio::time::sleep(STORE_RETRY).await;
                        continue;
                    }
                    page => page?,
                };
                if page.is_empty() {
                    return Err(Error::Store(format!("the log of session {} breaks off at {after}", self.session)));
                }
                page.into_iter().for_each(|event| self.deliver(Arc::new(event), &mut ready));
            } else if let Some(Item::Lagged) = self.pending.front() {
                self.host.node.streams.hub.join(&self.session, &self.feed);
                self.resume(self.cursor).await?;
            } else if !self.drain(&mut ready) {
                tokio::select! {
                    biased;
                    () = self.feed.filled.notified() => {}
                    Some(()) = OptionFuture::from(self.host.caller.as_ref().map(|it| Box::pin(it.revoked.cancelled()))) => {}
                    () = &mut self.heartbeat => ready.push(self.beat()),
                }
            }
        }
        if self.heartbeat.deadline() <= Instant::now() && !self.has_ended() {
            ready.push(self.beat());
        }
        Ok(Some(ready))
    }

    /// Delivers pending items until one needs the log first. Returns whether there were any.
    fn drain(&mut self, ready: &mut Vec<Arc<Event>>) -> bool {
        if self.pending.is_empty() {
            self.pending = self.feed.take();
        }
        let had_items = !self.pending.is_empty();
        while let Some(item) = self.pending.front().filter(|_| !self.has_ended()) {
            let needs = match item {
                Item::Stored(event) => event.seq.unwrap_or(1) - 1,
                Item::Live(Live { after: seq, .. }) | Item::Logged(seq) => *seq,
                Item::Lagged => break,
                Item::Closed => 0,
            };
            if needs > self.cursor {
                self.logged = needs;
                break;
            }
            match self.pending.pop_front() {
                Some(Item::Stored(event)) if needs == self.cursor => self.deliver(event, ready),
                Some(Item::Live(Live { turn, after, body, .. })) if after >= self.text_ended => {
                    ready.push(self.unstored(Some(turn), body))
                }
                Some(Item::Closed) => self.end = End::Reached,
                _ => {}
            }
        }
        had_items
    }

    fn deliver(&mut self, event: Arc<Event>, ready: &mut Vec<Arc<Event>>) {
        match (&self.end, &event.body) {
            (End::Reached, _) => return,
            (End::WithMessage(id), EventBody::TurnStarted { message, .. } | EventBody::MessageSteered { message })
                if id == message =>
            {
                self.end = End::WithTurn;
            }
            (End::WithMessage(id), EventBody::MessageRemoved { message }) if id == message => self.end = End::Reached,
            (End::WithTurn, body) if body.is_terminal() => self.end = End::Reached,
            _ => {}
        }
        self.cursor = event.seq.unwrap_or(self.cursor);
        if event.body.ends_text() {
            self.text_ended = self.cursor;
        }
        ready.push(event);
    }

    fn beat(&mut self) -> Arc<Event> {
        self.heartbeat.as_mut().reset(Instant::now() + self.host.node.catalog().timeouts.heartbeat);
        self.unstored(None, EventBody::Heartbeat { server_time: self.host.node.now(), last_seq: self.cursor })
    }

    fn unstored(&self, turn: Option<TurnId>, body: EventBody) -> Arc<Event> {
        Arc::new(Event { body, session: self.session.clone(), turn, seq: None, time: None })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.host.node.streams.hub.leave(&self.session, &self.feed);
    }
}
