//! Tidewell's vocabulary, and the state machine of a session. Nothing here does I/O or reads a clock:
//! [`apply`] decides what a [`Command`] changes, the store commits it, and the runtime acts on it.

mod digest;
mod display;
mod elicitation;
mod event;
mod failure;
mod gate;
mod history;
mod id;
mod markdown;
mod message;
mod operation;
mod plugin;
mod policy;
mod progress;
mod reply;
mod session;
mod usage;
mod web_origin;

pub use digest::*;
pub use display::*;
pub use elicitation::*;
pub use event::*;
pub use failure::*;
pub use gate::*;
pub use history::*;
pub use id::*;
pub use jiff::Timestamp;
pub use markdown::*;
pub use message::*;
pub use operation::*;
pub use plugin::*;
pub use policy::*;
pub use progress::*;
pub use reply::*;
pub use session::*;
pub use usage::*;
pub use web_origin::*;
