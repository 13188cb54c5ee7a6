//! Installing plugins, and a server that takes up changes while it runs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tidewell_core::Digest;

use crate::support::*;

fn fixture(kind: &str) -> Vec<u8> {
    fs::read(tidewell_fixtures::path(&format!("fixture-{kind}"))).unwrap()
}

fn second_harness() -> Vec<u8> {
    let mut build = fixture("harness");
    let at = build.windows(9).position(|bytes| bytes == b"build-one").unwrap();
    build[at..at + 9].copy_from_slice(b"build-two");
    build
}

/// Serves each path with its status line and headers, and its body. Returns its address.
fn site(pages: Vec<(String, String, Vec<u8>)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let path = head[0].split([' ', '?']).nth(1).unwrap();
            let (status, body) =
                pages.iter().find(|page| page.0 == path).map_or(("404 No", &[][..]), |it| (&it.1, &it.2));
            let _ =
                write!(socket, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").and_then(|()| socket.write_all(body));
        }
    });
    address
}

fn listed(world: &World, name: &str) -> Option<Value> {
    let all = world.run(&["plugin", "list", "--json"]).expect(0).stdout;
    all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).find(|plugin| plugin["name"] == name)
}

#[test]
fn an_installed_plugin_is_shown_pinned_used_by_name_and_removed() {
    let world = World::new("agents.a.gates = ['fixture-gate']").on_sqlite();
    world.write("my gate.wasm", fixture("gate"));
    let digest = Digest::of(&fixture("gate")).to_string();
    assert_has(
        world.run(&["plugin", "install", "my gate.wasm", "--sha256", &"0".repeat(64)]).expect(1).stderr,
        &digest,
    );
    assert_eq!(listed(&world, "fixture-gate"), None);

    let shown = world.run(&["plugin", "install", "my gate.wasm", "--sha256", &digest.to_uppercase()]).expect(0).stdout;
    assert!(shown.contains("asks for  screening") && shown.contains(&digest), "{shown}");
    assert_eq!(world.run(&["plugin", "inspect", "fixture-gate", "--json"]).expect(0).json()["kind"], "gate");
    assert_eq!(world.run(&["run", "--agent", "a", "Hi"]).expect(4).stdout, "HELLO.\n");
    assert_has(world.run(&["plugin", "remove", "fixture-gate"]).expect(2).stderr, "the config uses");

    fs::write(world.path(&format!("data/plugins/{digest}.wasm")), fixture("provider")).unwrap();
    assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, "no longer has the digest");
    world.configure("");
    world.run(&["plugin", "remove", "fixture-gate"]).expect(0);
    assert_eq!(world.path("data/plugins").read_dir().unwrap().count(), 0);
    assert_has(world.run(&["plugin", "remove", "../token"]).expect(2).stderr, "no plugin");
}

#[test]
fn what_is_no_plugin_or_would_take_anothers_name_is_refused() {
    let world = World::new("");
    world.write("notes.wasm", "Hello");
    world.write("evidence.wasm", tidewell_runtime::Library::bundled()[2].1);
    fs::File::create(world.workspace().join("huge.wasm")).unwrap().set_len(10 << 30).unwrap();
    for (file, words) in [
        ("notes", "not WebAssembly"),
        ("huge", "larger than"),
        ("evidence", "--name evidence"),
        ("a.b/none", "no file"),
    ] {
        assert_has(world.run(&["plugin", "install", &format!("{file}.wasm")]).expect(2).stderr, words);
    }
    assert_has(world.run(&["plugin", "install", "evidence.wasm", "--name", "../up"]).expect(2).stderr, "cannot name");
    assert_eq!(listed(&world, "evidence").unwrap()["source"], "bundled");
}

#[test]
fn an_upgrade_that_would_break_the_config_is_refused() {
    let world = World::new("agents.a.gates = ['mine']");
    let install = |kind: &str| world.run(&["plugin", "install", &tidewell_fixtures::path(kind), "--name", "mine"]);
    install("fixture-gate").expect(0);
    assert_has(install("fixture-provider").expect(2).stderr, "the config would no longer load");
    assert_eq!(listed(&world, "mine").unwrap()["kind"], "gate");
}

