//! A store that is full, damaged or too new.

use std::fs;

use crate::support::*;

#[cfg(debug_assertions)]
#[test]
fn a_full_disk_refuses_new_work_and_keeps_finished_work_until_there_is_room() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("agents.a.gates = []", move |wire| (held.wait(), wire.say("Kept.")).1);
    let server = world.serve_with(&[("TIDEWELL_FAULT_DISK_FULL", world.path("full").to_str().unwrap())]);
    let session = server.session("a");
    let mut stream = session.start("Hi");
    fs::write(world.path("full"), "").unwrap();
    latch.open();
    stream.through("text.delta");

    let (status, refusal) = session.post("/messages", serde_json::json!({ "content": "More" }));
    assert_eq!(status, 503);
    assert_has(refusal, "disk is full");
    assert_eq!(session.snapshot()["last_seq"], 3);
    fs::remove_file(world.path("full")).unwrap();
    assert_eq!(stream.rest().answer(), "Kept.");
    assert_eq!((session.turn("More").answer(), world.model.requests().len()), ("Kept.", 2));
    world.audit();
}

#[cfg(debug_assertions)]
#[test]
fn a_plain_turn_takes_two_commits() {
    let world = World::new("");
    let server = world.serve_with(&[("TIDEWELL_FAULT_CRASH", "before:6")]);
    let session = server.session("a");
    assert_eq!([session.turn("One").answer(), session.turn("Two").answer()], ["Hello."; 2]);
    assert_eq!(server.try_post(&session.path("/messages"), serde_json::json!({ "content": "Three" })), None);
}

#[test]
fn a_database_that_is_damaged_foreign_or_newer_is_refused_untouched() {
    let world = World::new("").on_sqlite();
    world.run(&["run", "--agent", "a", "Hi"]).expect(0);
    let path = world.path("data/tidewell.db");
    let sound = fs::read(&path).unwrap();
    let changed = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    for (bytes, said) in [
        (b"not a database, but a long enough line of text".repeat(50), "damaged"),
        (sound[..sound.len() / 2].to_vec(), "damaged"),
        (changed(3 * 4096, &[0xff; 4096]), "damaged"),
        (changed(68, b"Else"), "not a Tidewell database"),
        (changed(60, &99u32.to_be_bytes()), "format 99, from a newer Tidewell"),
    ] {
        fs::write(&path, &bytes).unwrap();
        assert_has(world.try_serve(&[]).err().unwrap(), said);
        assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(1).stderr, said);
        assert!(fs::read(&path).unwrap() == bytes, "{said}: the file was changed");
    }
}

#[test]
fn one_bad_write_fails_alone() {
    let world = World::new("");
    let server = world.serve();
    let sessions = [(); 8].map(|()| server.session("f"));
    world.sql("INSERT INTO events VALUES (1, 1, NULL, 0, '{}')");
    let send = |session: &Session| session.post("/messages", serde_json::json!({ "content": "echo on" })).0;
    let statuses = std::thread::scope(|scope| {
        sessions.each_ref().map(|it| scope.spawn(move || send(it))).map(|it| it.join().unwrap())
    });
    assert_eq!(statuses, [500, 202, 202, 202, 202, 202, 202, 202]);
}
