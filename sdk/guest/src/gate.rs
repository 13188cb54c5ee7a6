//! Completion gates: they check each visible message against what really happened.
//!
//! ```
//! use tidewell_sdk::gate::{self, Draft, Gate, Removal, Verdict};
//!
//! #[derive(Default)]
//! struct NoIdleBoasts;
//!
//! impl Gate for NoIdleBoasts {
//!     fn judge(&mut self, draft: &Draft) -> Result<Verdict, String> {
//!         if !draft.text.contains("Done") || !gate::receipts().is_empty() {
//!             return Ok(Verdict::release());
//!         }
//!         let removal = Removal { kind: "work".into(), reason: "no tool ran".into() };
//!         Ok(Verdict::replace("Nothing was changed.", vec![removal]))
//!     }
//! }
//!
//! tidewell_sdk::export_gate!(NoIdleBoasts);
//! ```

use crate::Capability;
pub use crate::bindings::gate::exports::tidewell::plugin::gate_guest::{
    Draft, Next, Removal, Required, Requirement, Screening, Verdict,
};
pub use crate::bindings::gate::tidewell::plugin::gate_host::{
    CommandRun, Effect, Receipt, call_model, latest_receipts, receipts,
};

/// Checks one message. Export it with [`export_gate!`](crate::export_gate).
pub trait Gate: Default {
    /// A JSON Schema for the operator's `settings`.
    const SETTINGS_SCHEMA: Option<&str> = None;

    /// What the gate asks of the host. Include [`Capability::Screening`] if it implements [`screen`](Self::screen).
    fn capabilities() -> Vec<Capability> {
        Vec::new()
    }

    /// Takes the next piece of the message, and says how much of the message can go out before the verdict.
    fn screen(&mut self, _more: &str) -> Screening {
        Screening::Hold(0)
    }

    /// Decides on the whole message. An error fails the turn, and releases nothing more.
    fn judge(&mut self, draft: &Draft) -> Result<Verdict, String>;
}

/// The operator's `settings` for this plugin.
pub fn settings<T: serde::de::DeserializeOwned>() -> Result<T, String> {
    let settings = crate::bindings::gate::tidewell::plugin::gate_host::settings();
    serde_json::from_str(&settings).map_err(|error| format!("bad settings: {error}"))
}

impl Verdict {
    /// Lets the message through as it is.
    pub fn release() -> Self {
        Self { replacement: None, removed: vec![], evidence: vec![], next: Next::Accept }
    }

    /// Releases `text` in place of the message.
    pub fn replace(text: impl Into<String>, removed: Vec<Removal>) -> Self {
        Self { replacement: Some(text.into()), removed, evidence: vec![], next: Next::Accept }
    }
}

/// Makes a type that implements [`Gate`] this crate's plugin.
#[macro_export]
macro_rules! export_gate {
    ($plugin:ty) => {
        const _: () = {
            use $crate::bindings::gate::exports::tidewell::plugin::gate_guest as guest;
    ::std::thread_local!(static GATE: ::std::cell::RefCell<$plugin> = ::std::default::Default::default());
            struct Exports;
            impl guest::Guest for Exports {
                fn describe() -> $crate::Manifest {
                    $crate::manifest!($plugin, $crate::gate::Gate)
                }
                fn screen(more: String) -> guest::Screening {
                    GATE.with_borrow_mut(|gate| $crate::gate::Gate::screen(gate, &more))
                }
                fn judge(draft: guest::Draft) -> ::std::result::Result<guest::Verdict, String> {
                    GATE.with_borrow_mut(|gate| $crate::gate::Gate::judge(gate, &draft))
                }
            }
            // The exports link only as WebAssembly; natively the crate still builds, for unit tests.
            let _ = <Exports as guest::Guest>::judge;
            #[cfg(target_arch = "wasm32")]
    $crate::bindings::gate::export_gate_world!(Exports with_types_in $crate::bindings::gate);
        };
    };
}
