//! Reads history. A turn reads only the part since the latest compaction, so its cost does not grow with the session.

use std::collections::BTreeMap;
use std::ops::Range;

use tidewell_core::*;

use crate::sql::{Row, Value, values};
use crate::{Error, Reader, Result};

impl Reader<'_> {
    /// What a model is shown of a session whose latest compaction is at `start`.
    pub fn history(&self, id: &SessionId, start: u32) -> Result<History> {
        self.histories(&[(self.key(id)?, start)], usize::MAX)?.remove(0)
    }

    /// The same for several sessions, by key. One that is longer than `bytes` counts as unreadable.
    pub(crate) fn histories(&self, wanted: &[(i64, u32)], bytes: usize) -> Result<Vec<Result<History>>> {
        let ranges: Vec<_> = wanted.iter().map(|&(key, start)| (key, start as usize..u32::MAX as usize)).collect();
        let with_summary = |(messages, &(key, start)): (Result<_>, &(i64, u32))| {
            let sql = "SELECT body FROM summaries WHERE session = ?1 AND position = ?2";
            let summary = match start {
                0 => Ok(Some(Vec::new())),
                _ => self.database.one(sql, values![key, start], |row| Ok(row.json(0)))?.transpose(),
            };
            let missing = || Error::BadRecord("the summary of its history is missing".into());
            Ok(summary.and_then(|it| {
                Ok(History { summary: it.ok_or_else(missing)?, start: start as usize, messages: messages? })
            }))
        };
        self.messages_in(&ranges, bytes)?.into_iter().zip(wanted).map(with_summary).collect()
    }

    /// The messages at these positions, whether or not a summary stands for them.
    pub fn messages(&self, id: &SessionId, positions: Range<usize>) -> Result<Vec<Message>> {
        self.messages_in(&[(self.key(id)?, positions)], usize::MAX)?.remove(0)
    }

    fn messages_in(&self, wanted: &[(i64, Range<usize>)], bytes: usize) -> Result<Vec<Result<Vec<Message>>>> {
        let sql = "SELECT event, coalesce(body, (SELECT body FROM events WHERE session = ?1 AND seq = event))
                   FROM history WHERE session = ?1 AND position >= ?2 AND position < ?3 ORDER BY position";
        let calls: Vec<[Value; 3]> =
            wanted.iter().map(|(key, at)| [(*key).into(), at.start.into(), at.end.into()]).collect();
        let (mut found, mut left) = (vec![Ok(Vec::new()); wanted.len()], vec![bytes; wanted.len()]);
        self.database.query(sql, &Vec::from_iter(calls.iter().map(|call| &call[..])), &mut |call, row| {
            match (message(row, &mut left[call]), &mut found[call]) {
                (Ok(message), Ok(messages)) => messages.push(message),
                (Err(error), messages) => *messages = Err(error),
                (_, Err(_)) => {}
            }
            Ok(found[call].is_ok())
        })?;
        Ok(found)
    }

    /// The position of the latest compaction, and the length of history, as they were at this `seq`.
    pub fn history_at(&self, id: &SessionId, seq: u64) -> Result<(u32, u32)> {
        let first_after = "SELECT position FROM history WHERE session = ?1 AND made_at > ?2 ORDER BY position LIMIT 1";
        let sql = &format!(
            "SELECT (SELECT coalesce(max(position), 0) FROM summaries WHERE session = ?1 AND position <= length AND made_at <= ?2), length
             FROM (SELECT coalesce(({first_after}), (SELECT max(position) + 1 FROM history WHERE session = ?1), 0) AS length) AS was"
        );
        Ok(self
            .database
            .one(sql, values![self.key(id)?, seq], |row| Ok((row.int(0)?, row.int(1)?)))?
            .unwrap_or_default())
    }

    /// The harness's state when the turn that ends at this `seq` did.
    pub fn harness_state_at(&self, id: &SessionId, seq: u64) -> Result<BTreeMap<String, String>> {
        let sql = "SELECT body FROM state_changes WHERE session = ?1 AND made_at <= ?2 ORDER BY made_at, version";
        let mut state = BTreeMap::new();
        self.database.all(sql, values![self.key(id)?, seq], |row| {
            row.json::<Vec<(String, Option<String>)>>(0).map(|changes| state.extend(changes))
        })?;
        Ok(state.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }

    /// Whether a call of this id lies before the latest compaction.
    pub fn has_compacted_call(&self, id: &SessionId, call: &CallId) -> Result<bool> {
        let sql = "SELECT 1 FROM compacted_calls WHERE session = ?1 AND id = ?2";
        Ok(self.database.one(sql, values![self.key(id)?, &to_json(call)], |_| Ok(()))?.is_some())
    }
}

fn message(row: &dyn Row, bytes_left: &mut usize) -> Result<Message> {
    let bad = |why: &str| Error::BadRecord(why.into());
    *bytes_left = bytes_left.checked_sub(row.text(1)?.len()).ok_or_else(|| bad("it is too long"))?;
    match row.optional_int::<u64>(0)? {
        None => row.json(1),
        Some(_) => {
            row.json::<EventBody>(1)?.into_message().ok_or_else(|| bad("history names an event that is no message"))
        }
    }
}
