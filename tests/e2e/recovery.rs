//! Retries, stalls and fallback models.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::*;

const BACKUP: &str = "models.backup = { provider = 'openai', model = 'backup-1', base_url = 'MODEL_URL', price = { input = 1, output = 1 } }";

/// Its model does `fail` this many times, and then answers.
fn failing(config: &str, times: usize, fail: fn(&mut Wire)) -> World {
    let count = AtomicUsize::new(0);
    World::with_model(
        config,
        move |wire| if count.fetch_add(1, Ordering::SeqCst) < times { fail(wire) } else { wire.obey() },
    )
}

#[test]
fn retries_back_off_honour_retry_after_and_use_no_steps() {
    let config = "models.mock.max_retries = 4\ntimeouts.retry_delay = '8ms'\nagents.a.max_steps = 1";
    let world = failing(config, 4, |wire| wire.respond(429, "retry-after-ms: 20\r\n", "Slow down"));
    let events = world.serve().session("a").turn("Hi");
    assert_eq!((events.answer(), json!(events.each("model.retrying", "/retry"))), ("Done.", json!([1, 2, 3, 4])));
    let delays: Vec<_> = events.each("model.retrying", "/delay_ms").iter().map(|ms| ms.as_u64().unwrap()).collect();
    assert!(delays[..2] == [20, 20] && (24..=32).contains(&delays[2]) && (48..=64).contains(&delays[3]), "{delays:?}");
}

#[test]
fn retries_run_out() {
    let world =
        failing("models.mock.max_retries = 2\ntimeouts.retry_delay = '1ms'", 9, |wire| wire.respond(500, "", "Down"));
    world.serve().session("a").turn("Hi").assert_failed("model_unavailable", "Down");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn a_stall_is_retried_and_its_reasoning_voided() {
    let config = "models.mock.max_retries = 20\ntimeouts = { model_stall = '300ms', retry_delay = '1ms' }";
    let world = failing(config, 1, |wire| wire.event(json!({ "choices": [{ "delta": { "reasoning": "Hm" } }] })));
    let events = world.serve().session("a").turn("Hi");
    assert_eq!((events.answer(), &events.each("model.retrying", "/error/code")[0]), ("Done.", &json!("model_stalled")));
    assert_eq!(events.all("text.reset").len(), events.all("reasoning.delta").len());
}

#[test]
fn a_cancel_ends_the_wait_for_a_retry() {
    let world = failing("models.mock.max_retries = 1\ntimeouts.retry_cap = '1h'", 1, |wire| {
        wire.respond(503, "retry-after: 500\r\n", "")
    });
    let server = world.serve();
    let session = server.session("a");
    let mut stream = session.start("Hi");
    stream.through("model.retrying");
    session.cancel();
    assert_eq!((&stream.rest().last()["type"], world.model.requests().len()), (&json!("turn.cancelled"), 1));
}

#[test]
fn a_fallback_serves_the_rest_of_the_turn_and_the_next_turn_tries_the_first_model_again() {
    let config =
        format!("{BACKUP}\nmodels.mock = {{ max_retries = 1, fallback = ['backup'] }}\ntimeouts.retry_delay = '1ms'");
    let world = failing(&config, 2, |wire| wire.respond(529, "", "Overloaded"));
    let server = world.serve();
    let session = server.session("a");
    let fallback = session.turn(r#"[["list_files", {}]]"#).one("model.fallback");
    assert_eq!(
        [&fallback["model"], &fallback["to"], &fallback["error"]["code"]],
        ["mock", "backup", "model_unavailable"]
    );
    session.turn("Again");
    let models: Vec<_> = world.model.requests().iter().map(|request| request["model"].clone()).collect();
    assert_eq!(models, ["mock-1", "mock-1", "backup-1", "backup-1", "mock-1"]);
}

#[test]
fn a_gates_model_call_is_retried_too() {
    let config = format!(
        "{BACKUP}\nagents.a.gates = ['judge']\ntimeouts.retry_delay = '1ms'
         plugins.judge = {{ settings.rubric = 'Be kind.', grant.models = ['backup'] }}"
    );
    let count = AtomicUsize::new(0);
    let world = World::with_model(&config, move |wire| match count.fetch_add(1, Ordering::SeqCst) {
        0 => wire.say("Hello."),
        1 => wire.respond(500, "", "Down"),
        _ => wire.say(r#"{"pass": true, "reason": "Kind."}"#),
    });
    let events = world.serve().session("a").turn("Hi");
    assert_eq!((events.answer(), &events.one("model.retrying")["model"]), ("Hello.", &json!("backup")));
}
