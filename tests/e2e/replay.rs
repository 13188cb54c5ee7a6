//! A turn that is run again from its journal sees what it saw before.

use std::fs;

use crate::support::*;

#[test]
fn hash_order_clocks_random_numbers_and_sleeps_replay_through_an_upgrade_and_a_config_edit() {
    let config = "plugins.fixture = { path = 'mine.wasm', settings.level = 1 }\nagents.f.instructions = 'Old.'";
    let world = World::new(config);
    let mut build = fs::read(tidewell_fixtures::path("fixture-harness")).unwrap();
    fs::write(world.path("mine.wasm"), &build).unwrap();
    let server = world.serve();
    let (session, other) = (server.session("f"), server.session("f"));
    session.send("observe");
    other.send("observe");
    let form = session.asked();
    let seen = form["message"].as_str().unwrap();
    let slept: u64 = seen.split_once("slept=").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!(slept >= 40 && other.asked()["message"].as_str().unwrap()[..36] != seen[..36], "{seen}");

    drop(server);
    let at = build.windows(9).position(|bytes| bytes == b"build-one").unwrap();
    build[at..at + 9].copy_from_slice(b"build-two");
    fs::write(world.path("mine.wasm"), &build).unwrap();
    world.configure(&format!("{}\nagents.f.tools = []", config.replace("Old", "New").replace('1', "2")));
    let server = world.serve();
    let session = server.rejoin(&session.id);
    session.accept(&form);
    assert_eq!(session.settled().each("text.completed", "/text"), ["before", seen]);
    assert!(!server.log().contains("observed once"));

    session.send("observe");
    let fresh = session.asked()["message"].to_string();
    for part in ["build-two", "New.", r#"{\"level\":2} []"#] {
        assert_has(&fresh, part);
    }
    let other = server.rejoin(&other.id);
    other.accept(&other.asked());
    assert_has(other.settled().answer(), "build-one");
}

#[test]
fn a_harness_that_diverges_fails_with_a_code_that_says_so() {
    let world = World::new("").on_sqlite();
    let server = world.serve();
    let session = server.session("f");
    session.send("observe");
    let form = session.asked();
    // No guest can get at anything that differs between runs, so the test changes the seed behind its back.
    world.database().execute("UPDATE journal SET body = json_set(body, '$[0][2].start.seed[0]', 1)", []).unwrap();
    session.accept(&form);
    session.settled().assert_failed("replay_diverged", "same calls");
    assert_eq!(session.turn("echo fine").answer(), "fine");
    world.audit();
}

#[test]
fn a_reply_that_a_kill_cut_short_is_asked_for_again_and_its_deltas_are_void() {
    let latch = Latch::default();
    let held = latch.clone();
    let world =
        World::with_model("agents.a.gates = []", move |wire| (wire.text(["Once "]), held.wait(), wire.say("only.")).2);
    let server = world.serve();
    let session = server.session("a");
    session.start("One").through("text.delta");
    for queued in ["Two", "Three"] {
        session.send(queued);
    }

    drop(server);
    let server = world.serve();
    let session = server.rejoin(&session.id);
    let mut stream = session.follow(3);
    stream.through("text.reset");
    latch.open();
    assert_eq!(session.settled().each("turn.completed", "/answer"), ["Once only."; 3]);
    let prompts: Vec<_> = world
        .model
        .requests()
        .iter()
        .map(|it| it["messages"].as_array().unwrap().last().unwrap()["content"].clone())
        .collect();
    assert_eq!(prompts, ["One", "One", "Two", "Three"]);
    world.audit();
}
