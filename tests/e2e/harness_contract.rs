//! What a harness can do, and what the host does around it.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn emitted_text_streams_and_becomes_the_answer() {
    let world = World::new("");
    let server = world.serve();
    let events = server.session("f").turn("echo Olá\nworld");
    assert_eq!(events.outline(), "message.accepted turn.started attempt.started text.completed turn.completed");
    assert_eq!((events.deltas().as_str(), events.answer()), ("Olá\nworld", "Olá\nworld"));
    assert_eq!(events.one("turn.started")["turn"], events.last()["turn"]);
}

#[test]
fn usage_keeps_six_counts_and_prices_cached_tokens_on_any_terminal_event() {
    let world = World::new("models.mock.price = { input = 2.0, output = 10.0 }");
    let server = world.serve();
    let session = server.session("f");
    let usage = json!({
        "input_tokens": 10_300, "output_tokens": 500, "total_tokens": 10_800, "context_tokens": 5700,
        "cache_read_input_tokens": 8000, "cache_creation_input_tokens": 2000,
        "cost_usd": (20_600.0 + 5000.0 + 1600.0 + 5000.0) / 1e6,
    });
    assert_eq!(session.turn("usage").last()["usage"], usage);

    let failed = session.turn("usage-then-fail");
    failed.assert_failed("harness_failed", "made up");
    assert_eq!(failed.last()["usage"]["total_tokens"], 10);
}

#[test]
fn a_failure_ends_the_turn_after_what_was_emitted_and_pauses_the_queue() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let events = session.turn("fail");
    events.assert_failed("harness_failed", "it went wrong");
    assert_eq!(events.one("text.completed")["text"], "warming up");
    assert_eq!(session.snapshot()["paused"], true);
    assert_eq!(session.turn("echo again").answer(), "again");
}

#[test]
fn a_cancelled_harness_sees_it_and_may_say_last_words() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let mut stream = session.start("cancellable");
    stream.through("text.delta");
    session.cancel();
    let events = stream.rest();
    assert_eq!(events.outline(), "text.completed turn.cancelled");
    assert_eq!(events.one("text.completed")["text"], "waiting cancelled");
}

#[test]
fn a_cancel_ends_a_waiting_call_and_outranks_the_failure_that_follows() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let mut stream = session.start("slow-stream");
    stream.through("text.delta");
    session.cancel();
    assert_eq!(stream.rest().last()["type"], "turn.cancelled");
    world.audit();
}

#[test]
fn a_harness_that_ignores_a_cancel_is_stopped() {
    let world = World::new(r#"timeouts.plugin_compute = "1h""#);
    let server = world.serve();
    for behaviour in ["spin", "poll", "wedge on"] {
        let session = server.session("f");
        let mut stream = session.start(behaviour);
        stream.through("text.delta");
        session.cancel();
        assert_eq!(stream.rest().last()["type"], "turn.cancelled", "{behaviour}");
    }
}

#[test]
fn a_cancel_that_names_an_earlier_turn_leaves_the_current_one_alone() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let earlier = session.turn("echo one").last()["turn"].clone();
    let mut stream = session.start("steerable 600000");
    stream.through("text.delta");
    assert_eq!(session.post("/cancel", json!({ "turn": earlier })).0, 202);
    session.steer("on");
    assert_eq!(stream.rest().answer(), "got on");
}

#[test]
fn steering_reaches_the_running_turn_and_starts_no_other() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.start("steerable 600000").through("text.delta");
    let steered = session.start_with(json!({ "content": "left", "mode": "steer" })).rest();
    assert_eq!(steered.answer(), "got left");
    assert_eq!(session.log().all("turn.started").len(), 1);
    assert_eq!(session.turn("steerable 20").answer(), "ready:none");
}

