//! Write [Tidewell](../tidewell/index.html) plugins in Rust: implement one trait, call one macro, and build a
//! `cdylib` for `wasm32-wasip2`.
//!
//! | Kind | Trait | Macro |
//! |---|---|---|
//! | The agent loop | [`harness::Harness`] | [`export_harness!`] |
//! | Talks to a model | [`provider::Provider`] | [`export_provider!`] |
//! | Checks the answer | [`gate::Gate`] | [`export_gate!`] |

#[doc(hidden)]
pub mod bindings;
#[cfg(target_arch = "wasm32")]
mod environment;
pub mod gate;
pub mod harness;
pub mod http;
mod message;
pub mod provider;
pub mod sse;

pub use bindings::harness::tidewell::plugin::types::{
    Block, Capability, Content, Extension, Image, Manifest, Message, Opaque, Role, StopReason, Tool, ToolCall,
    ToolResult, ToolStatus, Usage,
};
pub use serde_json;

/// The manifest of the calling crate, from its `Cargo.toml` and the plugin's trait.
#[doc(hidden)]
#[macro_export]
macro_rules! manifest {
    ($plugin:ty, $kind:path) => {
        $crate::Manifest {
            name: env!("CARGO_PKG_NAME").into(),
            version: env!("CARGO_PKG_VERSION").into(),
            description: env!("CARGO_PKG_DESCRIPTION").into(),
            settings_schema: <$plugin as $kind>::SETTINGS_SCHEMA.map(Into::into),
            capabilities: <$plugin as $kind>::capabilities(),
        }
    };
}
