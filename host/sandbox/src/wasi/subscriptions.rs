//! JavaScript's `fetch` subscribes to a body again for each read, and drops none of the pollables, so a long reply would
//! use up a guest's resources. A stream's pollables are all alike, so here they share one.

use wasmtime::component::{Linker, Resource, ResourceType};
use wasmtime::{StoreContextMut, ensure};
use wasmtime_wasi::p2::bindings::io::poll::HostPollable;
use wasmtime_wasi::p2::bindings::io::streams::HostInputStream;
use wasmtime_wasi::p2::{DynInputStream, DynPollable};

use super::VERSION;
use crate::guest::Guest;

/// Each still costs a few bytes in the instance's table of handles.
const MAX_HANDLES: u32 = 1 << 20;

pub(crate) struct Subscription {
    stream: u32,
    pollable: u32,
    handles: u32,
}

pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let subscribe = |mut store: StoreContextMut<Guest>, (stream,): (Resource<DynInputStream>,)| {
        let Guest { table, subscriptions, .. } = store.data_mut();
        if let Some(known) = subscriptions.iter_mut().find(|known| known.stream == stream.rep()) {
            known.handles += 1;
            ensure!(known.handles <= MAX_HANDLES, "it holds more than {MAX_HANDLES} pollables of one stream");
            return Ok((Resource::new_own(known.pollable),));
        }
        let (stream, pollable) = (stream.rep(), HostInputStream::subscribe(table, stream)?);
        subscriptions.push(Subscription { stream, pollable: pollable.rep(), handles: 1 });
        Ok((pollable,))
    };
    let release = |mut store: StoreContextMut<Guest>, pollable: u32| {
        let Guest { table, subscriptions, .. } = store.data_mut();
        match subscriptions.iter().position(|known| known.pollable == pollable) {
            Some(at) if subscriptions[at].handles > 1 => subscriptions[at].handles -= 1,
            at => {
                at.map(|at| subscriptions.swap_remove(at));
                HostPollable::drop(table, Resource::new_own(pollable))?;
            }
        }
        Ok(())
    };
    linker.instance(&format!("wasi:io/streams@{VERSION}"))?.func_wrap("[method]input-stream.subscribe", subscribe)?;
    linker.instance(&format!("wasi:io/poll@{VERSION}"))?.resource(
        "pollable",
        ResourceType::host::<DynPollable>(),
        release,
    )
}
