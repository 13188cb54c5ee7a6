//! One turn that does much.

use serde_json::{Value, json};
use tidewell_testkit::{Reply, Scenario};

use super::editor::Editor;
use super::{Times, prose, turn_by_socket};
use crate::support::*;

/// Each step's request holds all the steps before it, so the bytes sent to the model grow with the square of their number.
pub(super) fn in_a_row(count: usize, times: &mut Times) {
    let arguments = json!({ "path": "notes.md" });
    let read = json!([["read_file", arguments]]);
    let world = World::with_model("agents.a.max_steps = 1000", move |wire| match wire.step() < count {
        true => wire.call(read.clone()),
        false => wire.say("Done."),
    });
    world.write("notes.md", prose(100));
    let server = world.serve();

    times.median("HTTP", || server.session("a").turn("Go"));
    times.median_of("the server's CPU for that", || {
        let before = server.cpu_time();
        server.session("a").turn("Go");
        server.cpu_time().saturating_sub(before)
    });
    times.median_of("WebSocket", || turn_by_socket(&server.session("a"), "Go"));
    times.command("run", &world, &["run", "--agent", "a", "Go"]);
    let mut editor = Editor::start(&world);
    times.median("ACP", || {
        let session = editor.create();
        editor.prompt(&session, "Go");
    });

    let scenario = |steps| {
        let start = Scenario::new("Go").file("notes.md", &prose(100));
        (0..steps)
            .fold(start, |it, _| it.reply(Reply::call("read_file", arguments.clone())))
            .reply(Reply::text("Done."))
    };
    let agent = plugin("agent");
    times.median("testkit: a scenario", || agent.play(&scenario(count - 1)));
    times.once("testkit: conformance, on a tenth of them", || agent.assert_conforms(&scenario(count / 10)));
}

pub(super) fn at_once(count: usize, times: &mut Times) {
    let config = "agents.a = { approval.write_file = 'ask', subagents = ['b'] }\nagents.b.model = 'mock'";
    let world = World::with_model(config, |wire| wire.obey());
    world.write("notes.md", prose(1000));
    let server = world.serve();
    let calls = |count, call: &dyn Fn(usize) -> Value| Value::from_iter((0..count).map(call)).to_string();
    let reads = calls(count, &|_| json!(["read_file", { "path": "notes.md" }]));
    let writes =
        calls(count, &|number| json!(["write_file", { "path": format!("{number}.md"), "content": prose(300) }]));

    times.median("HTTP: reads", || server.session("a").turn(&reads));
    times.median("HTTP: writes, each approved", || {
        let session = server.session("a");
        let asked = session.start(&writes).filter(|event| event["type"] == "elicitation.requested");
        asked.for_each(|event| session.accept(&event["elicitation"]));
    });
    times.command("run: writes, allowed", &world, &["run", "--agent", "a", "--allow", "write_file", &writes]);
    let mut editor = Editor::start(&world);
    times.median("ACP: writes, each approved", || {
        let session = editor.create();
        editor.prompt(&session, &writes);
    });
    let tasks = calls(count / 10, &|number| json!(["delegate", { "agent": "b", "task": format!("Part {number}") }]));
    times.command("run: sub-agents, for a tenth of them", &world, &["run", "--agent", "a", &tasks]);
}
