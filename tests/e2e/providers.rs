//! The three network providers, each against the same faults in its own wire format.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

const PROVIDERS: [&str; 3] = ["openai", "anthropic", "openai-responses"];

/// A model that sends the events which the test has queued, a list for each request.
struct Stage {
    world: World,
    replies: Arc<Mutex<Vec<Vec<Value>>>>,
}

impl Stage {
    fn new(provider: &str, config: &str) -> Self {
        let replies = Arc::new(Mutex::new(Vec::<Vec<Value>>::new()));
        let queued = replies.clone();
        let world = World::with_model(&format!("models.mock.provider = '{provider}'\n{config}"), move |wire| {
            let events = queued.lock().unwrap().remove(0);
            let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
            wire.respond(200, "content-type: text/event-stream\r\n", &body);
        });
        Self { world, replies }
    }

    fn turn(&self, session: &Session, replies: &[Vec<Value>]) -> Events {
        *self.replies.lock().unwrap() = replies.into();
        session.turn("Go")
    }

    fn last_request(&self) -> Value {
        self.world.model.requests().pop().unwrap()
    }
}

fn chat(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn block(index: u32, start: Value, deltas: &[Value]) -> Vec<Value> {
    let deltas = deltas.iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }));
    let start = json!({ "type": "content_block_start", "index": index, "content_block": start });
    [start].into_iter().chain(deltas).chain([json!({ "type": "content_block_stop", "index": index })]).collect()
}

fn item(stage: &str, item: Value) -> Value {
    json!({ "type": format!("response.output_item.{stage}"), "output_index": 0, "item": item })
}

fn text(provider: &str, text: &str) -> Vec<Value> {
    match provider {
        "openai" => vec![
            json!({ "choices": [] }),
            json!({ "choices": [{}] }),
            chat(json!({ "content": null })),
            chat(json!({ "content": text })),
        ],
        "anthropic" => {
            [vec![json!({ "type": "ping" })], block(0, json!({ "type": "text" }), &[json!({ "text": text })])].concat()
        }
        _ => {
            vec![json!({ "type": "response.novelty" }), json!({ "type": "response.output_text.delta", "delta": text })]
        }
    }
}

/// Every call has the index 0, and its arguments come in two pieces with no index at all.
fn call(provider: &str, id: &str, name: &str, arguments: &str) -> Vec<Value> {
    let (first, rest) = arguments.split_at(arguments.len() / 2);
    let pieces = |piece: &dyn Fn(&str) -> Value| vec![piece(first), piece(rest)];
    let (start, pieces) = match provider {
        "openai" => (
            chat(json!({ "tool_calls": [{ "index": 0, "id": id, "function": { "name": name } }] })),
            pieces(&|piece| chat(json!({ "tool_calls": [{ "function": { "arguments": piece } }] }))),
        ),
        "anthropic" => (
            block(0, json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), &[]).remove(0),
            pieces(&|piece| json!({ "type": "content_block_delta", "delta": { "partial_json": piece } })),
        ),
        _ => (
            item("added", json!({ "type": "function_call", "call_id": id, "name": name })),
            pieces(&|piece| json!({ "type": "response.function_call_arguments.delta", "delta": piece })),
        ),
    };
    [vec![start], pieces].concat()
}

/// It says `stop` whatever came before, says so twice, and gives the usage last.
fn ending(provider: &str) -> Vec<Value> {
    match provider {
        "openai" => {
            let (stop, details) = (
                json!({ "choices": [{ "finish_reason": "stop" }] }),
                json!({ "cached_tokens": 30, "cache_write_tokens": 20 }),
            );
            let usage = json!({ "prompt_tokens": 60, "completion_tokens": 2, "total_tokens": 65, "prompt_tokens_details": details });
            vec![stop.clone(), stop, json!({ "usage": usage })]
        }
        "anthropic" => {
            let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20 });
            let stop =
                |usage| json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": usage });
            vec![stop(usage), stop(json!({ "output_tokens": 5 })), json!({ "type": "message_stop" })]
        }
        _ => {
            let details = json!({ "cached_tokens": 30, "cache_write_tokens": 20 });
            let usage = json!({ "input_tokens": 60, "output_tokens": 5, "input_tokens_details": details });
            vec![json!({ "type": "response.completed", "response": { "usage": usage } }); 2]
        }
    }
}

