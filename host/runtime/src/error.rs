use tidewell_core::Rejection;

use crate::config::ConfigError;

/// What the host's calls return.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the host did not do what it was asked. Nothing was changed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The config, or a plugin that it names, is at fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The caller's token is not known, or was revoked.
    #[error(
        "the token is missing, wrong, expired, revoked, or held since a restore. Send `Authorization: Bearer TOKEN`; `tidewell token create` makes one."
    )]
    Unauthorized,
    /// It may work later: the host is shutting down or overloaded, or its store cannot be used.
    #[error("{0}")]
    Unavailable(String),
    /// What is stored cannot be used.
    #[error("{0}")]
    Store(String),
}

impl From<tidewell_store::Error> for Error {
    fn from(error: tidewell_store::Error) -> Self {
        match error {
            tidewell_store::Error::Rejected(rejection) => Self::Rejected(rejection),
            tidewell_store::Error::Unavailable(_) => Self::Unavailable(error.to_string()),
            _ => Self::Store(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        tidewell_store::Error::from(error).into()
    }
}