#[test]
fn steering_that_the_turn_did_not_take_returns_to_the_queue_in_order() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.send("form");
    let form = session.asked();
    session.send("echo queued");
    session.steer("echo first");
    session.steer("echo second");
    session.answer(&form, json!({ "action": "cancel" }));
    assert_eq!(session.settled().each("turn.completed", "/answer")[1..], ["first", "second", "queued"]);
}

#[test]
fn a_tool_that_the_harness_ran_itself_is_a_finished_pair_and_no_evidence() {
    let world = World::new(r#"agents.f.gates = ["evidence"]"#);
    let server = world.serve();
    let events = server.session("f").turn("own-tool");
    assert_eq!(events.one("tool.started")["runner"], "harness");
    assert_eq!(events.one("tool.completed")["output"], "written");
    assert_eq!(events.answer(), "Not verified: no tool wrote `own.md`.");
}

#[test]
fn heartbeats_carry_the_time_and_last_seq_and_do_not_keep_a_wedged_turn_alive() {
    let world = World::new(r#"timeouts = { heartbeat = "30ms", turn_idle = "1s" }"#);
    let server = world.serve();
    for behaviour in ["wedge", "wedge warm"] {
        let events = server.session("f").turn(behaviour);
        events.assert_failed("turn_idle", "timeouts.turn_idle");
        let beat = events.all("heartbeat").into_iter().find(|beat| beat["last_seq"] == 3).unwrap();
        assert!(beat["server_time"].as_str().unwrap().ends_with('Z') && beat["seq"].is_null(), "{beat}");
    }
}

#[test]
fn a_busy_turn_outlives_the_idle_watchdog() {
    let world = World::new(r#"timeouts.turn_idle = "2s""#);
    let server = world.serve();
    assert_has(server.session("f").turn("busy 50").answer(), "tick-49");
}

#[test]
fn a_harness_keeps_state_reads_history_and_makes_hidden_calls() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    assert_eq!(session.turn("remember one").answer(), "|remember one|1");
    assert_eq!(session.turn("remember two").answer(), "one|remember one|3");
    let hidden = session.turn("aside");
    assert_eq!((hidden.deltas().as_str(), hidden.answer()), ("HELLO.", "HELLO."));
    assert_eq!(world.model.requests()[0]["messages"], json!([{ "role": "user", "content": "psst, hush now" }]));
    session.turn("aside other").assert_failed("capability_denied", r#"grant = { models = ["other"] }"#);
}

#[test]
fn shutdown_refuses_new_work_lets_a_turn_finish_and_runs_the_hook_once() {
    for signal in [Signal::TERM, Signal::INT] {
        let latch = Latch::default();
        let held = latch.clone();
        let world = World::with_model(r#"timeouts.drain = "10m""#, move |wire| {
            wire.text(["Nearly. Th"]);
            held.wait();
            wire.say("ere.");
        });
        let mut server = world.serve();
        let session = server.session("a");
        let mut stream = session.start("Hi");
        stream.through("text.delta");

        server.signal(signal);
        eventually("the drain", || {
            server.try_request("GET", "/healthz", &[], b"").filter(|(status, _)| *status == 503)
        });
        assert_eq!(session.post("/messages", json!({ "content": "More" })).0, 503);
        assert_eq!(server.post("/v1/sessions", json!({ "agent": "a" })).0, 503);
        latch.open();
        assert_eq!(stream.rest().answer(), "Nearly. There.");
        assert_eq!(server.wait(), 0);
        assert_eq!(server.log().matches("the shutdown hook ran").count(), 1);
    }
}

#[test]
fn a_turn_that_outlasts_the_drain_continues_at_the_next_start() {
    let world = World::new(r#"timeouts.drain = "50ms""#);
    let mut server = world.serve();
    let session = server.session("f");
    session.start("steerable 600000").through("text.delta");
    server.signal(Signal::TERM);
    assert_eq!(server.wait(), 0);

    let server = world.serve();
    let session = server.rejoin(&session.id);
    session.steer("back");
    assert_eq!(session.settled().each("text.completed", "/text"), ["ready:", "got back"]);
    world.audit();
}
