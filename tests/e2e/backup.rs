//! Backups.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use crate::support::*;

const CONFIG: &str = "agents.own = { model = 'mock', gates = ['mine'], subagents = ['f'], approval.exec = 'allow' }";
fn text(path: &std::path::Path) -> &str {
    path.to_str().unwrap()
}

/// A turn is parked, one is about to run a command, and a third session is idle with a workspace of its own.
fn restore_elsewhere(place: impl Fn(World) -> World, other_place: impl Fn(World) -> World) {
    let command = json!([["exec", { "command": "echo ran >> effects" }]]);
    let (latch, calls) = (Latch::default(), command.to_string());
    let held = latch.clone();
    let world = place(World::with_model(CONFIG, move |wire| {
        if wire.prompt() == calls {
            held.wait();
        }
        wire.obey();
    }));
    world.run(&["plugin", "install", &tidewell_fixtures::path("fixture-gate"), "--name", "mine"]).expect(0);
    let (server, token) = (world.serve(), world.token("ada", &[]));
    let [parked, running, idle] = ["f", "own", "own"].map(|agent| server.with_token(&token).session(agent));
    parked.send("form");
    let form = parked.asked();
    parked.send("echo queued");
    idle.turn(r#"[["write_file", {"path": "notes/é.md", "content": "kept"}]]"#);
    symlink(world.path("config.toml"), world.path("data/workspaces").join(&idle.id).join("link")).unwrap();
    running.send(&command.to_string());
    let (file, revoked_later) = (world.path("a backup"), world.token("bo", &[]));
    world.run(&["backup", text(&file)]).expect(0);
    latch.open();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    // The harness has changed since, so only the pinned build can finish the parked turn.
    let there = other_place(World::with_model(&format!("{CONFIG}\nagents.f.harness = 'agent'"), |wire| wire.obey()));
    let restored = there.run(&["restore", text(&file)]).expect(0);
    assert_eq!(restored.stdout, format!("{}\n{}\n", parked.id, running.id));
    let server = there.serve();
    let statuses = || [&token, &revoked_later].map(|token| server.with_token(token).status("GET", "/v1/sessions"));
    assert_has(restored.stderr, "Tokens held: 2.");
    assert_eq!((statuses(), there.run(&["token", "list"]).expect(0).stdout.matches("held").count()), ([401, 401], 2));
    there.run(&["token", "revoke", "--user", "bo"]).expect(0);
    there.run(&["token", "resume", "--all"]).expect(0);
    assert_eq!(statuses(), [200, 401]);
    let [parked, running, copy] = [&parked, &running, &idle].map(|it| server.with_token(&token).rejoin(&it.id));
    assert_eq!(copy.log(), idle.log());
    assert_eq!(copy.turn(r#"[["read_file", {"path": "notes/é.md"}]]"#).one("tool.completed")["output"], "kept");
    assert!(there.path("data/workspaces").join(&idle.id).join("link").is_symlink());
    let stands = running.snapshot();
    assert_eq!(
        [&stands["status"], &stands["paused"], &stands["held"]],
        [&json!("waiting"), &json!(true), &json!(true)]
    );
    assert_eq!((there.model.requests().len(), &server.get("/v1/operations")["data"][0]["status"]), (2, &json!("held")));

    assert_eq!(running.post("/resume", json!({})).0, 200);
    assert_eq!(running.settled().one("tool.completed")["status"], "ok");
    parked.answer(&form, json!({ "action": "decline" }));
    assert_eq!(parked.settled().each("turn.completed", "/answer"), ["FormAnswer::Declined", "Done."]);
    assert_eq!(server.session("a").turn("A new one").answer(), "Done.");
    there.audit();
}

#[test]
fn a_restore_has_everything_and_holds_what_was_unfinished_until_asked() {
    restore_elsewhere(|world| world, |world| world);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/postgres installs it"]
fn a_backup_moves_between_sqlite_and_postgres() {
    let postgres = Postgres::start();
    restore_elsewhere(World::on_sqlite, |world| world.on(&postgres));
    restore_elsewhere(|world| world.on(&postgres), World::on_sqlite);
}

#[test]
fn a_backup_under_load_is_one_moment_of_the_store() {
    let world = World::new("");
    let (server, stop, file) = (world.serve(), AtomicBool::new(false), world.path("backup"));
    let sessions = [(); 4].map(|()| server.session("f"));
    std::thread::scope(|scope| {
        for session in &sessions {
            session.turn("echo first");
            scope.spawn(|| (0..5000).take_while(|_| !stop.load(SeqCst)).for_each(|_| drop(session.turn("echo more"))));
        }
        let backup = world.run(&["backup", text(&file)]);
        stop.store(true, SeqCst);
        backup.expect(0);
    });
    let there = World::new("");
    for held in there.run(&["restore", text(&file)]).expect(0).stdout.lines() {
        assert_eq!(there.run(&["run", "--session", held]).expect(0).stdout, "more\n");
    }
    assert!(there.audit().iter().map(|log| log.all("turn.completed").len()).filter(|turns| *turns > 0).count() == 4);
}

#[test]
fn nothing_is_overwritten_and_a_broken_backup_restores_nothing() {
    let world = World::new("");
    let (file, broken) = (world.path("backup"), world.path("broken"));
    assert_has(World::new("").on_sqlite().run(&["backup", text(&file)]).expect(2).stderr, "has no store");
    world.run(&["run", "--agent", "demo", "Hi"]).expect(4);
    world.run(&["backup", text(&file)]).expect(0);
    assert_has(world.run(&["backup", text(&file)]).expect(2).stderr, "it exists");
    assert_has(world.run(&["restore", text(&file)]).expect(2).stderr, "has sessions already");

    let (whole, there) = (fs::read(&file).unwrap(), World::new(""));
    for bytes in [&whole[..whole.len() / 2], &whole[..whole.len() - 2048], b"not a backup", b""] {
        fs::write(&broken, bytes).unwrap();
        assert_has(there.run(&["restore", text(&broken)]).expect(2).stderr, "is not a whole backup");
    }
    assert_has(there.run(&["restore", text(&file)]).expect(0).stderr, "Sessions restored: 1.");
}
