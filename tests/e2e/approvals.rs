//! Policy, approvals, forms and client-run tools, all through the one router.

use serde_json::{Value, json};

use crate::support::*;

const ASK: &str = "agents.a.approval.write_file = 'ask'";

fn write(path: &str) -> Value {
    json!(["write_file", { "path": path, "content": "x" }])
}

fn obedient(config: &str) -> World {
    World::with_model(config, |wire| wire.obey())
}

#[test]
fn parallel_approvals_each_have_an_id_survive_a_kill_and_run_what_was_shown() {
    let world = obedient(ASK);
    let server = world.serve();
    let session = server.session("a");
    session.send(&json!([write("one"), ["list_files", {}], write("two")]).to_string());
    let waiting = session.until("waiting")["elicitations"].clone();
    assert_eq!((&waiting[1]["kind"], &waiting[1]["tool"]["arguments"]["path"]), (&json!("approval"), &json!("two")));

    drop(server);
    let server = world.serve();
    let session = server.rejoin(&session.id);
    assert_eq!((&session.snapshot()["elicitations"], &server.get("/v1/elicitations")["data"]), (&waiting, &waiting));
    session.accept(&waiting[1]);
    assert_eq!(session.asked(), waiting[0]);
    assert_eq!((world.read("one"), world.read("two")), ("".into(), "x".into()));
    session.answer(&waiting[0], json!({ "action": "decline" }));

    let events = session.settled();
    assert_eq!(events.each("tool.completed", "/status"), ["ok", "ok", "denied"]);
    assert_eq!((events.answer(), world.read("one").as_str(), world.model.requests().len()), ("Done.", "", 2));
    assert_eq!(server.get("/v1/elicitations")["data"], json!([]));
    world.audit();
}

#[test]
fn the_first_answer_wins_and_a_bad_one_leaves_it_open() {
    let world = obedient(ASK);
    let server = world.serve();
    let (session, other) = (server.session("a"), server.session("a"));
    session.send(&json!([write("one")]).to_string());
    let approval = session.asked();
    let accept = json!({ "action": "accept" });
    assert_eq!(other.answer(&approval, accept.clone()).0, 404);
    assert_eq!(session.answer(&json!({ "id": "nope" }), accept.clone()).0, 404);
    for bad in [
        json!({}),
        json!({ "action": "decline", "message": " " }),
        json!({ "action": "accept", "content": { "path": "other" } }),
    ] {
        assert_eq!(session.answer(&approval, bad).0, 422);
    }

    let answers = ["accept", "decline"].repeat(4);
    let race = |action| session.answer(&approval, json!({ "action": action }));
    let replies: Vec<_> = std::thread::scope(|scope| {
        answers
            .iter()
            .map(|action| scope.spawn(move || race(*action)))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect()
    });
    let count = |status, repeated: Value| {
        replies.iter().filter(|reply| reply.0 == status && reply.1["repeated"] == repeated).count()
    };
    assert_eq!([count(200, json!(false)), count(200, json!(true)), count(409, json!(null))], [1, 3, 4]);
    let outcome = session.settled().one("elicitation.resolved")["outcome"].clone();
    assert_eq!(outcome == "accepted", world.read("one") == "x");
}

#[test]
fn an_approval_is_good_for_one_run_unless_it_covers_the_session() {
    let world = obedient(ASK);
    let server = world.serve();
    let (session, calls) = (server.session("a"), json!([write("one")]).to_string());
    for content in [json!(null), json!({ "scope": "session" })] {
        session.send(&calls);
        assert_eq!(session.answer(&session.asked(), json!({ "action": "accept", "content": content })).0, 200);
        session.until("idle");
    }
    assert!(session.turn(&calls).all("elicitation.requested").is_empty());
    let other = server.session("a");
    other.send(&calls);
    assert_eq!(other.asked()["kind"], "approval");
}

#[test]
fn a_deny_rule_holds_even_for_a_call_that_was_approved_under_the_old_config() {
    let world = obedient(ASK);
    let server = world.serve();
    let session = server.session("a");
    session.send(&json!([write("one")]).to_string());
    let approval = session.asked();

    drop(server);
    world.configure("agents.a.approval = { '*_file' = 'deny' }");
    let server = world.serve();
    let session = server.rejoin(&session.id);
    session.accept(&approval);
    assert_eq!(session.settled().one("tool.completed")["status"], "denied");
    assert_eq!(world.read("one"), "");
}

