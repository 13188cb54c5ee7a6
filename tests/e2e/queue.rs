//! The queue, and the settings that a message carries.

use serde_json::json;

use crate::support::*;

#[test]
fn queued_messages_are_listed_removed_promoted_paused_and_resumed() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.send("form");
    let form = session.asked();
    for name in ["one", "three"] {
        session.send_with(json!({ "id": name, "content": format!("echo {name}") }));
    }
    let follower = session.start_with(json!({ "id": "two words", "content": "echo two" }));
    let remove = || server.try_request("DELETE", &session.path("/queue/two%20words"), &[], b"").unwrap();
    assert_eq!(remove().0, 200);
    assert_eq!(follower.rest().outline(), "message.accepted message.removed");
    assert_has(remove().1, "queued message two words does not exist");

    session.post("/queue/three/promote", json!({}));
    session.post("/pause", json!({}));
    session.answer(&form, json!({ "action": "cancel" }));
    session.until("idle");
    drop(server);
    let server = world.serve();
    let session = server.rejoin(&session.id);
    let queue = server.get(&session.path("/queue"));
    assert_eq!(
        (&queue["paused"], &queue["data"][0]["id"], &queue["data"][1]["id"]),
        (&json!(true), &json!("three"), &json!("one"))
    );
    session.post("/resume", json!({}));
    assert_eq!(session.settled().each("turn.completed", "/answer")[1..], ["three", "one"]);
    world.audit();
}

#[test]
fn a_queued_message_can_be_promoted_to_steer_the_running_turn() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let mut stream = session.start("steerable 600000");
    stream.through("text.delta");
    session.send_with(json!({ "id": "m", "content": "sooner" }));
    session.post("/queue/m/promote", json!({ "mode": "steer" }));
    assert_eq!(stream.rest().answer(), "got sooner");
}

#[test]
fn a_full_queue_refuses_more_and_loses_nothing() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.send("form");
    (0..256).for_each(|_| drop(session.send("echo more")));
    let (status, refusal) = session.post("/messages", json!({ "content": "echo one too many" }));
    assert_eq!((status, session.snapshot()["queue"].as_array().unwrap().len()), (429, 256));
    assert_has(refusal, "256 messages already wait");
}

#[test]
fn a_messages_rules_can_waive_or_add_an_approval_but_never_lift_a_denial() {
    let world = World::with_model("agents.a.approval = { write_file = 'ask', edit_file = 'deny' }", |wire| wire.obey());
    let server = world.serve();
    let session = server.session("a");
    let calls = json!([["write_file", { "path": "a", "content": "A\n" }], ["edit_file", { "path": "a", "old": "A", "new": "B" }]]);
    let waived = session
        .start_with(json!({ "content": calls.to_string(), "settings": { "approval": { "*": "allow" } } }))
        .rest();
    assert_eq!(waived.each("tool.completed", "/status"), ["ok", "denied"]);

    let calls = json!([["read_file", { "path": "a" }], ["write_file", { "path": "a", "content": "C\n" }]]);
    session.send_with(json!({ "content": calls.to_string(), "settings": { "approval": { "read_file": "ask" } } }));
    let waiting = session.until("waiting")["elicitations"].clone();
    assert_eq!(
        (&waiting[0]["message"], &waiting[1]["diff"]),
        (&json!("Read a?"), &json!("--- a\n+++ a\n@@ -1 +1 @@\n-A\n+C\n"))
    );
    assert_has(
        session.post("/messages", json!({ "content": "Hi", "settings": { "model": "mok" } })).1,
        "Did you mean `mock`?",
    );
}
