//! Tests a Tidewell plugin on the real runtime, with a scripted world and a virtual clock. `tidewell plugin test` is a
//! front end to this crate.
//!
//! ```
//! use tidewell_testkit::{Plugin, Reply, Scenario, json};
//!
//! let plugin = Plugin::bundled("agent"); // or Plugin::build(env!("CARGO_MANIFEST_DIR"))
//! let scenario = Scenario::new("Deploy it")
//!     .reply(Reply::call("ask_user", json!({ "question": "Where?" })))
//!     .reply(Reply::text("I'll wait."))
//!     .reply(Reply::text("Nobody answered.").sees("expired"));
//!
//! let played = plugin.play(&scenario);
//! assert_eq!(played.answer(), "Nobody answered.");
//! assert_eq!(played.elapsed().as_secs(), 180); // in milliseconds of real time
//! plugin.assert_conforms(&scenario);
//! ```

mod cargo;
mod conformance;
mod expect;
mod played;
mod plugin;
mod scenario;
mod script;
mod stage;

pub use cargo::cargo_build;
pub use conformance::{Check, Verdict};
pub use expect::Expect;
pub use played::{ModelCall, Played, Status};
pub use plugin::{Error, Plugin};
pub use scenario::*;
pub use serde_json::json;
pub use tidewell_core::{Action, ToolStatus};
