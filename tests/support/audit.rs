//! What must hold of a data directory once all of its sessions are idle, whatever happened to it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Events, World};

impl World {
    /// Checks the database, and returns each session's log.
    pub(crate) fn audit(&self) -> Vec<Events> {
        assert_eq!(self.sql("SELECT body FROM operations WHERE status != 'completed'"), [""; 0]);
        self.audit_sessions()
    }

    /// The same for a store with a schedule, whose timer is an operation that never ends.
    pub(crate) fn audit_sessions(&self) -> Vec<Events> {
        if self.schema.is_none() {
            assert_eq!(self.sql("PRAGMA integrity_check"), ["ok"]);
        }
        let rows = self.sql(
            "SELECT line FROM (
                 SELECT key AS session, 0 AS part, 0 AS place, '[0, 0, {}]' AS line FROM sessions
                 UNION ALL SELECT session, 1, seq, '[1, ' || seq || ', ' || body || ']' FROM events
                 UNION ALL SELECT history.session, 2, position, '[2, 0, ' || coalesce(history.body, events.body) || ']'
                 FROM history LEFT JOIN events ON events.session = history.session AND seq = event
             ) AS everything ORDER BY session, part, place",
        );
        let mut sessions: Vec<[Vec<Value>; 3]> = Vec::new();
        for (part, seq, mut body) in rows.iter().map(|row| serde_json::from_str::<(usize, u64, Value)>(row).unwrap()) {
            sessions.extend((part == 0).then(Default::default));
            body["seq"] = seq.into();
            sessions.last_mut().unwrap()[part].push(body);
        }
        let audit_session = |[_, events, history]: [Vec<Value>; 3]| {
            check_log(&events);
            check_history(&history);
            Events(events)
        };
        sessions.into_iter().map(audit_session).collect()
    }
}

/// No gap in `seq`, and whatever opens is closed exactly once.
fn check_log(events: &[Value]) {
    let (mut open, mut started_calls) = (BTreeSet::new(), BTreeSet::new());
    for (seq, event) in (1..).zip(events) {
        let is_sound = match event["type"].as_str().unwrap() {
            "message.accepted" => open.insert(event["message"]["id"].to_string()),
            "message.steered" | "message.removed" => open.remove(&event["message"].to_string()),
            "turn.started" => open.remove(&event["message"].to_string()) && open.insert("turn".into()),
            "turn.completed" | "turn.failed" | "turn.cancelled" => open.remove("turn"),
            "tool.started" => started_calls.insert(event["call"].to_string()) && open.insert(event["call"].to_string()),
            "tool.completed" => {
                open.remove(&event["call"].to_string())
                    || ["denied", "not_started"].iter().any(|status| event["status"] == *status)
            }
            "elicitation.requested" => open.insert(event["elicitation"]["id"].to_string()),
            "elicitation.resolved" => open.remove(&event["elicitation"].to_string()),
            _ => true,
        };
        assert!(is_sound && event["seq"] == seq, "event {seq} is out of place in {}", Events(events.into()));
    }
    assert!(open.is_empty(), "{open:?} never ended in {}", Events(events.into()));
}

/// Each call is followed by its one result, before anything else.
fn check_history(entries: &[Value]) {
    let mut open = Vec::new();
    for entry in entries {
        if entry["type"] == "tool.completed" {
            assert_eq!(open.extract_if(.., |call| *call == &entry["call"]).count(), 1, "{entry} answers no call");
        } else {
            assert!(open.is_empty(), "{open:?} had no result before {entry}");
            open.extend(
                entry["blocks"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|block| block.pointer("/content/tool_call/id")),
            );
        }
    }
    assert!(open.is_empty(), "{open:?} have no result");
}
