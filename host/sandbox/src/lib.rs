//! Runs plugins as WebAssembly components, each call on a fresh instance with no ambient authority.
//!
//! A running plugin is a coroutine: the runtime asks it for its next step, and answers at leisure. So the
//! sandbox knows nothing of sessions, and stopping a guest is dropping it. Wasmtime's generated types stop here.

mod bindings;
mod cache;
mod convert;
mod coroutine;
mod egress;
mod engine;
mod gate;
mod guest;
mod harness;
mod last_words;
mod link;
mod load;
mod provider;
mod seat;
mod ticker;
mod wasi;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use coroutine::Step;
pub use egress::{Egress, Endpoint, Recorded, Recording};
pub use gate::{GateDraft, GateInstance, GateRun, Screening, Verdict};
pub use harness::{HarnessRun, TurnInput};
pub use load::{Capability, Kind, LoadError, MAX_COMPONENT_BYTES, Manifest, Module, read_component};
pub use provider::{ProviderCall, ProviderRequest};
use tokio::sync::Semaphore;
pub use wasi::LogSink;

/// The memory that a plugin has unless the operator grants another amount.
pub const DEFAULT_MEMORY: u64 = 128 << 20;

/// The engines, and what all of their instances share.
pub struct Sandbox {
    pooled: engine::Engine,
    on_demand: engine::Engine,
    cache: cache::Cache,
    ticker: ticker::Ticker,
    /// Each kind has its own, so that harnesses cannot starve the providers and gates that they wait for.
    seats: [Arc<Semaphore>; 3],
    slots: Arc<Semaphore>,
    loading: Semaphore,
    log_sink: Option<LogSink>,
}

/// A module under a name, with what the operator lets it use.
#[derive(Clone)]
pub struct Plugin {
    /// Its name in the config, for messages and logs.
    pub name: Arc<str>,
    /// Its code.
    pub module: Arc<Module>,
    /// The bytes that its memories and tables may total.
    pub memory: u64,
    /// How long it may compute without waiting for anything.
    pub compute: Duration,
}

impl Sandbox {
    /// Compiled code is kept in `cache_dir`, which only this user may be able to write to.
    pub fn new(cache_dir: &Path) -> Result<Self, LoadError> {
        Self::with_seats(cache_dir, seat::SEATS_PER_KIND, None)
    }

    /// One with seats for a single turn, so that a process can have many. What plugins print goes to `log_sink`.
    pub fn small(cache_dir: &Path, log_sink: LogSink) -> Result<Self, LoadError> {
        Self::with_seats(cache_dir, seat::SEATS_FOR_ONE_TURN, Some(log_sink))
    }

    fn with_seats(cache_dir: &Path, seats_per_kind: u32, log_sink: Option<LogSink>) -> Result<Self, LoadError> {
        let slots = seat::POOL_SLOTS.min(3 * seats_per_kind);
        let (pooled, on_demand) = engine::pair(slots).map_err(LoadError::engine)?;
        Ok(Self {
            cache: cache::Cache::new(cache_dir, &pooled.wasmtime),
            ticker: ticker::Ticker::start([&pooled.wasmtime, &on_demand.wasmtime]).map_err(LoadError::engine)?,
            seats: [(); 3].map(|()| Arc::new(Semaphore::new(seats_per_kind as usize))),
            slots: Arc::new(Semaphore::new(slots as usize)),
            loading: Semaphore::new(engine::SPARE_SLOTS as usize),
            log_sink,
            pooled,
            on_demand,
        })
    }
}
