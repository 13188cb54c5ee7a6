//! Reads history. A turn reads only the part since the latest compaction, so its cost does not grow with the session.

use std::ops::Range;

use rusqlite::params;
use tidewell_core::*;

use crate::read::{json, text};
use crate::{Error, Reader, Result};

impl Reader<'_> {
    /// What a model is shown of a session whose latest compaction is at `start`.
    pub fn history(&self, id: &SessionId, start: u32) -> Result<History> {
        Ok(self.history_within(self.key(id)?, start, usize::MAX)?.unwrap_or_default())
    }

    pub(crate) fn history_within(&self, key: i64, start: u32, bytes: usize) -> Result<Option<History>> {
        let Some(messages) = self.messages_within(key, start as usize..u32::MAX as usize, bytes)? else {
            return Ok(None);
        };
        let sql = "SELECT body FROM summaries WHERE session = ? AND position = ?";
        let summary = match start {
            0 => Some(Vec::new()),
            _ => self.all(sql, params![key, start], |row| json(row, 0))?.pop(),
        };
        let summary = summary.ok_or_else(|| Error::BadRecord("the summary of its history is missing".into()))?;
        Ok(Some(History { summary, start: start as usize, messages }))
    }

    /// The messages at these positions, whether or not a summary stands for them.
    pub fn messages(&self, id: &SessionId, positions: Range<usize>) -> Result<Vec<Message>> {
        Ok(self.messages_within(self.key(id)?, positions, usize::MAX)?.unwrap_or_default())
    }

    fn messages_within(&self, key: i64, positions: Range<usize>, mut bytes: usize) -> Result<Option<Vec<Message>>> {
        let mut statement = self.0.prepare_cached(
            "SELECT history.event IS NULL, coalesce(history.body, events.body) FROM history
             LEFT JOIN events ON events.session = history.session AND events.seq = history.event
             WHERE history.session = ? AND position >= ? AND position < ? ORDER BY position",
        )?;
        let (mut rows, mut messages) = (statement.query(params![key, positions.start, positions.end])?, Vec::new());
        while let Some(row) = rows.next()? {
            let body = text(row, 1)?;
            let Some(left) = bytes.checked_sub(body.len()) else { return Ok(None) };
            bytes = left;
            let message = match row.get(0)? {
                true => Some(serde_json::from_str(body)?),
                false => serde_json::from_str::<EventBody>(body)?.into_message(),
            };
            messages.push(message.ok_or_else(|| Error::BadRecord("history names an event that is no message".into()))?);
        }
        Ok(Some(messages))
    }

    /// The position of the latest compaction, and the length of history, as they were at this `seq`.
    pub fn history_at(&self, id: &SessionId, seq: u64) -> Result<(u32, u32)> {
        let sql = "SELECT (SELECT coalesce(max(position), 0) FROM summaries WHERE session = ?1 AND made_at <= ?2),
                          (SELECT count(*) FROM history WHERE session = ?1 AND made_at <= ?2)";
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?));
        Ok(self.0.prepare_cached(sql)?.query_row(params![self.key(id)?, seq], read)?)
    }

    /// Whether a call of this id lies before the latest compaction.
    pub fn has_compacted_call(&self, id: &SessionId, call: &CallId) -> Result<bool> {
        let mut statement = self.0.prepare_cached("SELECT 1 FROM compacted_calls WHERE session = ? AND id = ?")?;
        Ok(statement.exists(params![self.key(id)?, call.as_str()])?)
    }
}
