//! Passes events to the subscribers in this process. Publishing never waits: a subscriber that falls behind loses its
//! backlog, and reads the log instead.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::Passed;
use tokio::sync::Notify;

const BACKLOG_ITEMS: usize = 256;
const BACKLOG_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Hub(Mutex<Channels>);

#[derive(Default)]
struct Channels {
    by_session: HashMap<SessionId, Channel>,
    closed: bool,
}

/// Exists while a session has a subscriber, or a message in the making.
#[derive(Default)]
struct Channel {
    feeds: Vec<Arc<Feed>>,
    /// All that has been released of that message, for whoever joins in the middle of it.
    text: Option<Live>,
    /// The latest lease that it knows of. A runner with an older one has not yet noticed that it was taken over.
    epoch: u64,
}

pub(crate) enum Item {
    Stored(Arc<Event>),
    Live(Live),
    /// Another process has written the log up to here.
    Logged(u64),
    /// The backlog was dropped, and nothing more comes until the subscriber [rejoins](Hub::join).
    Lagged,
    Closed,
}

/// One subscriber's backlog.
#[derive(Default)]
pub(crate) struct Feed {
    backlog: Mutex<Backlog>,
    pub(crate) filled: Notify,
}

#[derive(Default)]
struct Backlog {
    items: VecDeque<Item>,
    bytes: usize,
    lagged: bool,
}

/// Appends a delta of the same kind and message.
fn absorb(live: &mut Live, next: &Live) -> bool {
    match (&mut live.body, &next.body) {
        (EventBody::TextDelta { text }, EventBody::TextDelta { text: more })
        | (EventBody::ReasoningDelta { text }, EventBody::ReasoningDelta { text: more })
            if live.after == next.after =>
        {
            text.push_str(more);
            true
        }
        _ => false,
    }
}

/// Roughly the memory that an event keeps alive.
fn weight(body: &EventBody) -> usize {
    match body {
        EventBody::TextDelta { text } | EventBody::ReasoningDelta { text } | EventBody::TextCompleted { text } => {
            text.len()
        }
        EventBody::ToolCompleted { output: text, .. } | EventBody::TurnCompleted { answer: text, .. } => text.len(),
        EventBody::MessageAccepted { message } => message.content.bytes(),
        EventBody::ToolStarted { .. } | EventBody::ElicitationRequested { .. } => 16 << 10,
        _ => 0,
    }
}

impl Feed {
    pub(crate) fn take(&self) -> VecDeque<Item> {
        let mut backlog = self.backlog.lock();
        backlog.bytes = 0;
        std::mem::take(&mut backlog.items)
    }

    fn push(&self, bytes: usize, add: impl FnOnce(&mut VecDeque<Item>)) {
        let mut backlog = self.backlog.lock();
        if backlog.lagged {
            return;
        }
        if backlog.items.len() >= BACKLOG_ITEMS || backlog.bytes >= BACKLOG_BYTES {
            *backlog = Backlog { items: [Item::Lagged].into(), bytes: 0, lagged: true };
        } else {
            backlog.bytes += bytes;
            add(&mut backlog.items);
        }
        drop(backlog);
        self.filled.notify_one();
    }

    fn close(&self) {
        self.backlog.lock().items.push_back(Item::Closed);
        self.filled.notify_one();
    }
}

impl Hub {
    /// Starts or restarts a feed, with the text released so far.
    pub(crate) fn join(&self, session: &SessionId, feed: &Arc<Feed>) {
        let mut channels = self.0.lock();
        if channels.closed {
            return feed.close();
        }
        let channel = channels.by_session.entry(session.clone()).or_default();
        let items = channel.text.iter().cloned().map(Item::Live).collect();
        let was_lagging =
            std::mem::replace(&mut *feed.backlog.lock(), Backlog { items, bytes: 0, lagged: false }).lagged;
        if !was_lagging {
            channel.feeds.push(feed.clone());
        }
    }

    pub(crate) fn leave(&self, session: &SessionId, feed: &Arc<Feed>) {
        self.with_channel(session, |channel| channel.feeds.retain(|other| !Arc::ptr_eq(other, feed)));
    }

    pub(crate) fn publish(&self, session: &SessionId, events: &[Arc<Event>]) {
        self.with_channel(session, |channel| {
            if events.iter().any(|event| event.body.ends_text()) {
                channel.text = None;
            }
            let bytes = events.iter().map(|event| weight(&event.body)).sum();
            for feed in &channel.feeds {
                feed.push(bytes, |items| items.extend(events.iter().cloned().map(Item::Stored)));
            }
        });
    }

