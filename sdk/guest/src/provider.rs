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

pub use crate::bindings::provider::exports::tidewell::plugin::provider_guest::{Error, ErrorKind, Request};
pub use crate::bindings::provider::tidewell::plugin::provider_host::{CallArguments, CallStart, Delta, emit};
use crate::{Capability, StopReason};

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

    /// The operator's `settings` for this plugin.
    pub fn settings<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.settings)
            .map_err(|error| Error::unsent(ErrorKind::InvalidRequest, format!("bad settings: {error}")))
    }
}

/// For what the model sent.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(ErrorKind::InvalidResponse, format!("the reply cannot be read: {error}"))
    }
}

impl Error {
    /// An error from a request that may have reached the model.
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), retry_after_ms: None, sent: true }
    }

    /// An error from a request that never left.
    pub fn unsent(kind: ErrorKind, message: impl ToString) -> Self {
        Self { sent: false, ..Self::new(kind, message) }
    }
}

impl ErrorKind {
    /// What an HTTP status that is not a success usually means.
    pub fn from_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Auth,
            402 => Self::QuotaExhausted,
            429 => Self::RateLimited,
            408 | 500.. => Self::Unavailable,
            400..500 => Self::InvalidRequest,
            _ => Self::InvalidResponse,
        }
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
