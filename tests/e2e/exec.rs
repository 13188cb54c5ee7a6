//! `exec`, and what confines it.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const ALLOW: &str = "agents.f.approval.exec = 'allow'\n";
/// Leaves a process that has escaped its session and its parent, and holds a lock for as long as it lives.
const LINGER: &str =
    "(setsid flock lock sh -c 'touch started; sleep 600' &); until [ -e started ]; do sleep 0.01; done";

fn exec(session: &Session, command: &str) -> Value {
    session.tools(json!([["exec", { "command": command }]])).remove(0)
}

fn start_lingering(world: &World, session: &Session) {
    let _ = fs::remove_file(world.workspace().join("started"));
    session
        .send(&format!("tools {}", json!([["exec", { "command": format!("printf x >> ran; {LINGER}; sleep 600") }]])));
    eventually("the command to start", || world.workspace().join("started").exists().then_some(()));
}

fn is_lingering(world: &World) -> bool {
    fs::File::open(world.workspace().join("lock")).unwrap().try_lock().is_err()
}

#[test]
fn it_asks_by_default_and_reports_output_and_exit_code() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    session.send(r#"tools [["exec", {"command": "echo out; echo err >&2; pwd > where; exit 3"}]]"#);
    session.accept(&session.asked());
    let result = session.settled().one("tool.completed");
    assert_eq!((&result["status"], &result["output"]), (&json!("error"), &json!("out\nerr\n[exit code 3]")));
    assert_eq!(world.read("where").trim(), world.workspace().to_str().unwrap());
}

#[test]
fn it_reaches_only_the_workspace_its_own_tmp_and_its_own_loopback() {
    let world = World::new(&format!("{ALLOW}agents.a.workspace = 'home'"));
    fs::write(world.path("home/theirs"), "").unwrap();
    let server = world.serve_with(&[("PRIVATE", "x")]);
    let session = server.session("f");
    let (ip, port) = (world.model.address.ip(), world.model.address.port());
    for command in [
        "touch ../outside".into(),
        "cat ../config.toml".into(),
        "ls ../data".into(),
        "cat ../home/theirs".into(),
        "touch /usr/planted".into(),
        "touch ~/planted".into(),
        "grep -a -e MOCK_KEY= -e TIDEWELL_TOKEN= -e PRIVATE= /proc/[0-9]*/environ -q".into(),
        "umount /tmp".into(),
        format!("echo > /dev/tcp/{ip}/{port}"),
    ] {
        assert_eq!(exec(&session, &command)["status"], "error", "{command}");
    }
    assert_eq!(world.model.connections(), 0);

    assert_eq!(exec(&session, "echo kept > /tmp/note")["status"], "ok");
    assert_eq!(exec(&session, "cat /tmp/note")["output"], "kept\n[exit code 0]");
    assert_eq!(exec(&server.session("f"), "cat /tmp/note")["status"], "error");
}

#[test]
fn it_cannot_read_or_replace_the_config_data_or_keys_that_lie_in_the_workspace() {
    let world = World::new(&format!(
        "{ALLOW}agents.f.workspace = '.'\nmodels.other = {{ provider = 'scripted', api_key_file = 'home/key' }}"
    ))
    .on_sqlite();
    fs::write(world.path("home/key"), "hush-hush").unwrap();
    let config = fs::read(world.path("config.toml")).unwrap();
    let server = world.serve();
    let attempt = "cat config.toml home/key; ls data; echo > config.toml; rm -rf config.toml data; mv home moved; \
                   echo > home/config/tidewell/config.toml; echo fine > home/new";
    let output = exec(&server.session("f"), attempt)["output"].to_string();
    assert!(!["MOCK_KEY", "hush", "tidewell.db"].iter().any(|secret| output.contains(secret)), "{output}");
    assert_eq!(fs::read(world.path("config.toml")).unwrap(), config);
    assert!(world.path("data/tidewell.db").exists() && !world.path("home/config/tidewell/config.toml").exists());
    assert_eq!(fs::read_to_string(world.path("home/new")).unwrap(), "fine\n");
}

#[test]
fn the_operator_can_widen_it_but_never_to_a_key() {
    let world = World::new(&format!(
        "{ALLOW}agents.f.exec = {{ network = true, read = ['in'], write = ['out'], pass_env = ['PRIVATE', 'MOCK_*'] }}"
    ));
    for dir in ["in", "out"] {
        fs::create_dir(world.path(dir)).unwrap();
    }
    fs::write(world.path("in/a"), "A").unwrap();
    let server = world.serve_with(&[("PRIVATE", "shared")]);
    let command = format!(
        "cp ../in/a ../out/ && ! touch ../in/b && echo > /dev/tcp/127.0.0.1/{} && echo \"<$PRIVATE$MOCK_KEY>\"",
        world.model.address.port()
    );
    assert_has(&exec(&server.session("f"), &command)["output"], "<shared>");
    assert!(world.path("out/a").exists());
}

