//! The tables' columns, for writing many rows at once and for copying a whole store.

use crate::Result;
use crate::sql::{Database, Kind, Table};

macro_rules! tables {
    ($($constant:ident = $name:ident($first:ident: $first_kind:ident $(, $column:ident: $kind:ident)*);)*) => {
        $(pub(crate) const $constant: &Table = &Table {
            name: stringify!($name),
            columns: stringify!($first $(, $column)*),
            kinds: &[Kind::$first_kind $(, Kind::$kind)*],
            insert: concat!(
                "INSERT INTO ", stringify!($name), " (", stringify!($first $(, $column)*), ") VALUES (?",
                $(tables!(@place $column),)* ")"
            ),
        };)*
        /// One that another refers to comes first.
        pub(crate) const ALL: &[&Table] = &[$($constant),*];
    };
    (@place $column:ident) => { ", ?" };
}

tables! {
    SESSIONS = sessions(key: Int, id: Text, owner: Text, is_root: Int, cwd: Text, state: Text);
    EVENTS = events(session: Int, seq: Int, turn: Int, time: Int, body: Text);
    HISTORY = history(session: Int, position: Int, made_at: Int, event: Int, body: Text);
    SUMMARIES = summaries(session: Int, position: Int, made_at: Int, body: Text);
    COMPACTED_CALLS = compacted_calls(session: Int, id: Text, position: Int);
    STATE_CHANGES = state_changes(session: Int, made_at: Int, version: Int, body: Text);
    JOURNAL = journal(session: Int, turn: Int, chunk: Int, body: Text);
    RECEIPTS = receipts(session: Int, seq: Int, body: Text, output: Text);
    SEEN_REQUESTS = seen_requests(session: Int, key: Text, fingerprint: Int, seq: Int);
    ELICITATIONS = elicitations(session: Int, seq: Int, owner: Text);
    OPERATIONS = operations(
        session: Int, id: Text, owner: Text, status: Text, config: Text, machine: Text, worker: Text, due: Int, put_off: Int, body: Text
    );
    PINS = pins(digest: Text, bytes: Blob);
    PIN_USES = pin_uses(session: Int, digest: Text);
    TOKENS = tokens(digest: Text, body: Text);
    PLUGINS = plugins(name: Text, body: Text, bytes: Blob);
    LEFTOVERS = leftovers(machine: Text, id: Text);
}

/// Each of the two must be in a transaction. Plugins and leftovers belong to the place that they are in.
pub(crate) fn copy_all(from: &dyn Database, to: &dyn Database) -> Result<()> {
    for table in ALL.iter().filter(|table| ![PLUGINS.name, LEFTOVERS.name].contains(&table.name)) {
        from.query(&format!("SELECT {} FROM {}", table.columns, table.name), &[&[]], &mut |_, row| {
            let values = table.kinds.iter().enumerate().map(|(column, kind)| row.get(column, *kind));
            to.append(table, &values.collect::<Result<Vec<_>>>()?).map(|()| true)
        })?;
        to.flush()?;
    }
    Ok(())
}
