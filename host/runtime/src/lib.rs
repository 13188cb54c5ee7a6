//! The embeddable Tidewell host: it runs turns, routes elicitations, works operations and runs tools.
//!
//! Open a [`Host`], send it commands, and follow a session through a [`Subscription`]. The HTTP server and the command
//! line are thin adapters over it.

mod backup;
mod catalog;
pub mod config;
mod credential;
mod deletion;
mod diagnosis;
mod dispatch;
mod error;
mod export;
mod fork;
mod host;
mod hub;
mod inventory;
mod jobs;
mod library;
mod mcp;
mod peers;
mod queries;
pub mod rehearsal;
mod reload;
mod runner;
mod schedules;
mod schema;
mod sessions;
mod storage;
mod subscription;
mod telemetry;
mod tools;
mod users;
mod webhooks;
mod worker;

pub use backup::Restored;
pub use diagnosis::Finding;
pub use error::{Error, Result};
pub use export::ExportFormat;
pub use fork::NewFork;
pub use host::{Clock, Host, Options, Scope};
pub use inventory::{AgentStatus, Grant, PluginStatus, Plugins};
pub use library::{Library, Shelved};
pub use mcp::{LentServer, Transport};
pub use queries::{Page, Snapshot};
pub use runner::{Divergence, TurnReplay};
pub use schedules::ScheduleStatus;
pub use sessions::{Accepted, ClientTool, NewSession};
pub use storage::{Location, Storage};
pub use subscription::Subscription;
pub use tidewell_store::{DatabaseUrl, OperationFilter, SessionFilter, Token};
pub use tools::run_exec_helper_if_asked;
