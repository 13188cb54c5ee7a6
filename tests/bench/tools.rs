//! What tools cost, in a large tree and on a large file.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use crate::{median, report, timed};

const LINE: &str = "    let height = gauge.read(station, now)?; // in metres, above the datum\n";

fn time_each(world: &World, calls: &[(&str, Value)]) {
    let server = world.serve();
    for (label, call) in calls {
        let session = server.session("f");
        let call = || assert_eq!(session.tools(json!([call]))[0]["status"], "ok");
        report(format_args!("a turn with {label}"), median(11, || timed(call)), "ms");
    }
}

/// If it is installed.
fn time_ripgrep(world: &World, pattern: &str) {
    let run = || Command::new("rg").args(["--hidden", "-n", pattern, "."]).current_dir(world.workspace()).output();
    if run().is_ok() {
        report(format_args!("ripgrep for {pattern}"), median(11, || timed(run)), "ms");
    }
}

pub(crate) fn small() {
    let server = repository().join("tests/fixtures/mcp-server.sh");
    let world = World::new(&format!(
        "agents.f = {{ tools = ['*', 's__*'], approval.'*' = 'allow' }}
         mcp.s = {{ command = ['sh', {server:?}], env.LOG = '/dev/null' }}"
    ));
    world.write("a.rs", LINE.repeat(30));
    time_each(
        &world,
        &[
            ("read_file", json!(["read_file", { "path": "a.rs" }])),
            ("write_file", json!(["write_file", { "path": "new.rs", "content": LINE }])),
            ("exec `true`, confined", json!(["exec", { "command": "true" }])),
            ("an MCP call to a shell script", json!(["s__count", {}])),
        ],
    );
}

pub(crate) fn large_tree() {
    let world = World::new("");
    (0..50_000)
        .for_each(|file| world.write(&format!("{}/{}/{file}.rs", file / 1000, file / 20), LINE.repeat(1 + file % 60)));
    time_each(
        &world,
        &[
            ("a search for absent", json!(["search", { "pattern": "absent" }])),
            (r"a search for \w+_\d", json!(["search", { "pattern": r"\w+_\d" }])),
            ("a search that matches everywhere", json!(["search", { "pattern": "gauge" }])),
            ("list_files", json!(["list_files", {}])),
            ("list_files for one name", json!(["list_files", { "glob": "49999.rs" }])),
        ],
    );
    ["absent", r"\w+_\d"].iter().for_each(|pattern| time_ripgrep(&world, pattern));
}

pub(crate) fn large_file() {
    let (world, lines) = (World::new(""), 100_000_000 / LINE.len());
    world.write("large.rs", LINE.repeat(lines) + "the end\n");
    time_each(
        &world,
        &[
            ("read_file, the start of 100 MB", json!(["read_file", { "path": "large.rs" }])),
            ("read_file, its end", json!(["read_file", { "path": "large.rs", "offset": lines }])),
            ("a search of it", json!(["search", { "pattern": "the end" }])),
            ("edit_file", json!(["edit_file", { "path": "large.rs", "old": "the end", "new": "the end!" }])),
        ],
    );
    time_ripgrep(&world, "the end");
}
