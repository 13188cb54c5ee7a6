//! Evidence from real commands, repair rounds, requirements, takeover, and the `judge` gate.

use serde_json::{Value, json};

use crate::support::*;

const STRONG: &str = "models.strong = { provider = 'openai', model = 'strong-1', base_url = 'MODEL_URL' }\n";
const CLAIM: &str = "I created report.md and all tests passed.";

fn write(path: &str) -> Value {
    json!([["write_file", { "path": path, "content": "x" }]])
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_supports_the_files_that_it_wrote_and_a_pass_goes_stale_however_the_sources_change() {
    let world = World::new("agents.f = { approval.exec = 'allow', gates = ['evidence'] }");
    world.write("run_tests.sh", "echo '3 passed in 0.1s' | tee out.log");
    world.write("lib.py", "");
    world.write(".gitignore", "made/\n");
    let server = world.serve();
    let session = server.session("f");
    let exec = |command: &str| session.tools(json!([["exec", { "command": command }]]));
    let stays = |claim: &str| session.turn(&format!("echo {claim}")).answer() == claim;

    exec("mkdir made; touch gen.py made/bundle.js; sh run_tests.sh");
    assert!(stays("I generated gen.py and made/bundle.js. All 3 tests pass."));
    assert!(!stays("I generated other.py.") && !stays("All 4 tests pass."));
    exec("echo notes > NOTES.md; touch made/more.js");
    assert!(stays("All 3 tests pass."));

    let changes: [&dyn Fn(); 6] = [
        &|| drop(session.tools(write("build/rules.py"))),
        &|| drop(exec("mkdir -p src/target; touch src/target/arm.py")),
        &|| drop(session.tools(write("lib.py"))),
        &|| drop(exec("echo >> lib.py")),
        &|| world.write("lib.py", "by hand"),
        &|| drop(exec("rm lib.py")),
    ];
    for change in changes {
        change();
        assert_has(session.turn("echo All 3 tests pass.").answer(), "the code changed after the last test run");
        exec("sh run_tests.sh | tail -1");
        assert!(stays("All 3 tests pass."));
    }
    assert!(stays("I deleted lib.py."));
}

#[test]
fn only_the_repair_sees_the_rejected_draft_and_its_answer_supersedes_it() {
    let world = World::with_model("", |wire| match (wire.prompt().starts_with("[System:"), wire.step()) {
        (false, _) => wire.say("Here it is. I created report.md with flair."),
        (true, 0) => wire.call(write("report.md")),
        (true, _) => wire.say("I created report.md."),
    });
    let run = world.run(&["run", "--agent", "a", "--json", "Go"]).expect(0).json();
    assert_eq!((&run["answer"], &run["usage"]["output_tokens"]), (&json!("I created report.md."), &json!(60)));

    let log = world.audit().remove(0);
    assert_eq!(log.each("gate.decided", "/status"), ["sent_back", "released"]);
    let sees_draft: Vec<_> =
        world.model.requests().iter().map(|request| request.to_string().contains("flair")).collect();
    assert_eq!(sees_draft, [false, true, false]);
    assert!(!world.stored().contains("flair"));
}

#[test]
fn a_claim_reaches_no_delta_wherever_the_deltas_split_it() {
    let text = format!("Inspected the layout. {CLAIM} More soon.");
    let (reply, pieces) = (text.clone(), text.len());
    let world = World::with_model("agents.a.gate_repairs = 0", move |wire| {
        let (head, tail) = reply.split_at(wire.prompt().parse().unwrap());
        wire.text([head]);
        std::thread::sleep(std::time::Duration::from_millis(5));
        wire.say(tail);
    });
    let server = world.serve();
    for split in 0..pieces {
        let events = server.session("a").turn(&split.to_string());
        assert!(
            events.answer().starts_with("Inspected the layout. More soon.") && events.deltas() == events.answer(),
            "{events}"
        );
        assert!(!["created", "passed"].iter().any(|word| events.to_string().contains(word)), "{events}");
    }
}

#[test]
fn a_gate_that_always_asks_for_repair_ends_the_turn_and_releases_nothing() {
    let world = World::with_model(
        "plugins.own.path = 'FIXTURE_GATE'\nagents.a = { gates = ['own'], gate_repairs = 2 }",
        |wire| wire.say("again"),
    );
    let events = world.serve().session("a").turn("Go");
    events.assert_failed("gate_failed", "offered nothing in its place");
    assert_eq!(
        (events.deltas().as_str(), events.all("text.completed").len(), world.model.requests().len()),
        ("", 0, 3)
    );
}

#[test]
fn a_silent_ending_gets_one_gated_call_without_tools_and_a_replacement_gets_none() {
    let world = World::with_model("agents.a.gate_repairs = 0", |wire| {
        match (wire.prompt().as_str(), wire.request["tools"].is_array()) {
            ("Silent", true) => wire.finish(),
            _ => wire.say(&format!("Inspected the layout. {CLAIM}")),
        }
    });
    let server = world.serve();
    for (prompt, requests) in [("Silent", 2), ("Boast", 3)] {
        let answer = server.session("a").turn(prompt).answer().to_owned();
        assert!(answer.starts_with("Inspected the layout.") && !answer.contains("tests passed"), "{answer}");
        assert_eq!(world.model.requests().len(), requests);
    }
}

#[test]
fn a_stronger_model_takes_over_once_after_a_failed_verdict_or_an_exhausted_loop() {
    let config = format!("{STRONG}agents.a = {{ escalate_to = 'strong', max_steps = 3 }}");
    let world = World::with_model(&config, |wire| {
        let (is_strong, task) = (wire.request["model"] == "strong-1", wire.messages()[0]["content"].clone());
        match (is_strong, task.as_str().unwrap(), wire.messages().len()) {
            (false, "Loop", _) | (false, _, 1) => wire.call(write("weak.md")),
            (false, ..) => wire.say("I created report.md with flair."),
            (true, "Loop", _) => wire.say("Out of the loop."),
            (true, ..) => wire.say("Taken over. I wrote weak.md."),
        }
    });
    let server = world.serve();
    let events = server.session("a").turn("Boast");
    assert_eq!(events.each("attempt.started", "/model"), ["mock", "strong"]);
    assert_eq!(events.each("attempt.started", "/parent_attempt"), [json!(null), json!(1)]);
    assert_eq!(events.each("gate.decided", "/status"), ["sent_back", "escalated", "sent_back", "replaced"]);
    assert_eq!(
        (events.answer(), &events.last()["usage"]["output_tokens"]),
        ("Taken over.\n\nNot verified: no tool wrote `weak.md`.", &json!(100))
    );
    assert!(
        !world
            .model
            .requests()
            .iter()
            .any(|request| request["model"] == "strong-1" && request.to_string().contains("flair"))
    );

    assert_eq!(server.session("a").turn("Loop").answer(), "Out of the loop.");
    world.audit();
}

#[test]
fn an_unmet_requirement_sends_the_model_back_and_then_shows_in_the_outcome() {
    let world = World::with_model("agents.a.gates = []", |wire| {
        match (wire.prompt().contains("`wanted.md` does not exist"), wire.step()) {
            (true, 0) => wire.call(write("wanted.md")),
            _ => wire.say("Done."),
        }
    });
    let run = |more: &[&str]| world.run(&[&["run", "--json", "Go"], more].concat());
    assert_eq!(run(&["--agent", "a", "--require-file", "wanted.md"]).expect(0).json()["answer"], "Done.");
    assert_eq!(world.read("wanted.md"), "x");
    for agent in ["a", "f"] {
        let unmet = world
            .run(&["run", "--json", "echo Done.", "--agent", agent, "--require-file", "../config.toml"])
            .expect(4)
            .json();
        assert_eq!(
            (&unmet["unmet"][0], &unmet["gate"]["status"]),
            (&json!("the required file `../config.toml` does not exist"), &json!("unmet"))
        );
    }
    if cfg!(target_os = "linux") {
        run(&["--agent", "a", "--require-command", "grep -q x wanted.md"]).expect(0);
        assert_has(
            run(&["--agent", "a", "--require-command", "echo so sorry; false"]).expect(4).stderr,
            "does not pass",
        );
        assert_has(world.model.requests().pop().unwrap(), "so sorry");
    }
    world.audit();
}

#[test]
fn the_judge_asks_its_granted_model_and_fails_closed() {
    let judge = "plugins.judge = { settings.rubric = 'Responde em português.', grant.models = ['strong'] }";
    let world = World::with_model(&format!("{STRONG}agents.a.gates = ['judge']\n{judge}"), |wire| {
        let (prompt, task) = (wire.prompt(), wire.messages()[0]["content"].clone());
        match (wire.request["model"] == "strong-1", task.as_str().unwrap()) {
            (true, _) if prompt.contains("Garble") => wire.say("Hard to say."),
            (true, _) => wire
                .say(&format!("```json\n{}\n```", json!({ "pass": prompt.contains("Olá"), "reason": "Diz «Hello»." }))),
            (false, "Mend") if prompt.contains("Diz «Hello».") => wire.say("Olá."),
            (false, _) => wire.say("Hello."),
        }
    });
    let server = world.serve();
    let mended = server.session("a").turn("Mend");
    assert_eq!((mended.deltas().as_str(), &mended.last()["usage"]["output_tokens"]), ("Olá.", &json!(80)));
    assert_has(&world.model.requests()[1]["messages"][0], "Responde em português.");
    assert_has(server.text("/metrics"), r#"tidewell_tokens_total{model="strong",kind="output"} 40"#);

    let stubborn = server.session("a").turn("Stay");
    assert!(stubborn.answer().contains("withheld") && !stubborn.to_string().contains("Hello"));
    server.session("a").turn("Garble").assert_failed("gate_failed", "its reason is in the log");
    assert_has(server.log(), "did not reply with a ruling");

    world.configure("agents.a.gates = ['judge']\nplugins.judge.settings.rubric = 'x'");
    assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, "grant = { models");
}
