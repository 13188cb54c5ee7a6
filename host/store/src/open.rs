//! Opens connections, and refuses a file that must not be written to.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::{Error, Result};

/// The version of `schema.sql`, and of the JSON in it.
const FORMAT: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Tide");
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// A file up to this size has every page checked before it is opened. Start-up must not grow with the data, so a
/// larger one gets as much as fits in `GLANCE`.
const SMALL_FILE: u64 = 4 << 20;
const GLANCE: Duration = Duration::from_millis(2);

pub(crate) fn writer(path: &Path) -> Result<Connection> {
    // SQLite does not wait for another process while it switches a new file to WAL, so openers take turns.
    let turn = std::fs::File::create(path.with_extension("lock"))?;
    turn.lock()?;

    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(32);
    spare_file(&connection, true)?;
    let is_new = check_format(&connection)?;
    if !is_new {
        let (started, is_large) = (Instant::now(), path.metadata()?.len() > SMALL_FILE);
        check_pages(&mut connection, move || is_large && started.elapsed() > GLANCE)?;
    }
    spare_file(&connection, false)?;

    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA cache_size = -1024; PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 16777216;",
    )?;
    if is_new {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
    }
    Ok(connection)
}

pub(crate) fn reader(path: &Path) -> Result<Connection> {
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch("PRAGMA cache_size = -512")?;
    Ok(connection)
}

/// Whether closing the connection leaves the file as it is, instead of copying the write-ahead log into it.
pub(crate) fn spare_file(connection: &Connection, spare: bool) -> Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, spare)?;
    Ok(())
}

/// Returns whether the file is still empty.
fn check_format(connection: &Connection) -> Result<bool> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let tables: i32 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match (pragma("application_id")?, pragma("user_version")?) {
        (0, 0) if tables == 0 => Ok(true),
        (APPLICATION_ID, FORMAT) => Ok(false),
        (APPLICATION_ID, format) if format > FORMAT => Err(Error::Newer(format)),
        _ => Err(Error::Damaged("it is not a Tidewell database".into())),
    }
}

/// Checks pages until they run out, or `give_up` says so.
pub(crate) fn check_pages(connection: &mut Connection, give_up: impl FnMut() -> bool + Send + 'static) -> Result<()> {
    connection.progress_handler(100, Some(give_up))?;
    let verdict = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    connection.progress_handler(0, None::<fn() -> bool>)?;
    match verdict {
        Ok(verdict) if verdict == "ok" => Ok(()),
        Ok(fault) => Err(Error::Damaged(fault.replace('\n', " "))),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
