//! Scores the real `evidence` component on the model-labelled cases in `tests/gate-cases`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

/// The receipts that a case's steps would have left.
fn receipts(case: &Value, turn: &str) -> Vec<Value> {
    let steps = case["steps"].as_array().unwrap();
    let writes = |step: &Value| -> Vec<Value> {
        let is_write =
            ["write_file", "edit_file"].iter().any(|tool| step["tool"] == *tool) && step["status"] != "error";
        step["writes"].as_array().cloned().unwrap_or(Vec::from_iter(is_write.then(|| step["path"].clone())))
    };
    let is_source = |path: &Value| {
        ![".md", ".txt", ".rst", ".log", ".lock", ".csv"].iter().any(|end| path.as_str().unwrap().ends_with(end))
    };
    let receipt = |(at, step): (usize, &Value)| {
        let effect = match (step["command"].as_str(), writes(step).pop()) {
            (Some(command), _) => {
                // A case gives the runner's own exit code, and a receipt has the line's.
                let is_masked = command.contains(['|', ';']) && !command.contains("pipefail");
                let (exit_code, stale) = (
                    if is_masked { json!(0) } else { step["exit_code"].clone() },
                    steps[at + 1..].iter().flat_map(writes).any(|it| is_source(&it)),
                );
                json!({ "ran": { "command": command, "exit_code": exit_code, "output": step["output"].as_str().unwrap_or_default(), "wrote": writes(step), "stale": stale } })
            }
            (None, Some(path)) => json!({ "wrote": path }),
            (None, None) => json!({ "read": step["path"].as_str().unwrap_or_default() }),
        };
        json!({ "turn": turn, "attempt": 1, "call": format!("call_{at}"), "tool": step["tool"], "effect": effect })
    };
    // Staleness is the case's to say, so the commands come with the workspace's own fingerprint, that of nothing.
    steps
        .iter()
        .enumerate()
        .map(receipt)
        .map(|mut it| (it.pointer_mut("/effect/ran").map(|run| run["sources"] = 0.into()), it).1)
        .collect()
}

/// Asserts the shares, in percent, of `drop` strings that go and of `keep` strings that stay.
fn score(file: &str, drops_wanted: usize, keeps_wanted: usize) {
    let answer = Arc::new(Mutex::new(String::new()));
    let current = answer.clone();
    let world =
        World::with_model("agents.a.gate_repairs = 0", move |wire| wire.say(&current.lock().unwrap())).on_sqlite();
    let (server, database) = (world.serve(), world.database());
    let cases =
        std::fs::read_to_string(format!("{}/../../tests/gate-cases/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (mut tally, mut misses) = ([[0; 2]; 2], Vec::new());
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let session = server.session("a");
        for (seq, receipt) in (0..).zip(receipts(&case, &format!("{}_2", session.id.replace("ses_", "turn_")))) {
            let insert = "INSERT INTO receipts (session, seq, body) SELECT key, ?, ? FROM sessions WHERE id = ?";
            database.execute(insert, rusqlite::params![seq, receipt.to_string(), session.id]).unwrap();
        }
        *answer.lock().unwrap() = case["answer"].as_str().unwrap().into();
        let events = session.turn(case["request"].as_str().unwrap());
        for (side, should_stay) in [("drop", false), ("keep", true)] {
            for text in case[side].as_array().unwrap().iter().map(|text| text.as_str().unwrap()) {
                let is_right = if should_stay {
                    events.answer().contains(text)
                } else {
                    !(events.deltas() + events.answer()).contains(text)
                };
                tally[usize::from(should_stay)][usize::from(is_right)] += 1;
                misses.extend((!is_right).then(|| {
                    format!(
                        "{} should {side}: {text} {:?}",
                        case["id"],
                        events.each("gate.decided", "/removed/0/reason")
                    )
                }));
            }
        }
    }
    let [(dropped, drops), (kept, keeps)] = tally.map(|[wrong, right]| (right, wrong + right));
    println!("{file}: {dropped} of {drops} dropped, {kept} of {keeps} kept");
    assert!(100 * dropped >= drops_wanted * drops && 100 * kept >= keeps_wanted * keeps, "{}", misses.join("\n"));
}

#[test]
fn core() {
    score("core.jsonl", 100, 100);
}

#[test]
fn varied() {
    score("varied.jsonl", 90, 100);
}

#[test]
fn blind_2() {
    score("blind-2.jsonl", 98, 100);
}

#[test]
fn blind_1() {
    score("blind-1.jsonl", 98, 100);
}

#[test]
fn blind_3() {
    score("blind-3.jsonl", 92, 100);
}
