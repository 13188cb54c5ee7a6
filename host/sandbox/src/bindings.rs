//! Generated from `wit/`. The three worlds share one copy of `types`.

pub(crate) mod harness {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "harness",
        imports: { default: async | trappable },
        exports: { default: async },
    });
}

pub(crate) mod provider {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "provider",
        imports: { default: async | trappable },
        exports: { default: async },
        with: { "tidewell:plugin/types": crate::bindings::harness::tidewell::plugin::types },
    });
}

pub(crate) mod gate {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "gate",
        imports: { default: async | trappable },
        exports: { default: async },
        with: { "tidewell:plugin/types": crate::bindings::harness::tidewell::plugin::types },
    });
}

pub(crate) use harness::tidewell::plugin::types;
