//! The operation store: recovery, putting off, setting aside and retrying.

use serde_json::{Value, json};

use crate::support::*;

fn only_operation(server: &Server, is_ready: impl Fn(&Value) -> bool) -> Value {
    eventually("the operation to change", || Some(server.get("/v1/operations")["data"][0].clone()).filter(&is_ready))
}

#[cfg(debug_assertions)]
#[test]
fn recovery_trusts_a_dead_workers_checkpoint_and_waits_for_a_missing_agent() {
    let config = "agents.gone = { model = 'mock', approval.list_files = 'ask' }";
    let world = World::with_model(config, |wire| wire.obey());
    // The commits: the session, the message, the park, the answer.
    let mut server = world.serve_with(&[("TIDEWELL_FAULT_CRASH", "after:4")]);
    let session = server.session("gone");
    session.send(r#"[["list_files", {}]]"#);
    let path = session.path(&format!("/elicitations/{}", session.asked()["id"].as_str().unwrap()));
    let answer = json!({ "action": "decline", "message": "Smaller steps." });
    assert_eq!((server.try_post(&path, answer.clone()), server.wait()), (None, 137));

    world.configure("");
    let server = world.serve();
    let operation = only_operation(&server, |operation| operation["status"] == "prepared");
    assert_eq!((&operation["attempts"], &operation["work"]["follow_up"]["message"]), (&json!(0), &answer["message"]));
    assert_has(&operation["error"], "agent `gone`");
    let log = server.rejoin(&session.id).log();
    assert!(operation["due"].as_str() > log.last()["time"].as_str() && log.all("message.accepted").len() == 1);
    assert_eq!(server.post(&path, answer).1["repeated"], true);

    drop(server);
    world.configure(config);
    let events = world.serve().rejoin(&session.id).settled();
    assert_eq!((events.all("elicitation.resolved").len(), events.all("turn.completed").len()), (1, 2));
    world.audit();
}

#[test]
fn a_bad_operation_is_put_off_then_set_aside_fails_its_turn_and_can_be_retried() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.send("form");
    let form = session.asked();
    world.sql("UPDATE journal SET body = 'rubbish'");
    session.answer(&form, json!({ "action": "cancel" }));
    assert_eq!(server.session("a").turn("Hi").answer(), "Hello.");

    // Its retries are minutes apart, but each start tries it at once.
    let mut server = server;
    let mut attempts = json!(0);
    while attempts != 10 {
        attempts = only_operation(&server, |operation| {
            operation["attempts"] != attempts && operation["status"] != "leased"
        })["attempts"]
            .clone();
        drop(server);
        server = world.serve();
    }
    let session = server.rejoin(&session.id);
    session.log().assert_failed("operation_failed", "tidewell ops retry");
    let operation = world.run(&["ops", "list", "--json"]).expect(0).json();
    assert_eq!(
        (&operation["status"], &server.get("/v1/operations?status=failed")["data"][0]),
        (&json!("failed"), &operation)
    );

    world.run(&["ops", "retry", operation["id"].as_str().unwrap()]).expect(0);
    session.answer(&session.asked(), json!({ "action": "decline" }));
    assert_eq!(session.settled().answer(), "FormAnswer::Declined");
    assert_has(world.run(&["ops", "list"]).expect(0).stderr, "No operation");
}

#[test]
fn a_session_whose_state_cannot_be_read_blocks_neither_start_up_nor_others() {
    let world = World::new("");
    let server = world.serve();
    let (bad, good) = (server.session("f"), server.session("f"));
    for session in [&bad, &good] {
        session.start("steerable 600000").through("text.delta");
    }
    drop(server);
    world.sql(&format!("UPDATE sessions SET state = '{{}}' WHERE id = '{}'", bad.id));

    let server = world.serve();
    assert_has(&only_operation(&server, |operation| operation["status"] == "failed")["error"], "cannot be used");
    let good = server.rejoin(&good.id);
    good.steer("on");
    assert_eq!(good.settled().answer(), "got on");
    assert_eq!(server.get("/v1/sessions")["data"].as_array().unwrap().len(), 1);
}
