//! What a turn costs.

use serde_json::json;

use crate::support::*;
use crate::{in_parallel, median, millis, report, timed};

const REPLY: &str =
    "The tide turns twice a day here. It runs fastest near the harbour wall. Keep well clear of the rocks.";

pub(crate) fn plain() {
    for (label, gates) in [("no gate", "[]"), ("default gate", "['evidence']")] {
        let world = World::with_model(&format!("agents.a.gates = {gates}"), |wire| wire.say(REPLY));
        let server = world.serve();
        let ten_turns = || {
            let session = server.session("a");
            (0..10).for_each(|_| assert_eq!(session.turn("Tell me about the tide.").answer(), REPLY));
        };
        report(format_args!("{label}: a turn, one client"), median(200, || timed(ten_turns) / 10), "ms");
        let (turns, cpu) = (19_200, server.cpu_time());
        let time = timed(|| in_parallel(32, turns / 10, ten_turns));
        report(format_args!("{label}: turns, 32 clients"), turns as f64 / time.as_secs_f64(), "/s");
        report(format_args!("{label}: CPU for each"), millis(server.cpu_time() - cpu) / turns as f64, "ms");
    }
}

pub(crate) fn long_history() {
    let world = World::new("");
    let server = world.serve();
    for kilobytes in [40, 400, 4000] {
        let session = server.session("a");
        (0..kilobytes / 4).for_each(|_| drop(session.turn(&"tide ".repeat(800))));
        let cpu = server.cpu_time();
        (0..20).for_each(|_| drop(session.turn("And now?")));
        report(
            format_args!("CPU for a turn after {kilobytes} KB of history"),
            millis(server.cpu_time() - cpu) / 20.0,
            "ms",
        );
    }
}

pub(crate) fn command_line() {
    let world = World::new("");
    let run = || assert!(world.command(&["run", "--agent", "a", "Hi"]).output().unwrap().status.success());
    report("`tidewell run`, from start to exit", median(21, || timed(run)), "ms");
}

pub(crate) fn tools() {
    let world = World::new("agents.f.approval.exec = 'allow'");
    (0..20_000).for_each(|file| world.write(&format!("{}/{file}.txt", file / 100), REPLY.repeat(20)));
    let server = world.serve();
    for (label, call) in [
        ("read_file", json!(["read_file", { "path": "0/0.txt" }])),
        ("write_file", json!(["write_file", { "path": "new.txt", "content": REPLY }])),
        ("exec `true`, confined", json!(["exec", { "command": "true" }])),
        ("search, 20,000 files of 2 KB", json!(["search", { "pattern": "absent" }])),
    ] {
        let session = server.session("f");
        let call = || assert_eq!(session.tools(json!([call]))[0]["status"], "ok");
        report(format_args!("a turn with {label}"), median(11, || timed(call)), "ms");
    }
}
