//! The file tools reach the workspace, and nothing else.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::*;

#[test]
fn files_are_written_read_listed_and_searched() {
    let world = World::new("");
    world.write(".gitignore", "ignored/\n");
    world.write("ignored/x.txt", "tide");
    let server = world.serve();
    let results = server.session("f").tools(json!([
        ["write_file", { "path": "new dir/café.txt", "content": "one\ntide\nthree\n" }],
        ["read_file", { "path": world.workspace().join("new dir/café.txt"), "offset": 2, "limit": 1 }],
        ["list_files", { "glob": "*.txt" }],
        ["search", { "pattern": "^t.de$" }],
        ["read_file", { "path": "missing" }],
    ]));
    let outputs: Vec<_> = results.iter().map(|result| result["output"].as_str().unwrap()).collect();
    assert_eq!(outputs[1..4], ["tide\n", "new dir/café.txt\n", "new dir/café.txt:2:tide\n"]);
    assert_eq!(results[4]["status"], "error");
}

#[test]
fn an_edit_keeps_line_ends_mode_encoding_and_links() {
    let world = World::new("");
    world.write("run.bat", b"\xef\xbb\xbfone\r\ncaf\xe9\r\ntwo\r\nthree\r\n");
    fs::set_permissions(world.workspace().join("run.bat"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("run.bat", world.workspace().join("link")).unwrap();
    let server = world.serve();
    let results = server.session("f").tools(json!([
        ["edit_file", { "path": "link", "old": "two\nthree", "new": "2\n3" }],
        ["edit_file", { "path": "run.bat", "old": "one", "new": "0\n1" }],
        ["edit_file", { "path": "run.bat", "old": "\n", "new": "" }],
        ["edit_file", { "path": "run.bat", "old": "absent", "new": "" }],
    ]));
    assert_has(&results[2]["output"], "more than once");
    assert_has(&results[3]["output"], "does not occur");
    let path = world.workspace().join("run.bat");
    assert_eq!(fs::read(&path).unwrap(), b"\xef\xbb\xbf0\r\n1\r\ncaf\xe9\r\n2\r\n3\r\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fs::read_dir(world.workspace()).unwrap().count(), 2);
    assert!(world.workspace().join("link").is_symlink());
}

#[test]
fn no_path_or_link_leads_out_of_the_workspace() {
    let world = World::new("");
    fs::write(world.path("outside.txt"), "private").unwrap();
    for (target, link) in [("../outside.txt", "file"), ("..", "dir"), ("../new.txt", "dangling"), ("loop", "loop")] {
        symlink(target, world.workspace().join(link)).unwrap();
    }
    let server = world.serve();
    let session = server.session("f");
    for path in [
        "../outside.txt",
        "a/../../outside.txt",
        "file",
        "dir/outside.txt",
        "dangling",
        "loop",
        world.path("outside.txt").to_str().unwrap(),
    ] {
        let results = session.tools(json!([
            ["read_file", { "path": path }],
            ["write_file", { "path": path, "content": "" }],
            ["edit_file", { "path": path, "old": "private", "new": "" }],
            ["search", { "path": path, "pattern": "private" }],
            ["list_files", { "path": path }],
        ]));
        assert!(results.iter().all(|result| result["status"] == "error"), "{path}: {results:?}");
    }
    assert_eq!(session.tools(json!([["search", { "pattern": "private" }]]))[0]["output"], "No matches.");
    assert_eq!(fs::read_to_string(world.path("outside.txt")).unwrap(), "private");
    assert!(!world.path("new.txt").exists());
}

#[test]
fn the_config_data_and_keys_are_out_of_reach_even_inside_the_workspace() {
    let world =
        World::new("agents.f.workspace = '.'\nmodels.other = { provider = 'scripted', api_key_file = 'key.txt' }")
            .on_sqlite();
    fs::write(world.path("key.txt"), "hush-hush").unwrap();
    fs::hard_link(world.path("key.txt"), world.path("twin.txt")).unwrap();
    symlink("config.toml", world.path("alias")).unwrap();
    let server = world.serve();
    let session = server.session("f");
    for path in ["config.toml", "alias", "key.txt", "data/tidewell.db", "data/new", "home/config/tidewell/config.toml"]
    {
        let results =
            session.tools(json!([["read_file", { "path": path }], ["write_file", { "path": path, "content": "" }]]));
        results.iter().for_each(|result| assert_has(&result["output"], "Tidewell's own"));
    }
    let results = session.tools(
        json!([["read_file", { "path": "twin.txt" }], ["search", { "pattern": "hush-|MOCK_KEY" }], ["list_files", {}]]),
    );
    assert_eq!((&results[0]["status"], &results[1]["output"]), (&json!("error"), &json!("No matches.")));
    assert!(!results[2]["output"].to_string().contains("tidewell.db"));
}

#[test]
fn sessions_without_a_workspace_each_get_their_own() {
    let world = World::new("agents.own = { model = 'mock', harness = 'fixture', gates = [] }");
    let server = world.serve();
    let (first, second) = (server.session("own"), server.session("own"));
    assert_eq!(first.tools(json!([["write_file", { "path": "a", "content": "A" }]]))[0]["status"], "ok");
    let results =
        second.tools(json!([["read_file", { "path": "a" }], ["read_file", { "path": format!("../{}/a", first.id) }]]));
    assert!(results.iter().all(|result| result["status"] == "error"));
}

#[test]
fn long_binary_and_special_files_give_bounded_answers() {
    let world = World::new("");
    world.write("long.txt", "0123456789\n".repeat(100_000));
    world.write("binary", [0, 1, 2]);
    assert!(std::process::Command::new("mkfifo").arg(world.workspace().join("pipe")).status().unwrap().success());
    let server = world.serve();
    let results = server.session("f").tools(json!([
        ["read_file", { "path": "long.txt" }],
        ["search", { "pattern": "0" }],
        ["read_file", { "path": "binary" }],
        ["read_file", { "path": "pipe" }],
    ]));
    for (result, said) in
        results.iter().zip(["read from offset 5958", "There is more", "not UTF-8 text", "not a regular file"])
    {
        assert_has(&result["output"], said);
        assert!(result["output"].as_str().unwrap().len() < 70_000);
    }
}
