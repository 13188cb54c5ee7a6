//! What gating and evidence cost.

use serde_json::json;

use crate::support::*;
use crate::{median, report, timed};

pub(crate) fn long_answers() {
    for (label, sentence) in [
        ("prose", "The tide turns twice a day, and runs fastest by the wall. "),
        ("claims", "I updated `a.rs` and all 12 tests pass.\n\n"),
    ] {
        for kilobytes in [10, 100, 1000] {
            let text = sentence.repeat(kilobytes * 1000 / sentence.len());
            let world = World::with_model(
                "agents.a.gate_repairs = 0\nagents.plain = { model = 'mock', gates = [] }",
                move |wire| {
                    wire.text(text.as_bytes().chunks(1000).map(|piece| str::from_utf8(piece).unwrap()));
                    wire.finish();
                },
            );
            let server = world.serve();
            let time = |agent| median(7, || timed(|| server.session(agent).turn("Go").answer().len()));
            report(format_args!("what the gate adds to {kilobytes} KB of {label}"), time("a") - time("plain"), "ms");
        }
    }
}

pub(crate) fn tracking() {
    let command = |files: usize| {
        let world = World::new("agents.f.approval.exec = 'allow'");
        world.write(".gitignore", "*.tmp\n/cache/\n");
        (0..files).for_each(|file| world.write(&format!("src/{}/{}/{file}.rs", file / 1000, file / 25), ""));
        let server = world.serve();
        median(15, || timed(|| server.session("f").tools(json!([["exec", { "command": "touch new.rs" }]]))))
    };
    report("what 50,000 files add to a command", command(50_000) - command(0), "ms");
}
