//! A bad plugin fails its own turn, with a code that names the cause, and nothing else.

use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::support::*;

const FIXTURE_PROVIDER: &str = r#"
plugins.own.path = "FIXTURE_PROVIDER"
models.own = { provider = "own", model = "own-1", base_url = "MODEL_URL", api_key_env = "MOCK_KEY" }
agents.p = { model = "own", gates = [] }
"#;

#[test]
fn a_harness_that_misbehaves_fails_with_the_cause() {
    let world = World::new(r#"timeouts.plugin_compute = "3s""#);
    let (server, elsewhere) = (world.serve(), Model::start(|wire| wire.say("Reached.")));
    let session = server.session("f");
    for (behaviour, code, message) in [
        ("panic", "plugin_panicked", "the fixture gave up"),
        ("recurse", "plugin_trapped", "call stack exhausted"),
        ("eat", "plugin_memory_limit", r#"grant = { memory = "256MiB" }"#),
        ("flood", "plugin_output_limit", "8 MiB"),
        ("flood-once", "plugin_output_limit", "in one call"),
        ("flood-calls", "plugin_output_limit", "messages and calls"),
        ("log", "plugin_log_limit", "print less"),
        (&format!("file {}", world.path("config.toml").display()), "capability_denied", "files"),
        ("env MOCK_KEY", "capability_denied", "environment variables"),
        (&format!("socket {}", elsewhere.address), "capability_denied", "sockets"),
        (&format!("http {}", elsewhere.url()), "origin_denied", "Only a provider"),
    ] {
        server.session("f").turn(behaviour).assert_failed(code, message);
        assert_eq!(session.turn("echo fine").answer(), "fine");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_plugin_that_spins_is_stopped() {
    let world = World::new(&format!("timeouts.plugin_compute = \"200ms\"\n{FIXTURE_PROVIDER}"));
    let server = world.serve();
    for (agent, behaviour) in [("f", "spin"), ("f", "poll"), ("p", "spin")] {
        server.session(agent).turn(behaviour).assert_failed("plugin_compute_limit", "timeouts.plugin_compute");
    }
}

#[test]
fn other_sessions_go_on_while_more_plugins_spin_than_there_are_threads() {
    let world = World::new(r#"timeouts.plugin_compute = "1h""#);
    let server = world.serve_with(&[("TOKIO_WORKER_THREADS", "1")]);
    let spinners = [(); 3].map(|()| server.session("f"));
    spinners.iter().for_each(|session| drop(session.start("spin").through("text.delta")));
    assert_eq!(server.session("a").turn("Hi").answer(), "Hello.");
    assert!(spinners.iter().all(|session| session.snapshot()["status"] == "running"));
}

#[test]
fn a_provider_that_misbehaves_fails_with_the_cause() {
    let world = World::new(FIXTURE_PROVIDER);
    let (server, elsewhere) = (world.serve(), Model::start(|wire| wire.say("Reached.")));
    let turn = |message: &str| server.session("p").turn(message);
    turn("panic").assert_failed("plugin_panicked", "the provider gave up");
    turn("flood").assert_failed("plugin_output_limit", "8 MiB");
    turn(&format!("fetch {}", elsewhere.url()))
        .assert_failed("origin_denied", &format!(r#"base_url = "http://{}""#, elsewhere.address));
    turn(&format!("fetch https://{}/", world.model.address)).assert_failed("origin_denied", "not its model's origin");
    assert_eq!(elsewhere.connections() + world.model.connections(), 0);
}

#[test]
fn the_host_adds_the_key_and_no_guest_log_event_or_row_gets_it() {
    let world = World::with_model(FIXTURE_PROVIDER, |wire| {
        assert!(!wire.headers.contains_key("accept-encoding"));
        match (wire.headers.get("x-fixture-key").cloned(), wire.headers.get("authorization").cloned()) {
            (Some(key), None) => wire.respond(200, &format!("x-echo: {key}\r\n"), &format!("<{key}>")),
            (None, Some(bearer)) => {
                wire.respond(401, "", &json!({ "error": { "message": format!("<{bearer}>") } }).to_string())
            }
            other => panic!("{other:?}"),
        }
    });
    let server = world.serve_with(&[("TIDEWELL_LOG", "debug")]);
    let blank = "*".repeat(KEY.len());
    let fetched = server.session("p").turn(&format!("fetch {}", world.model.url()));
    assert_eq!(fetched.answer(), format!(r#"200 Some("*") <{blank}>"#));
    server.session("a").turn("Hi").assert_failed("model_auth", &format!("<Bearer {blank}>"));
    assert_has(server.session("p").turn("dump").answer(), "own-1");

    let stored = world.stored().into_bytes();
    assert!(!String::from_utf8_lossy(&stored).contains(KEY) && !server.log().contains(KEY));
}

#[test]
fn opaque_data_goes_back_only_to_the_model_that_made_it() {
    let world = World::new(FIXTURE_PROVIDER);
    let server = world.serve();
    let session = server.session("p");
    assert_eq!(session.turn("sign s1gn").one("reasoning.delta")["text"], "Hm.");
    let sends_signature = |session: &Session| session.turn("dump").answer().matches(r#"data: "s1gn""#).count() == 1;
    assert!(sends_signature(&session));

    drop(server);
    world.configure(
        &FIXTURE_PROVIDER.replace("models.own", "models.next").replace(r#"model = "own","#, r#"model = "next","#),
    );
    assert!(!sends_signature(&world.serve().rejoin(&session.id)));
}

#[test]
fn without_address_space_for_the_pool_instances_are_made_on_demand() {
    let world = World::new("");
    let mut command = world.command(&["run", "--agent", "f", "echo cramped"]);
    let limit = rustix::process::Rlimit { current: Some(8 << 30), maximum: Some(8 << 30) };
    // SAFETY: `setrlimit` is a bare system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(move || Ok(rustix::process::setrlimit(rustix::process::Resource::As, limit)?)) };
    assert_eq!(Process::start(&mut command).finish().expect(0).stdout, "cramped\n");
}
