//! A bad config, or a bad plugin in one, is refused at load with its line and the remedy.

use std::fs;

use crate::support::*;

const GOOD: &str =
    "[models.m]\nprovider = \"scripted\"\noptions.replies = [{ text = \"Olá.\" }]\n[agents.a]\nmodel = \"m\"\n";

#[track_caller]
fn assert_refused(world: &World, more: &str, line: usize, said: &str) -> String {
    world.write_config(&format!("{GOOD}{more}"));
    let refusal = world.run(&["run", "Hi"]).expect(2).stderr;
    assert_has(&refusal, said);
    assert_has(&refusal, &format!("config.toml:{line}:"));
    refusal
}

#[test]
fn a_mistake_shows_its_line_and_the_nearest_valid_name() {
    let world = World::new("");
    for (more, line, said) in [
        ("instrucions = ''", 6, "unknown key `instrucions`. Did you mean `instructions`?"),
        ("[timeout]", 6, "Did you mean `timeouts`?"),
        ("tools = ['read_fil']", 6, "Did you mean `read_file`?"),
        ("approval = { exce = 'deny' }", 6, "Did you mean `exec`?"),
        ("approval = { exec = 'maybe' }", 6, "`allow`, `ask`, `deny`"),
        ("gates = ['evidense']", 6, "Did you mean `evidence`?"),
        ("workspace = 'nowhere'", 6, "Create it first"),
        ("max_steps = 0", 6, "nonzero"),
        ("harness = ", 6, "quoted"),
        ("[agents.b]\nmodel = 'n'", 7, "there is no model `n`"),
        ("[timeouts]\nlease = 30", 7, "with its unit"),
        ("[models.n]\nprovider = 'openai'", 7, "needs both a `base_url` and a `model`"),
        ("[models.n]\nprovider = 'openai'\nbase_url = 'localhost:8080'", 8, "must be a URL"),
    ] {
        assert_refused(&world, more, line, said);
    }
}

#[test]
fn a_key_that_was_pasted_into_the_config_is_not_repeated() {
    let world = World::new("");
    for key in ["api_key", "api_key_env"] {
        let refusal =
            assert_refused(&world, &format!("[models.n]\nprovider = 'openai'\n{key} = '{KEY}'"), 8, "api_key_");
        assert!(!refusal.contains(KEY), "{refusal}");
    }
}

#[test]
fn a_file_that_is_not_the_right_plugin_is_refused() {
    let world = World::new("");
    let harness = fs::read(tidewell_fixtures::path("fixture-harness")).unwrap();
    let mut later = harness.clone();
    for at in (0..later.len()).filter(|&at| harness[at..].starts_with(b"-guest@0.1.0")) {
        later[at + "-guest@0.".len()] = b'9';
    }
    for (bytes, said) in [
        (&b"hello"[..], "not WebAssembly"),
        (b"\0asm\x01\0\0\0", "core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0", "exports no Tidewell world"),
        (&harness[..5000], "Build it again"),
        (&later, "built for tidewell:plugin@0.9.0, and this host has @0.1.0"),
    ] {
        fs::write(world.path("mine.wasm"), bytes).unwrap();
        assert_refused(&world, "harness = 'mine'\n[plugins.mine]\npath = 'mine.wasm'", 8, said);
    }
    fs::File::create(world.path("mine.wasm")).unwrap().set_len(65 << 20).unwrap();
    assert_refused(&world, "[plugins.mine]\npath = 'mine.wasm'", 7, "larger than 64.0 MiB");
    assert_refused(&world, "[plugins.mine]\npath = 'absent.wasm'", 7, "cannot read");
    assert_refused(&world, "harness = 'evidence'", 6, "it is a gate, but is used as a harness");
}

#[test]
fn settings_and_grants_are_checked_against_what_the_plugin_declares() {
    let world = World::new("");
    let plugin = "[plugins.mine]\npath = 'FIXTURE_HARNESS'\n";
    assert_refused(&world, &format!("{plugin}settings = {{ level = 'high' }}"), 8, "/level");
    assert_refused(&world, &format!("{plugin}grant = {{ memory = '8MiB' }}"), 7, r#"grant = { memory = "16MiB" }"#);
}

#[test]
fn a_config_saved_on_windows_works_like_a_clean_one() {
    let world = World::new("");
    world.write_config(&format!("\u{feff}{}", GOOD.replace('\n', "\r\n")));
    assert_eq!(world.run(&["run", "Hi"]).expect(0).stdout, "Olá.\n");
}

#[test]
fn with_no_config_the_environment_gives_the_default_agent_and_the_current_directory_gives_nothing() {
    let world = World::new("");
    for name in ["tidewell.toml", "config.toml"] {
        world.write(name, GOOD);
    }
    let mut command = world.command(&["run", "Hi"]);
    command.env_remove("TIDEWELL_CONFIG");
    assert_has(Process::start(&mut command).finish().expect(2).stderr, "no agent is set up");

    command.env("OPENAI_BASE_URL", world.model.url()).env("TIDEWELL_MODEL", "chosen");
    assert_eq!(Process::start(&mut command).finish().expect(0).stdout, "Hello.\n");
    assert_eq!(world.model.requests()[0]["model"], "chosen");
}

#[test]
fn the_example_config_loads() {
    let world = World::new("");
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/tidewell.toml");
    assert_has(world.run(&["run", "--config", example, "--agent", "rehearsal", "Hi"]).expect(0).stdout, "script");
}

#[test]
fn a_config_that_has_moved_says_how_to_keep_its_sessions() {
    let world = World::new("").on_sqlite();
    let server = world.serve();
    let parked = server.session("f");
    parked.send("form");
    let (form, id) = (parked.asked(), parked.snapshot()["config"].clone());
    drop(server);

    let moved = world.path("moved.toml");
    let serve_moved = || {
        std::fs::copy(world.path("config.toml"), &moved).unwrap();
        world.serve_with(&[("TIDEWELL_CONFIG", moved.to_str().unwrap())])
    };
    let server = serve_moved();
    server.rejoin(&parked.id).answer(&form, serde_json::json!({ "action": "decline" }));
    assert_has(server.log(), &format!("put config_id = {id} under [server]"));
    drop(server);
    world.configure(&format!("server.config_id = {id}"));
    assert_has(serve_moved().rejoin(&parked.id).settled().answer(), "Declined");
}

#[test]
fn a_retention_in_bare_minutes_is_taken_for_a_mistake() {
    let world = World::new("server.retention = '3m'");
    assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, "`m` is minutes");
    world.configure("server.retention = '3months'");
    world.run(&["run", "--agent", "a", "Hi"]).expect(0);
}
