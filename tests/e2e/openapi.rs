//! The OpenAPI document, and the console's files and routes.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_checked_in_document_is_the_one_that_is_served() {
    let world = World::new("");
    let (status, served) = world.serve().try_request("GET", "/openapi.json", &[("authorization", "")], b"").unwrap();
    let path = repository().join("docs/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let checked_in: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(status == 200 && served == checked_in, "it is out of date. Run this test with UPDATE_OPENAPI=1.");
    for reference in served.to_string().split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(served.pointer(reference).is_some(), "{reference} leads nowhere");
    }
}

#[test]
fn the_console_needs_no_token_and_serves_only_its_own_files() {
    let world = World::new("");
    let server = world.serve();
    let get = |path| server.open("GET", path, &[("authorization", "")], b"").unwrap();
    for (path, media_type) in [("/", "text/html"), ("/console/main.js", "text/javascript")] {
        let headers = get(path).headers().clone();
        assert_has(headers["content-type"].to_str().unwrap(), media_type);
        assert_has(headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    }
    for path in ["/console/../Cargo.toml", "/console/%2e%2e/src/lib.rs", "/console/../v1/sessions", "/console/pages"] {
        assert_eq!(get(path).status(), 404, "{path}");
    }
    assert!(!server.log().contains(TOKEN), "a log does not get the token");
}

#[test]
fn markdown_comes_as_steps_with_no_markup_script_or_image() {
    let world = World::new("");
    let text = "*a* <b>b</b> [c](javascript:d) ![e](https://example.com/f.png)";
    let deep = ">".repeat(100_000);
    let (_, parsed) = world.serve().post("/v1/markdown", json!({ "texts": [text, deep] }));
    let image = json!({ "tag": "a", "detail": "https://example.com/f.png" });
    let steps = json!([
        { "tag": "p" }, { "tag": "em" }, "a", null, " ", "<b>", "b", "</b>", " ",
        { "tag": "span" }, "c", null, " ", image, "Image: ", "e", null, null
    ]);
    assert_eq!(parsed["data"][0], steps);
    assert_eq!(parsed["data"][1].as_array().unwrap().len(), 200_000);
}

#[test]
fn a_list_can_leave_out_sub_agents_and_an_untitled_session_is_named_by_its_first_message() {
    let world = World::with_model("agents.a.subagents = ['f']", |wire| wire.obey());
    let server = world.serve();
    let parent = server.session("a");
    parent.turn(&format!("\n {}\nSecond line", "é".repeat(70)));
    parent.turn(r#"[["delegate", {"agent": "f", "task": "echo hello"}]]"#);
    assert_eq!(server.get("/v1/sessions")["data"].as_array().unwrap().len(), 2);
    let roots = server.get("/v1/sessions?roots=true")["data"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(roots.iter().map(|root| &root["title"])), [&json!("é".repeat(60) + "…")]);
}

#[test]
fn a_turn_lists_each_model_call_once_although_it_was_replayed() {
    let world = World::with_model("agents.a.approval.list_files = 'ask'", |wire| wire.obey());
    let server = world.serve();
    let session = server.session("a");
    session.send(r#"[["list_files", {}]]"#);
    session.accept(&session.asked());
    let end = session.settled().one("turn.completed");
    let calls = server.get(&session.path(&format!("/turns/{}/model-calls", end["turn"].as_str().unwrap())));
    let outputs: Vec<_> = calls["data"].as_array().unwrap().iter().map(|it| &it["usage"]["output_tokens"]).collect();
    assert_eq!((outputs, &end["usage"]["output_tokens"]), (vec![&json!(20); 2], &json!(40)));
    assert_eq!(server.try_request("GET", &session.path("/turns/turn_x_2/model-calls"), &[], b"").unwrap().0, 404);
}
