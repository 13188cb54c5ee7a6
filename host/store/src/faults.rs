//! Faults that tests inject into a real process. Release builds leave this module out.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

/// `before:N` or `after:N` stops the process dead at its Nth commit.
static CRASH: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("TIDEWELL_FAULT_CRASH").ok());
/// Commits fail as on a full disk while this file exists.
static DISK_FULL: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("TIDEWELL_FAULT_DISK_FULL").map(Into::into));
static COMMITS: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    /// Unlike `std::process::exit`, it runs no C library's destructors under the threads that still use it.
    safe fn _exit(status: std::ffi::c_int) -> !;
}

/// Each commit stands alone while a crash is planned, so that their numbers do not depend on timing.
pub(crate) fn forbids_batches() -> bool {
    CRASH.is_some()
}

pub(crate) fn around_commit(commit: impl FnOnce() -> Result<()>) -> Result<()> {
    if DISK_FULL.as_ref().is_some_and(|marker| marker.exists()) {
        return Err(Error::from(rusqlite::Error::SqliteFailure(
            rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_FULL),
            None,
        )));
    }
    let number = COMMITS.fetch_add(1, Ordering::Relaxed) + 1;
    let crash_if_planned = |moment| {
        if CRASH.as_ref().is_some_and(|plan| *plan == format!("{moment}:{number}")) {
            _exit(137);
        }
    };
    crash_if_planned("before");
    commit()?;
    crash_if_planned("after");
    Ok(())
}
