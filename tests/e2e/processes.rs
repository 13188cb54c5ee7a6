//! Several processes on one data directory.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn first_session(server: &Server) -> Session {
    let id = eventually("a session", || server.get("/v1/sessions")["data"][0]["id"].as_str().map(str::to_owned));
    let session = server.rejoin(&id);
    session.until("running");
    session
}

#[test]
fn several_runs_share_a_new_data_directory_and_then_one_session() {
    let world = World::with_model("", |wire| wire.say(&wire.prompt()));
    let at_once = |flags: &[&str]| {
        let runs = ["One", "Two", "Three"]
            .map(|prompt| Process::start(&mut world.command(&[&["run", "--json", prompt], flags].concat())));
        runs.map(|run| run.finish().expect(0).json())
    };
    let reports = at_once(&["--agent", "a"]);
    assert_eq!(reports.each_ref().map(|report| &report["answer"]), ["One", "Two", "Three"]);
    let shared = at_once(&["--session", reports[0]["session"].as_str().unwrap()]);
    assert_eq!(shared.each_ref().map(|report| &report["answer"]), ["One", "Two", "Three"]);
    assert_eq!(world.audit().iter().map(|log| log.all("turn.completed").len()).sum::<usize>(), 6);
}

#[test]
fn a_server_streams_steers_and_cancels_a_turn_that_a_run_holds() {
    let world = World::new("");
    let server = world.serve();
    let run = Process::start(&mut world.command(&["run", "--agent", "f", "steerable 600000"]));
    let session = first_session(&server);
    let mut stream = session.follow(0);
    session.steer("across");
    assert_eq!(stream.through("turn.completed").answer(), "got across");
    assert_eq!(run.finish().expect(0).stdout, "got across\n");

    let run = Process::start(&mut world.command(&["run", "--session", &session.id, "slow-stream"]));
    stream.through("attempt.started");
    session.cancel();
    run.finish().expect(130);
}

#[test]
fn a_server_takes_over_from_a_run_that_is_killed_and_a_run_takes_nothing_else() {
    let world = World::new("timeouts.lease = '1h'");
    let server = world.serve();
    let run = Process::start(&mut world.command(&["run", "--agent", "f", "steerable 600000"]));
    let session = first_session(&server);
    drop(run);
    session.steer("on");
    assert_eq!(session.settled().answer(), "got on");

    session.start("slow-stream").through("text.delta");
    drop(server);
    let before = world.run(&["ops", "list", "--json"]).json();
    world.run(&["run", "--agent", "a", "Hi"]).expect(0);
    assert_eq!(world.run(&["ops", "list", "--json"]).json(), before);
}

#[test]
fn a_lease_renews_while_its_holder_lives_and_a_frozen_holder_is_fenced_off() {
    let world = World::new("timeouts = { lease = '2s', heartbeat = '2500ms' }");
    let (first, second) = (world.serve(), world.serve());
    let session = first.session("f");
    let mut stream = session.start("steerable 600000");
    let holder = || second.get("/v1/operations")["data"][0]["worker"].clone();
    let first_holder = holder();
    stream.through("heartbeat");
    assert_eq!(holder(), first_holder);

    first.signal(Signal::STOP);
    eventually("the takeover", || (holder() != first_holder).then_some(()));
    second.rejoin(&session.id).steer("on");
    second.rejoin(&session.id).until("idle");
    first.signal(Signal::CONT);
    assert_eq!(stream.rest().each("text.completed", "/text"), ["ready:", "got on"]);
    assert_eq!(session.turn("echo again").answer(), "again");
    world.audit();
}

#[test]
fn a_server_with_another_config_stores_the_answer_and_leaves_the_turn_to_the_right_one() {
    let world = World::new("").on_sqlite();
    let paused = world.run(&["run", "--agent", "f", "--json", "form"]).expect(3).json();
    std::fs::copy(world.path("config.toml"), world.path("other.toml")).unwrap();
    let stranger = world.serve_with(&[("TIDEWELL_CONFIG", world.path("other.toml").to_str().unwrap())]);
    let session = stranger.rejoin(paused["session"].as_str().unwrap());
    assert_eq!(session.post("/messages", json!({ "content": "Hi" })).0, 409);
    assert_eq!(session.answer(&paused["elicitations"][0], json!({ "action": "decline" })).0, 200);
    assert_eq!(stranger.get("/v1/operations")["data"][0]["status"], "prepared");
    assert_eq!(world.run(&["run", "--session", &session.id]).expect(0).stdout, "FormAnswer::Declined\n");
}
