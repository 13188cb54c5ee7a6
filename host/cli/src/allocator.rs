//! The allocator. Left alone, it gives memory back only while it is being used, so an idle server would keep its peak.

use std::cell::Cell;
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Pages that go back must be faulted in again, so a busy thread does this seldom.
const PERIOD: Duration = Duration::from_secs(1);

/// For a thread that is about to rest. Each has a heap of its own.
pub(crate) fn give_back() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= PERIOD {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}
