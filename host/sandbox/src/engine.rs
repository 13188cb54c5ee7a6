//! How wasmtime is set up.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

/// Three kinds of these, at seven mappings an instance, stay under Linux's default limit of 65,530 mappings.
pub(crate) const SLOTS_PER_KIND: u32 = 2048;
/// An agent has at most this many gates.
pub(crate) const SLOTS_FOR_ONE_TURN: u32 = 16;
/// For `describe`, which must not wait behind running turns.
pub(crate) const SPARE_SLOTS: u32 = 4;

pub(crate) fn new(slots_per_kind: u32) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).async_stack_size(1 << 20).native_unwind_info(false);
    // A turn may be replayed on another kind of processor.
    config.relaxed_simd_deterministic(true);

    Engine::new(config.clone().allocation_strategy(InstanceAllocationStrategy::Pooling(pool(slots_per_kind)))).or_else(
        |error| {
            tracing::debug!("no address space for the instance pool, so instances are made on demand: {error:#}");
            Engine::new(config.memory_reservation(0).memory_reservation_for_growth(8 << 20).memory_guard_size(64 << 10))
        },
    )
}

fn pool(slots_per_kind: u32) -> PoolingAllocationConfig {
    let components = 3 * slots_per_kind + SPARE_SLOTS;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(components).total_stacks(components);
    // A Python guest is a dozen core modules, and a QuickJS one has two memories.
    pool.max_core_instances_per_component(32).total_core_instances(components * 32);
    pool.max_memories_per_component(2).max_memories_per_module(2).total_memories(components * 2);
    pool.max_tables_per_component(2).max_tables_per_module(2).total_tables(components * 2).table_elements(50_000);
    // Resetting the pages that a guest touched is far cheaper than unmapping them and faulting them in again.
    pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10);
    pool
}
