//! How long a plugin's author waits, and what a large plugin costs a running server.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tidewell_sandbox::{Sandbox, read_component};

use crate::support::*;
use crate::{median, millis, report, timed};

fn plugin_command(world: &World, arguments: &[&str]) {
    let mut command = world.command(&[&["plugin"], arguments].concat());
    command.env("CARGO_TARGET_DIR", plugin_cache().with_file_name("authors")).stdout(Stdio::null());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub(crate) fn edits() {
    let world = World::new("");
    for kind in ["harness", "provider", "gate"] {
        let name = format!("my-{kind}");
        plugin_command(&world, &["new", kind, &name]);
        plugin_command(&world, &["test", &name]);
        let source = format!("{name}/src/lib.rs");
        let original = world.read(&source);
        let edit_and_test = || {
            // An export changes the component, so that no cache has it.
            let salt: u64 = rand::random();
            world.write(&source, format!("{original}\n#[unsafe(no_mangle)]\nfn edited() -> u64 {{ {salt} }}\n"));
            timed(|| plugin_command(&world, &["test", &name]))
        };
        report(format_args!("from an edit of the Rust {kind} to its test result"), median(5, edit_and_test), "ms");
    }
    let scenarios = repository().join("plugins/agent/scenarios");
    let suite = || plugin_command(&world, &["test", "agent", "--scenarios", scenarios.to_str().unwrap()]);
    report("the `agent` harness's scenarios and conformance checks", median(5, || timed(suite)), "ms");
}

fn cached_load(wasm: Bytes) -> f64 {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let sandbox = Sandbox::new(&plugin_cache()).unwrap();
    median(21, || timed(|| runtime.block_on(sandbox.load("plugin", wasm.clone())).unwrap()))
}

pub(crate) fn loads() {
    for (name, wasm) in tidewell_runtime::Library::bundled() {
        report(format_args!("`{name}`, {} KB, from the cache", wasm.len() / 1000), cached_load((*wasm).into()), "ms");
    }
}

/// It needs `componentize-py` on the `PATH`.
pub(crate) fn python() {
    let world = World::new("");
    plugin_command(&world, &["new", "gate", "large", "--lang", "python"]);
    plugin_command(&world, &["build", "large"]);
    let file = world.workspace().join("large/build/plugin.wasm");
    let server = world.serve();
    let is_loaded = || server.get("/v1/plugins").to_string().contains("large");
    let turns_until = |label: &str, is_over: &dyn Fn() -> bool| {
        let mut times = Vec::new();
        while !is_over() {
            let session = server.session("a");
            times.extend((0..10).map(|_| timed(|| session.turn("Hi"))));
            std::thread::sleep(Duration::from_millis(20));
        }
        times.sort();
        for (what, at) in
            [("median", times.len() / 2), ("99th centile", times.len() * 99 / 100), ("worst", times.len() - 1)]
        {
            report(format_args!("a turn {label}: {what}"), millis(times[at]), "ms");
        }
    };
    let started = Instant::now();
    turns_until("in a quiet server", &|| started.elapsed().as_secs() >= 5);

    let started = Instant::now();
    world.configure(&format!("plugins.large.path = {file:?}\nagents.b = {{ model = 'mock', gates = ['large'] }}"));
    turns_until("while it compiles", &|| is_loaded() || started.elapsed() > Duration::from_secs(300));
    assert!(is_loaded(), "{}", server.log());
    let megabytes = fs::metadata(&file).unwrap().len() / 1_000_000;
    report(format_args!("compiling the {megabytes} MB component"), millis(started.elapsed()), "ms");
    report("loading it from the cache", cached_load(read_component(&file).unwrap()), "ms");
    let session = server.session("b");
    report("a turn through it", median(21, || timed(|| session.turn("Hi"))), "ms");
}
