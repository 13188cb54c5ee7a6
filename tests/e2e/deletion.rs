//! Deleting sessions, by hand and by retention.

use serde_json::json;

use crate::support::*;

#[test]
fn nothing_of_a_deleted_session_is_left_in_the_store_or_on_disk() {
    let config = "agents.own = { model = 'mock', subagents = ['f'] }
                  schedules.nightly = { agent = 'own', prompt = 'Report', every = '1h' }";
    let world = World::with_model(config, |wire| match (wire.prompt().as_str(), wire.step()) {
        ("Report", 0) => wire.call(json!([
            ["write_file", { "path": "AGENTS.md", "content": "kittiwake rules" }],
            ["delegate", { "agent": "f", "task": "echo kittiwake child" }]
        ])),
        _ => wire.say(&"A kittiwake was seen. ".repeat(2000)),
    });
    let server = world.serve();
    let kept = server.session("f");
    kept.turn("echo fulmar");
    let run = server.rejoin(server.post("/v1/schedules/nightly/run", json!({})).1["session"].as_str().unwrap());
    let history = || Events(server.get("/v1/schedules/nightly/history")["data"].as_array().unwrap().clone());
    eventually("the run to end", || history().all("schedule.finished").pop());
    run.turn("Now with AGENTS.md");
    assert_has(world.stored(), "kittiwake rules");

    assert_eq!(server.status("DELETE", &run.path("")), 204);
    eventually("the store to be scrubbed", || (!world.stored().contains("kittiwake")).then_some(()));
    assert!(!world.path("data/workspaces").join(&run.id).exists());
    assert_eq!(history().one("schedule.finished")["status"], "completed");
    assert_eq!(kept.turn("echo on").answer(), "on");
}

#[test]
fn retention_deletes_trees_at_rest_and_nothing_that_waits() {
    let world = World::with_model("agents.a.subagents = ['f']\ntimeouts.child_block_grace = '1h'", |wire| wire.obey());
    let server = world.serve();
    let [asking, parent, done] = ["f", "a", "a"].map(|agent| server.session(agent));
    asking.send("form");
    parent.turn(r#"[["delegate", {"agent": "f", "task": "form"}]]"#);
    done.turn(r#"[["delegate", {"agent": "f", "task": "echo done"}]]"#);
    eventually("both forms", || server.get("/v1/elicitations")["data"].get(1).cloned());
    drop(server);

    world.configure("server.retention = '200ms'");
    let server = world.serve();
    let count = || server.get("/v1/sessions")["data"].as_array().unwrap().len();
    eventually("the finished tree to go", || (count() == 3).then_some(()));
    let later = server.session("a");
    eventually("a later sweep", || (server.status("GET", &later.path("")) == 404).then_some(()));
    assert_eq!(
        (count(), server.status("GET", &asking.path("")), server.status("GET", &parent.path(""))),
        (3, 200, 200)
    );
}
