//! The queries about sessions. Each is a lookup or a range of an index.

use serde::de::DeserializeOwned;
use tidewell_core::*;

use crate::sql::{Database, Row, Value, values};
use crate::{Error, Result};

/// A page of events ends once it holds this much, so that a reader's memory stays bounded.
const PAGE_BYTES: usize = 1 << 20;

const RECEIPTS_WITH_OUTPUT: u32 = 100;

/// One snapshot of the database.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(crate) database: &'a dyn Database,
    /// What belongs to anyone else does not exist for it.
    pub(crate) owner: Option<&'a str>,
}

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

/// From the columns `seq, turn, time, body`.
fn event(session: &SessionId, row: &dyn Row) -> Result<Event> {
    Ok(Event {
        body: row.json(3)?,
        session: session.clone(),
        turn: row.optional_int(1)?.map(|seq| session.turn(seq)),
        seq: row.optional_int(0)?,
        time: Timestamp::from_millisecond(row.int(2)?).ok(),
    })
}

impl<'a> Reader<'a> {
    pub(crate) fn new(database: &'a dyn Database) -> Self {
        Self { database, owner: None }
    }

    /// For listings, which one unreadable row must not take down.
    pub(crate) fn readable<T: DeserializeOwned>(&self, sql: &str, parameters: &[Value]) -> Result<Vec<T>> {
        let read = |row: &dyn Row| Ok(row.json(0).inspect_err(|error| tracing::warn!("{error}")).ok());
        Ok(self.database.all(sql, parameters, read)?.into_iter().flatten().collect())
    }

