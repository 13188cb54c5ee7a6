//! One large message or call.

use serde_json::json;
use tidewell_testkit::{Reply, Scenario};

use super::editor::Editor;
use super::{Times, prose, turn_by_socket};
use crate::support::*;

fn through_each_interface(world: &World, server: &Server, prompt: &str, times: &mut Times) {
    times.median("HTTP", || server.session("a").turn(prompt).answer().len());
    times.median_of("WebSocket", || turn_by_socket(&server.session("a"), prompt));
    times.command("run", world, &["run", "--agent", "a", prompt]);
    let mut editor = Editor::start(world);
    times.median("ACP", || {
        let session = editor.create();
        editor.prompt(&session, prompt);
    });
}

/// It passes the default gate.
pub(super) fn reply(kilobytes: usize, times: &mut Times) {
    let text = prose(kilobytes * 1000);
    let scenario = Scenario::new("Go").reply(Reply::text(&text));
    let world = World::with_model("", move |wire| {
        wire.text(text.split_inclusive('\n'));
        wire.finish();
    });
    through_each_interface(&world, &world.serve(), "Go", times);
    let agent = plugin("agent");
    times.median("testkit", || agent.play(&scenario));
}

/// The four interfaces time a turn that writes a file of this size, and then has a command print it.
pub(super) fn tools(kilobytes: usize, times: &mut Times) {
    let text = prose(kilobytes * 1000);
    let calls =
        json!([["write_file", { "path": "large.md", "content": text }], ["exec", { "command": "cat large.md" }]]);
    let world =
        World::with_model("agents.a.approval.exec = 'allow'", move |wire| match (&*wire.prompt(), wire.step()) {
            ("Write", 0) => wire.call(calls.clone()),
            _ => wire.obey(),
        });
    let server = world.serve();
    through_each_interface(&world, &server, "Write", times);

    times.median("HTTP: a message of this size", || server.session("a").turn(&text).answer().len());
    times.median("HTTP: a client's tool returns it", || {
        let session = server.session_from(json!({ "agent": "a", "tools": [{ "name": "fetch" }] }));
        let mut stream = session.start(r#"[["fetch", {}]]"#);
        let asked = stream.through("elicitation.requested").last()["elicitation"].clone();
        session.answer(&asked, json!({ "action": "accept", "content": text }));
        stream.rest().answer().len()
    });
    let scenario = Scenario::new("Go").reply(Reply::call("exec", json!({ "command": "cat" }))).exec("cat", 0, &text);
    let (agent, scenario) = (plugin("agent"), scenario.reply(Reply::text("Done.")));
    times.median("testkit: a command prints it", || agent.play(&scenario));
}
