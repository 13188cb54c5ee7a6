//! What leased work hears of the changes that others make.

use std::collections::BTreeSet;

use tidewell_core::*;
use tokio::sync::watch;

/// What a runner needs to know of changes that others make.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inbox {
    pub(crate) stop: Option<Stop>,
    pub(crate) steering: Vec<Queued>,
    pub(crate) resolutions: Vec<Resolution>,
    pub(crate) allowed_tools: BTreeSet<String>,
    pub(crate) children: Vec<Child>,
    pub(crate) open_questions: usize,
    pub(crate) jobs: usize,
    pub(crate) lease_lost: bool,
    pub(crate) shutdown: Option<Shutdown>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shutdown {
    /// No new effect may start.
    Draining,
    /// Everything must stop.
    Halting,
}

impl Inbox {
    pub(super) fn of(session: &Session, shutdown: Option<Shutdown>) -> Self {
        let Some(turn) = &session.turn else { return Self { shutdown, ..Self::default() } };
        let (steering, resolutions) = (turn.steering.clone(), turn.resolutions.clone());
        Self {
            stop: turn.stop,
            steering,
            resolutions,
            allowed_tools: session.allowed_tools.clone(),
            children: session.children.clone(),
            open_questions: session.elicitations.iter().filter(|open| open.question.is_some()).count(),
            jobs: session.jobs().count(),
            lease_lost: false,
            shutdown,
        }
    }

    pub(crate) fn resolution(&self, call: Option<&CallId>) -> Option<&Resolution> {
        self.resolutions.iter().find(|resolution| resolution.call.as_ref() == call)
    }
}

/// Ready once the work must stop where it stands.
pub(crate) async fn halted(mut inbox: watch::Receiver<Inbox>) {
    drop(inbox.wait_for(|inbox| inbox.lease_lost || inbox.shutdown == Some(Shutdown::Halting)).await);
}
