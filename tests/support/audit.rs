//! What must hold of a data directory once all of its sessions are idle, whatever happened to it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Events, World};

impl World {
    /// Checks the database, and returns each session's log.
    pub(crate) fn audit(&self) -> Vec<Events> {
        let database = self.database();
        let texts = |sql: &str| -> Vec<String> {
            database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
        };
        let json =
            |sql: &str| -> Vec<Value> { texts(sql).iter().map(|text| serde_json::from_str(text).unwrap()).collect() };
        assert_eq!(texts("PRAGMA integrity_check"), ["ok"]);
        assert_eq!(texts("SELECT body FROM operations WHERE status != 'completed'"), [""; 0]);

        let audit_session = |key: &String| {
            let events =
                json(&format!("SELECT json_set(body, '$.seq', seq) FROM events WHERE session = {key} ORDER BY seq"));
            check_log(&events);
            check_history(&json(&format!(
                "SELECT coalesce(history.body, events.body) FROM history
                 LEFT JOIN events ON events.session = history.session AND seq = event
                 WHERE history.session = {key} ORDER BY position"
            )));
            Events(events)
        };
        texts("SELECT CAST(key AS TEXT) FROM sessions ORDER BY key").iter().map(audit_session).collect()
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
