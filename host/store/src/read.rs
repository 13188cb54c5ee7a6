//! The queries. Each is a lookup or a range of an index.

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;
use tidewell_core::*;

use crate::{Error, Result};

/// A page of events ends once it holds this much, so that a reader's memory stays bounded.
const PAGE_BYTES: usize = 1 << 20;

const RECEIPTS_WITH_OUTPUT: i64 = 100;

/// One snapshot of the database.
pub struct Reader<'a>(pub(crate) &'a Connection);

/// Which sessions to list.
#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    /// Only those that have no parent.
    pub roots: bool,
    /// Only those that a terminal or an editor made in this directory.
    pub cwd: Option<String>,
    /// Only those older than this one.
    pub after: Option<SessionId>,
}

/// Which operations to list.
#[derive(Clone, Debug, Default)]
pub struct OperationFilter {
    /// Only those that stand so.
    pub status: Option<OperationStatus>,
    /// Only those after this one, in the listing's order.
    pub after: Option<OperationId>,
}

pub(crate) fn text<'a>(row: &'a Row, column: usize) -> Result<&'a str> {
    row.get_ref(column)?.as_str().map_err(|error| Error::BadRecord(error.to_string()))
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    Ok(serde_json::from_str(text(row, column)?)?)
}

/// From the columns `seq, turn, time, body`.
fn event(session: &SessionId, row: &Row) -> Result<Event> {
    Ok(Event {
        body: json(row, 3)?,
        session: session.clone(),
        turn: row.get::<_, Option<u64>>(1)?.map(|seq| session.turn(seq)),
        seq: row.get(0)?,
        time: Timestamp::from_millisecond(row.get(2)?).ok(),
    })
}

/// SQLite's integers are signed.
fn bounded(seq: u64) -> i64 {
    seq.try_into().unwrap_or(i64::MAX)
}

