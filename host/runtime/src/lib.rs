//! The embeddable Tidewell host: it runs turns, routes elicitations, works operations and runs tools.
//!
//! Open a [`Host`], send it commands, and follow a session through a [`Subscription`]. The HTTP server and the command
//! line are thin adapters over it.

mod api;
mod catalog;
pub mod config;
mod environment;
mod error;
mod host;
mod mcp;
pub mod rehearsal;
mod runner;
mod schema;
mod shared;
mod storage;
mod streams;
mod telemetry;
mod tools;
mod users;
mod work;

pub use api::*;
pub use error::{Error, Result};
pub use host::{Host, Options, Scope};
pub use mcp::{LentServer, Transport};
pub use runner::{Divergence, TurnReplay};
pub use shared::Clock;
pub use storage::{InstalledPlugin, Library, Location, Restored, Storage};
pub use streams::Subscription;
pub use tidewell_store::{DatabaseUrl, OperationFilter, SessionFilter, Token};
pub use tools::run_exec_helper_if_asked;
