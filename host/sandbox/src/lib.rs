//! Runs plugins as WebAssembly components, each call on a fresh instance with no ambient authority.
//!
//! A running harness or provider is a coroutine: the runtime asks it for its next step, and answers at leisure. So the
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
mod load;
mod provider;
mod ticker;
mod wasi;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use coroutine::Step;
pub use egress::{Egress, Endpoint, Recorded, Recording};
pub use gate::{GateDraft, GateInstance, GateServices, Screening, Verdict};
pub use harness::{HarnessRun, TurnInput};
pub use load::{Capability, Kind, LoadError, MAX_COMPONENT_BYTES, Manifest, Module, read_component};
pub use provider::{ProviderCall, ProviderRequest};
use tokio::sync::Semaphore;
pub use wasi::LogSink;
use wasmtime::component::Linker;

/// The memory that a plugin has unless the operator grants another amount.
pub const DEFAULT_MEMORY: u64 = 128 << 20;

/// The engine, and what all of its instances share.
pub struct Sandbox {
    engine: wasmtime::Engine,
    linkers: [std::sync::OnceLock<Linker<guest::Guest>>; 3],
    cache: cache::Cache,
    ticker: ticker::Ticker,
    /// Each kind has its own, so that harnesses cannot starve the providers and gates that they wait for.
    slots: [Arc<Semaphore>; 3],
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
        Self::with_slots(cache_dir, engine::SLOTS_PER_KIND, None)
    }

    /// One with room for a single turn, so that a process can have many. What plugins print goes to `log_sink`.
    pub fn small(cache_dir: &Path, log_sink: LogSink) -> Result<Self, LoadError> {
        Self::with_slots(cache_dir, engine::SLOTS_FOR_ONE_TURN, Some(log_sink))
    }

    fn with_slots(cache_dir: &Path, slots_per_kind: u32, log_sink: Option<LogSink>) -> Result<Self, LoadError> {
        let engine = engine::new(slots_per_kind).map_err(LoadError::engine)?;
        Ok(Self {
            linkers: Default::default(),
            cache: cache::Cache::new(cache_dir, &engine),
            ticker: ticker::Ticker::start(&engine).map_err(LoadError::engine)?,
            slots: [(); 3].map(|()| Arc::new(Semaphore::new(slots_per_kind as usize))),
            loading: Semaphore::new(engine::SPARE_SLOTS as usize),
            log_sink,
            engine,
        })
    }

    /// Waits for room for `count` instances. Taking them together means that no two holders wait for each other.
    async fn reserve(&self, kind: Kind, count: u32) -> tokio::sync::OwnedSemaphorePermit {
        self.slots[kind as usize].clone().acquire_many_owned(count).await.expect("the semaphore is never closed")
    }
}
