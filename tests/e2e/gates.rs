//! All visible text leaves through the gates.

use serde_json::json;

use crate::support::*;

const FIXTURE_GATE: &str = "plugins.shout.path = 'FIXTURE_GATE'\n";

#[test]
fn a_removed_claim_reaches_no_delta_event_row_or_later_request() {
    let world = World::with_model("agents.a.gate_repairs = 0", |wire| match (wire.prompt().as_str(), wire.step()) {
        ("Write", 0) => wire.call(json!([["write_file", { "path": "real.md", "content": "x" }]])),
        ("Write", _) => {
            let text = "Here goes. I wrote `real.md`. I also created `ghost.md` with flair. Enjoy.";
            (0..text.len()).for_each(|at| wire.text([&text[at..=at]]));
            wire.finish();
        }
        _ => wire.say("Yes, I wrote real.md earlier."),
    });
    let server = world.serve();
    let session = server.session("a");
    let events = session.turn("Write");
    let answer = "Here goes. I wrote `real.md`. Enjoy.\n\nNot verified: no tool wrote `ghost.md`.";
    assert_eq!((events.deltas().as_str(), events.answer()), (answer, answer));
    let decision = events.one("gate.decided");
    assert_eq!(
        (&decision["status"], &decision["evidence"][0]),
        (&json!("replaced"), &events.one("tool.completed")["call"])
    );

    assert_eq!(session.turn("Did you?").answer(), "Yes, I wrote real.md earlier.");
    let stored = world.stored().into_bytes();
    let everything = format!("{events} {} {}", world.model.requests()[2], String::from_utf8_lossy(&stored));
    assert!(!everything.contains("flair"));
}

#[test]
fn a_question_passes_the_gates_whether_a_model_or_a_harness_asks_it() {
    let calls = json!([["ask_user", { "question": "All tests pass with flair. Shall I merge?", "options": ["Yes"] }]]);
    let asking = calls.clone();
    let world = World::with_model("agents.f.gates = ['evidence']", move |wire| match wire.step() {
        0 => wire.call(asking.clone()),
        _ => wire.say("Merged."),
    });
    let (server, gated) = (world.serve(), "Shall I merge?\n\nNot verified: there was no test run.");
    let session = server.session("a");
    session.send("Go");
    let asked = session.asked();
    assert_eq!((&asked["message"], &asked["options"]), (&json!(gated), &json!(["Yes"])));
    session.answer(&asked, json!({ "action": "accept", "content": { "answer": "Yes" } }));
    assert_eq!(session.settled().each("gate.decided", "/status"), ["replaced", "released"]);
    assert!(!format!("{} {}", world.stored(), world.model.requests()[1]).contains("flair"));
    world.run(&["run", "--agent", "a", "Go"]).expect(0);

    let own = server.session("f");
    own.send(&format!("tools {calls}"));
    assert_eq!(own.asked()["message"], gated);
    assert_eq!(own.log().each("gate.decided", "/status"), ["replaced"]);
}

#[test]
fn a_forms_message_passes_the_gates() {
    let world = World::new(&format!("{FIXTURE_GATE}agents.f.gates = ['shout']"));
    let server = world.serve();
    let session = server.session("f");
    session.send("form");
    let message = session.asked()["message"].as_str().unwrap().to_owned();
    assert!(!message.is_empty() && message == message.to_uppercase(), "{message}");
    assert_eq!(session.log().each("gate.decided", "/status"), ["replaced"]);
}

#[test]
fn text_streams_until_it_might_be_a_claim_and_what_is_held_is_dropped_on_a_cancel() {
    let world = World::with_model("", |wire| wire.text(["First things first. I created", " secret.md. And"]));
    let server = world.serve();
    let session = server.session("a");
    let mut stream = session.start("Go");
    assert_eq!(stream.through("text.delta").deltas(), "First things first.");
    session.cancel();
    let rest = stream.rest();
    assert_eq!((rest.deltas(), rest.outline()), ("".into(), "text.completed turn.cancelled".into()));
    assert_eq!(rest.one("text.completed")["text"], "First things first.");
}

#[test]
fn gates_chain_and_one_that_does_not_screen_holds_everything() {
    let world = World::new(&format!("{FIXTURE_GATE}agents.f.gates = ['evidence', 'shout']"));
    let events = world.serve().session("f").turn("echo Hi there. I created a.md.");
    assert_eq!(events.one("text.delta")["text"], "HI THERE.\n\nNOT VERIFIED: NO TOOL WROTE `A.MD`.");
    assert_eq!(events.each("gate.decided", "/gate"), ["evidence", "shout"]);
    assert!(
        !json!(events.all("gate.decided")).to_string().contains("a.md"),
        "no reason keeps what a later gate changed"
    );
}

#[test]
fn reasoning_streams_only_if_every_gate_lets_it() {
    let model = "models.mock = { provider = 'scripted', options.replies = [{ reasoning = 'Hush', text = 'Hi.' }] }\n";
    let world =
        World::new(&format!("{FIXTURE_GATE}{model}agents.b = {{ model = 'mock', gates = ['evidence', 'shout'] }}"));
    let server = world.serve();
    assert_eq!(["a", "b"].map(|agent| server.session(agent).turn("Go").to_string().contains("Hush")), [true, false]);
}

#[test]
fn a_gate_that_fails_traps_or_hangs_fails_the_turn_and_releases_nothing() {
    let world = World::new(&format!("{FIXTURE_GATE}agents.f.gates = ['shout']\ntimeouts.plugin_compute = '500ms'"));
    let server = world.serve();
    for (text, codes) in [
        ("refuse", "gate_failed"),
        ("trap", "plugin_panicked"),
        ("hang", "gate_failed"),
        ("spin", "plugin_compute_limit gate_failed"),
    ] {
        let events = server.session("f").turn(&format!("echo {text}"));
        assert_has(codes, events.last()["error"]["code"].as_str().unwrap());
        assert_eq!((events.deltas().as_str(), events.all("text.completed").len()), ("", 0));
        assert!(!events.to_string().contains("no idea"), "a gate's own words may quote what it held");
    }
}
