//! Long sessions in a small window, and what else the `agent` harness puts in a request.

use serde_json::{Value, json};

use crate::support::*;

/// A model that refuses a request of more than `limit` bytes, or one in which a call and its result are parted.
fn narrow(config: &str, limit: usize) -> World {
    World::with_model(&format!("agents.a.tools = ['read_file']\n{config}"), move |wire| {
        let ids = |key: &str| wire.request.to_string().matches(key).count();
        if wire.request.to_string().len() > limit {
            wire.respond(400, "", r#"{"error": {"code": "context_length_exceeded", "message": "Too long"}}"#)
        } else if ids(r#""tool_call_id""#) != ids(r#""arguments""#) {
            wire.respond(400, "", "A result lacks its call")
        } else if wire.prompt().starts_with("Summarise") {
            wire.say(if wire.prompt().contains("7431") { "The code is 7431." } else { "Nothing of note." })
        } else if wire.prompt() == "What is the code?" {
            wire.say(if wire.request.to_string().contains("7431") { "7431" } else { "No idea." })
        } else if wire.prompt().starts_with("Read") && wire.step() == 0 {
            wire.call(json!([["read_file", { "path": "a.txt" }], ["read_file", { "path": "a.txt" }]]))
        } else {
            wire.say("Done.")
        }
    })
}

fn count(world: &World, sql: &str) -> u32 {
    world.sql(&format!("SELECT CAST(({sql}) AS TEXT)"))[0].parse().unwrap()
}

#[test]
fn a_thousand_turns_fit_a_small_window_across_restarts() {
    let world = narrow("models.mock.context_window = 3000", 16_000);
    world.write("a.txt", "tide ".repeat(100));
    let id = world.serve().session("a").id;
    for part in 0..4 {
        let server = world.serve();
        let session = server.rejoin(&id);
        for turn in 0..250 {
            let prompt =
                if (part, turn) == (0, 0) { "Remember 7431." } else { ["Read it.", "Go on.", "And then?"][turn % 3] };
            assert_eq!(session.turn(prompt).answer(), "Done.");
        }
        assert_eq!(session.turn("What is the code?").answer(), "7431");
    }
    let log = world.audit().remove(0);
    assert_eq!(log.all("turn.completed").len(), 1004);
    assert_eq!(log.all("history.compacted").len() as u32, count(&world, "SELECT count(*) FROM summaries"));
    assert!(log.all("history.compacted").len() > 20 && count(&world, "SELECT count(*) FROM history") > 2008);
}

#[test]
fn a_context_length_error_leads_to_compaction_without_a_known_window() {
    let world = narrow("", 6000);
    let server = world.serve();
    let session = server.session("a");
    session.turn("Remember 7431.");
    (0..12).for_each(|_| assert_eq!(session.turn(&"tide ".repeat(300)).answer(), "Done."));
    assert_eq!(session.turn("What is the code?").answer(), "7431");
    assert!(!session.log().all("history.compacted").is_empty());
}

#[test]
fn a_message_that_can_never_fit_fails_only_its_own_turn() {
    let world = narrow("", 6000);
    let server = world.serve();
    let session = server.session("a");
    session.turn(&"tide ".repeat(5000)).assert_failed("context_length", "Too long");
    assert_eq!(session.turn("Never mind.").answer(), "Done.");
}

#[test]
fn results_too_large_for_the_window_are_summarised_and_the_request_is_kept() {
    let world = World::with_model("models.mock.context_window = 2000\nagents.a.tools = ['read_file']", |wire| {
        match (wire.prompt(), wire.messages().len()) {
            (prompt, _) if prompt.starts_with("Summarise") => wire.say("It was read."),
            (_, 1) => wire.call(json!([["read_file", { "path": "a.txt" }]])),
            _ => wire.say(&format!("{} messages, the last {:?}", wire.messages().len(), wire.prompt())),
        }
    });
    world.write("a.txt", "tide\n".repeat(10_000));
    assert_eq!(world.serve().session("a").turn("Read it.").answer(), r#"2 messages, the last "Read it.""#);
}

#[test]
fn a_turn_that_compacted_resumes_and_replays_without_another_summary() {
    let world = narrow("models.mock.context_window = 1000\nagents.a.approval.read_file = 'ask'", 100_000);
    world.write("a.txt", "A");
    let server = world.serve();
    let session = server.session("a");
    session.turn(&"tide ".repeat(400));
    session.send(&format!("Read {}", "this ".repeat(200)));
    session.until("waiting");
    let requests = world.model.requests().len();
    drop(server);

    let server = world.serve();
    let session = server.rejoin(&session.id);
    session.snapshot()["elicitations"].as_array().unwrap().iter().for_each(|asked| session.accept(asked));
    let events = session.settled();
    assert_eq!((events.answer(), events.all("history.compacted").len()), ("Done.", 1));
    assert_eq!(world.model.requests().len(), requests + 1);
    world.run(&["session", "replay", &session.id]).expect(0);
}

#[test]
fn agents_md_joins_the_instructions_unless_it_leads_out_of_the_workspace() {
    let world = World::new("agents.a.instructions = 'Be brief.'");
    let server = world.serve();
    let instructions = || -> Value {
        server.session("a").turn("Hi");
        world.model.requests().pop().unwrap()["messages"][0]["content"].clone()
    };
    std::os::unix::fs::symlink(world.path("config.toml"), world.workspace().join("AGENTS.md")).unwrap();
    assert_eq!(instructions(), "Be brief.");
    std::fs::remove_file(world.workspace().join("AGENTS.md")).unwrap();
    world.write("AGENTS.md", "\u{feff}# Café\r\nUse tabs.");
    let instructions = instructions().as_str().unwrap().to_owned();
    assert!(
        instructions.starts_with("Be brief.\n\n") && instructions.ends_with("\n\n# Café\nUse tabs."),
        "{instructions}"
    );
}

#[test]
fn a_gate_still_has_the_latest_counts_and_the_oldest_files_after_many_commands() {
    let claim = "I wrote `first.txt`. All 7 tests pass.";
    let world =
        World::with_model("agents.a = { approval.exec = 'allow', gate_repairs = 0 }", move |wire| match wire.step() {
            0 => wire.call(json!([["exec", { "command": "echo a > first.txt; echo 'echo 7 passed' > test.sh" }]])),
            1 => wire.call(json!(vec![json!(["exec", { "command": "true" }]); 101])),
            2 => wire.call(json!([["exec", { "command": "sh test.sh" }]])),
            _ => wire.say(&format!("{claim} All 8 tests pass.")),
        });
    let answer = format!("{claim}\n\nNot verified: the counts are not the runner's.");
    assert_eq!(world.serve().session("a").turn("Go").answer(), answer);
}