impl Reader<'_> {
    pub(crate) fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    /// For listings, which one unreadable row must not take down.
    fn readable<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let read = |row: &Row| Ok(json(row, 0).inspect_err(|error| tracing::warn!("{error}")).ok());
        Ok(self.all(sql, params, read)?.into_iter().flatten().collect())
    }

    pub(crate) fn key(&self, id: &SessionId) -> Result<i64> {
        let found = self.all("SELECT key FROM sessions WHERE id = ?", [id.as_str()], |row| Ok(row.get(0)?))?.pop();
        found.ok_or_else(|| no_session(id))
    }

    pub(crate) fn keyed_session(&self, id: &SessionId) -> Result<(i64, Session)> {
        let sql = "SELECT key, state FROM sessions WHERE id = ?";
        self.all(sql, [id.as_str()], |row| Ok((row.get(0)?, json(row, 1)?)))?.pop().ok_or_else(|| no_session(id))
    }

    pub(crate) fn claim(&self, session: i64, key: String) -> Result<Option<Claim>> {
        let mut statement =
            self.0.prepare_cached("SELECT fingerprint, seq FROM claims WHERE session = ? AND key = ?")?;
        let found = statement.query_row(params![session, key], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        Ok(found.map(|(fingerprint, seq)| Claim { key, fingerprint: Fingerprint(fingerprint), seq }))
    }

    /// A session's live state.
    pub fn session(&self, id: &SessionId) -> Result<Session> {
        Ok(self.keyed_session(id)?.1)
    }

    /// A session and all its descendants.
    pub fn tree(&self, id: &SessionId) -> Result<Vec<Session>> {
        let (mut tree, mut visited) = (vec![self.session(id)?], 0);
        while let Some(children) = tree.get(visited).map(|session| session.children.clone()) {
            visited += 1;
            tree.extend(children.iter().map(|child| self.session(&child.id)).collect::<Result<Vec<_>>>()?);
        }
        Ok(tree)
    }

    /// Sessions, newest first.
    pub fn sessions(&self, SessionFilter { roots, cwd, after }: &SessionFilter, limit: usize) -> Result<Vec<Session>> {
        let among = match cwd {
            Some(_) => "cwd = ?4",
            None if *roots => "is_root AND ?4 IS NULL",
            None => "?4 IS NULL",
        };
        self.readable(
            &format!("SELECT state FROM sessions WHERE {among} AND id >= ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3"),
            params![SessionId::FIRST, after.as_ref().map_or("~", SessionId::as_str), limit, cwd],
        )
    }

    /// Up to `limit` events after `after`, and fewer if they are large.
    pub fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Vec<Event>> {
        let sql = "SELECT seq, turn, time, body FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?";
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params![self.key(id)?, bounded(after), limit])?;
        let (mut events, mut bytes) = (Vec::new(), 0);
        while bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            bytes += text(row, 3)?.len();
            events.push(event(id, row)?);
        }
        Ok(events)
    }

    /// One event's type and fields.
    pub fn event(&self, id: &SessionId, seq: u64) -> Result<Option<EventBody>> {
        let sql = "SELECT body FROM events WHERE session = ? AND seq = ?";
        Ok(self.all(sql, params![self.key(id)?, bounded(seq)], |row| json(row, 0))?.pop())
    }

    /// The message that waits as `queued`.
    pub fn input(&self, id: &SessionId, queued: &Queued) -> Result<Input> {
        match self.event(id, queued.seq)? {
            Some(EventBody::MessageAccepted { message }) => Ok(message),
            _ => Err(Error::BadRecord(format!("the log lacks message {}", queued.id))),
        }
    }

    /// An elicitation, open or not.
    pub fn elicitation(&self, id: &ElicitationId) -> Result<Elicitation> {
        match id.origin().map(|(session, seq)| self.event(&session, seq)) {
            Some(Ok(Some(EventBody::ElicitationRequested { elicitation }))) if elicitation.id == *id => {
                Ok(*elicitation)
            }
            Some(Err(error)) if !matches!(error, Error::Rejected(_)) => Err(error),
            _ => Err(Rejection::NotFound(format!("elicitation {id}")).into()),
        }
    }

    /// The open elicitations of all sessions after this one, oldest session first.
    pub fn elicitations(&self, after: Option<&ElicitationId>, limit: usize) -> Result<Vec<Elicitation>> {
        let (session, seq) = after.and_then(ElicitationId::origin).unzip();
        let sql = "SELECT body ->> '$.elicitation' FROM elicitations JOIN events USING (session, seq)
                   WHERE (elicitations.session, elicitations.seq) > (?, ?)
                   ORDER BY elicitations.session, elicitations.seq LIMIT ?";
        self.readable(sql, params![self.cursor_key(session)?, bounded(seq.unwrap_or(0)), limit])
    }

    /// The key of a cursor's session or, if that was deleted since, of the one before.
    fn cursor_key(&self, id: Option<SessionId>) -> Result<i64> {
        let sql = "SELECT key FROM sessions WHERE id <= ? ORDER BY id DESC LIMIT 1";
        Ok(self.all(sql, [id.as_ref().map(SessionId::as_str)], |row| Ok(row.get(0)?))?.pop().unwrap_or(0))
    }

    /// The `seq` of the terminal event of this turn, or else of the latest that has one.
    pub fn end_of_turn(&self, id: &SessionId, turn: Option<u64>) -> Result<Option<u64>> {
        let sql = "SELECT seq FROM events WHERE session = ?1 AND (?2 IS NULL OR turn = ?2)
                   AND body ->> '$.type' IN ('turn.completed', 'turn.failed', 'turn.cancelled') ORDER BY seq DESC LIMIT 1";
        Ok(self.all(sql, params![self.key(id)?, turn.map(bounded)], |row| Ok(row.get(0)?))?.pop())
    }

    /// A turn's journal. Each chunk is a list of entries.
    pub fn journal<Entry: DeserializeOwned>(&self, id: &SessionId, turn: &TurnId) -> Result<Vec<Entry>> {
        let sql = "SELECT body FROM journal WHERE session = ? AND turn = ? ORDER BY chunk";
        let chunks: Vec<Vec<Entry>> = self.all(sql, params![self.key(id)?, turn.seq()], |row| json(row, 0))?;
        Ok(chunks.into_iter().flatten().collect())
    }

    /// The turns that have a journal, oldest first.
    pub fn journalled_turns(&self, id: &SessionId) -> Result<Vec<TurnId>> {
        let sql = "SELECT DISTINCT turn FROM journal WHERE session = ? ORDER BY turn";
        self.all(sql, [self.key(id)?], |row| Ok(id.turn(row.get(0)?)))
    }

    /// A session's receipts, oldest first. Only the latest commands have their output, or a long session's would not fit in a gate.
    pub fn receipts(&self, id: &SessionId) -> Result<Vec<Receipt>> {
        let sql = "SELECT body, iif(seq > coalesce(
                       (SELECT seq FROM receipts WHERE session = ?1 AND output IS NOT NULL ORDER BY seq DESC LIMIT 1 OFFSET ?2), -1
                   ), output) FROM receipts WHERE session = ?1 ORDER BY seq";
        self.all(sql, [self.key(id)?, RECEIPTS_WITH_OUTPUT], |row| {
            let mut receipt: Receipt = json(row, 0)?;
            if let Some((run, output)) = receipt.effect.run_mut().zip(row.get(1)?) {
                run.output = output;
            }
            Ok(receipt)
        })
    }

    /// The bytes that a journal names.
    pub fn pin(&self, digest: &Digest) -> Result<Vec<u8>> {
        let found = self
            .all("SELECT bytes FROM pins WHERE digest = ?", [digest.as_str()], |row| Ok(row.get::<_, Vec<u8>>(0)?))?
            .pop();
        let damaged = || Error::BadRecord(format!("the build or setup {digest} is missing or damaged"));
        found.filter(|bytes| Digest::of(bytes) == *digest).ok_or_else(damaged)
    }

    /// Operations, oldest session first.
    pub fn operations(&self, filter: &OperationFilter, limit: usize) -> Result<Vec<Operation>> {
        let session = self.cursor_key(filter.after.as_ref().and_then(OperationId::session))?;
        let after = filter.after.as_ref().map_or("", OperationId::as_str);
        let among = match filter.status {
            None => "WHERE ?3 IS NULL",
            Some(OperationStatus::Leased) => "INDEXED BY operations_by_status WHERE status = ?3",
            Some(_) => "INDEXED BY operations_at_rest WHERE status = ?3 AND status != 'leased'",
        };
        let sql =
            format!("SELECT body FROM operations {among} AND (session, id) > (?1, ?2) ORDER BY session, id LIMIT ?4");
        self.readable(&sql, params![session, after, filter.status.map(|status| status.to_string()), limit])
    }

    /// The prepared operations under a config that are due first.
    pub fn prepared(&self, config: &str, limit: usize) -> Result<Vec<Operation>> {
        let sql = "SELECT body FROM operations WHERE status = 'prepared' AND config = ? AND json_valid(body)
                   ORDER BY due LIMIT ?";
        self.readable(sql, params![config, limit])
    }

    /// The operations under a config that were put off.
    pub fn put_off(&self, config: &str) -> Result<Vec<Operation>> {
        self.readable("SELECT body FROM operations WHERE put_off AND config = ?", [config])
    }

    /// The operations under a config that a worker other than `me` holds.
    pub fn leased_to_others(&self, config: &str, me: &WorkerId) -> Result<Vec<Operation>> {
        let sql = "SELECT body FROM operations WHERE status = 'leased' AND config = ?
                   AND CASE WHEN json_valid(body) THEN body ->> '$.worker' != ? END";
        self.readable(sql, [config, me.as_str()])
    }
}

fn no_session(id: &SessionId) -> Error {
    Rejection::NotFound(format!("session {id}")).into()
}
