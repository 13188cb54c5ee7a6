//! One connection, driven by the thread that uses it.
//!
//! A round trip costs more than most statements do. So writes wait for the next query or the commit and go out with it,
//! and the rows for one table go as one statement.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::stream::FuturesOrdered;
use futures_util::{StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Statement};

use super::Link;
use super::dialect::{self, Parameter};
use crate::sql::{Access, Database, Table, Value, Visitor, values};
use crate::{Error, Result, Signal};

const MAX_WAITING_BYTES: usize = 4 << 20;
const RECONNECT_DELAY: Duration = Duration::from_millis(200);

/// A plan that is made while a table is small must still be right when it is large. A lock is waited for only briefly,
/// because every commit of this process waits behind it.
const SETTINGS: &str =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET jit = off; SET lock_timeout = '250ms'; SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) struct Postgres {
    link: Arc<Link>,
    /// Taken only to be dropped.
    runtime: Option<Runtime>,
    client: RefCell<Option<Client>>,
    statements: RefCell<HashMap<String, Statement>>,
    waiting: RefCell<Waiting>,
    access: Cell<Access>,
    commits: Cell<i64>,
}

#[derive(Default)]
struct Waiting {
    calls: Vec<(Statement, Vec<Parameter>)>,
    rows: Vec<(&'static Table, Vec<Parameter>)>,
    bytes: usize,
}

impl Postgres {
    /// It connects when a transaction begins.
    pub(crate) fn new(link: Arc<Link>) -> Result<Self> {
        let runtime = Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let (client, statements, waiting, commits) = Default::default();
        Ok(Self { link, runtime, client, statements, waiting, access: Cell::new(Access::Read), commits })
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("it is there until the drop").block_on(work)
    }

    fn with_client<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.block_on(work(self.client.borrow().as_ref().ok_or_else(Error::closed)?))
    }

    fn ensure_connected(&self) -> Result<()> {
        // Lets the connection notice that the server has hung up since it was last used.
        self.block_on(async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
        if self.client.borrow().as_ref().is_some_and(|client| !client.is_closed()) {
            return Ok(());
        }
        self.statements.borrow_mut().clear();
        let client = self.block_on(async {
            let (client, connection) = self.link.connect().await?;
            tokio::spawn(connection);
            client.batch_execute(SETTINGS).await?;
            Ok::<_, Error>(client)
        });
        self.client.replace(Some(client?));
        Ok(())
    }

    fn prepare(&self, sql: &str, parameters: &[Parameter]) -> Result<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let types: Vec<_> = parameters.iter().map(|parameter| parameter.typed().1).collect();
        let statement =
            self.with_client(async |client| Ok(client.prepare_typed(&dialect::statement(sql), &types).await?))?;
        self.statements.borrow_mut().insert(sql.into(), statement.clone());
        Ok(statement)
    }

    fn defer(&self, sql: &str, parameters: Vec<Parameter>) -> Result<()> {
        let statement = self.prepare(sql, &parameters)?;
        self.waiting.borrow_mut().calls.push((statement, parameters));
        Ok(())
    }

    fn defer_rows(&self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting.borrow_mut().rows);
        rows.into_iter().try_for_each(|(table, columns)| self.defer(&dialect::insert_many(table), columns))
    }

    /// Sends all that waits before it reads any reply. `visit` gets the rows of the last `visited` calls.
    fn send(&self, visited: usize, visit: Visitor) -> Result<()> {
        let calls = self.waiting.take().calls;
        self.with_client(async |client| {
            let start = |(statement, parameters)| query(client, statement, parameters);
            let mut replies = calls.iter().map(|(a, b)| start((a, &b[..]))).collect::<FuturesOrdered<_>>().enumerate();
            while let Some((index, rows)) = replies.next().await {
                let (mut rows, mut call) = (pin!(rows?), (index + visited).checked_sub(calls.len()));
                while let Some(row) = rows.try_next().await? {
                    if let Some(visited) = call
                        && !visit(visited, &row)?
                    {
                        call = None;
                    }
                }
            }
            Ok(())
        })
    }

    /// A connection that breaks during a commit does not say whether that happened. The commit's number does, once the
    /// server is back: reading it waits for the old transaction's lock.
    fn has_committed(&self) -> bool {
        self.link.is_in_doubt.store(true, SeqCst);
        self.client.take();
        let read = || {
            self.ensure_connected()?;
            let end_old = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ?1
                           AND backend_xid IS NOT NULL";
            self.execute(end_old, values![&self.link.application_name()])?;
            let sql = "SELECT number FROM commits WHERE worker = ?1 FOR UPDATE";
            <dyn Database>::one(self, sql, values![self.link.worker.as_str()], |row| row.int::<i64>(0))
        };
        let stored = loop {
            match read() {
                Err(_) if !self.link.is_closing.load(SeqCst) => self.rollback(),
                stored => break stored,
            }
            std::thread::sleep(RECONNECT_DELAY);
        };
        self.link.is_in_doubt.store(false, SeqCst);
        stored.is_ok_and(|number| number == Some(self.commits.get()))
    }
}

