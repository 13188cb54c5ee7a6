//! WASI 0.2, all linked and next to nothing granted. Guests in most languages import far more than they use.

mod denials;
mod log;
mod replayable;
mod subscriptions;

pub(crate) use log::Log;
pub use log::LogSink;
pub(crate) use replayable::{pin_clocks_and_randomness, replace_timers};
pub(crate) use subscriptions::Subscription;
use wasmtime::Engine;
use wasmtime::component::Linker;

use crate::guest::Guest;

/// The version under which wasmtime defines the interfaces that are overridden here.
const VERSION: &str = "0.2.12";

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    linker.allow_shadowing(true);
    denials::add_to_linker(&mut linker)?;
    subscriptions::add_to_linker(&mut linker)?;
    Ok(linker)
}
