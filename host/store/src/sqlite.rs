//! SQLite, in WAL mode with every commit synced. A file that must not be written to is refused.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::Assign;
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, params_from_iter};

use crate::checkpointer::{Checkpointer, LOG_PAGES};
use crate::sql::{Access, Database, Kind, LOCKING, Row, Table, Value, Visitor, misfit};
use crate::{Error, Result, Signal, format};

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"Tide") as i64;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Scrubbing waits for readers, and holds up commits meanwhile.
const SCRUB_PATIENCE: Duration = Duration::from_millis(20);

/// A file up to this size has every page checked before it is opened. Start-up must not grow with the data, so a
/// larger one gets as much as fits in `GLANCE`.
const SMALL_FILE: u64 = 4 << 20;
const GLANCE: Duration = Duration::from_millis(2);

pub(crate) struct Sqlite {
    /// It is dropped first, because only the last connection to close folds the whole log into the file.
    checkpointer: Option<Checkpointer>,
    connection: Connection,
    /// It changes only with other connections' commits.
    data_version: Cell<i64>,
}

impl Sqlite {
    pub(crate) fn writer(path: &Path, migrations: &[&str]) -> Result<Self> {
        // SQLite does not wait for another process while it switches a new file to WAL, so openers take turns.
        let turn = std::fs::File::create(path.with_extension("lock"))?;
        turn.lock()?;

        let mut database = Self::new(Connection::open(path)?)?;
        database.set_spared(true)?;
        let format = database.format()?;
        let is_behind = format::is_behind(format, migrations)?;
        if format > 0 {
            let (started, is_large) = (Instant::now(), path.metadata()?.len() > SMALL_FILE);
            database.check_pages(move || is_large && started.elapsed() > GLANCE)?;
        }
        database.set_spared(false)?;

        database.script(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
             PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 16777216;",
        )?;
        database.connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
        if is_behind {
            <dyn Database>::transaction(&database, Access::Write, || {
                format::migrate(&database, format, migrations)?;
                let latest = migrations.len();
                database.script(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {latest}"))
            })?;
        }
        database.has_foreign_commits();
        Ok(database)
    }

    /// For the writer that lasts as long as the process.
    pub(crate) fn with_checkpointer(self, path: &Path) -> Result<Self> {
        Ok(Self { checkpointer: Some(Checkpointer::start(path)?), ..self })
    }

    pub(crate) fn reader(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Self::new(Connection::open_with_flags(path, flags)?)?;
        database.script("PRAGMA cache_size = -512").map(|()| database)
    }

    fn new(connection: Connection) -> Result<Self> {
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(48);
        // Otherwise a statement with a bound limit or pattern is planned again each time that it runs.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        Ok(Self { checkpointer: None, connection, data_version: Cell::new(0) })
    }

    /// Whether closing the connection leaves the file as it is, instead of copying the write-ahead log into it.
    fn set_spared(&self, spared: bool) -> Result<()> {
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, spared)?;
        Ok(())
    }

    fn number(&self, sql: &str) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
    }

    /// 0 if the file is still empty.
    fn format(&self) -> Result<i64> {
        match (self.number("PRAGMA application_id")?, self.number("PRAGMA user_version")?) {
            (0, 0) if self.number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(0),
            (APPLICATION_ID, format @ 1..) => Ok(format),
            _ => Err(Error::Damaged("it is not a Tidewell database".into())),
        }
    }

    /// Checks pages until they run out, or `give_up` says so.
    pub(crate) fn check_pages(&mut self, give_up: impl FnMut() -> bool + Send + 'static) -> Result<()> {
        self.connection.progress_handler(100, Some(give_up))?;
        let verdict = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
        self.connection.progress_handler(0, None::<fn() -> bool>)?;
        match verdict {
            Ok(verdict) if verdict == "ok" => Ok(()),
            Ok(fault) => Err(Error::Damaged(fault.replace('\n', " "))),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Database for Sqlite {
    /// A writer has the whole file locked.
    fn query(&self, sql: &str, calls: &[&[Value]], visit: Visitor) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql.trim_suffix(LOCKING))?;
        let used = statement.parameter_count();
        for (call, parameters) in calls.iter().enumerate() {
            let mut rows = statement.query(params_from_iter(parameters.iter().take(used)))?;
            while let Some(row) = rows.next()?
                && visit(call, row)?
            {}
        }
        Ok(())
    }

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params_from_iter(parameters))?;
        Ok(())
    }

    fn append(&self, table: &'static Table, row: &[Value]) -> Result<()> {
        self.execute(table.insert, row)
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn begin(&self, access: Access) -> Result<()> {
        self.execute(if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" }, &[])
    }

    fn commit(&self, _: &[Signal]) -> Result<()> {
        self.execute("COMMIT", &[])?;
        self.checkpointer.iter().for_each(|checkpointer| checkpointer.note_commit(&self.connection));
        Ok(())
    }

    fn rollback(&self) {
        if !self.connection.is_autocommit() {
            let _ = self.execute("ROLLBACK", &[]);
        }
    }

    /// `secure_delete` has blanked the pages, but the write-ahead log still has them as they were.
    fn scrub(&self) -> bool {
        let _ = self.connection.busy_timeout(SCRUB_PATIENCE);
        let is_blocked = self.number("PRAGMA wal_checkpoint(TRUNCATE)");
        let _ = self.connection.busy_timeout(BUSY_TIMEOUT);
        matches!(is_blocked, Ok(0))
    }

    fn has_foreign_commits(&self) -> bool {
        self.number("PRAGMA data_version").is_ok_and(|version| self.data_version.replace(version) != version)
    }

    fn rest(&self) {
        let _ = self.connection.execute_batch("PRAGMA shrink_memory");
    }

    fn spare(&self) {
        let _ = self.set_spared(true);
    }
}

impl Row for rusqlite::Row<'_> {
    fn get(&self, column: usize, kind: Kind) -> Result<Value<'_>> {
        let value = self.get_ref(column)?;
        match kind {
            Kind::Int => value.as_i64_or_null().map(Value::Int),
            Kind::Text => value.as_str_or_null().map(Value::Text),
            Kind::Blob => value.as_blob().map(Value::Blob),
        }
        .map_err(|_| misfit(column))
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Blob(bytes) => bytes.to_sql(place),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            None | Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig) => Self::BadRecord(error.to_string()),
            Some(_) => std::io::Error::other(error).into(),
        }
    }
}
