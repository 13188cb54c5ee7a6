//! The methods of [`Host`](crate::Host) that clients call, with the types that they take and return.

mod diagnosis;
mod export;
mod fork;
mod inventory;
mod metrics;
mod queries;
mod schedules;
mod sessions;

pub use diagnosis::Finding;
pub use export::ExportFormat;
pub use fork::NewFork;
pub use inventory::{AgentStatus, Grant, PluginStatus, Plugins};
pub use queries::{Page, Snapshot};
pub use schedules::ScheduleStatus;
pub use sessions::{Accepted, ClientTool, NewSession};
