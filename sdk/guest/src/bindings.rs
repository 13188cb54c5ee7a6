//! Generated from `wit/`. The three worlds share one copy of `types`.

pub mod harness {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "harness",
        pub_export_macro: true,
        export_macro_name: "export_harness_world",
        default_bindings_module: "::tidewell_sdk::bindings::harness",
        generate_unused_types: true,
        additional_derives: [PartialEq],
    });
}

pub mod provider {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "provider",
        pub_export_macro: true,
        export_macro_name: "export_provider_world",
        default_bindings_module: "::tidewell_sdk::bindings::provider",
        additional_derives: [PartialEq],
        with: { "tidewell:plugin/types@0.1.0": super::harness::tidewell::plugin::types },
    });
}

pub mod gate {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "gate",
        pub_export_macro: true,
        export_macro_name: "export_gate_world",
        default_bindings_module: "::tidewell_sdk::bindings::gate",
        additional_derives: [PartialEq],
        with: { "tidewell:plugin/types@0.1.0": super::harness::tidewell::plugin::types },
    });
}
