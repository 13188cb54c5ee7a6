//! The `agent` harness and the `openai` provider, against a model that behaves and one that does not.

use serde_json::json;

use crate::support::*;

#[test]
fn a_conversation_sends_its_history_instructions_options_and_key_over_one_connection() {
    let config = r#"
        agents.a = { instructions = "Be brief.", tools = ["read_file"] }
        models.mock.options = { temperature = 0.5 }
    "#;
    let world =
        World::with_model(config, |wire| wire.say(&format!("{} for you.", wire.headers["authorization"].len())));
    let server = world.serve();
    let session = server.session("a");
    let first = session.turn("One");
    let answer = format!("{} for you.", "Bearer ".len() + KEY.len());
    assert_eq!((first.deltas(), first.answer()), (answer.clone(), answer.as_str()));
    let usage = &first.last()["usage"];
    assert_eq!(
        [&usage["input_tokens"], &usage["cache_read_input_tokens"], &usage["cost_usd"]],
        [&json!(60), &json!(40), &json!(null)]
    );

    let image = json!({ "type": "image", "media_type": "image/png", "data": "AAAA" });
    session.start_with(json!({ "content": [{ "type": "text", "text": "Two" }, image] })).rest();
    let request = &world.model.requests()[1];
    let parts = json!([{ "type": "text", "text": "Two" }, { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } }]);
    let messages = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "One" },
        { "role": "assistant", "content": answer },
        { "role": "user", "content": parts },
    ]);
    assert_eq!(
        (&request["messages"], &request["model"], &request["temperature"]),
        (&messages, &json!("mock-1"), &json!(0.5))
    );
    assert_eq!(request["tools"][0]["function"]["parameters"]["required"], json!(["path"]));
    assert_eq!(world.model.connections(), 1);
}

#[test]
fn parallel_calls_get_unique_ids_and_each_a_truthful_result() {
    let world = World::with_model("", |wire| wire.obey());
    let server = world.serve();
    let calls = json!([
        ["write_file", { "path": "a.txt", "content": "A" }],
        ["read_file", { "path": "a.txt" }],
        ["list_files", ""],
        ["write_file", "{not json"],
        ["write_file", { "path": "b.txt" }],
        ["teleport", {}],
    ]);
    let events = server.session("a").turn(&calls.to_string());
    assert_eq!(events.each("tool.completed", "/status"), ["ok", "ok", "ok", "error", "error", "error"]);
    assert_eq!(events.each("tool.completed", "/output")[1..3], ["A", "a.txt\n"]);
    assert_eq!((events.answer(), &events.last()["usage"]["output_tokens"]), ("Done.", &json!(40)));

    let sent = &world.model.requests()[1]["messages"];
    for (index, call) in sent[1]["tool_calls"].as_array().unwrap().iter().enumerate() {
        assert_eq!(call["id"], sent[2 + index]["tool_call_id"]);
    }
    world.audit();
}

