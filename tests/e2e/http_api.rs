//! The routes, their guards, and streams that resume.

use serde_json::json;

use crate::support::*;

#[test]
fn bad_requests_get_a_4xx_that_names_the_cause_and_store_nothing() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("a");
    let (messages, huge) = (session.path("/messages"), "x".repeat((16 << 20) + 1));
    for (method, path, body, status, said) in [
        ("POST", "/v1/sessions", r#"{"agent": "b"}"#, 422, "Did you mean"),
        ("POST", "/v1/sessions", "", 422, "missing field `agent`"),
        ("POST", "/v1/sessions", r#"{"agent": "a", "tools": [{"name": "exec"}]}"#, 422, "already a tool"),
        (
            "POST",
            "/v1/sessions",
            r#"{"agent": "a", "tools": [{"name": "t", "parameters": {"type": 1}}]}"#,
            422,
            "JSON Schema",
        ),
        ("POST", &messages, "{oops", 400, "not JSON"),
        ("POST", &messages, &format!(r#"{{"content": {}"#, "[".repeat(100_000)), 400, "recursion limit"),
        ("POST", &messages, r#"{"content": 7}"#, 422, "expected a string"),
        ("POST", &messages, r#"{"content": " \n"}"#, 422, "blank"),
        ("POST", &messages, r#"{"content": "x", "mood": 1}"#, 422, "unknown field `mood`"),
        ("POST", &messages, r#"{"content": "x", "id": "interactive-deny:x"}"#, 422, "Choose another"),
        ("POST", &messages, &huge, 413, "16 MiB"),
        ("POST", "/v1/sessions/nope/messages", r#"{"content": "x"}"#, 404, "session nope"),
        ("GET", &session.path("/events?after=x"), "", 400, "after"),
        ("GET", "/v1/sessions/%ff", "", 400, "UTF-8"),
        ("GET", "/v1/nothing", "", 404, "no route"),
        ("GET", &messages, "", 405, "GET"),
    ] {
        let (got, reply) = server.try_request(method, path, &[], body.as_bytes()).unwrap();
        assert_eq!(got, status, "{said}: {reply}");
        assert_has(reply["error"]["message"].as_str().unwrap(), said);
    }
    assert_eq!(session.snapshot()["last_seq"], 0);
}

#[test]
fn a_message_id_is_a_claim_that_outlives_a_restart() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("a");
    let message = json!({ "content": "Hi", "id": "m1" });
    let first = session.start_with(message.clone()).rest();
    session.turn("Later");

    drop(server);
    let server = world.serve();
    let session = server.rejoin(&session.id);
    assert_eq!(session.send_with(message.clone()), json!({ "id": "m1", "seq": 1, "repeated": true }));
    let again = session.start_with(message).rest();
    assert_eq!((again.outline(), again.answer()), (first.outline(), first.answer()));
    assert_eq!(session.post("/messages", json!({ "content": "Other", "id": "m1" })).0, 409);
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_stream_resumes_from_its_cursor_and_a_latecomer_gets_the_text_so_far() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("agents.a.gates = []", move |wire| {
        (wire.text(["So far, "]), held.wait(), wire.say("so good.")).2
    });
    let server = world.serve();
    let session = server.session("a");
    session.start("Go").through("text.delta");

    let (mut latecomer, mut returning) = (session.follow(0), session.follow_with(0, &[("last-event-id", "3")]));
    assert_eq!(latecomer.through("text.delta").deltas(), "So far, ");
    let resumed = returning.through("text.delta");
    assert_eq!((&resumed.0[0]["type"], resumed.deltas().as_str()), (&json!("text.reset"), "So far, "));
    latch.open();
    for mut stream in [latecomer, returning] {
        let rest = stream.through("turn.completed");
        assert_eq!((rest.deltas().as_str(), rest.outline().as_str()), ("so good.", "text.completed turn.completed"));
    }
}

#[test]
fn a_client_that_falls_far_behind_still_gets_every_stored_event_once() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let stalled = session.follow(0);
    (0..12).for_each(|_| drop(session.send(&format!("echo {}", "x".repeat(400_000)))));
    let last_seq = session.until("idle")["last_seq"].as_u64().unwrap();
    let seen: Vec<_> = stalled.filter_map(|event| event["seq"].as_u64()).take(last_seq as usize).collect();
    assert_eq!(seen, (1..=last_seq).collect::<Vec<_>>());
}

#[test]
fn lists_are_paged_and_a_deleted_session_leaves_nothing() {
    let world = World::new("");
    let server = world.serve();
    let sessions = [(); 3].map(|()| server.session("f"));
    let page = server.get("/v1/sessions?limit=2");
    assert_eq!((&page["data"][0]["id"], &page["next"]), (&json!(sessions[2].id), &json!(sessions[1].id)));
    let rest = server.get(&format!("/v1/sessions?after={}", sessions[1].id));
    assert_eq!((&rest["data"][0]["id"], &rest["next"]), (&json!(sessions[0].id), &json!(null)));

    let mut stream = sessions[0].start("slow-stream");
    stream.through("text.delta");
    assert_eq!(server.get(&sessions[0].path("/events?after=1&limit=1"))["next"], 2);
    assert_eq!(server.try_request("DELETE", &sessions[0].path(""), &[], b"").unwrap().0, 204);
    assert_eq!(stream.rest().outline(), "");
    assert_eq!(server.try_request("GET", &sessions[0].path(""), &[], b"").unwrap().0, 404);
    assert_eq!(
        world.sql("SELECT body FROM events UNION ALL SELECT body FROM history UNION ALL SELECT body FROM operations"),
        [""; 0]
    );
}
