//! Usage and cost over a session and its tree, and the limits on cost and time.

use serde_json::json;

use crate::support::*;

/// Each of the mock's replies has 20 tokens of output, and so costs a dollar.
const PRICE: &str = "models.mock.price = { input = 0, output = 50000 }";

fn endless(wire: &mut Wire) {
    wire.call(json!([["list_files", {}]]));
}

#[test]
fn a_budget_is_checked_before_each_call_and_outlasts_turns_and_restarts() {
    let world = World::with_model(&format!("{PRICE}\nagents.a.max_cost_usd = 2.5"), endless);
    let server = world.serve();
    let session = server.session("a");
    let events = session.turn("Go");
    events.assert_failed("budget_exceeded", "$3.0000 of $2.5");
    assert_eq!([&events.last()["usage"]["cost_usd"], &session.snapshot()["usage"]["cost_usd"]], [3.0, 3.0]);

    drop(server);
    world.serve().rejoin(&session.id).turn("More").assert_failed("budget_exceeded", "max_cost_usd");
    assert_eq!(world.model.requests().len(), 3);
    world.configure(&format!("{PRICE}\nagents.a.max_cost_usd = 4"));
    world.serve().rejoin(&session.id).turn("More").assert_failed("budget_exceeded", "$4.0000");
    assert_eq!(world.model.requests().len(), 4);
}

#[test]
fn a_child_spends_from_its_parents_budget() {
    let config =
        format!("{PRICE}\nagents.a = {{ max_cost_usd = 6, subagents = ['helper'] }}\nagents.helper.model = 'mock'");
    let world = World::with_model(&config, |wire| if wire.prompt() == "Loop" { endless(wire) } else { wire.obey() });
    let server = world.serve();
    let session = server.session("a");
    session.send(r#"[["delegate", {"agent": "helper", "task": "Loop"}]]"#);
    eventually("the child to fail", || session.log().to_string().contains("budget_exceeded").then_some(()));
    let snapshot = session.until("idle");
    let child = server.rejoin(snapshot["children"][0]["id"].as_str().unwrap());
    let cost = |usage: &serde_json::Value| usage["cost_usd"].as_f64().unwrap();
    let (own, tree) = (cost(&snapshot["usage"]), cost(&snapshot["tree_usage"]));
    // Parent and child may each have one call under way when the budget runs out.
    assert!((6.0..=7.0).contains(&tree) && tree == own + cost(&child.snapshot()["usage"]), "{snapshot}");
    assert_eq!(world.model.requests().len() as f64, tree);

    assert_eq!(server.try_request("DELETE", &child.path(""), &[], b"").unwrap().0, 204);
    assert_eq!(cost(&session.snapshot()["tree_usage"]), tree);
}

#[test]
fn a_budget_holds_although_the_model_reports_no_usage() {
    let world = World::with_model(&format!("{PRICE}\nagents.a.max_cost_usd = 1"), |wire| {
        let call = json!({ "tool_calls": [{ "id": "c", "function": { "name": "list_files" } }] });
        wire.respond(200, "", &format!("data: {}\n\ndata: [DONE]\n\n", json!({ "choices": [{ "delta": call }] })));
    });
    world.serve().session("a").turn("Go").assert_failed("budget_exceeded", "of $1");
}

#[test]
fn a_gates_call_is_refused_once_the_reply_has_used_up_the_budget() {
    let config = "agents.a = { max_cost_usd = 1, gates = ['judge'] }\nplugins.judge = { settings.rubric = 'Be kind.', grant.models = ['mock'] }";
    let world = World::new(&format!("{PRICE}\n{config}"));
    assert_has(&world.serve().session("a").turn("Hi").one("turn.failed")["error"]["message"], "max_cost_usd");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_budget_needs_a_price_for_every_model_under_it() {
    let world = World::new("");
    let common = format!(
        "{PRICE}\nagents.a.max_cost_usd = 1\nmodels.free = {{ provider = 'openai', model = 'm', base_url = 'MODEL_URL' }}"
    );
    for config in [
        "agents.a.model = 'free'",
        "agents.a.escalate_to = 'free'",
        "models.mock.fallback = ['free']",
        "agents.a.subagents = ['b']\nagents.b = { model = 'mock', subagents = ['a', 'c'] }\nagents.c.model = 'free'",
    ] {
        world.configure(&format!("{common}\n{config}"));
        assert_has(world.run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, "`free`, which has no price");
    }
    world.configure(&common);
    assert_has(world.run(&["run", "--agent", "a", "--model", "free", "Hi"]).expect(1).stderr, "needs a price");
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_turns_time_limit_stops_a_model_or_a_command() {
    let config = "agents.a = { max_turn_time = '400ms', approval.exec = 'allow' }";
    let world = World::with_model(config, |wire| if wire.prompt() == "Stall" { wire.event("{}") } else { wire.obey() });
    let server = world.serve();
    for prompt in ["Stall", r#"[["exec", {"command": "sleep 600"}]]"#] {
        server.session("a").turn(prompt).assert_failed("turn_time_limit", "max_turn_time");
    }
    world.audit();
}
