//! PostgreSQL, for several machines.

mod connection;
mod dialect;
mod member;
mod url;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use connection::Postgres;
pub(crate) use member::{Member, members};
use tidewell_core::{WorkerId, to_json, with_causes};
use tokio_postgres::error::SqlState;
pub use url::DatabaseUrl;

use crate::sql::Database;
use crate::{Error, Result, Signal};

/// A notification holds less than 8,000 bytes.
const SESSIONS_IN_A_NOTICE: usize = 128;

/// What all of one worker's connections share.
pub(crate) struct Link {
    url: DatabaseUrl,
    worker: WorkerId,
    lease: Duration,
    /// Its name follows from the tables, because one database may hold several stores in its schemas.
    channel: OnceLock<String>,
    notices: AtomicU64,
    /// Whether the writer is waiting for the server, to learn whether a commit happened.
    is_in_doubt: AtomicBool,
    is_closing: AtomicBool,
}

impl Link {
    /// Each is numbered, because PostgreSQL drops a notification that repeats another of its transaction.
    fn notices<'a>(&self, signals: impl IntoIterator<Item = &'a Signal>) -> Vec<String> {
        let notice = |signal: &Signal| to_json(&(&self.worker, self.notices.fetch_add(1, Ordering::Relaxed), signal));
        let notices = |signal: &Signal| match signal {
            Signal::Sessions(ids) => {
                ids.chunks(SESSIONS_IN_A_NOTICE).map(|ids| notice(&Signal::Sessions(ids.into()))).collect()
            }
            _ => vec![notice(signal)],
        };
        signals.into_iter().flat_map(notices).collect()
    }

    fn channel(&self) -> &str {
        self.channel.get().map_or("tidewell", String::as_str)
    }
}

/// After rows have been copied in with their keys.
pub(crate) fn skip_used_keys(database: &dyn Database) -> Result<()> {
    database.execute("SELECT setval(pg_get_serial_sequence('sessions', 'key'), max(key)) FROM sessions", &[])
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        // The detail of an error can quote a row.
        let cause = error.as_db_error().map_or_else(|| with_causes(&error), |error| error.message().into());
        let remedy = match error.code() {
            // The only foreign key keeps a pin from being dropped just as another session takes it up.
            Some(
                &SqlState::T_R_DEADLOCK_DETECTED | &SqlState::LOCK_NOT_AVAILABLE | &SqlState::FOREIGN_KEY_VIOLATION,
            ) => {
                return Self::Contended;
            }
            Some(code) if ["22", "23", "54"].iter().any(|class| code.code().starts_with(class)) => {
                return Self::BadRecord(cause);
            }
            Some(&SqlState::DUPLICATE_TABLE) => "Give Tidewell a database of its own",
            Some(&SqlState::INVALID_CATALOG_NAME) => "Create the database first",
            None if cause.contains("TLS") => {
                "Name its certificate authority with sslrootcert, or choose another sslmode"
            }
            _ => "Check --database-url and the server, then try again",
        };
        Self::Unavailable(format!("PostgreSQL: {cause}. {remedy}."))
    }
}
