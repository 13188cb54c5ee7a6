-- Format 1, in SQLite's words. PostgreSQL gets the same with its own names for the types.
--
-- Bodies are JSON, in the shapes of tidewell-core's types. So is any other text that a user or a model wrote, because
-- PostgreSQL's text cannot hold a NUL. Times are Unix milliseconds.
-- The tables that each turn adds to keep their rowid, so that the sessions in one commit append to the same pages.

-- `state` is the session's live state. The columns before it repeat parts of it that never change, for queries.
CREATE TABLE sessions (
    key     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    owner   TEXT NOT NULL,
    is_root INTEGER NOT NULL,
    cwd     TEXT,
    state   TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_by_owner ON sessions (owner, id);
CREATE INDEX sessions_by_cwd ON sessions (cwd, id) WHERE cwd IS NOT NULL;
CREATE INDEX root_sessions ON sessions (id) WHERE is_root = 1;

-- The log. `turn` is the seq of the turn's first event.
CREATE TABLE events (
    session INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    turn    INTEGER,
    time    INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT;

-- The conversation. An entry is either a message, or the seq of an event that holds one. `made_at` is how far the log had got.
CREATE TABLE history (
    session  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    made_at  INTEGER NOT NULL,
    event    INTEGER,
    body     TEXT,
    PRIMARY KEY (session, position)
) STRICT;

-- The messages that stand for all of history before `position`. Models are shown the latest.
CREATE TABLE summaries (
    session  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    made_at  INTEGER NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (session, position)
) STRICT;

-- The ids of the calls that the summary at `position` stands for, which stay taken.
CREATE TABLE compacted_calls (
    session  INTEGER NOT NULL,
    id       TEXT NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX compacted_calls_in_order ON compacted_calls (session, position);

-- Each change to the harness's own state, for forks. `body` is a list of keys with their values, or null where one was removed.
CREATE TABLE state_changes (
    session INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    version INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, made_at, version)
) STRICT;

-- The results of a turn's host calls, a chunk for each checkpoint.
CREATE TABLE journal (
    session INTEGER NOT NULL,
    turn    INTEGER NOT NULL,
    chunk   INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, turn, chunk)
) STRICT;

-- `seq` is that of the call's result. A command's output stands apart, so that old ones need not be read.
CREATE TABLE receipts (
    session INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    body    TEXT NOT NULL,
    output  TEXT,
    PRIMARY KEY (session, seq)
) STRICT;

-- The messages and answers that were accepted, so that a repeat is known for one.
CREATE TABLE seen_requests (
    session     INTEGER NOT NULL,
    key         TEXT NOT NULL,
    fingerprint INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    PRIMARY KEY (session, key)
) STRICT, WITHOUT ROWID;

-- An index of the open elicitations, by the seq of their request.
CREATE TABLE elicitations (
    session INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    owner   TEXT NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX elicitations_by_owner ON elicitations (owner, session, seq);

-- `machine` is set if the work must be done where its session's workspace is.
CREATE TABLE operations (
    session INTEGER NOT NULL,
    id      TEXT NOT NULL,
    owner   TEXT NOT NULL,
    status  TEXT NOT NULL,
    config  TEXT NOT NULL,
    machine TEXT,
    worker  TEXT,
    due     INTEGER NOT NULL,
    put_off INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;
-- Every turn makes a leased one, so those are in only one index.
CREATE INDEX operations_leased ON operations (worker, owner) WHERE worker IS NOT NULL;
CREATE INDEX operations_due ON operations (config, due) WHERE status = 'prepared';
CREATE INDEX operations_put_off ON operations (config) WHERE put_off = 1;
CREATE INDEX operations_by_status ON operations (status, session, id) WHERE worker IS NULL;
CREATE INDEX operations_by_owner ON operations (owner, status, session, id) WHERE worker IS NULL;

-- Harness builds and turn setups, by digest. Each goes with the last session that uses it.
CREATE TABLE pins (
    digest TEXT NOT NULL PRIMARY KEY,
    bytes  BLOB NOT NULL
) STRICT;
CREATE TABLE pin_uses (
    session INTEGER NOT NULL,
    digest  TEXT NOT NULL REFERENCES pins,
    PRIMARY KEY (session, digest)
) STRICT, WITHOUT ROWID;
CREATE INDEX pin_users ON pin_uses (digest);

-- Only a token's SHA-256 is kept.
CREATE TABLE tokens (
    digest TEXT NOT NULL PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The installed plugins, where several machines need them.
CREATE TABLE plugins (
    name  TEXT NOT NULL PRIMARY KEY,
    body  TEXT NOT NULL,
    bytes BLOB NOT NULL
) STRICT;

-- Deleted sessions whose directories a machine has yet to remove.
CREATE TABLE leftovers (
    machine TEXT NOT NULL,
    id      TEXT NOT NULL,
    PRIMARY KEY (machine, id)
) STRICT, WITHOUT ROWID;
