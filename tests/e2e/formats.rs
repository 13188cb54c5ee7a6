//! Stores that each released format wrote. `MAKE_FIXTURE=N` makes that of a new format, and no other is ever made again.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const CONFIG: &str = r#"
schedules.yearly = { agent = "clerk", prompt = "Take notes", every = "1y" }
agents.default = { model = "waits", workspace = "/", exec.confine = false }
agents.clerk = { model = "writes" }
agents.lead = { model = "delegates", subagents = ["asker"] }
agents.asker = { model = "asks" }

[models.waits]
provider = "scripted"
options.replies = [
    { text = "The tide is high." },
    { tool_calls = [{ name = "exec", arguments = { command = "echo resumed" } }] },
    { text = "It went on." },
]

[models.writes]
provider = "scripted"
price = { input = 1.0, output = 2.0 }
options.replies = [
    { reasoning = "Hm.", tool_calls = [{ name = "write_file", arguments = { path = "a.md", content = "A" } }] },
    { text = "I wrote `a.md`.", usage = { input = 5, output = 7 } },
    { text = "I created `a.md`." },
]

[models.delegates]
provider = "scripted"
options.replies = [
    { tool_calls = [{ name = "delegate", arguments = { agent = "asker", task = "Ask" } }] },
    { text = "Waiting." },
    { error = "auth" },
]

[models.asks]
provider = "scripted"
options.replies = [{ tool_calls = [{ name = "ask_user", arguments = { question = "Which?", options = ["This"] } }] }]
"#;

/// Only the user's own config has the same identity wherever it is.
fn under_own_config(world: World) -> World {
    fs::create_dir_all(world.path("home/config/tidewell")).unwrap();
    fs::remove_file(world.path("config.toml")).unwrap();
    fs::write(world.path("home/config/tidewell/config.toml"), CONFIG).unwrap();
    symlink(world.path("home/config/tidewell/config.toml"), world.path("config.toml")).unwrap();
    world
}

/// A backup, and beside it what clients saw of it.
fn make(backup: &Path) {
    let world = under_own_config(World::new("").on_sqlite());
    let (server, token) = (world.serve(), world.token("ada", &[]));
    let parked = server.with_token(&token).session("default");
    parked.turn("How is the tide?");
    parked.start_with(json!({ "content": "Go on", "id": "second" })).through("elicitation.requested");
    parked.send_with(json!({ "content": "And then?", "settings": { "options": {} } }));
    let run = server.rejoin(server.post("/v1/schedules/yearly/run", json!({})).1["session"].as_str().unwrap());
    run.follow(0).through("turn.completed");
    let lead = server.session("lead");
    lead.turn("Delegate");
    lead.follow(0).through("elicitation.requested");
    lead.turn("Fail");

    let sessions = server.get("/v1/sessions")["data"].as_array().unwrap().clone();
    let logs = sessions.iter().map(|it| it["id"].as_str().unwrap()).map(|id| (id, server.rejoin(id).log().0));
    let seen = json!({ "token": token, "parked": parked.id, "run": run.id, "logs": Value::from_iter(logs) });
    fs::write(backup.with_extension("json"), seen.to_string()).unwrap();
    world.run(&["backup", backup.to_str().unwrap()]).expect(0);
}

fn check(world: &World, seen: &Value) {
    let server = world.serve();
    for (id, was) in seen["logs"].as_object().unwrap() {
        let (session, was) = (server.rejoin(id), was.as_array().unwrap());
        assert_eq!(session.log().0[..was.len()], was[..]);
        assert_eq!(session.snapshot()["id"], **id);
    }
    assert_has(server.get("/v1/schedules/yearly/history"), "I wrote `a.md`.");
    let run = server.rejoin(seen["run"].as_str().unwrap());
    assert_eq!(run.turn("Did you?").answer(), "I created `a.md`.", "its receipt still counts");

    let parked = server.with_token(seen["token"].as_str().unwrap()).rejoin(seen["parked"].as_str().unwrap());
    assert_eq!(parked.send_with(json!({ "content": "Go on", "id": "second" }))["repeated"], true);
    parked.accept(&parked.asked());
    let log = parked.settled();
    assert_eq!(log.each("turn.completed", "/answer"), ["The tide is high.", "It went on.", "The tide is high."]);
    assert_has(&log.one("tool.completed")["output"], "resumed");

    // The lead's script delegates for ever, so its sessions would never be at rest.
    let mut sessions = seen["logs"].as_object().unwrap().keys().map(|id| server.rejoin(id));
    let lead = sessions.find(|session| session.snapshot()["agent"] == "lead").unwrap();
    assert_eq!(server.status("DELETE", &lead.path("")), 204);
    let open = || <[String; 1]>::try_from(world.sql("SELECT body FROM operations WHERE status != 'completed'")).ok();
    assert_has(&eventually("all but the schedule's timer to end", open)[0], r#""work":{"fire""#);
    world.audit_sessions();
}

#[test]
fn a_store_of_every_format_opens_whole_and_its_parked_turn_finishes() {
    let dir = repository().join("tests/fixtures/formats");
    let backup = |format: &str| dir.join(format).with_extension("tar");
    std::env::var("MAKE_FIXTURE").iter().for_each(|format| make(&backup(format)));

    for format in 1..=fs::read_dir(repository().join("host/store/migrations")).unwrap().count() {
        let backup = backup(&format.to_string());
        let seen = serde_json::from_slice(&fs::read(backup.with_extension("json")).unwrap()).unwrap();
        let [in_place, restored] = [World::new("").on_sqlite(), World::new("")].map(under_own_config);
        tar::Archive::new(fs::File::open(&backup).unwrap()).unpack(in_place.path("data")).unwrap();
        restored.run(&["restore", backup.to_str().unwrap()]).expect(0);
        restored.run(&["token", "resume", "--all"]).expect(0);
        [in_place, restored].iter().for_each(|world| check(world, &seen));
    }
}