#[test]
fn a_decline_with_a_message_ends_the_turn_and_sends_one_follow_up_ahead_of_the_queue() {
    let world = obedient(ASK);
    let server = world.serve();
    let session = server.session("a");
    session.send(&json!([write("one"), write("two")]).to_string());
    let approval = session.asked();
    session.send("Queued");
    assert_eq!(session.answer(&approval, json!({ "action": "decline", "message": "Smaller steps." })).0, 200);

    let events = session.settled();
    assert_eq!(events.each("tool.completed", "/status"), ["denied", "not_started"]);
    assert_eq!(events.each("turn.completed", "/answer"), ["", "Done.", "Done."]);
    let operation = &server.get("/v1/operations")["data"][0];
    let id = format!("interactive-deny:{}", operation["id"].as_str().unwrap());
    assert_eq!(operation["status"], "completed");
    assert_eq!(
        events.each("message.accepted", "/message")[2],
        json!({ "id": id, "content": "Smaller steps.", "origin": "follow_up" })
    );
    assert_eq!(events.each("turn.started", "/message")[1], id);

    assert_eq!(session.send_with(json!({ "id": id, "content": "Smaller steps." }))["repeated"], true);
    assert_eq!(session.settled(), events);
    world.audit();
}

#[test]
fn a_cancel_closes_the_approvals_and_pauses_the_queue() {
    let world = obedient(ASK);
    let server = world.serve();
    let session = server.session("a");
    session.send(&json!([write("one")]).to_string());
    let approval = session.asked();
    session.send("Queued");
    session.cancel();

    assert_has(session.log().outline(), "elicitation.resolved tool.completed turn.cancelled");
    assert_eq!(session.log().one("tool.completed")["status"], "not_started");
    assert_eq!(session.answer(&approval, json!({ "action": "accept" })).0, 409);
    let snapshot = session.snapshot();
    assert_eq!(
        (&snapshot["status"], &snapshot["paused"], &snapshot["queue"][0]["content"]),
        (&json!("idle"), &json!(true), &json!("Queued"))
    );
    session.turn("New");
    assert_eq!(world.model.requests().pop().unwrap()["messages"][3]["content"], "Queued");
    world.audit();
}

#[test]
fn a_form_is_checked_against_its_schema_and_waits_past_the_watchdog() {
    let world = World::new("timeouts = { turn_idle = '1s', heartbeat = '1200ms' }");
    let server = world.serve();
    let session = server.session("f");
    let mut stream = session.start("form");
    let form = stream.through("elicitation.requested").last()["elicitation"].clone();
    stream.through("heartbeat");
    for content in [json!(null), json!({}), json!({ "size": "big" })] {
        assert_eq!(session.answer(&form, json!({ "action": "accept", "content": content })).0, 422);
    }
    assert_eq!(session.answer(&form, json!({ "action": "accept", "content": { "size": 3 } })).0, 200);
    assert_eq!(stream.rest().answer(), r#"FormAnswer::Accepted("{\"size\":3}")"#);
}

#[test]
fn a_deadline_keeps_its_time_across_a_kill() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let form = session.start("form 1500").through("elicitation.requested").last()["elicitation"].clone();
    drop(server);

    let server = world.serve();
    let session = server.rejoin(&session.id);
    let events = session.settled();
    assert_eq!(
        (events.answer(), &events.one("elicitation.resolved")["outcome"]),
        ("FormAnswer::Expired", &json!("expired"))
    );
    assert_eq!(server.get("/v1/operations")["data"][0]["due"], form["deadline"]);
    assert_eq!(session.answer(&form, json!({ "action": "decline" })).0, 409);
}

#[test]
fn a_client_runs_the_tools_that_it_declared() {
    let world = obedient("");
    let server = world.serve();
    let declare = |agent| {
        server.session_from(json!({ "agent": agent, "tools": [{ "name": "lookup", "description": "Looks up." }] }))
    };
    let session = declare("f");
    session.send(r#"tools [["lookup", {"x": 1}]]"#);
    let call = session.asked();
    assert_eq!((&call["kind"], &call["tool"]["arguments"]), (&json!("tool"), &json!({ "x": 1 })));
    assert_eq!(session.answer(&call, json!({ "action": "accept" })).0, 422);
    session.answer(&call, json!({ "action": "accept", "content": "found" }));
    assert_eq!(session.settled().answer(), "got:found");

    let session = declare("a");
    session.send(r#"[["lookup", {}]]"#);
    session.asked();
    session.cancel();
    assert_eq!(session.log().one("tool.completed")["status"], "outcome_unknown");
    assert_has(&world.model.requests()[0]["tools"], "Looks up.");
}
