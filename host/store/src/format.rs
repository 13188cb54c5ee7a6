//! The stored format, and the way forward from each earlier one.

use crate::sql::Database;
use crate::{Error, Result};

/// The script at index N makes format N + 1 from format N. A script that has been released never changes.
pub(crate) const MIGRATIONS: &[&str] = &[include_str!("../migrations/1.sql")];

/// Whether there is anything to do for a database of this format.
pub(crate) fn is_behind(format: i64, migrations: &[&str]) -> Result<bool> {
    match usize::try_from(format) {
        Ok(known) if known <= migrations.len() => Ok(known < migrations.len()),
        _ => Err(Error::Newer(format)),
    }
}

/// Runs inside a transaction, so a database is in one format or another, whatever happens.
pub(crate) fn migrate(database: &dyn Database, from: i64, migrations: &[&str]) -> Result<()> {
    if from > 0 {
        tracing::info!("bringing the store from format {from} to {}", migrations.len());
    }
    migrations[from as usize..].iter().try_for_each(|script| database.script(script))
}
