//! The MCP client, against a fixture that misbehaves, a mock on HTTP, and the protocol's own test server.

use serde_json::{Value, json};

use crate::support::*;

/// Agent `f` may call every tool of the fixture, and `a` must ask.
fn world(config: &str) -> World {
    let script = repository().join("tests/fixtures/mcp-server.sh");
    let world = World::with_model("", |wire| match wire.prompt().strip_prefix("say ") {
        Some(text) => wire.say(text),
        None => wire.obey(),
    });
    world.configure(&format!(
        "agents.f = {{ tools = ['s__*'], approval.'s__*' = 'allow' }}
         agents.a = {{ tools = ['s__count', 's__write', 's__run_tests'], gate_repairs = 0 }}
         mcp.s.command = ['sh', {script:?}]
         mcp.s.cwd = 'work space'
         mcp.s.env = {{ LOG = 'server.log', SET = 'here' }}
         {config}"
    ));
    world
}

fn call(session: &Session, tool: &str) -> (String, String) {
    let result = session.tools(json!([[tool, {}]])).remove(0);
    (result["status"].as_str().unwrap().into(), result["output"].as_str().unwrap().into())
}

fn starts(world: &World) -> usize {
    world.read("server.log").lines().filter(|line| *line == "started").count()
}

#[test]
fn a_servers_tool_asks_first_survives_a_restart_and_runs_once() {
    let world = world("");
    let server = world.serve();
    let session = server.session("a");
    session.send(r#"[["s__count", {"by": 1}]]"#);
    let asked = session.asked();
    assert_eq!((&asked["kind"], &asked["message"]), (&json!("approval"), &json!(r#"Call s__count with {"by":1}?"#)));
    let offered = world.model.requests()[0]["tools"].as_array().unwrap().clone();
    let names: Vec<_> = offered.iter().map(|tool| tool["function"]["name"].clone()).collect();
    assert_eq!(names, ["s__count", "s__run_tests", "s__write"]);

    drop(server);
    let server = world.serve();
    let session = server.rejoin(&session.id);
    session.accept(&asked);
    assert_eq!(session.settled().each("tool.completed", "/output"), ["1"]);
    assert_eq!(world.read("server.log").matches("tools/call").count(), 1);
    assert_has(&session.turn(r#"[["s__die", {}]]"#).one("tool.completed")["output"], "There is no tool");
    world.audit();
}

#[test]
fn each_session_keeps_a_server_of_its_own_and_results_are_bounded() {
    let world = world("");
    let server = world.serve();
    let (first, second) = (server.session("f"), server.session("f"));
    assert_eq!([&first, &first, &second].map(|session| call(session, "s__count").1), ["1", "2", "1"]);
    let digest = tidewell_core::Digest::of(b"odd.name");
    assert_eq!(call(&first, &format!("s__odd_name_{:.6}", digest.as_str())).1, "3");
    assert_eq!(call(&first, "s__fail"), ("error".into(), "It cannot be done.".into()));
    let (_, long) = call(&first, "s__long");
    assert!(long.len() < 66_000 && long.ends_with("from 200000 bytes.]"));
    assert_eq!(starts(&world), 2);
}

#[test]
fn a_server_gets_only_the_variables_that_it_is_given_and_the_model_sees_no_secret() {
    let world = world("mcp.s.pass_env = ['PASSED']");
    let server = world.serve_with(&[("PASSED", "token-12345678"), ("UNLISTED", "x")]);
    assert_eq!(call(&server.session("f"), "s__env").1, "PASSED=******** SET=here");
}

#[test]
fn a_server_that_dies_or_floods_gives_a_tool_error_and_is_started_again() {
    let world = world("");
    let server = world.serve();
    let session = server.session("f");
    for (tool, said) in [("s__die", "out of cheese"), ("s__flood", "64 MiB"), ("s__chatter", "65,000 messages")] {
        let (status, output) = call(&session, tool);
        assert!(status == "error" && output.contains(said), "{tool}: {output}");
        assert_eq!(call(&session, "s__count").1, "1");
    }
    assert_eq!(starts(&world), 4);
}

#[test]
fn a_server_that_hangs_meets_its_timeout_and_is_started_again() {
    let world = world("mcp.s.timeout = '300ms'");
    let server = world.serve();
    let session = server.session("f");
    assert_has(call(&session, "s__hang").1, "no result in 300ms");
    eventually("a call to succeed", || (call(&session, "s__count").0 == "ok").then_some(()));
    assert!(starts(&world) > 1);
}

#[test]
fn a_cancel_is_passed_on_and_a_crash_leaves_the_outcome_unknown() {
    let world = world("");
    let server = world.serve();
    let session = server.session("f");
    let heard = |what: &str| eventually(what, || world.read("server.log").contains(what).then_some(()));
    session.send(r#"tools [["s__hang", {}]]"#);
    heard(r#""hang""#);
    session.cancel();
    assert_eq!(session.settled().each("tool.completed", "/status"), ["outcome_unknown"]);
    heard("notifications/cancelled");

    session.send(r#"tools [["s__ask", {}]]"#);
    session.asked();
    drop(server);
    let server = world.serve();
    let events = server.rejoin(&session.id).settled();
    assert_eq!(events.each("tool.completed", "/status"), ["outcome_unknown"; 2]);
    assert_eq!(events.one("elicitation.resolved")["outcome"], "cancelled");
    assert_eq!(world.read("server.log").matches("tools/call").count(), 2);
    world.audit();
}

#[test]
fn a_server_that_cannot_start_is_reported_and_tried_again() {
    let world = world("");
    world.write("server.log.broken", "");
    let server = world.serve();
    let session = server.session("a");
    let events = session.turn("say Hello.");
    assert_has(&events.one("tools.unavailable")["message"], "no licence found");
    assert_eq!(events.answer(), "Hello.");
    std::fs::remove_file(world.workspace().join("server.log.broken")).unwrap();
    eventually("it to start", || session.turn("say Hi.").all("tools.unavailable").is_empty().then_some(()));
}

#[test]
fn a_servers_form_goes_through_the_router_to_its_own_session() {
    let world = world("");
    let server = world.serve();
    let (session, other) = (server.session("f"), server.session("f"));
    for (answer, told) in [
        (json!({ "action": "accept", "content": { "port": "Faro" } }), "{action:accept,content:{berth:4,port:Faro}}"),
        (json!({ "action": "decline" }), "{action:decline}"),
    ] {
        let stream = session.start(r#"tools [["s__ask", {}]]"#);
        let asked = session.asked();
        assert_eq!([&asked["kind"], &asked["message"], &asked["tool"]["name"]], ["form", "Where to?", "s__ask"]);
        assert_eq!(call(&other, "s__fail").0, "error");
        assert_eq!(session.answer(&asked, json!({ "action": "accept", "content": {} })).0, 422);
        assert_eq!(session.answer(&asked, answer).0, 200);
        assert_eq!(stream.rest().one("tool.completed")["output"], told);
    }
    assert!(other.log().all("elicitation.requested").is_empty());
    world.audit();
}

#[test]
fn a_form_that_nobody_answers_is_cancelled() {
    let world = world("timeouts.mcp_form = '100ms'");
    let events = world.serve().session("f").turn(r#"tools [["s__ask", {}]]"#);
    assert_eq!(events.one("elicitation.resolved")["outcome"], "expired");
    assert_eq!(events.one("tool.completed")["output"], "{action:cancel}");
    world.run(&["run", "--agent", "f", r#"tools [["s__ask", {}]]"#]).expect(0);
}

#[test]
fn a_servers_work_leaves_receipts() {
    let world = world(
        "agents.b = { model = 'mock', workspace = 'work space', tools = ['s__*'], approval.'*' = 'allow', gate_repairs = 0 }",
    );
    let server = world.serve();
    let (session, claim) = (server.session("b"), "I wrote `made.txt`. All 3 tests pass.");
    session.turn(r#"[["s__count", {}]]"#);
    assert_has(session.turn(&format!("say {claim}")).answer(), "no tool wrote `made.txt`; there was no test run");
    session.turn(r#"[["s__write", {}]]"#);
    session.turn(r#"[["s__run_tests", {}]]"#);
    assert_eq!(session.turn(&format!("say {claim}")).answer(), claim);
}

#[test]
fn a_server_on_http_gets_its_token_which_goes_no_further() {
    for is_newest in [false, true] {
        let remote = Model::start(move |wire| {
            let (id, method) = (wire.request["id"].clone(), wire.request["method"].as_str().unwrap().to_owned());
            let (capabilities, about) = (json!({ "tools": {} }), json!({ "name": "mock", "version": "1" }));
            let mut result = match &*method {
                "initialize" if is_newest => {
                    let refusal = json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32601, "message": "no" } });
                    return wire.respond(400, "content-type: application/json\r\n", &refusal.to_string());
                }
                "initialize" => {
                    json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": about })
                }
                "server/discover" => {
                    json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private" })
                }
                "tools/list" => json!({ "tools": [{ "name": "who", "inputSchema": {} }] }),
                "tools/call" => {
                    let (token, team) = (&wire.headers["authorization"], &wire.headers["x-team"]);
                    let text = format!("{team} {} {token}", *token == format!("Bearer {KEY}"));
                    json!({ "content": [{ "type": "text", "text": text }] })
                }
                _ => return wire.respond(202, "", ""),
            };
            if is_newest {
                result["resultType"] = "complete".into();
            }
            let body = json!({ "jsonrpc": "2.0", "id": id, "result": result });
            wire.respond(200, "content-type: application/json\r\n", &body.to_string());
        });
        let world = World::new(&format!(
            "agents.f = {{ tools = ['web__who'], approval.web__who = 'allow' }}
             mcp.web = {{ url = '{}', api_key_env = 'MOCK_KEY', headers.x-team = 'tides' }}",
            remote.url()
        ));
        assert_eq!(call(&world.serve().session("f"), "web__who").1, "tides true Bearer ********");
    }
}

#[test]
fn a_bad_server_in_the_config_is_named() {
    let world = World::new("");
    for (config, said) in [
        ("agents.a.tools = ['serch__*']\nmcp.search.command = 'x'", "`search`"),
        ("mcp.s = { command = 'x', url = 'http://localhost' }", "either a `command`"),
        ("mcp.s.url = 'localhost'", "expected a URL"),
        ("mcp.a__b.command = 'x'", "single `_`"),
        ("mcp.s.command = []", "is empty"),
    ] {
        world.configure(config);
        assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, said);
    }
}

#[test]
#[ignore = "needs mcp-server-everything on the PATH; .ci/mcp installs it"]
fn an_agent_calls_tools_and_answers_a_form_on_the_everything_server() {
    let config = "agents.a = { tools = ['everything__*'], approval.'everything__*' = 'allow' }
                  mcp.everything.command = ['mcp-server-everything', 'stdio']";
    let world = World::with_model(config, |wire| wire.obey());
    let server = world.serve();
    let session = server.session("a");
    let calls = json!([
        ["everything__echo", { "message": "Olá" }],
        ["everything__get-sum", { "a": 2, "b": 40 }],
        ["everything__get-tiny-image", {}],
        ["everything__get-env", {}],
        ["everything__trigger-elicitation-request", {}],
    ]);
    session.send(&calls.to_string());
    eventually("the others to end", || (session.log().all("tool.completed").len() == 4).then_some(()));
    eventually("the form to be answered", || {
        let asked = session.asked();
        let is_its_own = asked["tool"]["name"] == "everything__trigger-elicitation-request";
        is_its_own.then(|| session.answer(&asked, json!({ "action": "accept", "content": { "name": "Tester" } })))
    });
    let events = session.settled();
    assert_eq!(events.each("tool.completed", "/status"), ["ok"; 5]);
    let outputs = Value::from(events.each("tool.completed", "/output")).to_string();
    ["Echo: Olá", "is 42", "image/png", "Name: Tester", "stormy night"]
        .iter()
        .for_each(|part| assert_has(&outputs, part));
    assert!(!outputs.contains(KEY) && !outputs.contains(TOKEN));
    world.audit();
}