#[test]
fn where_confinement_is_not_to_be_had_it_refuses_and_names_the_setting() {
    let world = World::new(ALLOW);
    // In a user namespace that maps no ids, no further one can be made.
    let run = || {
        let inner = world.command(&["run", "--agent", "f", r#"tools [["exec", {"command": "touch ran"}]]"#]);
        let mut outer = Command::new("unshare");
        outer.arg("--user").arg(inner.get_program()).args(inner.get_args());
        outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Process::start(&mut outer).finish().expect(0).stdout
    };
    assert_has(run(), "set `confine = false` under [agents.f.exec]");
    assert!(!world.workspace().join("ran").exists());
    world.configure(&format!("{ALLOW}agents.f.exec.confine = false"));
    assert_has(run(), "exit code 0");
}

#[test]
fn commands_run_side_by_side_keep_head_and_tail_and_still_the_watchdog() {
    let world = World::new(&format!("{ALLOW}timeouts.turn_idle = '1s'"));
    let server = world.serve();
    let results = server.session("f").tools(json!([
        ["exec", { "command": "until [ -e second ]; do sleep 0.01; done; sleep 1.2" }],
        ["exec", { "command": "touch second; seq 1000000" }],
    ]));
    let output = results[1]["output"].as_str().unwrap();
    assert!(output.starts_with("1\n2\n") && output.ends_with("1000000\n[exit code 0]") && output.len() < 40_000);
    assert_has(output, "bytes left out");
    assert_eq!(results[0]["status"], "ok");
}

#[test]
fn its_whole_tree_dies_at_its_end_on_a_timeout_on_a_cancel_and_with_the_host() {
    for confine in [true, false] {
        let config = format!("{ALLOW}agents.f.exec.confine = {confine}\n");
        let world = World::new(&format!("{config}agents.f.exec.timeout = '200ms'"));
        assert_has(&exec(&world.serve().session("f"), "echo early; sleep 600")["output"], "stopped at its time limit");

        world.configure(&config);
        let server = world.serve();
        let session = server.session("f");
        assert_eq!(exec(&session, LINGER)["status"], "ok");
        assert!(!is_lingering(&world));

        start_lingering(&world, &session);
        assert!(is_lingering(&world));
        session.cancel();
        assert_eq!(session.settled().each("tool.completed", "/status")[1], "outcome_unknown");
        assert!(!is_lingering(&world));

        start_lingering(&world, &session);
        drop(server);
        eventually("the command to die with the host", || (!is_lingering(&world)).then_some(()));
        let events = world.serve().rejoin(&session.id).settled();
        assert_eq!(
            (&events.each("tool.completed", "/status")[2], world.read("ran").as_str()),
            (&json!("outcome_unknown"), "xx")
        );
        world.audit();
    }
}

#[test]
fn a_running_command_gets_the_drain_and_the_next_one_waits_for_the_next_start() {
    let world =
        World::with_model("agents.a.approval.exec = 'allow'\ntimeouts.drain = '10m'", |wire| match wire.step() {
            0 => wire.call(json!([["exec", { "command": "printf a >> ran; until [ -e go ]; do sleep 0.01; done" }]])),
            1 => wire.call(json!([["exec", { "command": "printf b >> ran" }]])),
            _ => wire.say("Done."),
        });
    let mut server = world.serve();
    let session = server.session("a");
    session.start("Go").through("tool.started");
    server.signal(Signal::TERM);
    eventually("the drain", || server.try_request("GET", "/healthz", &[], b"").filter(|(status, _)| *status == 503));
    world.write("go", "");
    assert_eq!((server.wait(), world.read("ran").as_str()), (0, "a"));

    let events = world.serve().rejoin(&session.id).settled();
    assert_eq!(events.each("tool.completed", "/status"), ["ok", "ok"]);
    assert_eq!((world.read("ran").as_str(), world.model.requests().len()), ("ab", 3));
}

#[test]
fn a_real_cargo_test_passes_with_a_loopback_socket() {
    let world = World::new(ALLOW);
    world.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2021'\n[lib]\ndoctest = false");
    world.write("src/lib.rs", "#[test] fn talks() { let l = std::net::TcpListener::bind(\"127.0.0.1:0\").unwrap(); std::net::TcpStream::connect(l.local_addr().unwrap()).unwrap(); }");
    assert_has(&exec(&world.serve().session("f"), "cargo test")["output"], "test result: ok. 1 passed");
}

#[test]
#[ignore = "needs pytest on the PATH; .ci/run installs it"]
fn a_real_pytest_passes() {
    let world = World::new(ALLOW);
    world.write("test_sample.py", "import multiprocessing\n\ndef test_it(tmp_path):\n    multiprocessing.Lock()\n    (tmp_path / 'a').write_text('a')\n");
    assert_has(&exec(&world.serve().session("f"), "pytest -q")["output"], "1 passed");
}

#[test]
fn git_can_commit_but_no_tool_can_plant_a_hook() {
    let world = World::new(ALLOW);
    world.write(".git/config", "[core]\n");
    let server = world.serve();
    let session = server.session("f");

    assert_eq!(exec(&session, "mkdir .git/objects && echo next > HEAD && mv HEAD .git/HEAD")["status"], "ok");
    for command in
        ["echo x > .git/hooks/pre-commit", "echo x >> .git/config", "mv .git aside", "mv .git/hooks .git/old"]
    {
        assert_eq!(exec(&session, command)["status"], "error", "{command}");
    }
    exec(&session, "ln -s .git/hooks link");
    let write = |path: &str| json!(["write_file", { "path": path, "content": "x" }]);
    let edit = json!(["edit_file", { "path": ".git/config", "old": "core", "new": "x" }]);
    for result in session.tools(json!([write(".git/hooks/a"), write("link/a"), write("inner/.git/config"), edit])) {
        assert_has(&result["output"], "git's own");
    }
    assert_eq!([world.read(".git/config"), world.read(".git/HEAD")], ["[core]\n", "next\n"]);

    world.configure(&format!("{ALLOW}agents.f.exec.write = ['work space/.git']"));
    eventually("the wider rule", || (exec(&session, "echo x > .git/hooks/pre-commit")["status"] == "ok").then_some(()));
}