fn query<'a>(
    client: &'a Client,
    statement: &'a Statement,
    parameters: &'a [Parameter],
) -> impl Future<Output = std::result::Result<tokio_postgres::RowStream, tokio_postgres::Error>> {
    client.query_raw(statement, parameters.iter().map(|parameter| parameter.typed().0))
}

impl Database for Postgres {
    fn query(&self, sql: &str, calls: &[&[Value]], visit: Visitor) -> Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        self.defer_rows()?;
        calls.iter().try_for_each(|parameters| self.execute(sql, parameters))?;
        self.send(calls.len(), visit)
    }

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.defer(sql, parameters.iter().map(Parameter::from).collect())
    }

    fn append(&self, table: &'static Table, row: &[Value]) -> Result<()> {
        let mut waiting = self.waiting.borrow_mut();
        let place = waiting.rows.iter().position(|(its, _)| its.name == table.name).unwrap_or_else(|| {
            waiting.rows.push((table, table.kinds.iter().map(Parameter::array).collect()));
            waiting.rows.len() - 1
        });
        waiting.bytes +=
            waiting.rows[place].1.iter_mut().zip(row).map(|(all, value)| all.push(value)).sum::<Result<usize>>()?;
        let is_full = waiting.bytes > MAX_WAITING_BYTES;
        drop(waiting);
        if is_full { self.flush().and_then(|()| self.send(0, &mut |_, _| Ok(false))) } else { Ok(()) }
    }

    fn flush(&self) -> Result<()> {
        self.defer_rows()
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.defer_rows()?;
        self.send(0, &mut |_, _| Ok(false))?;
        self.with_client(async |client| Ok(client.batch_execute(&dialect::script(sql)).await?))
    }

    fn begin(&self, access: Access) -> Result<()> {
        self.access.set(access);
        self.ensure_connected()?;
        match access {
            Access::Read => self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[]),
            Access::Write => self.execute("BEGIN ISOLATION LEVEL READ COMMITTED", &[]),
        }
    }

    fn commit(&self, signals: &[Signal]) -> Result<()> {
        self.defer_rows()?;
        let is_numbered = self.access.get() == Access::Write && self.link.channel.get().is_some();
        if is_numbered {
            self.commits.set(self.commits.get() + 1);
            let sql = "WITH numbered AS (
                           INSERT INTO commits VALUES (?1, ?2, now()) ON CONFLICT (worker) DO UPDATE SET number = ?2, time = now()
                       ) SELECT pg_notify(?3, notice) FROM unnest(?4) AS notice";
            let own = values![self.link.worker.as_str(), self.commits.get(), self.link.channel()]
                .iter()
                .map(Parameter::from)
                .collect::<Vec<_>>();
            let notices = Parameter::Texts(self.link.notices(signals).into_iter().map(Some).collect());
            self.defer(sql, own.into_iter().chain([notices]).collect())?;
        }
        self.execute("COMMIT", &[])?;
        match self.send(0, &mut |_, _| Ok(false)) {
            Err(Error::Unavailable(_)) if is_numbered && self.has_committed() => Ok(()),
            sent => sent,
        }
    }

    fn rollback(&self) {
        self.waiting.take();
        if self.with_client(async |client| Ok(client.batch_execute("ROLLBACK").await?)).is_err() {
            self.client.take();
        }
    }
}

impl Drop for Postgres {
    /// This may be on an async worker, which must not wait.
    fn drop(&mut self) {
        if self.client.take().is_some() && tokio::runtime::Handle::try_current().is_err() {
            self.block_on(tokio::task::yield_now());
        }
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
