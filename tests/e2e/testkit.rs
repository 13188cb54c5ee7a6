//! The testkit as an author uses it, and a faulty plugin for each of its checks.

use std::time::Duration;

use tidewell_testkit::{Action, Plugin, Reply, Scenario, Status, Verdict, json};

use crate::support::{assert_has, plugin, repository};

/// Asserts that `check` fails, with these words, and that no other check does.
#[track_caller]
fn assert_caught(plugin: &Plugin, scenario: &Scenario, check: &str, words: &str) {
    let failures = plugin.check(scenario).unwrap().into_iter().filter_map(|check| match check.verdict {
        Verdict::Failed(why) => Some((check.name, why)),
        _ => None,
    });
    let failures: Vec<_> = failures.collect();
    assert_eq!(Vec::from_iter(failures.iter().map(|(name, _)| *name)), [check], "{failures:#?}");
    assert_has(&failures[0].1, words);
}

#[test]
fn the_bundled_plugins_and_the_rust_examples_conform() {
    let bundled = ["agent", "anthropic", "evidence", "judge", "openai", "openai-responses", "scripted"]
        .map(|name| ("plugins", name));
    for (place, name) in bundled.into_iter().chain([("examples", "own-wire"), ("examples", "plan-then-execute")]) {
        let plugin = plugin(name);
        for file in
            repository().join(place).join(name).join("scenarios").read_dir().unwrap().map(|it| it.unwrap().path())
        {
            if file.extension().unwrap() == "toml" {
                plugin.assert_conforms(&Scenario::load(file).unwrap());
            }
        }
    }
}

#[test]
fn deadlines_and_delays_pass_in_virtual_time() {
    let agent = plugin("agent");
    let asks = Scenario::new("Deploy").reply(Reply::call("ask_user", json!({ "question": "Where?" })));
    let late = asks.reply(Reply::text("I'll wait.").sees("pending"));

    let expired = agent.play(&late.clone().reply(Reply::text("Nobody answered.").sees("expired")));
    assert_eq!((expired.answer(), expired.elapsed().as_secs()), ("Nobody answered.", 180));

    let answered = late.answer(Duration::from_secs(179), Action::Accept, json!({ "answer": "Lisbon" }));
    let answered = agent.play(&answered.reply(Reply::text("Deploying.").sees("Lisbon")));
    assert_eq!((answered.all("turn.completed").len(), answered.elapsed().as_secs()), (2, 179));

    let stalled = agent.play(&Scenario::new("Hello").reply(Reply::text("Hi").after(Duration::from_hours(1))));
    assert_eq!((stalled.error(), stalled.elapsed().as_secs()), (Some("turn_idle"), 600));
}

#[test]
fn a_turn_that_nobody_answers_is_reported_as_waiting() {
    let mut scenario = Scenario::new("Clean up").reply(Reply::call("exec", json!({ "command": "rm -r old" })));
    scenario.agent.approval.insert("exec".into(), "ask".into());
    assert_eq!(plugin("agent").play(&scenario).status(), Status::Waiting);
    assert_caught(&plugin("agent"), &scenario, "scenario", "[[answers]]");
}

#[test]
fn a_scenario_that_is_not_met_fails_with_a_diff_or_the_remedy() {
    let (agent, says) = (plugin("agent"), Scenario::new("Hi").reply(Reply::text("One\nTwo")));
    let expecting =
        |expect: serde_json::Value| Scenario { expect: serde_json::from_value(expect).unwrap(), ..says.clone() };
    for (scenario, words) in [
        (expecting(json!({ "answer": "One\nToo" })), " One\n-Too\n+Two"),
        (expecting(json!({ "absent": "Two" })), "was shown"),
        (expecting(json!({ "files": { "a.md": "" } })), "a.md does not exist"),
        (expecting(json!({ "error": "step_limit" })), "should be failed with step_limit"),
        (expecting(json!({ "events": [{ "type": "turn.completed", "answer": "x" }] })), "-  \"answer\": \"x\""),
        (expecting(json!({ "events": [{ "type": "turn.completed" }, { "type": "turn.started" }] })), "Event 2"),
        (says.clone().reply(Reply::text("Spare")), "Only 1 of the 2 entries of [[model]]"),
        (Scenario::new("Hi"), "Model call 1 has no reply"),
        (Scenario::new("Hi").reply(Reply::text("Ho").sees("Bye")), "should hold \"Bye\""),
        (
            Scenario::new("Hi").reply(Reply::call("exec", json!({ "command": "ls" }))),
            "The command \"ls\" has no result",
        ),
    ] {
        assert_caught(&agent, &scenario, "scenario", words);
    }
}

#[test]
fn each_harness_check_catches_its_own_fault_alone() {
    let harness = plugin("fixture-harness");
    let scenario = |fault: &str| {
        Scenario::new(format!("faulty {fault}"))
            .reply(Reply::call("exec", json!({ "command": "wc" })))
            .exec("wc", 0, "41")
    };
    harness.assert_conforms(&scenario("none"));
    assert_caught(&harness, &scenario("deaf"), "cancel", "The host had to stop it");
    assert_caught(&harness, &scenario("hasty"), "crash", "too slow");
    assert_caught(&harness, &scenario("hushed"), "model errors", "the error was lost");
    assert_caught(&harness, &scenario("trusting"), "tool errors", "in <fixture_harness::Fixture as");

    let mut lucky = scenario("lucky");
    lucky.expect.answer = Some(harness.play(&lucky).answer().into());
    assert_caught(&harness, &lucky, "replay", "The answer differs");
}

#[test]
fn each_provider_check_catches_its_own_fault_alone() {
    let provider = plugin("fixture-provider");
    let scenario = |fault: &str| Scenario::new(format!("faulty {fault}")).http("One\nTwo\nEND\n");
    provider.assert_conforms(&scenario("none"));
    assert_caught(&provider, &scenario("sloppy"), "splits", "split at byte 1");
    assert_caught(&provider, &scenario("gullible"), "cuts", "passed a part of the reply off as the whole");
    assert_caught(&provider, &scenario("stubborn"), "http errors", "Only the host retries");
}

#[test]
fn each_gate_check_catches_its_own_fault_alone() {
    let gate = plugin("fixture-gate");
    let scenario = |fault: &str| Scenario::new("Hi").setting("fault", fault).reply(Reply::text("Hello there."));
    gate.assert_conforms(&scenario("none"));
    assert_caught(&gate, &scenario("rash"), "screening", "let \"Hel\" out");
    assert_caught(&gate, &scenario("needy"), "empty text", "nothing to judge");
    assert_caught(&gate, &scenario("cramped"), "huge text", "too much");
    let fickle = gate.check(&scenario("fickle")).unwrap();
    assert!(
        matches!(&fickle[1].verdict, Verdict::Failed(why) if fickle[1].name == "same verdict" && why.contains("differs"))
    );
}
