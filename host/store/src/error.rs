use tidewell_core::Rejection;

/// What the store's calls return.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a read or commit did not happen. Nothing was changed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The session's rules refuse the command.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// It may work later: the disk is full or failing, or the database cannot be reached. The text ends with a remedy.
    #[error("the store cannot be used now: {0}")]
    Unavailable(String),
    /// Another process holds rows that it needs. The writer tries again by itself, so callers never see this.
    #[error("another process holds what it needs. Try again.")]
    Contended,
    /// The file is not a sound Tidewell database. Nothing more is written to it.
    #[error("the database is damaged, and was left as it is: {0}. Restore a backup, or use another --data directory.")]
    Damaged(String),
    /// A later version of Tidewell wrote the file.
    #[error("the database has format {0}, from a newer Tidewell, and was left as it is. Upgrade Tidewell to open it.")]
    Newer(i64),
    /// One row cannot be read or written. Other sessions are not affected.
    #[error("a stored record cannot be used: {0}")]
    BadRecord(String),
}

impl Error {
    pub(crate) fn for_caller(self) -> Self {
        if let Self::Contended = self { Self::Unavailable(self.to_string()) } else { self }
    }

    pub(crate) fn closed() -> Self {
        Self::Unavailable("it is closed.".into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::BadRecord(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("{error}. Check the data directory's free space and permissions, then try again."))
    }
}
