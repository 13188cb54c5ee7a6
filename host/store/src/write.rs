//! The statements that change a session. Each runs inside the writer's transaction.

use tidewell_core::*;

use crate::sql::{Database, values};
use crate::tables::*;
use crate::{Error, Result, operations};

/// Returns its key.
pub(crate) fn create(database: &dyn Database, session: &Session) -> Result<i64> {
    let Profile { owner, ancestors, cwd, .. } = &session.profile;
    let (state, cwd) = (serde_json::to_string(session)?, cwd.as_ref().and_then(|cwd| cwd.to_str()));
    let sql = "INSERT INTO sessions (id, owner, is_root, cwd, state) VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO NOTHING RETURNING key";
    let row = values![session.id.as_str(), owner.as_str(), ancestors.is_empty(), cwd, &state];
    database.one(sql, row, |row| row.int(0))?.ok_or(Error::Contended)
}

pub(crate) fn save(database: &dyn Database, key: i64, session: &Session, changes: &Changes) -> Result<()> {
    database.execute("UPDATE sessions SET state = ?1 WHERE key = ?2", values![&to_json(session), key])?;
    for event in &changes.events {
        let (turn, time) = (event.turn.as_ref().and_then(TurnId::seq), event.time.map(Timestamp::as_millisecond));
        database.append(EVENTS, values![key, event.seq, turn, time, &to_json(&event.body)])?;
    }
    for (position, (made_at, entry)) in (session.history_len - changes.history.len() as u32..).zip(&changes.history) {
        let (event, body) = match entry {
            HistoryEntry::Event(seq) => (Some(*seq), None),
            HistoryEntry::Message(message) => (None, Some(to_json(message))),
        };
        database.append(HISTORY, values![key, position, *made_at, event, body.as_deref()])?;
    }
    for (made_at, Compaction { before, summary, calls }) in &changes.compactions {
        database.append(SUMMARIES, values![key, *before, *made_at, &to_json(summary)])?;
        let sql = "INSERT INTO compacted_calls (session, id, position) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        calls.iter().try_for_each(|call| database.execute(sql, values![key, &to_json(call), *before]))?;
    }
    if !changes.harness_state.is_empty() {
        // The same commit may end the turn and start the next, which must not count as having made the change.
        let made_at = session.last_seq - changes.events.len() as u64;
        database.append(STATE_CHANGES, values![key, made_at, session.version, &to_json(&changes.harness_state)])?;
    }
    if let Some((turn, chunk, body)) = &changes.journal {
        database.append(JOURNAL, values![key, turn.seq(), *chunk, &**body])?;
    }
    for (seq, mut receipt) in changes.receipts.iter().cloned() {
        let output = receipt.effect.run_mut().map(|run| to_json(&std::mem::take(&mut run.output)));
        database.append(RECEIPTS, values![key, seq, &to_json(&receipt), output.as_deref()])?;
    }
    for seen in &changes.seen_requests {
        database.append(SEEN_REQUESTS, values![key, &to_json(&seen.key), seen.fingerprint.0, seen.seq])?;
    }
    if changes.elicitations {
        database.execute("DELETE FROM elicitations WHERE session = ?1", values![key])?;
        for open in &session.elicitations {
            let sql = "INSERT INTO elicitations (session, seq, owner) VALUES (?1, ?2, ?3)";
            database.execute(sql, values![key, open.seq, session.profile.owner.as_str()])?;
        }
    }
    changes.operations.iter().try_for_each(|operation| operations::save(database, key, &session.profile, operation))?;
    changes.pins.iter().try_for_each(|it| pin(database, key, it))?;
    changes.unpinned.iter().try_for_each(|digest| unpin(database, key, digest.as_str()))
}

fn pin(database: &dyn Database, key: i64, Pin { digest, bytes, .. }: &Pin) -> Result<()> {
    if database.one("SELECT 1 FROM pins WHERE digest = ?1", values![digest.as_str()], |_| Ok(()))?.is_none() {
        let sql = "INSERT INTO pins (digest, bytes) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        database.execute(sql, values![digest.as_str(), &**bytes])?;
    }
    let sql = "INSERT INTO pin_uses (session, digest) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    database.execute(sql, values![key, digest.as_str()])
}

fn unpin(database: &dyn Database, key: i64, digest: &str) -> Result<()> {
    database.execute("DELETE FROM pin_uses WHERE session = ?1 AND digest = ?2", values![key, digest])?;
    let sql = "DELETE FROM pins WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM pin_uses WHERE digest = ?1)";
    database.execute(sql, values![digest])
}

/// Each part is a range of an index, so an early fork of a long session costs little.
pub(crate) fn copy(database: &dyn Database, from: i64, to: i64, fork: &Fork) -> Result<()> {
    database.flush()?;
    for (table, part, bound) in [
        (EVENTS, "seq <=", fork.last_seq),
        (HISTORY, "position <", fork.history_len.into()),
        (SUMMARIES, "position <=", fork.start.into()),
        (COMPACTED_CALLS, "position <=", fork.start.into()),
        (STATE_CHANGES, "made_at <=", fork.last_seq),
        (RECEIPTS, "seq <=", fork.last_seq),
    ] {
        let (name, all, rest) = (table.name, table.columns, table.columns.trim_start_matches("session"));
        let sql = format!("INSERT INTO {name} ({all}) SELECT ?1 {rest} FROM {name} WHERE session = ?2 AND {part} ?3");
        database.execute(&sql, values![to, from, bound])?;
    }
    Ok(())
}

pub(crate) fn delete(database: &dyn Database, key: i64, session: &Session, worker: &Worker) -> Result<()> {
    let pins = database
        .all("SELECT digest FROM pin_uses WHERE session = ?1", values![key], |row| Ok(row.text(0)?.to_owned()))?;
    pins.iter().try_for_each(|digest| unpin(database, key, digest))?;
    for table in ALL.iter().filter(|table| table.columns.starts_with("session")) {
        database.execute(&format!("DELETE FROM {} WHERE session = ?1", table.name), values![key])?;
    }
    let machine = session.profile.machine.as_ref().unwrap_or(&worker.machine);
    database.append(LEFTOVERS, values![machine.as_str(), session.id.as_str()])?;
    session.profile.fired_by.iter().try_for_each(|firing| forget_answer(database, firing, &session.id))?;
    database.execute("DELETE FROM sessions WHERE key = ?1", values![key])
}

/// A schedule's history has a copy of each run's answer.
fn forget_answer(database: &dyn Database, (ledger, fired): &(SessionId, u64), run: &SessionId) -> Result<()> {
    let sql = "SELECT session, seq, body FROM events WHERE session = (SELECT key FROM sessions WHERE id = ?1) AND seq > ?3 AND body LIKE ?2 ORDER BY seq LIMIT 1";
    let start = format!(r#"{{"type":"schedule.finished","run":"{run}"%"#);
    let found = database.one(sql, values![ledger.as_str(), &start, *fired], |row| {
        Ok((row.int::<i64>(0)?, row.int::<i64>(1)?, row.json(2)?))
    })?;
    let Some((key, seq, EventBody::ScheduleFinished { run, status, .. })) = found else { return Ok(()) };
    let bare = to_json(&EventBody::ScheduleFinished { run, status, answer: None, error: None });
    database.execute("UPDATE events SET body = ?1 WHERE session = ?2 AND seq = ?3", values![&bare, key, seq])
}
