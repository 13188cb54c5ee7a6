//! What an operator sets up and watches with: `init`, `doctor`, logs, metrics and traces.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn init_writes_a_config_that_works_and_never_replaces_one() {
    let world = World::new("");
    let run = |words: &[&str]| {
        let mut command = world.command(words);
        Process::start(command.env_remove("TIDEWELL_CONFIG").env("OPENAI_BASE_URL", world.model.url())).finish()
    };
    assert_has(run(&["init"]).expect(0).stderr, "tidewell doctor");
    assert_has(run(&["init"]).expect(2).stderr, "was left as it is");
    assert_has(run(&["doctor"]).expect(0).stdout, "default answers");
    let config = world.path("home/config/tidewell/config.toml");
    let uncommented =
        std::fs::read_to_string(&config).unwrap().replace("\n# api_key", "\n## api_key").replace("\n# ", "\n");
    std::fs::write(config, uncommented).unwrap();
    assert_eq!(run(&["run", "Hi"]).expect(0).stdout, "Hello.\n");
}

#[test]
fn doctor_names_each_fault_with_its_remedy() {
    let config =
        "models.keyless = { provider = 'openai', model = 'm', base_url = 'MODEL_URL', api_key_env = 'NO_SUCH_KEY' }
                  mcp.gone.command = ['no-such-program']
                  agents.f.tools = ['gone__*']";
    let world = World::with_model(config, |wire| wire.respond(401, "", r#"{"error": {"message": "Bad key"}}"#));
    let report = world.run(&["doctor"]).expect(1).stdout;
    let line = |subject: &str| {
        report.lines().find(|line| line[6..].starts_with(subject)).unwrap_or_else(|| panic!("{report}"))
    };
    for (subject, mark, said) in [
        ("store", "ok", "with data in"),
        ("plugin fixture", "ok", "harness"),
        ("commands of a", "ok", "confined"),
        ("model mock", "FAIL", "Bad key"),
        ("model keyless", "FAIL", "NO_SUCH_KEY is not set. Set it"),
        ("MCP server gone", "FAIL", "Check [mcp.gone]"),
    ] {
        assert!(line(subject).starts_with(mark) && line(subject).contains(said), "{}", line(subject));
    }
    world.configure("");
    world.run(&["doctor", "--offline"]).expect(0);
    assert_eq!(world.model.requests().len(), 1);
    world.configure("agents.a.modle = 'mock'");
    assert_has(world.run(&["doctor"]).expect(1).stdout, "Did you mean");
}

#[test]
fn completions_know_the_commands() {
    let world = World::new("");
    for shell in ["bash", "zsh", "fish"] {
        assert_has(world.run(&["completions", shell]).expect(0).stdout, "database-url");
    }
}

#[test]
fn a_bad_database_url_is_explained_without_its_password() {
    let world = World::new("");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (url, code, said) in [
        (format!("mysql://me:hunter2@{closed}/db"), 2, "expected a URL such as"),
        (format!("postgres://me:hunter2@{closed}/db?sslmode=maybe"), 2, "sslmode is one of"),
        (format!("postgres://me:hunter2@{closed}/db"), 1, "Check --database-url"),
    ] {
        let complaint = world.run(&["session", "list", "--database-url", &url]).expect(code).stderr;
        assert!(complaint.contains(said) && !complaint.contains("hunter2"), "{complaint}");
    }
}

#[test]
fn json_logs_and_metrics_tell_what_happened_and_hold_no_message() {
    let world = World::with_model("models.mock.price = { input = 3.0, output = 15.0 }", |wire| wire.obey());
    let server = world.serve_with(&[("TIDEWELL_LOG_FORMAT", "json"), ("TIDEWELL_LOG", "debug")]);
    let session = server.session("a");
    session.send(r#"[["exec", {"command": "echo kittiwake"}]]"#);
    let asked = session.asked();
    assert_has(server.text("/metrics"), "tidewell_open_elicitations 1\n");
    session.accept(&asked);
    session.settled();
    server.session("f").turn("fail");

    let metrics = server.text("/metrics");
    for line in [
        r#"tidewell_turns_total{status="completed"} 1"#,
        r#"tidewell_turns_total{status="failed"} 1"#,
        r#"tidewell_model_calls_total{model="mock",outcome="ok"} 2"#,
        r#"tidewell_tokens_total{model="mock",kind="cache_read"} 80"#,
        r#"tidewell_tool_calls_total{status="ok"} 1"#,
        r#"tidewell_http_responses_total{status="201"} 2"#,
        "tidewell_turn_duration_seconds_count 2",
        "tidewell_store_up 1",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
    let log = server.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let find = |message: &str| lines.iter().find(|line| line["message"] == message).unwrap();
    assert_eq!([&find("answered")["by"], &find("turn failed")["code"]], [&json!("operator"), &json!("harness_failed")]);
    assert!(![TOKEN, KEY, "kittiwake"].iter().any(|secret| log.contains(secret)), "{log}");
}

#[test]
fn a_turn_is_one_trace_although_two_processes_ran_it() {
    let exports = Arc::new(Mutex::new(Vec::new()));
    let kept = exports.clone();
    let collector = Model::start(move |wire| {
        assert_eq!([&*wire.path, &wire.headers["content-type"]], ["/v1/traces", "application/x-protobuf"]);
        kept.lock().unwrap().push(wire.body.clone());
        wire.respond(200, "", "");
    });
    let world =
        World::with_model(&format!("telemetry.otlp_endpoint = 'http://{}'", collector.address), |wire| wire.obey());
    let paused =
        world.run(&["run", "--agent", "a", "--json", r#"[["exec", {"command": "echo kittiwake"}]]"#]).expect(3).json();
    world.run(&["answer", paused["elicitations"][0]["id"].as_str().unwrap(), "accept"]).expect(0);

    let bytes = exports.lock().unwrap().concat();
    let count = |part: &[u8]| bytes.windows(part.len()).filter(|window| *window == part).count();
    let names = ["invoke_agent a", "chat mock-1", "execute_tool exec", "gen_ai.usage.input_tokens", "kittiwake"];
    assert_eq!(names.map(|name| count(name.as_bytes())), [1, 2, 1, 3, 0]);
    let turn = format!("{}_2", paused["session"].as_str().unwrap().replace("ses_", "turn_"));
    let digest = hex::decode(tidewell_core::Digest::of(turn.as_bytes()).as_str()).unwrap();
    assert_eq!([count(&digest[..16]), count(&digest[24..])], [4, 4], "each span has the trace's id, and the root's");
}
