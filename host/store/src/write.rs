//! The statements that change the database. Each runs inside the writer's transaction.

use std::sync::Arc;

use rusqlite::{Connection, Params, params};
use tidewell_core::*;

use crate::{Committed, Error, Reader, Result};

/// A longer history is read by the runner, so that it holds up nobody's commit.
const SHORT_HISTORY: u32 = 128;
const SHORT_HISTORY_BYTES: usize = 32 * 1024;

const SESSION_TABLES: [&str; 9] = [
    "events",
    "history",
    "summaries",
    "compacted_calls",
    "journal",
    "receipts",
    "claims",
    "elicitations",
    "operations",
];

fn execute(connection: &Connection, sql: &str, params: impl Params) -> Result<()> {
    connection.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

pub(crate) fn create(connection: &Connection, session: &Session) -> Result<()> {
    let state = serde_json::to_string(session)?;
    let Profile { ancestors, cwd, .. } = &session.profile;
    let sql = "INSERT INTO sessions (id, is_root, cwd, state) VALUES (?, ?, ?, ?)";
    let cwd = cwd.as_ref().and_then(|cwd| cwd.to_str());
    execute(connection, sql, params![session.id.as_str(), ancestors.is_empty(), cwd, state])
}

/// Applies a command, and all that it relays to other sessions. Its own outcome is the first.
pub(crate) fn apply(
    connection: &Connection,
    id: &SessionId,
    command: &Command,
    worker: &Worker,
    now: Timestamp,
) -> Result<Vec<Arc<Committed>>> {
    let mut outcomes = vec![Arc::new(apply_one(connection, id, command, worker, now)?)];
    let mut relayed = 0;
    while let Some(sender) = outcomes.get(relayed).cloned() {
        relayed += 1;
        for (id, command) in &sender.applied.changes.relays {
            match apply_one(connection, id, command, worker, now) {
                Err(Error::Rejected(_)) => {}
                outcome => outcomes.push(Arc::new(outcome?)),
            }
        }
    }
    Ok(outcomes)
}

fn apply_one(
    connection: &Connection,
    id: &SessionId,
    command: &Command,
    worker: &Worker,
    now: Timestamp,
) -> Result<Committed> {
    let reader = Reader(connection);
    let source = if let Command::Fork(fork) = command { Some((reader.key(&fork.from)?, fork.last_seq)) } else { None };
    if let Some(newcomer) = command.newcomer(id).filter(|_| matches!(reader.key(id), Err(Error::Rejected(_)))) {
        create(connection, &newcomer)?;
    }
    let (key, session) = reader.keyed_session(id)?;
    source.into_iter().try_for_each(|(source, last_seq)| copy(connection, source, key, last_seq))?;
    let claim = command.claim_key().map(|claim| reader.claim(key, claim)).transpose()?.flatten();
    let applied = tidewell_core::apply(session, claim, command, worker, now)?;

    let Applied { session, changes, repeated, .. } = &applied;
    if changes.deleted {
        delete(connection, key)?;
    } else if !repeated {
        save(connection, key, session, changes)?;
    }
    let starts_runner = changes.leased().any(|operation| matches!(operation.work, Work::RunTurn { .. }));
    let history = match starts_runner && session.history_len - session.window.start <= SHORT_HISTORY {
        // The runner meets and reports a history that cannot be read; the commit itself is sound.
        true => reader.history_within(key, session.window.start, SHORT_HISTORY_BYTES).unwrap_or(None),
        false => None,
    };
    Ok(Committed { applied, history: history.into() })
}

fn save(connection: &Connection, key: i64, session: &Session, changes: &Changes) -> Result<()> {
    let component = session.turn.as_ref().and_then(|turn| turn.component.as_ref()).map(Digest::as_str);
    let sql = "UPDATE sessions SET component = ?, state = ? WHERE key = ?";
    execute(connection, sql, params![component, to_json(session), key])?;

    for event in &changes.events {
        let (turn, time) = (event.turn.as_ref().and_then(TurnId::seq), event.time.map(Timestamp::as_millisecond));
        let sql = "INSERT INTO events (session, seq, turn, time, body) VALUES (?, ?, ?, ?, ?)";
        execute(connection, sql, params![key, event.seq, turn, time, to_json(&event.body)])?;
    }
    for (position, (made_at, entry)) in (session.history_len - changes.history.len() as u32..).zip(&changes.history) {
        let (event, body) = match entry {
            HistoryEntry::Event(seq) => (Some(seq), None),
            HistoryEntry::Message(message) => (None, Some(to_json(message))),
        };
        let sql = "INSERT INTO history (session, position, made_at, event, body) VALUES (?, ?, ?, ?, ?)";
        execute(connection, sql, params![key, position, made_at, event, body])?;
    }
    for (made_at, Compaction { before, summary, calls }) in &changes.compactions {
        let sql = "INSERT INTO summaries (session, position, made_at, body) VALUES (?, ?, ?, ?)";
        execute(connection, sql, params![key, before, made_at, to_json(summary)])?;
        let sql = "INSERT OR IGNORE INTO compacted_calls (session, id) VALUES (?, ?)";
        calls.iter().try_for_each(|call| execute(connection, sql, params![key, call.as_str()]))?;
    }
    if let Some((turn, chunk, body)) = &changes.journal {
        let sql = "INSERT INTO journal (session, turn, chunk, body) VALUES (?, ?, ?, ?)";
        execute(connection, sql, params![key, turn.seq(), chunk, &**body])?;
    }
    for (seq, mut receipt) in changes.receipts.iter().cloned() {
        let output = receipt.effect.run_mut().map(|run| std::mem::take(&mut run.output));
        let sql = "INSERT INTO receipts (session, seq, body, output) VALUES (?, ?, ?, ?)";
        execute(connection, sql, params![key, seq, to_json(&receipt), output])?;
    }
    for claim in &changes.claims {
        let sql = "INSERT INTO claims (session, key, fingerprint, seq) VALUES (?, ?, ?, ?)";
        execute(connection, sql, params![key, claim.key, claim.fingerprint.0, claim.seq])?;
    }
    if changes.elicitations {
        execute(connection, "DELETE FROM elicitations WHERE session = ?", [key])?;
        for open in &session.elicitations {
            execute(connection, "INSERT INTO elicitations (session, seq) VALUES (?, ?)", params![key, open.seq])?;
        }
    }
    for operation in &changes.operations {
        save_operation(connection, key, &session.profile.config, operation)?;
    }
    changes.pins.iter().try_for_each(|pin| save_pin(connection, pin))
}

fn save_operation(connection: &Connection, key: i64, config: &str, operation: &Operation) -> Result<()> {
    let Operation { id, status, due, error, work, .. } = operation;
    if *status == OperationStatus::Completed && !work.is_kept() {
        return execute(connection, "DELETE FROM operations WHERE session = ? AND id = ?", params![key, id.as_str()]);
    }
    let put_off = *status == OperationStatus::Prepared && error.is_some();
    execute(
        connection,
        "REPLACE INTO operations (session, id, status, config, due, put_off, body) VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![key, id.as_str(), status.to_string(), config, due.as_millisecond(), put_off, to_json(operation)],
    )
}

fn save_pin(connection: &Connection, Pin { kind, digest, bytes }: &Pin) -> Result<()> {
    if connection.prepare_cached("SELECT 1 FROM pins WHERE digest = ?")?.exists([digest.as_str()])? {
        return Ok(());
    }
    let is_component = *kind == PinKind::Component;
    if is_component {
        // Builds pile up only as new ones arrive, so this is when those that no turn needs are dropped.
        let sql = "DELETE FROM pins WHERE is_component AND digest NOT IN
                   (SELECT DISTINCT component FROM sessions WHERE component IS NOT NULL)";
        execute(connection, sql, [])?;
    }
    let sql = "INSERT INTO pins (digest, is_component, bytes) VALUES (?, ?, ?)";
    execute(connection, sql, params![digest.as_str(), is_component, &**bytes])
}

fn copy(connection: &Connection, from: i64, to: i64, last_seq: u64) -> Result<()> {
    for (table, columns, seq) in [
        ("events", "seq, turn, time, body", "seq"),
        ("history", "position, made_at, event, body", "made_at"),
        ("summaries", "position, made_at, body", "made_at"),
        ("compacted_calls", "id", "0"),
        ("receipts", "seq, body, output", "seq"),
    ] {
        let sql = format!(
            "INSERT INTO {table} (session, {columns}) SELECT ?, {columns} FROM {table} WHERE session = ? AND {seq} <= ?"
        );
        connection.execute(&sql, params![to, from, last_seq])?;
    }
    Ok(())
}

fn delete(connection: &Connection, key: i64) -> Result<()> {
    for table in SESSION_TABLES {
        connection.execute(&format!("DELETE FROM {table} WHERE session = ?"), [key])?;
    }
    execute(connection, "DELETE FROM sessions WHERE key = ?", [key])
}

pub(crate) fn set_aside(connection: &Connection, operation: &OperationId, error: &str) -> Result<()> {
    execute(
        connection,
        "UPDATE operations
         SET status = 'failed', put_off = 0, body = json_set(body, '$.status', 'failed', '$.worker', NULL, '$.error', ?)
         WHERE session = (SELECT key FROM sessions WHERE id = ?) AND id = ?",
        params![error, operation.session().as_ref().map(SessionId::as_str), operation.as_str()],
    )
}
