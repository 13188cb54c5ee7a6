//! Copies SQLite's write-ahead log into its file on another thread. The writer's own checkpoint, which holds up every
//! commit, then has only the last few pages left to do.

use std::cell::Cell;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::Result;

/// The writer makes its own checkpoint, and starts the log again, once that has this many pages.
pub(crate) const LOG_PAGES: i64 = 4000;
const EARLY_PAGES: i64 = LOG_PAGES * 9 / 10;

pub(crate) struct Checkpointer {
    /// Taken only to be dropped.
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
    is_asked: Cell<bool>,
}

impl Checkpointer {
    pub(crate) fn start(path: &Path) -> Result<Self> {
        let ((ask, asked), path) = (sync_channel(1), path.to_owned());
        // One that fails costs only time: the writer's own covers the same pages, and meets the same fault.
        let run = move || asked.iter().for_each(|()| drop(checkpoint(&path)));
        let thread = thread::Builder::new().name("checkpoint".into()).spawn(run)?;
        Ok(Self { thread: Some((ask, thread)), is_asked: Cell::new(false) })
    }

    pub(crate) fn note_commit(&self, writer: &Connection) {
        let read = || writer.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?.query_row([], |row| row.get::<_, i64>(1));
        let is_due = read().is_ok_and(|pages| pages >= EARLY_PAGES);
        if let (false, true, Some((ask, _))) = (self.is_asked.replace(is_due), is_due, &self.thread) {
            let _ = ask.try_send(());
        }
    }
}

fn checkpoint(path: &Path) -> rusqlite::Result<()> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE);")
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((ask, thread)) = self.thread.take() {
            drop(ask);
            let _ = thread.join();
        }
    }
}
