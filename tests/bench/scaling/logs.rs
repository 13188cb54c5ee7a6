//! One long session.

use serde_json::json;

use super::editor::Editor;
use super::{Times, prose, read_whole, turn_by_socket};
use crate::support::*;
use crate::timed;

fn one_more_turn(world: &World, session: &Session, times: &mut Times) {
    times.median("HTTP: one more turn", || session.turn("Go on"));
    times.median_of("WebSocket: the same", || turn_by_socket(session, "Go on"));
    times.command("run --session: the same", world, &["run", "--session", &session.id, "Go on"]);
    let mut editor = Editor::start(world);
    times.median("ACP: session/load, of all of it", || editor.load(&session.id));
    times.median("ACP: one more turn", || editor.prompt(&session.id, "Go on"));
}

/// Each writes a file and says so, in a window that is often compacted.
pub(super) fn turns(count: usize, times: &mut Times) {
    let world = World::with_model("models.mock.context_window = 6000", |wire| match (wire.prompt(), wire.step()) {
        (prompt, _) if prompt.starts_with("Summarise") => wire.say(&prose(300)),
        (_, 0) => wire.call(json!([["write_file", { "path": "notes.md", "content": prose(400) }]])),
        _ => wire.say("I updated `notes.md`."),
    });
    let server = world.serve();
    let session = server.session("a");
    let first = session.turn("Begin").last()["turn"].as_str().unwrap().to_owned();
    (1..count).for_each(|turn| drop(session.turn(&prose(100 + turn % 200))));
    let (id, last_seq) = (&session.id, session.snapshot()["last_seq"].as_u64().unwrap());

    let get = |rest: &str| read_whole(&server, &session.path(rest));
    times.median("HTTP: the snapshot", || get(""));
    times.median("HTTP: its last 400 events", || get(&format!("/events?after={}", last_seq - 400)));
    times.median("HTTP: a turn's model calls", || get(&format!("/turns/{first}/model-calls")));
    times.median("HTTP: a fork of the first turn", || session.post("/fork", json!({ "turn": first })));
    times.median("HTTP: all of it, as server-sent events", || session.follow(0).find(|it| it["seq"] == last_seq));
    times.median("WebSocket: all of it", || session.connect("?after=0").0.find(|it| it["seq"] == last_seq));
    times.median("HTTP: all of it, as Markdown", || get("/export"));
    times.median("HTTP: all of it, as JSON", || get("/export?format=json"));
    let mut forks = Vec::new();
    times.median("HTTP: a fork of all of it", || forks.push(session.post("/fork", json!({})).1["id"].clone()));
    times.median_of("HTTP: deleting that", || {
        let fork = server.rejoin(forks.pop().unwrap().as_str().unwrap());
        timed(|| assert_eq!(server.status("DELETE", &fork.path("")), 204))
    });
    times.command("session show, of all of it", &world, &["session", "show", id]);
    times.command("session replay, of all of it", &world, &["session", "replay", id]);
    one_more_turn(&world, &session, times);
}

/// All of it goes to the model with each call.
pub(super) fn history(kilobytes: usize, times: &mut Times) {
    let world = World::with_model("", |wire| wire.say(&prose(1000)));
    let server = world.serve();
    let session = server.session("a");
    (0..kilobytes / 5).for_each(|turn| drop(session.turn(&prose(3900 + turn % 200))));

    times.median_of("the server's CPU for one more turn", || {
        let before = server.cpu_time();
        (0..10).for_each(|_| drop(session.turn("Go on")));
        server.cpu_time().saturating_sub(before) / 10
    });
    one_more_turn(&world, &session, times);
}
