//! The embeddable Tidewell host: it runs turns, routes elicitations, works operations and runs tools.
//!
//! Open a [`Host`], send it commands, and follow a session through a [`Subscription`]. The HTTP server and the command
//! line are thin adapters over it.

// A module uses only those in the groups above its own. `tests/e2e/layers.rs` holds it to that.
pub mod config;
mod environment;
pub mod rehearsal;
mod schema;

mod error;
mod mcp;

mod leases;
mod storage;

mod streams;
mod tools;

mod catalog;

mod telemetry;

mod node;

mod callers;
mod runner;

mod work;

mod host;

mod subscription;

mod api;

pub use api::*;
pub use error::{Error, Result};
pub use host::{Host, Options, Scope};
pub use mcp::{LentServer, Transport};
pub use node::Clock;
pub use runner::{Divergence, TurnReplay};
pub use storage::{InstalledPlugin, Library, Location, Restored, Storage};
pub use subscription::Subscription;
pub use tidewell_store::{DatabaseUrl, OperationFilter, SessionFilter, Token};
pub use tools::run_exec_helper_if_asked;
