//! `delegate`: children report once, their elicitations show above them, and a blocked one wakes its parent.

use serde_json::{Value, json};

use crate::support::*;

/// `a` and `mid` run the default harness on the mock model; `f` and `own` run the fixture.
const TREE: &str = r#"
models.other = { provider = "openai", model = "other-1", base_url = "MODEL_URL" }
agents.a.subagents = ["f", "mid", "own"]
agents.f.approval.write_file = "ask"
agents.mid = { model = "other", subagents = ["f", "mid"], approval.write_file = "ask" }
agents.own = { model = "mock", harness = "fixture" }
"#;

fn tree(more: &str) -> World {
    World::with_model(&format!("{TREE}{more}"), |wire| match wire.prompt() {
        prompt if prompt.starts_with("[S") => wire.say(&format!("Heard {}", prompt.lines().last().unwrap())),
        _ => wire.obey(),
    })
}

fn delegating(agent: &str, title: &str, task: &str) -> String {
    json!([["delegate", { "agent": agent, "title": title, "task": task }]]).to_string()
}

fn first_child(parent: &Session) -> Session {
    parent.client.rejoin(&eventually("a child", || parent.snapshot()["children"][0]["id"].as_str().map(str::to_owned)))
}

/// Waits for this many messages from children, and for the parent to deal with them.
fn heard(parent: &Session, count: usize) -> Vec<String> {
    let from_children = |log: Events| -> Vec<String> {
        let messages =
            log.each("message.accepted", "/message").into_iter().filter(|message| message["origin"] == "child");
        messages.map(|message| message["content"].as_str().unwrap().into()).collect()
    };
    eventually("the children's messages", || (from_children(parent.log()).len() >= count).then_some(()));
    from_children(parent.settled())
}

#[test]
fn a_childs_gated_result_or_failure_reaches_the_parent_as_one_message_and_a_title_continues_it() {
    let world = tree("");
    let server = world.serve();
    let parent = server.session("a");
    let turn = parent.turn(&delegating("own", "notes", "echo Ready. I created ghost.md with flair."));
    let child = first_child(&parent);
    assert_eq!(
        heard(&parent, 1),
        ["[Sub-agent own/notes finished]\n\nReady.\n\nNot verified: no tool wrote `ghost.md`."]
    );
    assert_eq!(
        (&child.snapshot()["parent"], &child.snapshot()["workspace"]),
        (&json!(parent.id), &parent.snapshot()["workspace"])
    );
    assert_eq!(
        (&child.log().one("turn.started")["parent_turn"], &turn.one("turn.started")["parent_turn"]),
        (&turn.last()["turn"], &json!(null))
    );

    assert_eq!(child.turn("echo Just between us.").one("turn.started")["parent_turn"], json!(null));
    assert_has(&parent.turn(&delegating("own", "notes", "fail")).one("tool.completed")["output"], "continued");
    assert_eq!(heard(&parent, 2)[1..], ["[Sub-agent own/notes failed]\n\nit went wrong (harness_failed)"]);
    assert_eq!(world.audit().len(), 2);
}

