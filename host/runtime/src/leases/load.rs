//! How many turns are running here, or are about to.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tidewell_core::SessionId;

use crate::error::{Error, Result};

/// A session runs one turn at a time. So it counts once, though a message and the turn that it starts overlap.
#[derive(Clone, Default)]
pub(crate) struct Load(Arc<Mutex<HashMap<SessionId, usize>>>);

/// Counts its session for as long as it is held.
pub(crate) struct Place(Load, SessionId);

impl Load {
    pub(crate) fn turns(&self) -> usize {
        self.0.lock().len()
    }

    pub(crate) fn check_room(&self, limit: u32) -> Result<()> {
        (self.turns() < limit as usize).ok_or_else(|| full(limit))
    }

    /// For a message, until it is stored. One for a session that is running adds no turn, and so always has room.
    pub(crate) fn admit(&self, session: &SessionId, limit: u32) -> Result<Place> {
        let mut holds = self.0.lock();
        (holds.len() < limit as usize || holds.contains_key(session)).ok_or_else(|| full(limit))?;
        Ok(self.hold(&mut holds, session))
    }

    /// For work that has been accepted, which is never refused.
    pub(crate) fn place(&self, session: &SessionId) -> Place {
        self.hold(&mut self.0.lock(), session)
    }

    fn hold(&self, holds: &mut HashMap<SessionId, usize>, session: &SessionId) -> Place {
        *holds.entry(session.clone()).or_default() += 1;
        Place(self.clone(), session.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Self(Load(holds), session) = self;
        let mut holds = holds.lock();
        match holds.get_mut(session) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = holds.remove(session),
        }
    }
}

fn full(limit: u32) -> Error {
    Error::Unavailable(format!("the server is running its limit of {limit} turns. Send it again shortly."))
}