fn says(provider: &str, words: &str) -> Vec<Value> {
    [text(provider, words), ending(provider)].concat()
}

/// Reasoning, and the parts of it that must come back.
fn reasoning(provider: &str) -> (Vec<Value>, [&'static str; 3]) {
    let events = match provider {
        "openai" => {
            let detail = |text, signature| json!([{ "type": "reasoning.text", "text": text, "signature": signature }]);
            vec![
                chat(json!({ "reasoning": "Look ", "reasoning_details": detail("Look ", "") })),
                chat(json!({ "reasoning": "first.", "reasoning_details": detail("first.", "seal-1") })),
                chat(json!({ "reasoning_details": [{ "type": "reasoning.encrypted", "data": "seal-2" }] })),
            ]
        }
        "anthropic" => {
            let deltas =
                [json!({ "thinking": "Look first." }), json!({ "signature": "seal" }), json!({ "signature": "-1" })];
            let hidden = json!({ "type": "redacted_thinking", "data": "seal-2" });
            [block(0, json!({ "type": "thinking", "thinking": "", "signature": "" }), &deltas), block(1, hidden, &[])]
                .concat()
        }
        _ => {
            let summary = json!([{ "type": "summary_text", "text": "Look first." }]);
            vec![
                json!({ "type": "response.reasoning_summary_text.delta", "delta": "Look first." }),
                item(
                    "done",
                    json!({ "type": "reasoning", "id": "a", "summary": summary, "encrypted_content": "seal-1" }),
                ),
                item("done", json!({ "type": "reasoning", "id": "b", "summary": [], "encrypted_content": "seal-2" })),
            ]
        }
    };
    (events, ["\"Look first.\"", "\"seal-1\"", "\"seal-2\""])
}

#[test]
fn sparse_events_are_tolerated_and_all_usage_is_counted() {
    for provider in PROVIDERS {
        let stage = Stage::new(provider, "models.mock.price = { input = 1000, output = 2000 }");
        let events = stage.turn(&stage.world.serve().session("a"), &[says(provider, "Olá \"😀\"")]);
        let usage = json!({
            "input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "context_tokens": 65,
            "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20, "cost_usd": 0.048,
        });
        assert_eq!((events.answer(), &events.last()["usage"]), ("Olá \"😀\"", &usage), "{provider}");
    }
}

#[test]
fn calls_are_told_apart_whatever_their_indexes_and_ids_and_bad_arguments_run_nothing() {
    for provider in PROVIDERS {
        let stage = Stage::new(provider, "");
        stage.world.write("a.txt", "A");
        let calls = [
            call(provider, "same", "read_file", r#"{"path":"a.txt"}"#),
            call(provider, "same", "read_file", r#"{"path":"b.txt"}"#),
            call(provider, "", "list_files", ""),
            call(provider, "fn.write:3", "write_file", r#"{"path":"c.txt","content":"#),
            ending(provider),
        ];
        let events = stage.turn(&stage.world.serve().session("a"), &[calls.concat(), says(provider, "Done.")]);
        assert_eq!(events.each("tool.completed", "/status"), ["ok", "error", "ok", "error"], "{provider}: {events}");
        assert_eq!(events.each("tool.completed", "/output")[2], "a.txt\n");
        let request = stage.last_request().to_string();
        for id in events.each("tool.completed", "/call") {
            let id = if provider == "anthropic" {
                id.to_string().replace('.', "-2e").replace(':', "-3a")
            } else {
                id.to_string()
            };
            assert_eq!(request.matches(&id).count(), 2, "{provider}: {request}");
        }
        assert!(!request.contains("c.txt"), "{provider}: {request}");
        stage.world.audit();
    }
}

#[test]
fn chat_calls_may_interleave_and_repeat_their_names() {
    let piece = |index: u32, arguments: &str| {
        chat(
            json!({ "tool_calls": [{ "index": index, "id": "c", "function": { "name": "search", "arguments": arguments } }] }),
        )
    };
    let pieces = vec![
        piece(0, r#"{"pattern":"#),
        piece(1, r#"{"pattern":"{}"#),
        piece(1, r#"{}"}"#),
        piece(0, r#""a"}"#),
        piece(0, ""),
    ];
    let stage = Stage::new("openai", "");
    let events =
        stage.turn(&stage.world.serve().session("a"), &[[pieces, ending("openai")].concat(), says("openai", "Done.")]);
    assert_eq!(events.each("tool.started", "/arguments/pattern"), ["a", "{}{}"]);
}

#[test]
fn reasoning_goes_back_in_order_to_its_own_model_and_to_no_other() {
    for provider in PROVIDERS {
        let stage = Stage::new(provider, "");
        let (thought, parts) = reasoning(provider);
        let first = [thought, call(provider, "c", "list_files", "{}"), ending(provider)].concat();
        let server = stage.world.serve();
        let session = server.session("a");
        let events = stage.turn(&session, &[first, says(provider, "Done.")]);
        assert_eq!(events.each("reasoning.delta", "/text"), ["Look first."], "{provider}");

        drop(server);
        stage.turn(&stage.world.serve().rejoin(&session.id), &[says(provider, "Again.")]);
        let request = stage.last_request().to_string();
        let places =
            parts.map(|part| request.find(part).unwrap_or_else(|| panic!("{provider} lost {part}: {request}")));
        assert!(places[1] < places[2], "{provider}: {request}");

        stage.world.configure(&format!("models.mock = {{ provider = '{provider}', model = 'another' }}"));
        stage.turn(&stage.world.serve().rejoin(&session.id), &[says(provider, "Other.")]);
        assert!(parts.iter().all(|part| !stage.last_request().to_string().contains(part)), "{provider}");
    }
}

#[test]
fn anthropic_leaves_out_reasoning_once_the_conversation_before_it_has_changed() {
    let stage = Stage::new("anthropic", "");
    let server = stage.world.serve();
    let session = server.session("a");
    stage.turn(&session, &[[reasoning("anthropic").0, says("anthropic", "One.")].concat()]);
    stage.world.write("AGENTS.md", "Be brief.");
    stage.turn(&session, &[says("anthropic", "Two.")]);
    assert_eq!(stage.last_request()["messages"][1]["content"], json!([{ "type": "text", "text": "One." }]));
}

#[test]
fn geminis_signature_goes_back_with_its_call_although_a_gate_changed_the_text() {
    let stage = Stage::new("openai", "");
    let extra = json!({ "google": { "thought_signature": "seal" } });
    let whole = |extra: &Value| json!({ "id": "", "function": { "name": "list_files", "arguments": {} }, "extra_content": extra });
    let calls = chat(json!({ "content": "I wrote `none.md`.", "tool_calls": [whole(&extra), whole(&Value::Null)] }));
    stage.turn(&stage.world.serve().session("a"), &[[vec![calls], ending("openai")].concat(), says("openai", "Done.")]);
    let sent = &stage.last_request()["messages"][1];
    assert_has(&sent["content"], "Not verified");
    assert_eq!(
        [&sent["tool_calls"][0]["extra_content"], &sent["tool_calls"][1]["extra_content"]],
        [&extra, &Value::Null]
    );
    assert_eq!(sent["tool_calls"][1]["function"]["arguments"], "{}");
}

#[test]
fn an_error_inside_a_stream_or_an_early_end_is_retried_with_the_text_voided() {
    for provider in PROVIDERS {
        let stage =
            Stage::new(provider, "models.mock.max_retries = 2\ntimeouts.retry_delay = '1ms'\nagents.a.gates = []");
        let error = match provider {
            "openai-responses" => {
                json!({ "type": "response.failed", "response": { "error": { "code": "server_error", "message": "Busy" } } })
            }
            _ => json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Busy" } }),
        };
        let replies =
            [[text(provider, "Void"), vec![error]].concat(), text(provider, "Void"), says(provider, "Whole.")];
        let events = stage.turn(&stage.world.serve().session("a"), &replies);
        let flow = events.0.iter().filter_map(|event| event["type"].as_str()).filter(|kind| !kind.contains("ed"));
        assert_eq!(
            flow.collect::<Vec<_>>().join(" "),
            "text.delta text.reset model.retrying ".repeat(2) + "text.delta"
        );
        assert_has(&events.each("model.retrying", "/error/message")[0], "Busy");
        assert_eq!(events.answer(), "Whole.");
        assert!(!stage.last_request().to_string().contains("Void"));
    }
}

#[test]
fn a_refusal_over_http_names_its_cause_and_never_the_key() {
    let elsewhere = Model::start(|wire| wire.say("Reached."));
    for (provider, header) in PROVIDERS.into_iter().zip(["authorization", "x-api-key", "authorization"]) {
        let location = format!("location: {}\r\n", elsewhere.url());
        let config = format!("models.mock = {{ provider = '{provider}', max_retries = 3 }}");
        let world = World::with_model(&config, move |wire| match wire.request.to_string() {
            request if request.contains("#quota") => {
                wire.respond(429, "", r#"{"error": {"type": "insufficient_quota"}}"#)
            }
            request if request.contains("#days") => wire.respond(429, "retry-after: 259200\r\n", "Come back later"),
            request if request.contains("#date") => {
                wire.respond(503, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n", "Closed")
            }
            request if request.contains("#moved") => wire.respond(307, &location, ""),
            _ => wire.respond(401, "", &format!("Bad key {}", wire.headers[header])),
        });
        let server = world.serve();
        for (prompt, code, said) in [
            ("#quota", "model_quota_exhausted", "insufficient_quota"),
            ("#days", "model_rate_limited", "259200 s"),
            ("#date", "model_unavailable", "try again in"),
            ("#moved", "model_invalid_response", "redirects are not followed"),
            ("#key", "model_auth", "*****"),
        ] {
            server.session("a").turn(prompt).assert_failed(code, said);
        }
        assert_eq!((world.model.requests().len(), elsewhere.connections()), (5, 0), "{provider}");
        assert!(!world.audit().iter().any(|log| log.to_string().contains(KEY)) && !server.log().contains(KEY));
    }
}

#[test]
fn images_instructions_and_settings_reach_each_wire() {
    let image = json!({ "type": "image", "media_type": "image/png", "data": "AAAA" });
    let cached = json!({ "type": "ephemeral" });
    for (provider, expected) in [
        (
            "anthropic",
            json!({
                "system": [{ "type": "text", "text": "Be brief.", "cache_control": cached }], "max_tokens": 50, "temperature": 0.5,
                "messages": [{ "role": "user", "content": [
                    { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" }, "cache_control": cached },
                ] }],
            }),
        ),
        (
            "openai-responses",
            json!({
                "instructions": "Be brief.", "max_output_tokens": 50, "temperature": 0.5, "store": false,
                "input": [{ "type": "message", "role": "user", "content": [
                    { "type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto" },
                ] }],
            }),
        ),
    ] {
        let stage = Stage::new(
            provider,
            "agents.a.instructions = 'Be brief.'\nmodels.mock.options = { max_tokens = 50, temperature = 0.5 }",
        );
        *stage.replies.lock().unwrap() = vec![says(provider, "A dot.")];
        assert_eq!(
            stage.world.serve().session("a").start_with(json!({ "content": [image] })).rest().answer(),
            "A dot."
        );
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(stage.last_request()[key], *value, "{key}"));
    }
}

#[test]
fn azure_gets_its_version_and_its_own_header() {
    let config =
        "models.mock = { base_url = 'MODEL_URL/deployments/d?api-version=2024-10-21', api_key_header = 'api-key' }";
    let world = World::with_model(config, |wire| {
        wire.say(&format!(
            "{} {} {}",
            wire.path,
            wire.headers["api-key"] == KEY,
            wire.headers.contains_key("authorization")
        ))
    });
    let answer = "/v1/deployments/d/chat/completions?api-version=2024-10-21 true false";
    assert_eq!(world.serve().session("a").turn("Hi").answer(), answer);
}
