//! Gives a component the imports of its world.

use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

use crate::bindings::gate::{Gate, GatePre};
use crate::bindings::harness::{Harness, HarnessPre};
use crate::bindings::provider::{Provider, ProviderPre};
use crate::bindings::types::Manifest;
use crate::engine::Engine;
use crate::guest::Guest;
use crate::{Kind, wasi};

#[derive(Clone)]
pub(crate) enum Linked {
    Provider(ProviderPre<Guest>),
    Harness(HarnessPre<Guest>),
    Gate(GatePre<Guest>),
}

impl Engine {
    pub(crate) fn link(&self, component: &Component, kind: Kind) -> wasmtime::Result<Linked> {
        let linker = self.linkers[kind as usize].get_or_init(|| self.linker(kind).expect("the host's own WIT links"));
        let linked = linker.instantiate_pre(component)?;
        Ok(match kind {
            Kind::Provider => Linked::Provider(ProviderPre::new(linked)?),
            Kind::Harness => Linked::Harness(HarnessPre::new(linked)?),
            Kind::Gate => Linked::Gate(GatePre::new(linked)?),
        })
    }

    fn linker(&self, kind: Kind) -> wasmtime::Result<Linker<Guest>> {
        let mut linker = wasi::linker(&self.wasmtime)?;
        match kind {
            Kind::Provider => Provider::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?,
            Kind::Gate => Gate::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?,
            Kind::Harness => {
                Harness::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
                wasi::replace_timers(&mut linker)?;
            }
        }
        Ok(linker)
    }
}

impl Linked {
    pub(crate) async fn describe(&self, store: &mut Store<Guest>) -> wasmtime::Result<Manifest> {
        macro_rules! describe {
            ($linked:ident, $exports:ident) => {
                $linked.instantiate_async(&mut *store).await?.$exports().call_describe(store).await
            };
        }
        match self {
            Self::Provider(linked) => describe!(linked, tidewell_plugin_provider_guest),
            Self::Harness(linked) => describe!(linked, tidewell_plugin_harness_guest),
            Self::Gate(linked) => describe!(linked, tidewell_plugin_gate_guest),
        }
    }
}
