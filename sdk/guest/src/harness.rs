//! Harnesses: the agent loop. Write it as plain blocking code, and the host makes it durable.
//!
//! ```
//! use tidewell_sdk::harness::{Harness, Result, Turn};
//!
//! struct Echo;
//!
//! impl Harness for Echo {
//!     fn run_turn(turn: &Turn) -> Result<()> {
//!         turn.emit(&turn.input.text());
//!         Ok(())
//!     }
//! }
//!
//! tidewell_sdk::export_harness!(Echo);
//! ```

use std::time::Duration;

use serde::de::DeserializeOwned;

pub use crate::bindings::harness::exports::tidewell::plugin::harness_guest::Turn;
use crate::bindings::harness::tidewell::plugin::harness_host as host;
use crate::{Capability, Message, ToolCall, ToolResult, Usage};
pub use host::{Context, Failure, Form, FormAnswer, ModelRequest, Reply};

/// What a harness and its host calls return.
pub type Result<T> = std::result::Result<T, Failure>;

/// The agent loop. Export it with [`export_harness!`](crate::export_harness).
pub trait Harness {
    /// A JSON Schema for the operator's `settings`.
    const SETTINGS_SCHEMA: Option<&str> = None;

    /// What the harness asks of the host. By default, nothing.
    fn capabilities() -> Vec<Capability> {
        Vec::new()
    }

    /// Runs one turn. It may run again from the top after a wait or a restart, and gets the same results.
    fn run_turn(turn: &Turn) -> Result<()>;

    /// Runs once when a server shuts down in good order.
    fn shutdown() {}
}

impl Turn {
    /// The operator's `settings` for this plugin.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.settings).map_err(|error| Failure::new(format!("bad settings: {error}")))
    }

    /// Adds to the visible message. The turn's last visible message is its answer.
    pub fn emit(&self, text: &str) {
        host::emit(text);
    }

    /// Ends the visible message, so that the next [`emit`](Self::emit) starts another.
    pub fn end_message(&self) {
        host::end_message();
    }

    /// Calls a model. [`ModelRequest::default`] continues the conversation, in view of the user.
    pub fn call_model(&self, request: &ModelRequest) -> Result<Reply> {
        host::call_model(request)
    }

    /// Runs tools under the agent's policy, and returns their results in the order given.
    pub fn call_tools(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>> {
        host::call_tools(calls)
    }

    /// Shows a call that the harness ran itself, with its output or its error. It is never evidence.
    pub fn record_tool_call(&self, call: &ToolCall, outcome: std::result::Result<&str, &str>) {
        let (Ok(output) | Err(output)) = outcome;
        host::record_tool_call(call, output, outcome.is_err());
    }

    /// Asks a person, and waits for as long as it takes.
    pub fn elicit(&self, form: &Form) -> Result<FormAnswer> {
        host::elicit(form)
    }

    /// Takes the messages sent to steer this turn, waiting up to `timeout` if there are none. They enter history.
    pub fn take_steering(&self, timeout: Duration) -> Result<Vec<Message>> {
        host::take_steering(millis(timeout))
    }

    /// Like [`std::thread::sleep`], but it tells you when a cancel cut it short.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        host::sleep(millis(duration))
    }

    /// Whether the turn was told to stop. There is half a second left for last words.
    pub fn cancelled(&self) -> bool {
        host::cancelled()
    }

    /// Adds to the turn's usage. The host already counts every model call.
    pub fn report_usage(&self, usage: Usage) {
        host::report_usage(usage);
    }

    /// Up to `limit` messages of the session's history, from position `start`.
    pub fn read_history(&self, start: u32, limit: u32) -> Vec<Message> {
        host::read_history(start, limit)
    }

    /// How much a model call with history holds, and how much it may.
    pub fn measure_context(&self) -> Context {
        host::measure_context()
    }

    /// From now on, models are shown `summary` in place of all history before this position.
    pub fn compact(&self, before: u32, summary: &[Message]) -> Result<()> {
        host::compact(before, summary)
    }

    /// The summary of the latest compaction.
    pub fn read_summary(&self) -> Vec<Message> {
        host::read_summary()
    }

    /// Reads the harness's own state, which lasts as long as the session.
    pub fn get_state(&self, key: &str) -> Option<String> {
        host::get_state(key)
    }

    /// Sets a key of the harness's own state, or removes it.
    pub fn set_state(&self, key: &str, value: Option<&str>) -> Result<()> {
        host::set_state(key, value)
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Default for ModelRequest {
    /// A visible call to the agent's model, with the session's history and the turn's instructions and tools.
    fn default() -> Self {
        Self {
            model: None,
            instructions: None,
            history: true,
            messages: vec![],
            tools: None,
            options: None,
            hidden: false,
        }
    }
}

impl ModelRequest {
    /// A hidden call that holds only `prompt`: no history, instructions or tools.
    pub fn aside(prompt: impl Into<String>) -> Self {
        Self {
            instructions: Some(String::new()),
            history: false,
            messages: vec![Message::user(prompt)],
            tools: Some(vec![]),
            hidden: true,
            ..Self::default()
        }
    }
}

impl Form {
    /// A form that waits for ever for content which fits this JSON Schema.
    pub fn new(message: impl Into<String>, schema: &serde_json::Value) -> Self {
        Self { message: message.into(), schema: Some(schema.to_string()), timeout_ms: None }
    }

    /// The same, but it expires after this long.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }
}

impl Failure {
    /// A failure of the harness's own. The turn ends with the code `harness_failed` and this message.
    pub fn new(message: impl ToString) -> Self {
        Self { code: "harness_failed".into(), message: message.to_string() }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error)
    }
}

/// Makes a type that implements [`Harness`] this crate's plugin.
#[macro_export]
macro_rules! export_harness {
    ($plugin:ty) => {
        const _: () = {
            use $crate::bindings::harness::exports::tidewell::plugin::harness_guest as guest;
            struct Exports;
            impl guest::Guest for Exports {
                fn describe() -> $crate::Manifest {
                    $crate::manifest!($plugin, $crate::harness::Harness)
                }
                fn run_turn(turn: guest::Turn) -> $crate::harness::Result<()> {
                    <$plugin as $crate::harness::Harness>::run_turn(&turn)
                }
                fn shutdown() {
                    <$plugin as $crate::harness::Harness>::shutdown()
                }
            }
            // The exports link only as WebAssembly; natively the crate still builds, for unit tests.
            let _ = <Exports as guest::Guest>::run_turn;
            #[cfg(target_arch = "wasm32")]
    $crate::bindings::harness::export_harness_world!(Exports with_types_in $crate::bindings::harness);
        };
    };
}
