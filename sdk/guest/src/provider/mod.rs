//! Providers: one model call, from the host's messages to a stream of deltas.
//!
//! ```
//! use tidewell_sdk::StopReason;
//! use tidewell_sdk::provider::{self, Delta, Provider, Request, Result};
//!
//! struct Parrot;
//!
//! impl Provider for Parrot {
//!     fn complete(request: &Request) -> Result<StopReason> {
//!         let last = request.messages.last().map(|message| message.text());
//!         provider::emit(&[Delta::Text(last.unwrap_or_default())]);
//!         Ok(StopReason::Finished)
//!     }
//! }
//!
//! tidewell_sdk::export_provider!(Parrot);
//! ```

mod error;
pub mod stream;

use serde_json::{Map, Value};

pub use crate::bindings::provider::exports::tidewell::plugin::provider_guest::{Error, ErrorKind, Request};
pub use crate::bindings::provider::tidewell::plugin::provider_host::{CallArguments, CallStart, Delta, emit};
use crate::{Capability, Message, StopReason};

/// What a provider returns.
pub type Result<T> = std::result::Result<T, Error>;

/// Talks to a model. Export it with [`export_provider!`](crate::export_provider).
pub trait Provider {
    /// A JSON Schema for the operator's `settings`.
    const SETTINGS_SCHEMA: Option<&str> = None;

    /// What the provider asks of the host: above all, the form in which its requests carry the key.
    fn capabilities() -> Vec<Capability> {
        Vec::new()
    }

    /// Makes one model call, and passes the reply to [`emit`] as it arrives.
    fn complete(request: &Request) -> Result<StopReason>;
}

impl Request {
    /// `path`, such as `/chat`, after the model's `base_url`.
    pub fn url(&self, path: &str) -> Result<String> {
        let message = r#"the model has no base_url. Set one, such as base_url = "https://api.example.com/v1"."#;
        let base_url = self.base_url.as_deref().ok_or_else(|| Error::unsent(ErrorKind::InvalidRequest, message))?;
        Ok([base_url, path].concat())
    }

    /// The model's options, without the keys that are the provider's own to set.
    pub fn options(&self, reserved: &[&str]) -> Result<Map<String, Value>> {
        let mut options: Map<_, _> = serde_json::from_str(&self.options)
            .map_err(|error| Error::unsent(ErrorKind::InvalidRequest, format!("bad options: {error}")))?;
        options.retain(|key, _| !reserved.contains(&key.as_str()));
        Ok(options)
    }

    /// About how large it is.
    pub fn bytes(&self) -> usize {
        let tools = self.tools.iter().map(|tool| tool.description.len() + tool.parameters.len());
        self.instructions.len() + tools.chain(self.messages.iter().map(Message::bytes)).sum::<usize>()
    }

    /// The operator's `settings` for this plugin.
    pub fn settings<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.settings)
            .map_err(|error| Error::unsent(ErrorKind::InvalidRequest, format!("bad settings: {error}")))
    }
}

/// Makes a type that implements [`Provider`] this crate's plugin.
#[macro_export]
macro_rules! export_provider {
    ($plugin:ty) => {
        const _: () = {
            use $crate::bindings::provider::exports::tidewell::plugin::provider_guest as guest;
            struct Exports;
            impl guest::Guest for Exports {
                fn describe() -> $crate::Manifest {
                    $crate::manifest!($plugin, $crate::provider::Provider)
                }
                fn complete(request: guest::Request) -> $crate::provider::Result<$crate::StopReason> {
                    // The instance ends with this call, so freeing a long history would be wasted work.
                    <$plugin as $crate::provider::Provider>::complete(&::std::mem::ManuallyDrop::new(request))
                }
            }
            // The exports link only as WebAssembly; natively the crate still builds, for unit tests.
            let _ = <Exports as guest::Guest>::complete;
            #[cfg(target_arch = "wasm32")]
    $crate::bindings::provider::export_provider_world!(Exports with_types_in $crate::bindings::provider);
        };
    };
}