    /// The condition on parameter 1 that keeps a listing to its owner, in a form that can use an index.
    pub(crate) fn owned(&self) -> &'static str {
        if self.owner.is_some() { "owner = ?1" } else { "?1 IS NULL" }
    }

    pub(crate) fn key(&self, id: &SessionId) -> Result<i64> {
        let sql = "SELECT key FROM sessions WHERE id = ?2 AND (?1 IS NULL OR owner = ?1)";
        self.database.one(sql, values![self.owner, id.as_str()], |row| row.int(0))?.ok_or_else(|| no_session(id))
    }

    /// The key of a cursor's session or, if that was deleted since, of the one before.
    pub(crate) fn cursor_key(&self, id: Option<SessionId>) -> Result<i64> {
        let Some(id) = id else { return Ok(0) };
        let sql = "SELECT key FROM sessions WHERE id <= ?1 ORDER BY id DESC LIMIT 1";
        Ok(self.database.one(sql, values![id.as_str()], |row| row.int(0))?.unwrap_or(0))
    }

    /// A session's live state.
    pub fn session(&self, id: &SessionId) -> Result<Session> {
        self.each_session(std::slice::from_ref(id))?.remove(0)
    }

    /// The same for several, in their order.
    pub fn each_session(&self, ids: &[SessionId]) -> Result<Vec<Result<Session>>> {
        let calls: Vec<_> = ids.iter().map(|id| [self.owner.into(), id.as_str().into()]).collect();
        let (calls, mut found): (Vec<_>, _) = (calls.iter().map(|call| &call[..]).collect(), vec![None; ids.len()]);
        let sql = "SELECT state FROM sessions WHERE id = ?2 AND (?1 IS NULL OR owner = ?1)";
        self.database.query(sql, &calls, &mut |call, row| Ok(found[call].replace(row.json(0)).is_none()))?;
        Ok(found.into_iter().zip(ids).map(|(found, id)| found.unwrap_or_else(|| Err(no_session(id)))).collect())
    }

    /// A session and all its descendants.
    pub fn tree(&self, id: &SessionId) -> Result<Vec<Session>> {
        let (mut tree, mut visited) = (vec![self.session(id)?], 0);
        while let Some(parent) = tree.get(visited) {
            let children: Vec<_> = parent.children.iter().map(|child| child.id.clone()).collect();
            visited += 1;
            tree.extend(self.each_session(&children)?.into_iter().collect::<Result<Vec<_>>>()?);
        }
        Ok(tree)
    }

    /// Sessions, newest first.
    pub fn sessions(&self, SessionFilter { roots, cwd, after }: &SessionFilter, limit: usize) -> Result<Vec<Session>> {
        let (owned, among) = match (cwd, roots) {
            (Some(_), _) => (self.owned(), "AND cwd = ?5"),
            (None, true) => (self.owned(), "AND is_root = 1"),
            (None, false) => (self.owned(), ""),
        };
        self.readable(
            &format!(
                "SELECT state FROM sessions WHERE {owned} {among} AND id >= ?2 AND id < ?3 ORDER BY id DESC LIMIT ?4"
            ),
            values![self.owner, SessionId::FIRST, after.as_ref().map_or("~", SessionId::as_str), limit, cwd.as_deref()],
        )
    }

    /// The ids after this one, of schedules' ledgers too.
    pub fn session_ids(&self, after: Option<&SessionId>, limit: usize) -> Result<Vec<SessionId>> {
        let (sql, after) =
            ("SELECT id FROM sessions WHERE id > ?1 ORDER BY id LIMIT ?2", after.map_or("", SessionId::as_str));
        self.database.all(sql, values![after, limit], |row| Ok(row.text(0)?.into()))
    }

    /// Up to `limit` events after `after`, and fewer if they are large.
    pub fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Vec<Event>> {
        let sql = "SELECT seq, turn, time, body FROM events WHERE session = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3";
        let (mut events, mut bytes) = (Vec::new(), 0);
        self.database.query(sql, &[values![self.key(id)?, after, limit]], &mut |_, row| {
            bytes += row.text(3)?.len();
            events.push(event(id, row)?);
            Ok(bytes < PAGE_BYTES)
        })?;
        Ok(events)
    }

    /// One event's type and fields.
    pub fn event(&self, id: &SessionId, seq: u64) -> Result<Option<EventBody>> {
        let sql = "SELECT body FROM events WHERE session = ?1 AND seq = ?2";
        self.database.one(sql, values![self.key(id)?, seq], |row| row.json(0))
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
        let sql = format!(
            "SELECT (SELECT body FROM events WHERE events.session = open.session AND events.seq = open.seq)
             FROM elicitations AS open WHERE {} AND (session, seq) > (?2, ?3) ORDER BY session, seq LIMIT ?4",
            self.owned()
        );
        let requests = self.readable(&sql, values![self.owner, self.cursor_key(session)?, seq.unwrap_or(0), limit])?;
        let asked =
            |body| if let EventBody::ElicitationRequested { elicitation } = body { Some(*elicitation) } else { None };
        Ok(requests.into_iter().filter_map(asked).collect())
    }

    /// How many are open, in all sessions.
    pub fn count_elicitations(&self) -> Result<u64> {
        Ok(self.database.one("SELECT count(*) FROM elicitations", &[], |row| row.int(0))?.unwrap_or(0))
    }

    /// The `seq` of the terminal event of this turn, or else of the latest that has one.
    pub fn end_of_turn(&self, id: &SessionId, turn: Option<u64>) -> Result<Option<u64>> {
        // A body begins with its type.
        let ends = r#"SELECT seq FROM events WHERE session = ?1 AND seq != turn AND body LIKE '{"type":"turn.%'"#;
        let (key, read) = (self.key(id)?, |row: &dyn Row| row.int(0));
        match turn {
            Some(turn) => {
                let sql = format!("{ends} AND seq > ?2 AND turn = ?2 ORDER BY seq LIMIT 1");
                self.database.one(&sql, values![key, turn], read)
            }
            None => self.database.one(&format!("{ends} ORDER BY seq DESC LIMIT 1"), values![key], read),
        }
    }

    /// A turn's journal. Each chunk is a list of entries.
    pub fn journal<Entry: DeserializeOwned>(&self, id: &SessionId, turn: &TurnId) -> Result<Vec<Entry>> {
        let sql = "SELECT body FROM journal WHERE session = ?1 AND turn = ?2 ORDER BY chunk";
        let chunks: Vec<Vec<Entry>> = self.database.all(sql, values![self.key(id)?, turn.seq()], |row| row.json(0))?;
        Ok(chunks.into_iter().flatten().collect())
    }

    /// The turns that have a journal, oldest first.
    pub fn journalled_turns(&self, id: &SessionId) -> Result<Vec<TurnId>> {
        let sql = "SELECT DISTINCT turn FROM journal WHERE session = ?1 ORDER BY turn";
        self.database.all(sql, values![self.key(id)?], |row| Ok(id.turn(row.int(0)?)))
    }

    /// A session's receipts, or the `latest` of them, oldest first. Only the latest commands have their output, or a long
    /// session's would not fit in a gate.
    pub fn receipts(&self, id: &SessionId, latest: Option<u32>) -> Result<Vec<Receipt>> {
        let sql = "WITH wanted AS (SELECT coalesce(
                       (SELECT seq FROM receipts WHERE session = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?3), -1
                   ) AS past)
                   SELECT body, CASE WHEN seq > coalesce(
                       (SELECT seq FROM receipts WHERE session = ?1 AND seq > (SELECT past FROM wanted) AND output IS NOT NULL
                        ORDER BY seq DESC LIMIT 1 OFFSET ?2), -1
                   ) THEN output END FROM receipts WHERE session = ?1 AND seq > (SELECT past FROM wanted) ORDER BY seq";
        self.database.all(sql, values![self.key(id)?, RECEIPTS_WITH_OUTPUT, latest.unwrap_or(u32::MAX)], |row| {
            let mut receipt: Receipt = row.json(0)?;
            if let Some((run, output)) = receipt.effect.run_mut().zip(row.optional_text(1)?) {
                run.output = serde_json::from_str(output)?;
            }
            Ok(receipt)
        })
    }

    /// The bytes that a journal names.
    pub fn pin(&self, digest: &Digest) -> Result<Vec<u8>> {
        let sql = "SELECT bytes FROM pins WHERE digest = ?1";
        let found = self.database.one(sql, values![digest.as_str()], |row| Ok(row.blob(0)?.to_vec()))?;
        let damaged = || Error::BadRecord(format!("the build or setup {digest} is missing or damaged"));
        found.filter(|bytes| Digest::of(bytes) == *digest).ok_or_else(damaged)
    }
}

pub(crate) fn no_session(id: &SessionId) -> Error {
    Rejection::NotFound(format!("session {id}")).into()
}
