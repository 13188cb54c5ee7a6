//! `tidewell plugin new`, `build` and `test`, and `session replay`. `.ci/plugins` builds the templates themselves.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_new_plugin_stands_alone_and_overwrites_nothing() {
    let world = World::new("");
    for kind in ["provider", "harness", "gate"] {
        for (language, source) in [("rust", "src/lib.rs"), ("python", "plugin.py"), ("js", "plugin.js")] {
            let dir = format!("my plugins/{language}-{kind}");
            world.run(&["plugin", "new", kind, &dir, "--lang", language]).expect(0);
            let read = |file: &str| world.read(&format!("{dir}/{file}"));
            assert!(
                !read(source).is_empty() && !read("vendor/wit/types.wit").is_empty() && !read(".gitignore").is_empty()
            );
            assert!(!(read(source) + &read("Cargo.toml") + &read("package.json") + &read("README.md")).contains("my-"));
        }
    }
    assert!(!world.read("my plugins/rust-gate/vendor/sdk/guest/Cargo.toml").contains("workspace"));
    for (dir, words) in [("my plugins/rust-gate", "not empty"), ("Bad Name", "cannot name"), ("evidence", "bundled")] {
        assert_has(world.run(&["plugin", "new", "gate", dir]).expect(2).stderr, words);
    }
}

#[test]
fn a_build_names_the_command_that_installs_what_is_missing() {
    let world = World::new("");
    for (language, remedy) in [("rust", "rustup.rs"), ("python", "pip install -r"), ("js", "npm install")] {
        world.run(&["plugin", "new", "gate", language, "--lang", language]).expect(0);
        let build = Process::start(world.command(&["plugin", "build", language]).env("PATH", "/nowhere"));
        assert_has(build.finish().expect(1).stderr, remedy);
    }
    assert_has(world.run(&["plugin", "build"]).expect(2).stderr, "tidewell plugin new");
}

#[test]
fn test_reports_each_check_and_writes_junit() {
    let (world, gate) = (World::new(""), tidewell_fixtures::path("fixture-gate"));
    assert_has(world.run(&["plugin", "test", &gate]).expect(2).stderr, "no scenario");
    let scenario = "input = 'Hi'\n[[model]]\ntext = '''\nCafé\nnoir'''\n[expect]\nanswer = \"CAFÉ\\nNOIR\"\n";
    world.write("scenarios/as saved.toml", format!("\u{feff}{}", scenario.replace('\n', "\r\n")));
    assert_has(world.run(&["plugin", "test", &gate]).expect(0).stdout, "5 passed and 0 failed");

    world.write("scenarios/wrong.toml", scenario.replace("NOIR", "<\\u001b[2J>"));
    world.write("scenarios/typo.toml", scenario.replace("answer", "anser"));
    world.write("scenarios/escape.toml", format!("files.'../out' = ''\n{scenario}"));
    let report = world.run(&["plugin", "test", &gate, "--junit", "out/junit.xml"]).expect(1).stdout;
    for words in
        ["+NOIR", "Did you mean `answer`?", "typo.toml:7:1", "not inside the workspace", "5 passed and 3 failed"]
    {
        assert_has(&report, words);
    }
    let junit = world.read("out/junit.xml");
    assert!(junit.contains(r#"tests="8""#) && junit.contains(r#"failures="3""#) && junit.contains("&lt;"), "{junit}");
    assert!(!(report + &junit).contains('\u{1b}'));
}

#[test]
fn replay_runs_nothing_and_shows_where_a_new_build_first_diverges() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.tools(json!([["write_file", { "path": "a.md", "content": "once" }]]));
    session.turn("aside");
    session.send("observe");
    session.asked();
    fs::remove_file(world.workspace().join("a.md")).unwrap();
    let log = session.log();

    let same = world.run(&["session", "replay", &session.id]).expect(0);
    assert_eq!((same.stdout.matches("the same for all").count(), same.stdout.matches("as far as").count()), (3, 1));
    assert_has(same.stderr, "observed once");

    let mut build = fs::read(tidewell_fixtures::path("fixture-harness")).unwrap();
    while let Some(at) = build.windows(4).position(|bytes| bytes == b"hush") {
        build[at..at + 4].copy_from_slice(b"ahem");
    }
    world.write("new.wasm", build);
    let changed = world.run(&["session", "replay", &session.id, "--harness", "new.wasm"]).expect(1).stdout;
    for words in
        ["diverges at step 1", r#"stored:      call-model instructions="" message="psst, hush now""#, "psst, ahem now"]
    {
        assert_has(&changed, words);
    }
    assert_has(
        world.run(&["session", "replay", &session.id, "--harness", "agent"]).expect(1).stdout,
        "call-tools write_file",
    );
    assert_has(
        world.run(&["session", "replay", &session.id, "--harness", "evidence"]).expect(2).stderr,
        "it is a gate",
    );
    assert_eq!((world.read("a.md"), world.model.requests().len(), session.log().0), (String::new(), 1, log.0));
}

#[test]
fn sessions_can_be_listed_shown_and_deleted() {
    let world = World::new("");
    let id = world.run(&["run", "--agent", "a", "--json", "Hi there"]).expect(0).json()["session"].clone();
    let id = id.as_str().unwrap();
    assert_has(world.run(&["session", "list"]).expect(0).stdout, id);
    let shown = world.run(&["session", "show", id]).expect(0).stdout;
    assert!(shown.contains("> Hi there") && shown.ends_with("Hello.\n"), "{shown}");
    world.run(&["session", "delete", id]).expect(0);
    assert_has(world.run(&["session", "show", id]).expect(2).stderr, "does not exist");
}
