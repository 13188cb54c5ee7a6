//! How wasmtime is set up.

use std::sync::OnceLock;

use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::guest::Guest;

/// For `describe`, which must not wait behind running turns.
pub(crate) const SPARE_SLOTS: u32 = 4;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 50_000;

pub(crate) struct Engine {
    pub(crate) wasmtime: wasmtime::Engine,
    /// By kind.
    pub(crate) linkers: [OnceLock<Linker<Guest>>; 3],
}

/// One that has a pool of `slots` instances, and one that makes them on demand. Each runs what the other has compiled.
pub(crate) fn pair(slots: u32) -> wasmtime::Result<(Engine, Engine)> {
    let new = |config: &Config| {
        wasmtime::Engine::new(config).map(|wasmtime| Engine { wasmtime, linkers: Default::default() })
    };
    let mut config = Config::new();
    config.epoch_interruption(true).async_stack_size(1 << 20).native_unwind_info(false);
    // A turn may be replayed on another kind of processor.
    config.relaxed_simd_deterministic(true);

    let pooled =
        new(config.clone().allocation_strategy(InstanceAllocationStrategy::Pooling(pool(slots)))).or_else(|error| {
            tracing::debug!("no address space for the instance pool, so instances are made on demand: {error:#}");
            new(config.memory_reservation(0).memory_reservation_for_growth(8 << 20).memory_guard_size(64 << 10))
        })?;
    Ok((pooled, new(&config)?))
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    let components = slots + SPARE_SLOTS;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(components).total_stacks(components);
    // A Python guest is a dozen core modules, and a QuickJS one has two memories.
    pool.max_core_instances_per_component(32).total_core_instances(components * 32);
    pool.max_memories_per_component(2).max_memories_per_module(2).total_memories(components * 2);
    pool.max_tables_per_component(2)
        .max_tables_per_module(2)
        .total_tables(components * 2)
        .table_elements(MAX_TABLE_ELEMENTS);
    // Resetting the pages that a guest touched is far cheaper than unmapping them and faulting them in again.
    pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10);
    pool
}
