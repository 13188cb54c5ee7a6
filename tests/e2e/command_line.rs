//! `tidewell run` and `tidewell answer`, away from a terminal.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn the_demo_uses_a_tool_and_loses_its_false_claim_without_touching_this_directory() {
    let world = World::new("");
    let demo = world.run(&["run", "--agent", "demo", "Go"]).expect(4);
    assert_eq!(
        demo.stdout,
        "I wrote `notes.md` with today's tide. Have a look when you can.\n\nNot verified: no tool wrote `report.md`; there was no test run.\n"
    );
    for progress in ["is scripted", "→ write_file notes.md", "gate removed"] {
        assert_has(&demo.stderr, progress);
    }
    assert_eq!(world.read("notes.md"), "");
}

#[test]
fn a_prompt_comes_from_standard_input_and_a_session_continues() {
    let world = World::with_model("agents.here.model = 'mock'", |wire| {
        wire.say(&format!("{} after {}", wire.prompt(), wire.messages().len()))
    });
    let first =
        Process::with_input(&mut world.command(&["run", "--agent", "here", "--json"]), "\u{feff}Olá\r\n".as_bytes());
    let report = first.finish().expect(0).json();
    assert_eq!(
        (&report["status"], &report["answer"], &report["gate"]["status"]),
        (&json!("completed"), &json!("Olá after 1"), &json!("released"))
    );
    assert_eq!(report["usage"]["output_tokens"], 20);

    assert_eq!(world.run(&["run", "--continue", "Two"]).expect(0).stdout, "Two after 3\n");
    assert_eq!(
        world.run(&["run", "--session", report["session"].as_str().unwrap(), "Three"]).expect(0).stdout,
        "Three after 5\n"
    );
    let elsewhere =
        Process::start(world.command(&["run", "--continue", "Four"]).current_dir(world.path("home"))).finish();
    assert_has(elsewhere.expect(2).stderr, "no session to continue");
}

#[test]
fn each_way_of_ending_has_its_exit_status() {
    let world = World::new("");
    let failed = world.run(&["run", "--agent", "f", "--json", "fail"]).expect(1).json();
    assert_eq!(
        (&failed["status"], &failed["error"]["code"], &failed["answer"]),
        (&json!("failed"), &json!("harness_failed"), &json!(null))
    );
    assert_has(world.run(&["run", "--agent", "a"]).expect(2).stderr, "there is no prompt");
    assert_has(world.run(&["run", "--agent", "b", "Hi"]).expect(2).stderr, "there is no agent");
    assert_has(world.run(&["run", "--session", "nope", "Hi"]).expect(2).stderr, "does not exist");
}

#[test]
fn ctrl_c_cancels() {
    let world = World::with_model("", |wire| wire.text(["Endless"]));
    let run = Process::start(&mut world.command(&["run", "--agent", "a", "--json", "Hi"]));
    eventually("the model call", || world.model.requests().pop());
    run.signal(Signal::INT);
    assert_eq!(run.finish().expect(130).json()["status"], "cancelled");
    world.audit();
}

#[test]
fn an_approval_pauses_the_run_and_answer_finishes_it() {
    let world = World::with_model("agents.a.approval.write_file = 'ask'", |wire| wire.obey()).on_sqlite();
    let calls = json!([["write_file", { "path": "a.txt", "content": "A" }]]).to_string();
    let paused = world.run(&["run", "--agent", "a", "--json", &calls]).expect(3);
    assert_has(&paused.stderr, "paused safely");
    assert_eq!((&paused.json()["status"], world.read("a.txt").as_str()), (&json!("paused"), ""));

    let id = paused.json()["elicitations"][0]["id"].as_str().unwrap().to_owned();
    let unconfigured = Process::start(world.command(&["answer", &id, "accept"]).env_remove("TIDEWELL_CONFIG")).finish();
    assert_has(unconfigured.expect(2).stderr, "name it with --config");
    assert_eq!(world.run(&["answer", &id, "accept"]).expect(0).stdout, "Done.\n");
    assert_eq!(world.read("a.txt"), "A");
    assert_has(world.run(&["answer", &id, "decline"]).expect(2).stderr, "different answer");

    assert_eq!(world.run(&["run", "--agent", "a", "--allow", "write_*", &calls]).expect(0).stdout, "Done.\n");
}

#[test]
fn control_sequences_in_model_and_tool_text_stay_text() {
    let nasty = "\u{1b}]0;title\u{7}\u{9b}2J\rover\u{202e}";
    let world = World::with_model("", move |wire| match wire.step() {
        0 => wire.call(json!([["read_file", { "path": nasty }]])),
        _ => wire.say(nasty),
    });
    let (plain, json) =
        (world.run(&["run", "--agent", "a", "Hi"]), world.run(&["run", "--agent", "a", "--json", "Hi"]));
    assert_eq!(json.json()["answer"], nasty);
    let shown = [plain.stdout, plain.stderr, json.stdout, json.stderr].concat();
    assert!(shown.contains("title") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']), "{shown:?}");
}