#[test]
fn plugins_come_from_a_url_or_a_registry_and_only_as_they_were_published() {
    let (world, wasm) = (World::new(""), fixture("gate"));
    let page = |path: &str, status: &str, body: &[u8]| (path.to_owned(), status.to_owned(), body.to_vec());
    let digest = format!("sha256:{}", Digest::of(&wasm));
    let manifest = json!({
        "schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": { "mediaType": "application/vnd.wasm.config.v0+json", "digest": digest, "size": 2 },
        "layers": [{ "mediaType": "application/wasm", "digest": digest, "size": wasm.len() }],
    });
    let address = site(vec![
        page("/a/gate.wasm", "200 OK", &wasm),
        page("/a/moved", "302 Found\r\nlocation: /a/gate.wasm", b""),
        page("/a/huge", "200 OK\r\ncontent-length: 99999999999", b""),
        page("/b/gate.wasm", "200 OK", &[&wasm[..], &[0, 2, 1, b'x']].concat()),
        page("/v2/", "200 OK", b"{}"),
        page("/v2/team/gate/manifests/1.0", "200 OK", manifest.to_string().as_bytes()),
        page(&format!("/v2/team/gate/blobs/{digest}"), "200 OK", &wasm),
        page("/v2/team/forged/manifests/1.0", "200 OK", manifest.to_string().as_bytes()),
        page(&format!("/v2/team/forged/blobs/{digest}"), "200 OK", &fixture("provider")),
    ]);
    let install = |source: &str| world.run(&["plugin", "install", &source.replace("SITE", &address)]);

    install("http://me:secret@SITE/a/moved?token=secret").expect(0);
    assert_eq!(listed(&world, "fixture-gate").unwrap()["source"], format!("http://{address}/a/moved"));
    assert_has(install("http://SITE/b/gate.wasm").expect(2).stderr, "is the name of the plugin from");
    assert_has(install("http://SITE/a/huge").expect(1).stderr, "larger than");
    let missing = install("http://SITE/a/none?token=secret").expect(1).stderr;
    assert!(missing.contains("404") && !missing.contains("secret"), "{missing}");

    install("SITE/team/gate:1.0").expect(0);
    assert_eq!(listed(&world, "fixture-gate").unwrap()["source"], format!("oci://{address}/team/gate:1.0"));
    assert_has(install("oci://SITE/team/forged:1.0").expect(1).stderr, "digest");
    assert_eq!(listed(&world, "fixture-provider"), None);
}

fn serves(server: &Server, wasm: &[u8]) {
    let digest = json!(Digest::of(wasm));
    let has_it = |status: &Value| {
        status["error"].is_null() && status["data"].as_array().unwrap().iter().any(|it| it["sha256"] == digest)
    };
    eventually("the build to be in use", || Some(server.get("/v1/plugins")).filter(has_it));
}

fn refuses(server: &Server, words: &str) {
    eventually(words, || server.get("/v1/plugins")["error"].as_str().filter(|error| error.contains(words)).map(drop));
}

#[test]
fn new_turns_get_a_new_build_parked_ones_finish_on_the_old_and_a_bad_one_changes_nothing() {
    let world = World::new("plugins.fixture.path = 'mine.wasm'");
    fs::write(world.path("mine.wasm"), fixture("harness")).unwrap();
    let server = world.serve();
    let observe = || {
        let session = server.session("f");
        session.send("observe");
        (session.asked(), session)
    };
    let (form, parked) = observe();

    fs::write(world.path("mine.wasm"), &second_harness()[..1000]).unwrap();
    refuses(&server, "plugin `fixture` cannot be used");
    assert_has(observe().0, "build-one");
    fs::write(world.path("mine.wasm"), second_harness()).unwrap();
    serves(&server, &second_harness());
    assert_has(observe().0, "build-two");
    parked.accept(&form);
    assert_has(parked.settled().answer(), "build-one");

    world.configure("agents.a.modle = 'mock'");
    refuses(&server, "Did you mean `model`?");
    world.configure("agents.new = { model = 'mock', gates = ['fixture-gate'] }");
    refuses(&server, "no plugin `fixture-gate`");
    assert_eq!(server.session("a").turn("Hi").answer(), "Hello.");
    world.run(&["plugin", "install", &tidewell_fixtures::path("fixture-gate")]).expect(0);
    serves(&server, &fixture("gate"));
    assert_eq!(server.session("new").turn("Hi").answer(), "HELLO.");
}

#[test]
fn a_deny_rule_that_is_added_while_a_turn_runs_holds_for_that_turn_and_a_new_schedule_fires() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("", move |wire| (held.wait(), wire.obey()).1);
    let server = world.serve();
    let session = server.session("a");
    session.send(r#"[["write_file", {"path": "a.md", "content": "x"}]]"#);
    eventually("the model call", || world.model.requests().pop());

    world.configure(
        "agents.a.approval.write_file = 'deny'\nschedules.s = { agent = 'a', every = '100ms', prompt = 'Hi' }",
    );
    eventually("the schedule", || server.get("/v1/schedules")["data"][0]["run"].as_str().map(drop));
    latch.open();
    assert_eq!(
        (&session.settled().one("tool.completed")["status"], world.read("a.md")),
        (&json!("denied"), String::new())
    );
}

#[test]
fn sessions_outlive_a_config_that_is_a_link_to_each_new_version() {
    let world = World::new("");
    let deploy = |version: &str| {
        fs::copy(world.path("config.toml"), world.path(version)).unwrap();
        fs::remove_file(world.path("config.toml")).unwrap();
        std::os::unix::fs::symlink(version, world.path("config.toml")).unwrap();
    };
    deploy("one.toml");
    let first = world.run(&["run", "--agent", "a", "--json", "Hi"]).expect(0).json();
    deploy("two.toml");
    assert_eq!(
        world.run(&["run", "--session", first["session"].as_str().unwrap(), "Again"]).expect(0).stdout,
        "Hello.\n"
    );
}
