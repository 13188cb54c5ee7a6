//! Users, their tokens and their limits.

use serde_json::{Value, json};

use crate::support::*;

const ASKING: &str = r#"[["exec", {"command": "echo ran > ran"}]]"#;
const SCHEDULE: &str = "schedules.nightly = { agent = 'a', prompt = 'Report', every = '1h', user = 'ada' }";

fn ids(client: &Client, list: &str, key: &str) -> Vec<Value> {
    client.get(list)["data"].as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// The routes come from the server's own OpenAPI document, so a new one cannot be left out.
#[test]
fn every_route_refuses_no_token_a_revoked_one_another_users_and_a_foreign_origin_or_host() {
    let world =
        World::with_model(&format!("server.public_url = 'https://agents.example.com'\n{SCHEDULE}"), |wire| wire.obey());
    let server = world.serve();
    let [ada, bo, gone] = ["ada", "bo", "gone"].map(|user| world.token(user, &[]));
    assert_eq!(server.with_token(&gone).status("GET", "/v1/sessions"), 200);
    world.run(&["token", "revoke", &gone]).expect(0);
    let session = server.with_token(&ada).session("a");
    let turn = session.turn("Hello").last()["turn"].as_str().unwrap().to_owned();
    session.send(ASKING);
    let (asked, queued) = (session.asked(), session.send("Later"));
    let before = session.snapshot();

    let document = server.get("/openapi.json");
    let paths = document["paths"].as_object().unwrap();
    let routes =
        paths.iter().flat_map(|(path, item)| ["get", "post", "delete"].map(|method| (method, path, &item[method])));
    let mut walked = 0;
    for (method, template, route) in routes.filter(|(_, _, route)| route.is_object()) {
        let path = template.replace("operations/{id}", &format!("operations/run:{turn}")).replace("{id}", &session.id);
        let path = path
            .replace("{turn}", &turn)
            .replace("{name}", "nightly")
            .replace("{message}", queued["id"].as_str().unwrap());
        let (path, method) = (path.replace("{elicitation}", asked["id"].as_str().unwrap()), method.to_uppercase());
        let body = match route["operationId"].as_str().unwrap() {
            "send_message" => r#"{"content": "Mine now"}"#,
            "answer" => r#"{"action": "accept"}"#,
            _ => "",
        };
        let (revoked, other) = (format!("Bearer {gone}"), format!("Bearer {bo}"));
        let mut refusals = vec![
            (("host", "rebound.example"), 403, "host_not_allowed"),
            (("origin", "http://other.example"), 403, "origin_not_allowed"),
            (("origin", "http://127.0.0.1:1"), 403, "origin_not_allowed"),
            (("origin", "null"), 403, "origin_not_allowed"),
        ];
        if !["/healthz", "/readyz"].contains(&&*path) {
            refusals
                .extend(["", "Bearer wrong", &revoked].map(|token| (("authorization", token), 401, "unauthorized")));
        }
        if template.contains('{') && !template.ends_with("/ws") {
            refusals.push((("authorization", &other), 404, "not_found"));
        }
        for (header, status, code) in refusals {
            for accept in ["application/json", "text/event-stream"] {
                let (got, reply) =
                    server.try_request(&method, &path, &[header, ("accept", accept)], body.as_bytes()).unwrap();
                assert_eq!((got, &reply["error"]["code"]), (status, &json!(code)), "{method} {path} {header:?}");
            }
        }
        walked += 1;
    }
    assert!(walked >= 29, "{walked}");
    for (token, status) in [(&bo, 404), (&gone, 401)] {
        assert_eq!(session.try_connect("", &[("authorization", &format!("Bearer {token}"))]).err(), Some(status));
    }
    assert_eq!(session.snapshot(), before);
    let proxied = [("host", "agents.example.com"), ("origin", "https://agents.example.com")];
    for headers in [&[("origin", &*server.url)][..], &proxied] {
        assert_eq!(server.try_request("GET", "/v1/sessions", headers, b"").unwrap().0, 200);
    }
}

#[test]
fn lists_hold_only_a_users_own_and_children_forks_and_runs_have_their_owner() {
    let world = World::with_model(
        &format!("agents.a.subagents = ['f']\ntimeouts.child_block_grace = '1h'\n{SCHEDULE}"),
        |wire| wire.obey(),
    );
    let server = world.serve();
    let [ada, bo] = ["ada", "bo"].map(|user| server.with_token(&world.token(user, &[])));
    let admin = server.with_token(&world.token("root", &["--admin"]));
    let parent = ada.session("a");
    parent.turn(r#"[["delegate", {"agent": "f", "task": "form"}]]"#);
    let asked = eventually("the child's form", || ada.get("/v1/elicitations")["data"].get(0).cloned());
    assert_eq!((parent.post("/fork", json!({})).0, ada.status("POST", "/v1/schedules/nightly/run")), (201, 202));
    let own = bo.session("a");

    assert_eq!(ids(&ada, "/v1/sessions", "owner"), ["ada"; 4]);
    assert_eq!(ids(&bo, "/v1/sessions", "id"), [json!(own.id)]);
    assert_eq!(ids(&admin, "/v1/sessions", "id").len(), 5);
    for list in ["/v1/elicitations", "/v1/operations", "/v1/operations?status=prepared", "/v1/schedules"] {
        assert!(ids(&bo, list, "id").is_empty() && !ids(&ada, list, "id").is_empty(), "{list}");
    }
    assert_eq!(own.answer(&asked, json!({ "action": "decline" })).0, 404, "not through a session of one's own");

    assert_eq!(admin.rejoin(&parent.id).answer(&asked, json!({ "action": "decline" })).0, 200);
    for id in [&*parent.id, asked["session"].as_str().unwrap()] {
        assert_eq!(ada.rejoin(id).log().one("elicitation.resolved")["by"], "root");
    }
}

#[test]
fn one_users_workspace_is_out_of_anothers_reach_and_an_agent_can_be_kept_for_some() {
    let world = World::with_model(
        "agents.own = { model = 'mock', approval.exec = 'allow' }\nagents.a.users = ['ada']\nagents.f.tools = []",
        |wire| wire.obey(),
    );
    let server = world.serve();
    let [ada, bo] = ["ada", "bo"].map(|user| server.with_token(&world.token(user, &[])));
    let hers = ada.session("own");
    hers.turn(r#"[["write_file", {"path": "diary", "content": "low water"}]]"#);
    let diary = format!("{}/diary", hers.snapshot()["workspace"].as_str().unwrap());
    let calls = json!([["read_file", { "path": diary }], ["exec", { "command": format!("cat '{diary}' ../*/diary") }]]);
    let events = bo.session("own").turn(&calls.to_string());
    assert_eq!(events.each("tool.completed", "/status"), ["error"; 2]);
    assert!(!events.to_string().contains("low water"));

    assert_has(bo.post("/v1/sessions", json!({ "agent": "a" })).1, "not among the users");
    assert_eq!([&ada, &bo].map(|user| ids(user, "/v1/agents", "name").contains(&json!("a"))), [true, false]);
    bo.session("f").start_with(json!({ "content": "echo hi", "require": { "command": "echo ran > ran" } })).rest();
    assert_eq!(world.read("ran"), "", "a requirement runs no command on an agent that has no exec");
}

#[test]
fn an_agents_users_hold_for_its_old_sessions_its_model_and_every_way_round() {
    let private = "models.dear = { provider = 'scripted' }\nagents.private = { model = 'dear', users = ['ada'] }\n";
    let world = World::new(private);
    let server = world.serve();
    let bo = server.with_token(&world.token("bo", &[]));
    let name_model =
        |model| bo.session("f").post("/messages", json!({ "content": "echo", "settings": { "model": model } })).0;
    assert_eq!(["mock", "dear"].map(name_model), [202, 422]);
    let set = |by: &Client, key: &str| {
        by.session("f").post("/messages", json!({ "content": "echo", "settings": { "options": { key: 1 } } })).0
    };
    assert_eq!([set(&bo, "temperature"), set(&bo, "models"), set(&server, "models")], [202, 422, 202]);
    assert!(
        !format!("{:?}", (bo.post("/v1/sessions", json!({ "agent": "?" })), bo.get("/v1/plugins"))).contains("private")
    );
    let require = json!({ "content": "Go", "require": { "command": "true" } });
    assert!(bo.session("demo").start_with(require).rest().last()["unmet"].is_array(), "the demo runs no command");

    let old = bo.session("f");
    old.send("form");
    let form = old.asked();
    world.configure("agents.f.users = ['ada']");
    eventually("the change", || (bo.post("/v1/sessions", json!({ "agent": "f" })).0 == 422).then_some(()));
    assert_has(old.post("/messages", json!({ "content": "echo" })).1, "not among the users");
    assert_eq!(old.answer(&form, json!({ "action": "decline" })).0, 422);
    assert_eq!(bo.status("DELETE", &old.path("")), 204);

    for (way_round, refusal) in [
        ("agents.a.subagents = ['private']", "could reach a sub-agent"),
        ("agents.a = { subagents = ['private'], users = ['ada', 'bo'] }", "could reach a sub-agent"),
        ("schedules.s = { agent = 'private', prompt = 'Go', every = '1d', user = 'bo' }", "bo is not among"),
    ] {
        world.configure(&[private, way_round].concat());
        assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, refusal);
    }
    world.configure(&[private, "agents.a = { subagents = ['private'], users = ['ada'] }"].concat());
    world.run(&["run", "--agent", "a", "Hi"]).expect(0);
}

#[test]
fn a_revoked_token_ends_its_open_streams_and_no_others() {
    let world = World::new("");
    let server = world.serve();
    let [first, second] = [(); 2].map(|()| world.token("ada", &[]));
    let session = server.with_token(&first).session("f");
    let other = server.with_token(&second).rejoin(&session.id);
    let (stream, (socket, _), mut kept) = (session.follow(0), session.connect(""), other.follow(0));

    let listed = world.run(&["token", "list"]).expect(0).stdout;
    assert!(![&listed, &world.stored()].iter().any(|text| text.contains(&first[3..])), "only its digest is kept");
    world.run(&["token", "revoke", listed.split(' ').next().unwrap()]).expect(0);
    assert_eq!((stream.count(), socket.count()), (0, 0));
    other.send("echo still here");
    assert_eq!(kept.through("turn.completed").answer(), "still here");

    world.run(&["token", "revoke", "--user", "ada"]).expect(0);
    assert_eq!(kept.count(), 0);
    assert_has(world.run(&["token", "revoke", "nothing"]).expect(2).stderr, "no such token");
    assert_has(world.run(&["token", "create", "--user", "a\nb"]).expect(2).stderr, "a user's name");
}

#[test]
fn the_first_start_makes_a_token_and_no_later_one_shows_it() {
    let world = World::new("");
    let serve = || world.serve_with(&[("TIDEWELL_TOKEN", "")]);
    let first = serve().log();
    let token = first.split_once("#token=").unwrap().1.lines().next().unwrap();
    let second = serve();
    assert_eq!(second.with_token(token).session("a").snapshot()["owner"], "operator");
    assert!(!second.log().contains("tw_") && !world.stored().contains(token));

    let listed = world.run(&["token", "list", "--json"]).expect(0).json();
    let time = |key: &str| listed[key].as_str().unwrap().parse::<tidewell_core::Timestamp>().unwrap();
    assert_eq!(time("expires").duration_since(time("created")).as_secs(), 3600, "a log keeps no lasting token");

    let team = World::new("");
    team.token("ada", &[]);
    assert!(!team.serve_with(&[("TIDEWELL_TOKEN", "")]).log().contains("tw_"));
}

#[test]
fn a_user_past_a_limit_gets_429_and_others_do_not() {
    let world = World::new("limits.user_running_turns = 2");
    let server = world.serve();
    let [ada, bo] = ["ada", "bo"].map(|user| server.with_token(&world.token(user, &[])));
    let parked = ada.session("f");
    parked.send("form");
    let form = parked.asked();
    let [first, second, third] = [(); 3].map(|()| ada.session("f"));
    for running in [&first, &second, &first, &bo.session("f")] {
        running.send("steerable 600000");
    }
    let refused = ada.open("POST", &third.path("/messages"), &[], br#"{"content": "echo no"}"#).unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()), (429, "1"));
    assert_eq!((third.log().0.len(), parked.answer(&form, json!({ "action": "decline" })).0), (0, 429));
    second.cancel();
    second.until("idle");
    assert_eq!(third.turn("echo yes").answer(), "yes");

    world.configure("limits.user_requests_per_second = 1");
    eventually("the rate to be passed", || (ada.status("GET", "/v1/sessions") == 429).then_some(()));
    assert_eq!([bo.status("GET", "/v1/sessions"), server.status("GET", "/v1/sessions")], [200; 2]);
    let (mut socket, _) = bo.session("f").connect("");
    (0..50).for_each(|_| socket.send(json!({ "type": "queue.resume" })));
    assert_eq!(socket.through("error").last()["error"]["code"], "too_many");
}

#[test]
fn an_expired_token_is_refused_and_its_streams_end() {
    let world = World::new("");
    let server = world.serve();
    let lasting = server.with_token(&world.token("ada", &["--expires-in", "90d"]));
    let session = lasting.session("a");
    // A slow machine may not get to use a token in its time, so each try has longer.
    let (brief, stream) = (1..)
        .find_map(|seconds| {
            let brief = server.with_token(&world.token("ada", &["--expires-in", &format!("{seconds}s")]));
            let stream = brief.open("GET", &session.path("/events"), &[("accept", "text/event-stream")], b"").unwrap();
            (stream.status() == 200).then_some((brief, stream))
        })
        .unwrap();
    stream.into_body().read_to_string().unwrap();
    assert_eq!([&brief, &lasting].map(|client| client.status("GET", "/v1/sessions")), [401, 200]);
}
