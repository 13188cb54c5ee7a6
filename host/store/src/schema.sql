-- Bodies are JSON, in the shapes of tidewell-core's types. Times are Unix milliseconds.
-- The tables that each turn adds to keep their rowid, so that the sessions in one commit append to the same pages.

-- `state` is the session's live state. The columns before it repeat parts of it, for queries.
CREATE TABLE sessions (
    key       INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    is_root   INTEGER NOT NULL,
    cwd       TEXT,
    component TEXT,
    state     TEXT NOT NULL
) STRICT;
CREATE INDEX root_sessions ON sessions (id) WHERE is_root;
CREATE INDEX sessions_by_cwd ON sessions (cwd, id) WHERE cwd IS NOT NULL;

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

-- The ids of the calls that a summary stands for, which stay taken.
CREATE TABLE compacted_calls (
    session INTEGER NOT NULL,
    id      TEXT NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;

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
CREATE TABLE claims (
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
    PRIMARY KEY (session, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE operations (
    session INTEGER NOT NULL,
    id      TEXT NOT NULL,
    status  TEXT NOT NULL,
    config  TEXT NOT NULL,
    due     INTEGER NOT NULL,
    put_off INTEGER NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX operations_by_status ON operations (status, config, due);
-- For listings. Leased operations are few, and every turn makes one.
CREATE INDEX operations_at_rest ON operations (status, session, id) WHERE status != 'leased';
CREATE INDEX operations_put_off ON operations (config) WHERE put_off;

-- Harness builds and turn setups, by digest.
CREATE TABLE pins (
    digest       TEXT NOT NULL PRIMARY KEY,
    is_component INTEGER NOT NULL,
    bytes        BLOB NOT NULL
) STRICT;