    /// Returns how much of the message's text had gone before.
    pub(crate) fn publish_live(&self, session: &SessionId, live: Live) -> usize {
        let mut channels = self.0.lock();
        let channel = channels.by_session.entry(session.clone()).or_default();
        let before = channel.text_len();
        channel.publish_live(live);
        if channel.is_unused() {
            channels.by_session.remove(session);
        }
        before
    }

    /// Takes what is new in an event from another machine. After a gap, the message comes only when it is stored.
    pub(crate) fn publish_passed(&self, session: &SessionId, passed: Passed) {
        self.with_channel(session, |channel| {
            let Passed::Event(offset, mut live) = passed else { return channel.text = None };
            if channel.text.as_ref().is_some_and(|text| text.epoch < live.epoch) {
                channel.void_text(live.after);
            }
            if let EventBody::TextDelta { text } = &mut live.body {
                match channel.text_len().checked_sub(offset).and_then(|known| text.get(known..)) {
                    None | Some("") => return,
                    Some(new) => *text = new.into(),
                }
            }
            channel.publish_live(*live);
        });
    }

    /// All that has been released of the message in the making.
    pub(crate) fn text(&self, session: &SessionId) -> Option<Live> {
        self.0.lock().by_session.get(session)?.text.clone()
    }

    /// Tells a session's subscribers how far another process has taken it, or with None that it is gone.
    pub(crate) fn announce(&self, id: &SessionId, session: Option<&Session>) {
        self.with_channel(id, |channel| {
            let Some(session) = session else {
                return std::mem::take(channel).feeds.iter().for_each(|feed| feed.close());
            };
            let running = session.run().filter(|run| run.worker.is_some()).map(|run| run.epoch);
            if channel.text.as_ref().is_some_and(|text| text.epoch <= session.epoch && Some(text.epoch) != running) {
                channel.void_text(session.last_seq);
            }
            channel.epoch = channel.epoch.max(running.unwrap_or(0));
            channel.feeds.iter().for_each(|feed| feed.push(0, |items| items.push_back(Item::Logged(session.last_seq))));
        });
    }

    pub(crate) fn follows(&self, session: &SessionId) -> bool {
        self.0.lock().by_session.contains_key(session)
    }

    pub(crate) fn sessions(&self) -> Vec<SessionId> {
        self.0.lock().by_session.keys().cloned().collect()
    }

    pub(crate) fn close(&self) {
        let mut channels = self.0.lock();
        channels.closed = true;
        channels.by_session.drain().flat_map(|(_, channel)| channel.feeds).for_each(|feed| feed.close());
    }

    fn with_channel(&self, session: &SessionId, change: impl FnOnce(&mut Channel)) {
        let channels = &mut self.0.lock().by_session;
        if let Some(channel) = channels.get_mut(session) {
            change(channel);
            if channel.is_unused() {
                channels.remove(session);
            }
        }
    }
}

impl Channel {
    fn text_len(&self) -> usize {
        self.text.as_ref().map_or(0, |text| weight(&text.body))
    }

    fn publish_live(&mut self, live: Live) {
        if live.epoch < self.epoch {
            return;
        }
        self.epoch = live.epoch;
        for feed in &self.feeds {
            feed.push(weight(&live.body), |items| {
                if !items
                    .back_mut()
                    .is_some_and(|last| if let Item::Live(last) = last { absorb(last, &live) } else { false })
                {
                    items.push_back(Item::Live(live.clone()));
                }
            });
        }
        match (&live.body, &mut self.text) {
            (EventBody::TextReset, text) => *text = None,
            (EventBody::TextDelta { .. }, Some(so_far)) => {
                so_far.after = live.after;
                absorb(so_far, &live);
            }
            (EventBody::TextDelta { .. }, text) => *text = Some(live),
            _ => {}
        }
    }

    /// Its runner is gone. Subscribers read the log first, and drop the reset if the message was finished after all.
    fn void_text(&mut self, last_seq: u64) {
        let Some(text) = self.text.take() else { return };
        let reset = Live { body: EventBody::TextReset, ..text };
        self.feeds
            .iter()
            .for_each(|feed| feed.push(0, |items| items.extend([Item::Logged(last_seq), Item::Live(reset.clone())])));
    }

    fn is_unused(&self) -> bool {
        self.feeds.is_empty() && self.text.is_none()
    }
}
