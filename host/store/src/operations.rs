//! The operation store's rows and queries.

use tidewell_core::OperationStatus::*;
use tidewell_core::*;

use crate::sql::{Database, Row, values};
use crate::{Reader, Result};

/// Which operations to list.
#[derive(Clone, Debug, Default)]
pub struct OperationFilter {
    /// Only those that stand so.
    pub status: Option<OperationStatus>,
    /// Only those after this one, in the listing's order.
    pub after: Option<OperationId>,
}

impl Reader<'_> {
    /// Operations, oldest session first.
    pub fn operations(&self, filter: &OperationFilter, limit: usize) -> Result<Vec<Operation>> {
        let session = self.cursor_key(filter.after.as_ref().and_then(OperationId::session))?;
        let (after, mut found) = (filter.after.as_ref().map_or("", OperationId::as_str), Vec::new());
        // Each status is a range of an index.
        for status in [Prepared, Leased, Held, Completed, Failed]
            .into_iter()
            .filter(|it| filter.status.is_none_or(|only| only == *it))
        {
            let source = match (status, self.owner) {
                (Leased, _) => "operations_leased WHERE worker IS NOT NULL",
                (_, Some(_)) => "operations_by_owner WHERE worker IS NULL",
                (_, None) => "operations_by_status WHERE worker IS NULL",
            };
            let sql = format!(
                "SELECT body, session FROM operations INDEXED BY {source} AND {} AND status = ?2
                 AND (session, id) > (?3, ?4) ORDER BY session, id LIMIT ?5",
                self.owned()
            );
            let read = |row: &dyn Row| Ok(row.json::<Operation>(0).ok().zip(row.int::<i64>(1).ok()));
            let page =
                self.database.all(&sql, values![self.owner, &status.to_string(), session, after, limit], read)?;
            found.extend(page.into_iter().flatten());
        }
        found.sort_by(|(a, its), (b, other)| (its, &a.id).cmp(&(other, &b.id)));
        Ok(found.into_iter().map(|(operation, _)| operation).take(limit).collect())
    }

    /// How many stand so, of those that have no lease.
    pub fn count_operations(&self, status: OperationStatus) -> Result<u64> {
        let sql = "SELECT count(*) FROM operations WHERE worker IS NULL AND status = ?1";
        Ok(self.database.one(sql, values![&status.to_string()], |row| row.int(0))?.unwrap_or(0))
    }

    /// The prepared operations that a worker could take, and that are due first.
    pub fn prepared(&self, worker: &Worker, limit: usize) -> Result<Vec<Operation>> {
        let sql = "SELECT body FROM operations WHERE status = 'prepared' AND config = ?1
                   AND (?2 IS NULL OR machine IS NULL OR machine = ?2) ORDER BY due LIMIT ?3";
        self.readable(sql, values![&worker.config, reach(worker), limit])
    }

    /// Those that were put off.
    pub fn put_off(&self, worker: &Worker) -> Result<Vec<Operation>> {
        let sql = "SELECT body FROM operations WHERE put_off = 1 AND config = ?1
                   AND (?2 IS NULL OR machine IS NULL OR machine = ?2)";
        self.readable(sql, values![&worker.config, reach(worker)])
    }

    /// The workers that hold leases.
    pub(crate) fn holders(&self) -> Result<Vec<WorkerId>> {
        let sql = "SELECT DISTINCT worker FROM operations WHERE worker IS NOT NULL";
        self.database.all(sql, &[], |row| Ok(row.text(0)?.into()))
    }

    /// The operations under a config that a worker holds.
    pub fn leased_to(&self, holder: &WorkerId, config: &str) -> Result<Vec<Operation>> {
        self.readable("SELECT body FROM operations WHERE worker = ?1 AND config = ?2", values![holder.as_str(), config])
    }

    /// How many of a user's turns are running, or are about to.
    pub(crate) fn running_turns(&self, user: &UserId) -> Result<usize> {
        let sql = "SELECT (SELECT count(*) FROM operations INDEXED BY operations_leased
                           WHERE worker IS NOT NULL AND owner = ?1 AND id LIKE 'run:%')
                        + (SELECT count(*) FROM operations INDEXED BY operations_by_owner
                           WHERE worker IS NULL AND owner = ?1 AND status = 'prepared' AND id LIKE 'run:%')";
        Ok(self.database.one(sql, values![user.as_str()], |row| row.int(0))?.unwrap_or(0))
    }
}

fn reach(worker: &Worker) -> Option<&str> {
    (!worker.shares_workspaces).then(|| worker.machine.as_str())
}

pub(crate) fn save(database: &dyn Database, key: i64, profile: &Profile, operation: &Operation) -> Result<()> {
    let Operation { id, status, due, error, work, worker, .. } = operation;
    if *status == Completed && !work.is_kept() {
        return database.execute("DELETE FROM operations WHERE session = ?1 AND id = ?2", values![key, id.as_str()]);
    }
    database.execute(
        "INSERT INTO operations (session, id, owner, status, config, machine, worker, due, put_off, body)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT (session, id)
         DO UPDATE SET status = ?4, config = ?5, machine = ?6, worker = ?7, due = ?8, put_off = ?9, body = ?10",
        values![
            key,
            id.as_str(),
            profile.owner.as_str(),
            &status.to_string(),
            &profile.config,
            profile.machine.as_ref().filter(|_| work.runs_tools()).map(MachineId::as_str),
            worker.as_ref().map(WorkerId::as_str),
            due.as_millisecond(),
            *status == Prepared && error.is_some(),
            &to_json(operation),
        ],
    )
}

/// For an operation whose session cannot even be loaded.
pub(crate) fn set_aside(database: &dyn Database, operation: &Operation, error: &str) -> Result<()> {
    let failed = Operation { status: Failed, worker: None, error: Some(error.into()), ..operation.clone() };
    database.execute(
        "UPDATE operations SET status = 'failed', worker = NULL, put_off = 0, body = ?1
         WHERE session = (SELECT key FROM sessions WHERE id = ?2) AND id = ?3",
        values![&to_json(&failed), operation.session.as_str(), operation.id.as_str()],
    )
}
