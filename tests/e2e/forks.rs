//! A session's fork, and its export.

use serde_json::{Value, json};

use crate::support::*;

fn repeats_prompts(wire: &mut Wire) {
    let prompts = wire.messages().iter().filter(|message| message["role"] == "user");
    match wire.prompt() {
        prompt if prompt.starts_with("[[") => wire.obey(),
        prompt if prompt.starts_with("Summarise") => wire.say("Brief."),
        _ => wire.say(
            &prompts
                .map(|it| it["content"].as_str().unwrap().rsplit('\n').next().unwrap())
                .collect::<Vec<_>>()
                .join("|"),
        ),
    }
}

#[test]
fn a_fork_goes_on_from_a_turn_and_leaves_its_source_alone() {
    let world = World::with_model("", repeats_prompts);
    let server = world.serve();
    let session = server.session("a");
    let first = session.turn("One").last()["turn"].clone();
    session.turn("Two");
    session.send(r#"[["exec", {"command": "true"}]]"#);
    let asked = session.asked();

    let fork = |body: Value| {
        let (status, fork) = session.post("/fork", body);
        assert_eq!((status, &fork["status"], &fork["elicitations"]), (201, &json!("idle"), &json!([])), "{fork}");
        server.rejoin(fork["id"].as_str().unwrap())
    };
    let (early, late) = (fork(json!({ "turn": first, "title": "Early" })), fork(json!({})));
    assert_eq!((early.turn("Three").answer(), late.turn("Three").answer()), ("One|Three", "One|Two|Three"));
    assert_eq!(early.log().one("session.forked")["from"], session.id);
    assert_eq!(session.post("/fork", json!({ "turn": session.snapshot()["turn"] })).0, 422);
    assert_eq!(server.session("a").post("/fork", json!({})).0, 409);

    session.answer(&asked, json!({ "action": "decline" }));
    assert_eq!(session.settled().all("turn.completed").len(), 3);
    world.audit();
}

#[test]
fn a_fork_keeps_its_summary_receipts_and_files_when_its_source_is_deleted() {
    let config =
        "models.mock.context_window = 1500\nagents.b = { model = 'mock', tools = ['*_file'], gate_repairs = 0 }";
    let world = World::with_model(config, repeats_prompts);
    let server = world.serve();
    let session = server.session("b");
    session.turn(&json!([["write_file", { "path": "a.txt", "content": "A".repeat(5000) }]]).to_string());
    session.turn("Next");
    let id = world.run(&["session", "fork", &session.id]).expect(0).stdout;
    world.run(&["session", "delete", &session.id]).expect(0);

    let fork = server.rejoin(id.trim());
    let events = fork.turn("\nI wrote `a.txt`.");
    assert!(events.answer().starts_with("Brief.|") && events.answer().ends_with("|I wrote `a.txt`."), "{events}");
    let workspace = std::path::PathBuf::from(fork.snapshot()["workspace"].as_str().unwrap());
    assert_eq!(std::fs::read(workspace.join("a.txt")).unwrap().len(), 5000);
}

#[test]
fn an_export_holds_the_whole_log_and_keeps_text_as_text() {
    let world =
        World::with_model(
            "",
            |wire| if wire.prompt().starts_with('[') { wire.obey() } else { wire.say(&wire.prompt()) },
        );
    world.write("a.md", "```\n# Inside\n\u{1b}[2J");
    let server = world.serve();
    let session = server.session_from(json!({ "agent": "a", "title": "<b>Tides</b>\n# 2" }));
    session.turn(r#"[["read_file", {"path": "a.md"}]]"#);
    session.turn("**Bold**, and an open\n```fence");
    session.turn("<script>alert(1)</script>");
    (0..100).for_each(|_| drop(session.turn("More")));

    let markdown = world.run(&["session", "export", &session.id]).expect(0).stdout;
    assert!(markdown.starts_with("# \\<b\\>Tides\\</b\\> \\# 2\n"), "{markdown}");
    assert_has(&markdown, "**Result of read\\_file: ok**\n\n````\n```\n# Inside\n\\u{1b}[2J\n````\n");
    assert_has(&markdown, "## Assistant\n\n> **Bold**, and an open\n> ```fence\n");
    assert_has(&markdown, "## Assistant\n\n```\n<script>alert(1)</script>\n```\n");

    let exported = server.get(&session.path("/export?format=json"));
    assert_eq!((&exported["session"], &exported["events"]), (&session.snapshot(), &json!(session.log().0)));
    assert_eq!(world.run(&["session", "export", "--json", &session.id]).expect(0).json(), exported);
}

#[test]
fn a_fork_has_the_harness_state_of_its_own_turn() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.send("form");
    ["remember one", "remember two", "remember three"].iter().for_each(|message| drop(session.send(message)));
    session.answer(&session.asked(), json!({ "action": "decline" }));
    let turns = session.settled().each("turn.completed", "/turn");

    let fork = |of: &Session, body| server.rejoin(of.post("/fork", body).1["id"].as_str().unwrap());
    let note = |fork: &Session| fork.turn("remember more").answer().split('|').next().unwrap().to_owned();
    let forks: Vec<_> = turns.iter().map(|turn| fork(&session, json!({ "turn": turn }))).collect();
    assert_eq!(note(&fork(&forks[2], json!({}))), "two", "a fork of a fork has it too");
    assert_eq!(forks.iter().map(note).collect::<Vec<_>>(), ["", "one", "two", "three"]);
}