#[test]
fn a_model_that_goes_wrong_fails_the_turn_and_leaves_the_session_usable() {
    let elsewhere = Model::start(|wire| wire.say("Reached."));
    let location = format!("location: {}\r\n", elsewhere.url());
    let world = World::with_model(r#"agents.a.gates = []"#, move |wire| match wire.prompt().as_str() {
        "500" => wire.respond(500, "", "it broke"),
        "429" => wire.respond(429, "retry-after: 7\r\n", r#"{"error": {"message": "slow down"}}"#),
        "long" => wire.respond(400, "", r#"{"error": {"message": "too long", "code": "context_length_exceeded"}}"#),
        "page" => wire.respond(200, "", "<html>Welcome</html>"),
        "moved" => wire.respond(307, &location, ""),
        "silent" => wire.hang_up(),
        "garbled" => (wire.event("{oops"), wire.finish()).1,
        "cut" => (wire.text(["Half a "]), wire.hang_up()).1,
        _ => wire.say("Fine."),
    });
    let server = world.serve();
    let session = server.session("a");
    for (prompt, code, message) in [
        ("500", "model_unavailable", "it broke"),
        ("429", "model_rate_limited", "7 s"),
        ("long", "context_length", "too long"),
        ("page", "model_invalid_response", "<html>Welcome"),
        ("moved", "model_invalid_response", "redirects are not followed"),
        ("silent", "model_unavailable", "connection"),
        ("garbled", "model_invalid_response", "{oops"),
        ("cut", "model_unavailable", "broke"),
    ] {
        let events = session.turn(prompt);
        events.assert_failed(code, message);
        assert!(
            events.all("text.completed").is_empty() && events.all("text.reset").len() == events.all("text.delta").len(),
            "{events}"
        );
        assert_eq!(session.turn("And now?").answer(), "Fine.");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_model_that_is_down_or_has_no_key_is_named_with_the_remedy() {
    // A socket that is bound but does not listen refuses connections, and keeps its port from other tests.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let world = World::new(&format!(r#"models.mock.base_url = "http://{}""#, closed.local_addr().unwrap()));
    world.serve().session("a").turn("Hi").assert_failed("model_unavailable", "connection refused");
    let keyless = world.serve_with(&[("MOCK_KEY", "")]);
    keyless.session("a").turn("Hi").assert_failed("model_auth", "MOCK_KEY is not set");
}

#[test]
fn a_key_comes_from_a_file_or_a_command() {
    let world = World::with_model("", |wire| wire.say(&wire.headers["authorization"].replace("key", " ")));
    std::fs::write(world.path("key.txt"), "\u{feff}file-key-1\r\n").unwrap();
    for (source, seen) in [
        (r#"api_key_file = "key.txt""#, "Bearer file- -1"),
        (r#"api_key_command = "echo run-key-2""#, "Bearer run- -2"),
    ] {
        world.write_config(&format!(
            "agents.a.model = 'm'\n[models.m]\nprovider = 'openai'\nmodel = 'm'\nbase_url = 'MODEL_URL'\n{source}"
        ));
        assert_eq!(world.run(&["run", "Hi"]).expect(0).stdout.trim(), seen);
    }
}

#[test]
fn a_connection_that_the_model_closed_while_idle_is_replaced_unseen() {
    let world = World::with_model("", |wire| (wire.say("Bye."), wire.hang_up()).1);
    let server = world.serve();
    let session = server.session("a");
    assert_eq!([(); 3].map(|()| session.turn("Hi").answer().to_owned()), ["Bye."; 3]);
}

#[test]
fn a_reply_that_stalls_or_trickles_meets_a_deadline() {
    let trickle = |wire: &mut Wire| {
        for _ in 0..1000 {
            if wire.prompt() == "trickle" {
                wire.text(["."])
            } else {
                wire.event("{}")
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    };
    let world = World::with_model(r#"timeouts.turn_idle = "300ms""#, trickle);
    world.serve().session("a").turn("stall").assert_failed("turn_idle", "no progress");
    world.configure(r#"timeouts.model_call = "300ms""#);
    world.serve().session("a").turn("trickle").assert_failed("model_timeout", "timeouts.model_call");
}

#[test]
fn a_loop_that_never_ends_stops_at_max_steps() {
    let world = World::with_model("agents.a.max_steps = 3", |wire| wire.call(json!([["list_files", {}]])));
    world.serve().session("a").turn("Go").assert_failed("step_limit", "max_steps");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn steering_reaches_the_model_before_the_turn_ends() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("", move |wire| (held.wait(), wire.say(&format!("On {}.", wire.prompt()))).1);
    let server = world.serve();
    let session = server.session("a");
    session.send("this");
    session.steer("that");
    latch.open();
    let events = session.settled();
    assert_eq!(events.each("text.completed", "/text"), ["On this.", "On that."]);
    assert_eq!(events.one("turn.completed")["answer"], "On that.");
}
