//! Deliveries to webhooks. `tests/clients` checks their signatures with the specification's own library.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

/// Answers with `status`, and keeps what it accepts.
struct Receiver {
    server: Model,
    status: Arc<AtomicU16>,
    accepted: Arc<Mutex<Vec<Value>>>,
}

impl Receiver {
    fn start(status: u16) -> Self {
        let (status, accepted) = (Arc::new(AtomicU16::new(status)), Arc::<Mutex<Vec<_>>>::default());
        let (answer, kept) = (status.clone(), accepted.clone());
        let server = Model::start(move |wire| {
            let status = answer.load(SeqCst);
            let event = &wire.request;
            assert_has(
                &wire.headers["webhook-id"],
                &format!("{}_{}_", event["session"].as_str().unwrap(), event["seq"]),
            );
            kept.lock().unwrap().extend((status == 200).then(|| event.clone()));
            wire.respond(status, "location: /elsewhere\r\n", "");
        });
        Self { server, status, accepted }
    }

    fn world(&self, more: &str) -> World {
        let webhook = format!(
            "webhooks.team.url = '{}/path-secret'\nwebhooks.team.secret_file = 'work space/secret'",
            self.server.url()
        );
        let world = World::with_model(&format!("{webhook}\n{more}"), |wire| wire.obey());
        world.write("secret", "\u{feff}a secret\r\n");
        world
    }

    fn wait_for(&self, count: usize) -> Events {
        eventually("deliveries", || {
            Some(Events(self.accepted.lock().unwrap().clone())).filter(|it| it.0.len() >= count)
        })
    }
}

fn owed(server: &Server, status: &str) -> Value {
    let find = || server.get(&format!("/v1/operations?status={status}"))["data"].get(0).cloned();
    eventually("a delivery to fail", || find().filter(|operation| operation["error"].is_string()))
}

#[test]
fn opened_elicitations_and_ended_turns_are_sent_once_and_in_order() {
    let receiver = Receiver::start(200);
    let world = receiver.world("server.public_url = 'https://agents.example.com'\nagents.a.subagents = ['f']");
    let server = world.serve();
    let session = server.session_from(json!({ "agent": "a", "title": "Tides" }));
    session.send(r#"[["exec", {"command": "true"}]]"#);
    let asked = session.asked();
    session.cancel();
    let sent = receiver.wait_for(2);
    assert_eq!(sent.outline(), "elicitation.requested turn.cancelled");
    let link = format!("https://agents.example.com/#/sessions/{}", session.id);
    assert_eq!(
        [&sent.0[0]["elicitation"], &sent.0[0]["title"], &sent.0[0]["url"]],
        [&asked, &json!("Tides"), &json!(link)]
    );

    session.turn(r#"[["delegate", {"agent": "f", "task": "form"}]]"#);
    receiver.wait_for(4);
    session.turn("Last");
    assert_eq!(receiver.wait_for(5).all("elicitation.requested").len(), 2, "a parent's copy is not sent");
}

#[test]
fn what_a_receiver_refuses_is_kept_across_a_crash_and_sent_in_order() {
    let receiver = Receiver::start(307);
    let world = receiver.world("");
    let server = world.serve();
    let session = server.session("a");
    let ends = ["One", "Two", "Three"].map(|text| session.turn(text).last()["seq"].clone());
    assert_has(&owed(&server, "prepared")["error"], "it answered 307");
    drop(server);

    receiver.status.store(200, SeqCst);
    let server = world.serve();
    assert_eq!(receiver.wait_for(3).each("turn.completed", "/seq"), ends);
    eventually("nothing to be owed", || (server.get("/v1/operations")["data"] == json!([])).then_some(()));
}

#[test]
fn a_delivery_that_was_set_aside_follows_the_next_event() {
    let receiver = Receiver::start(500);
    let world = receiver.world("").on_sqlite();
    let server = world.serve();
    let session = server.session("a");
    let first = session.turn("One").last()["seq"].clone();
    let id = owed(&server, "prepared")["id"].as_str().unwrap().to_owned();
    // Nine failures would take minutes.
    let tired = "UPDATE sessions SET state = json_set(state, '$.operations[0].attempts', 9)";
    world.database().execute(tired, []).unwrap();
    assert_eq!(owed(&server, "failed")["id"], id);

    receiver.status.store(200, SeqCst);
    let second = session.turn("Two").last()["seq"].clone();
    assert_eq!(receiver.wait_for(2).each("turn.completed", "/seq"), [second, first]);
}

#[test]
fn a_webhook_picks_its_events_and_its_secret_is_out_of_reach() {
    let receiver = Receiver::start(200);
    let world = receiver.world("webhooks.team.events = ['turn.failed']");
    let server = world.serve();
    let session = server.session("f");
    assert_has(&session.tools(json!([["read_file", { "path": "secret" }]]))[0]["output"], "Tidewell's own");
    session.turn("fail");
    assert_eq!(receiver.wait_for(1).outline(), "turn.failed");
}

#[test]
fn a_run_delivers_before_it_ends() {
    let receiver = Receiver::start(200);
    receiver.world("").run(&["run", "--agent", "a", "Hello"]).expect(0);
    assert_eq!(receiver.accepted.lock().unwrap()[0]["answer"], "Done.");
}

#[test]
fn a_webhook_needs_a_secret_and_its_errors_hide_its_url() {
    let world = World::new("webhooks.team.url = 'http://127.0.0.1:1/path-secret'");
    assert_has(world.run(&["serve"]).expect(2).stderr, "Give it secret_env");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.configure(&format!("webhooks.team = {{ url = 'http://{closed}/path-secret', secret_env = 'MOCK_KEY' }}"));
    let server = world.serve();
    server.session("a").turn("Hello");
    assert!(!format!("{}{}", owed(&server, "prepared"), server.log()).contains("path-secret"));
}
