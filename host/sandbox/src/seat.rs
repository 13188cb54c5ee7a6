//! Each instance has a seat, which bounds their number, and some have a slot in wasmtime's pool too.
//!
//! A pooled instance starts fastest, but wasmtime never gives back the memory of a slot that has been used. So the pool is
//! small, and the rest of a crowd is made on demand and unmapped afterwards.

use tidewell_core::{Failure, FailureCode};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::Store;
use wasmtime::component::Component;
use wasmtime_wasi::WasiCtxBuilder;

use crate::coroutine::SharedPort;
use crate::guest::{Guest, Limits, fault};
use crate::link::Linked;
use crate::{Capability, Kind, Module, Plugin, Sandbox};

/// Three kinds of these, at seven mappings an instance, stay under Linux's default limit of 65,530 mappings.
pub(crate) const SEATS_PER_KIND: u32 = 2048;
/// An agent has at most this many gates.
pub(crate) const SEATS_FOR_ONE_TURN: u32 = 16;
pub(crate) const POOL_SLOTS: u32 = 128;

/// All that one instance needs. Fields drop in order, so the instance is gone before its seat is free.
pub(crate) struct Seat {
    pub(crate) store: Store<Guest>,
    pub(crate) linked: Linked,
    _slot: Option<OwnedSemaphorePermit>,
    _reserved: OwnedSemaphorePermit,
}

impl Sandbox {
    /// Waits for `count` seats. Taking them together means that no two holders wait for each other.
    pub(crate) async fn reserve(&self, kind: Kind, count: u32) -> OwnedSemaphorePermit {
        self.seats[kind as usize].clone().acquire_many_owned(count).await.expect("the semaphore is never closed")
    }

    pub(crate) async fn seat(
        &self,
        plugin: &Plugin,
        reserved: OwnedSemaphorePermit,
        port: SharedPort,
        wasi: &mut WasiCtxBuilder,
    ) -> Result<Seat, Failure> {
        let (module, slot) = (&plugin.module, self.slots.clone().try_acquire_owned().ok());
        let (engine, linked) = if slot.is_some() {
            (&self.pooled, &module.linked)
        } else {
            let linked = Box::pin(module.on_demand.get_or_try_init(|| self.link_on_demand(module))).await;
            let failed =
                |error| fault(&plugin.name, FailureCode::PluginUnavailable, &format!("cannot start: {error:#}"));
            (&self.on_demand, linked.map_err(failed)?)
        };
        let empty_environment = module.manifest.capabilities.contains(&Capability::EmptyEnvironment);
        let limits = Limits { memory: plugin.memory, compute: plugin.compute, empty_environment };
        let store = self.store(engine, plugin.name.clone(), limits, port, wasi);
        Ok(Seat { store, linked: linked.clone(), _slot: slot, _reserved: reserved })
    }

    async fn link_on_demand(&self, module: &Module) -> wasmtime::Result<Linked> {
        let (component, engine) = (module.component.clone(), self.on_demand.wasmtime.clone());
        // SAFETY: the bytes come straight from `serialize`.
        let copy = move || unsafe { Component::deserialize(&engine, component.serialize()?) };
        self.on_demand.link(&tokio::task::spawn_blocking(copy).await??, module.kind())
    }
}