#[test]
fn a_grandchilds_approval_shows_at_the_root_and_is_answered_there() {
    let world = tree("");
    let server = world.serve();
    let (root, stranger) = (server.session("a"), server.session("a"));
    let mut stream = root.follow(0);
    root.send(&delegating(
        "mid",
        "m",
        &delegating("f", "g", r#"tools [["write_file", {"path": "a", "content": "A"}]]"#),
    ));
    let seen = stream.through("elicitation.requested");
    let approval = seen.last()["elicitation"].clone();
    let grandchild = first_child(&first_child(&root));
    assert_eq!((&seen.last()["session"], &approval["session"]), (&json!(root.id), &json!(grandchild.id)));

    drop(server);
    let server = world.serve();
    let (root, stranger) = (server.rejoin(&root.id), server.rejoin(&stranger.id));
    for session in [&root, &first_child(&root)] {
        assert_eq!(session.until("idle")["elicitations"], json!([approval]));
    }
    assert_eq!(server.get("/v1/elicitations")["data"], json!([approval]));
    assert_eq!(stranger.answer(&approval, json!({ "action": "accept" })).0, 404);
    let cursor = seen.last()["seq"].as_u64().unwrap();
    root.accept(&approval);

    // The middle one's first answer was only "Done.", with its own child still at work.
    assert_eq!(heard(&root, 1), ["[Sub-agent mid/m finished]\n\nHeard got:Wrote 1 bytes to a."]);
    let log = root.log();
    assert_eq!(root.follow(cursor).take(log.0.len() - cursor as usize).collect::<Vec<_>>(), log.0[cursor as usize..]);
    assert_eq!(
        (&log.one("elicitation.resolved")["outcome"], &root.snapshot()["elicitations"]),
        (&json!("accepted"), &json!([]))
    );
    assert!(world.model.requests().iter().any(|request| request["model"] == "other-1"));
    world.audit();
}

#[test]
fn a_blocked_child_wakes_its_direct_parent_once_and_again_when_it_is_resolved() {
    let world = tree("timeouts.child_block_grace = '0s'");
    let server = world.serve();
    let root = server.session("a");
    let command = format!("git fetch\"]\n{}", "x".repeat(300));
    let task = format!("tools {}", json!([["exec", { "command": command }]]));
    root.send(&delegating("mid", "m", &json!([["delegate", { "agent": "f", "task": task }]]).to_string()));
    let parent = first_child(&root);
    let notice = heard(&parent, 1).remove(0);
    assert!(
        notice.starts_with(r#"[System: sub-agent f/tools "exec","#) && notice.len() < 400 && !notice.contains('\n'),
        "{notice}"
    );
    assert_has(&notice, r#""Run `git fetch\"]\nxxx"#);

    let child = first_child(&parent);
    parent.answer(&child.asked(), json!({ "action": "decline" }));
    let messages = heard(&parent, 3);
    assert_eq!(
        (messages.len(), messages.iter().filter(|text| text.contains("has been resolved: declined")).count()),
        (3, 1)
    );
    assert_eq!(child.log().all("message.accepted").len(), 1);
    assert!(heard(&root, 1).iter().all(|text| text.starts_with("[Sub-agent mid/m finished]")));
}

#[test]
fn a_child_that_is_answered_within_the_grace_causes_no_notice() {
    let world = tree("");
    let server = world.serve();
    let parent = server.session("a");
    parent.send(&delegating("f", "form", "form"));
    parent.answer(&first_child(&parent).asked(), json!({ "action": "decline" }));
    assert_eq!(heard(&parent, 1), ["[Sub-agent f/form finished]\n\nFormAnswer::Declined"]);
    world.audit();
}

#[test]
fn a_parent_that_cannot_run_gets_no_message_and_the_wake_survives_until_it_can() {
    let grace = "timeouts.child_block_grace = '0s'\n";
    let with_parent = format!("{grace}agents.boss = {{ model = 'mock', subagents = ['f'] }}");
    let world = tree(&with_parent);
    let server = world.serve();
    let parent = server.session("boss");
    parent.turn(&delegating("f", "form", "steerable 600000"));
    first_child(&parent).send("form");
    drop(server);

    world.configure(&format!("{TREE}{grace}"));
    let server = world.serve();
    let orphan = server.rejoin(&parent.id);
    first_child(&orphan).steer("on");
    let is_wake = |operation: &&Value| operation["work"]["wake"].is_object() && operation["attempts"] != 0;
    let wake = eventually("a failed wake", || {
        server.get("/v1/operations")["data"].as_array().unwrap().iter().find(is_wake).cloned()
    });
    assert_has(&wake["error"], "agent `boss`");
    assert!(!orphan.log().to_string().contains("[System:"));
    drop(server);

    world.configure(&format!("{TREE}{with_parent}"));
    assert_has(&heard(&world.serve().rejoin(&parent.id), 2)[1], "[System: sub-agent f/form is waiting");
}

#[test]
fn cancel_and_delete_cover_the_tree() {
    let world = tree("");
    let server = world.serve();
    let root = server.session("a");
    root.turn(&delegating("mid", "m", &delegating("f", "g", "slow-stream")));
    let grandchild = first_child(&first_child(&root));
    grandchild.follow(0).through("text.delta");
    root.cancel();
    assert_eq!(grandchild.settled().last()["type"], "turn.cancelled");
    assert_eq!(heard(&root, 1), ["[Sub-agent mid/m was cancelled]"]);
    assert_eq!(root.snapshot()["queue"].as_array().unwrap().len(), 1);

    root.send(&delegating("f", "form", "form"));
    let form = root.follow(0).through("elicitation.requested").last()["elicitation"].clone();
    let delete = |id: &str| server.try_request("DELETE", &format!("/v1/sessions/{id}"), &[], b"").unwrap().0;
    assert_eq!(delete(form["session"].as_str().unwrap()), 204);
    assert_eq!((&root.snapshot()["elicitations"], heard(&root, 1).len()), (&json!([]), 1));
    assert_eq!((delete(&root.id), &server.get("/v1/sessions")["data"]), (204, &json!([])));
}

#[test]
fn depth_fan_out_and_open_questions_are_bounded() {
    let world = tree("timeouts.question_foreground = '0s'");
    let server = world.serve();
    let refusals = |session: &Session, calls: Vec<Value>| -> Vec<Value> {
        let results = session.turn(&Value::from(calls).to_string()).all("tool.completed");
        results
            .into_iter()
            .filter(|result| result["status"] == "error")
            .map(|result| result["output"].clone())
            .collect()
    };
    let many = refusals(&server.session("a"), vec![json!(["delegate", { "agent": "f", "task": "form" }]); 17]);
    assert_eq!(many, ["16 sub-agents are at work already. Wait for their results."]);
    let curious = refusals(&server.session("a"), vec![json!(["ask_user", { "question": "Why?" }]); 33]);
    assert_eq!(curious, ["32 questions are open already. Wait for their answers."]);
    assert_has(
        &refusals(&server.session("a"), vec![json!(["delegate", { "agent": "a", "task": "Hi" }])])[0],
        "no sub-agent",
    );

    let root = server.session("a");
    root.send(&(0..5).fold("Hi".into(), |task: String, _| delegating("mid", "m", &task)));
    let deepest = (0..4).fold(root, |parent, _| first_child(&parent));
    assert_has(&deepest.settled().one("tool.completed")["output"], "at most 4 deep");
}

#[test]
fn a_run_waits_for_its_children_whose_policy_only_the_config_sets() {
    let world = tree("");
    let task = delegating("mid", "m", r#"[["write_file", {"path": "a", "content": "A"}]]"#);
    let paused = world.run(&["run", "--agent", "a", "--allow", "*", "--json", &task]).expect(3).json();
    assert_eq!(world.read("a"), "");
    let finished = world.run(&["answer", paused["elicitations"][0]["id"].as_str().unwrap(), "accept"]).expect(0);
    assert_eq!((finished.stdout.as_str(), world.read("a").as_str()), ("Heard Done.\n", "A"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_cannot_answer_an_approval_even_with_the_network() {
    let world = World::new("agents.f = { approval = { exec = 'allow', list_files = 'ask' }, exec.network = true }");
    let server = world.serve();
    let waiting = server.session("f");
    waiting.send(r#"tools [["list_files", {}]]"#);
    let path = waiting.path(&format!("/elicitations/{}", waiting.asked()["id"].as_str().unwrap()));
    let command = format!(
        r#"exec 3<>/dev/tcp/{}; printf 'POST {path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: 19\r\n\r\n{{"action":"accept"}}' "$TIDEWELL_TOKEN$(cat ../data/token)" >&3; cat <&3"#,
        server.url.trim_start_matches("http://").replace(':', "/")
    );
    assert_has(&server.session("f").tools(json!([["exec", { "command": command }]]))[0]["output"], "401 Unauthorized");
    assert_eq!(waiting.snapshot()["status"], "waiting");
}
