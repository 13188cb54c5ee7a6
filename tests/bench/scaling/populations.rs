//! Many of one thing.

use serde_json::json;

use super::editor::Editor;
use super::{Times, prose, read_whole};
use crate::support::*;
use crate::{in_parallel, timed};

const APPROVAL: &str = r#"[["exec", {"command": "true"}]]"#;

/// One in ten waits for an approval, and one in ten has had one.
pub(super) fn sessions(count: usize, times: &mut Times) {
    let world = World::with_model("", |wire| wire.obey());
    world.run(&["run", "--agent", "a", "First"]).expect(0);
    let server = world.serve();
    in_parallel(10, count / 10, || {
        (0..8).for_each(|_| drop(server.session("a").turn(&prose(200))));
        let [_, declined] = [(); 2].map(|()| {
            let session = server.session("a");
            session.start(APPROVAL).through("elicitation.requested");
            session
        });
        declined.answer(&declined.asked(), json!({ "action": "decline", "message": "No" }));
    });
    let user = server.with_token(&world.token("newcomer", &[]));

    times.median("HTTP: a new session's turn", || server.session("a").turn("Hello"));
    times.median("HTTP: the same, for a user", || user.session("a").turn("Hello"));
    times.median("HTTP: a page of sessions", || read_whole(&server, "/v1/sessions?roots=true"));
    times.median("HTTP: a user's sessions", || read_whole(&user, "/v1/sessions?roots=true"));
    times.median("HTTP: a page of elicitations", || read_whole(&server, "/v1/elicitations"));
    times.median("HTTP: a page of operations", || read_whole(&server, "/v1/operations"));
    times.median("HTTP: the metrics", || read_whole(&server, "/metrics"));
    times.median("HTTP: making and deleting one", || server.status("DELETE", &server.session("a").path("")));
    times.command("run --continue", &world, &["run", "--continue", "Hello"]);
    times.command("ops list", &world, &["ops", "list"]);
    times.command("session list, all of them", &world, &["session", "list"]);
    let mut editor = Editor::start(&world);
    times.median("ACP: a page of session/list", || editor.ask("session/list", json!({})));
    drop(server);
    times.median("serve, until it listens", || world.serve());
}

pub(super) fn subscribers(count: usize, times: &mut Times) {
    crate::routing::allow_many_sockets();
    let world = World::with_model("", |wire| wire.say(&prose(500)));
    let server = world.serve();

    let session = server.session("a");
    let mut streams: Vec<_> = (0..count).map(|_| session.follow(0)).collect();
    times.median("a turn, until all have it by server-sent events", || {
        session.send("Go");
        streams.iter_mut().for_each(|stream| drop(stream.through("turn.completed")));
    });
    let session = server.session("a");
    let mut sockets: Vec<_> = (0..count).map(|_| session.connect("").0).collect();
    times.median("the same by WebSocket", || {
        session.send("Go");
        sockets.iter_mut().for_each(|socket| drop(socket.through("turn.completed")));
    });
    let _idle: Vec<_> = (0..count).map(|_| server.session("a").follow(0)).collect();
    times.median("a turn, while they follow other sessions", || server.session("a").turn("Go"));
    times.median_of("the server's CPU, while another process has a turn", || {
        let before = server.cpu_time();
        world.run(&["run", "--agent", "a", "Go"]).expect(0);
        std::thread::sleep(std::time::Duration::from_millis(200));
        server.cpu_time().saturating_sub(before)
    });
}

/// Each has an agent of its own, and agent `chain` has a tenth of them.
pub(super) fn plugins(count: usize, times: &mut Times) {
    let world = World::new("");
    let (_, wasm) = tidewell_runtime::Library::bundled().iter().find(|(name, _)| *name == "evidence").unwrap();
    let names: Vec<_> = (0..count).map(|number| format!("g{number:03}")).collect();
    let mut config = format!("agents.chain = {{ model = 'mock', gates = {:?} }}\n", &names[..count / 10]);
    for name in &names {
        // A custom section gives each build its own digest.
        world.write(name, [wasm, &[0, 5, 4][..], name.as_bytes()].concat());
        config += &format!("plugins.{name}.path = 'work space/{name}'\n");
        config += &format!("agents.{name} = {{ model = 'mock', gates = ['{name}'] }}\n");
    }
    world.configure(&config);
    let server = world.serve();

    times.median("serve, until it listens", || world.serve());
    times.median("HTTP: a turn through one", || server.session("g000").turn("Go"));
    times.median("HTTP: a turn through a tenth of them", || server.session("chain").turn("Go"));
    times.median("HTTP: the list of them", || read_whole(&server, "/v1/plugins"));
    times.command("run, through one", &world, &["run", "--agent", "g000", "Go"]);
    times.command("ops list", &world, &["ops", "list"]);
    times.median("ACP: from its start to a new session", || Editor::start(&world).create());
}

pub(super) fn queue(count: usize, times: &mut Times) {
    let world = World::with_model("models.mock.context_window = 4000", |wire| wire.obey());
    let server = world.serve();
    let session = server.session("a");
    let mut stream = session.start(APPROVAL);
    let asked = stream.through("elicitation.requested").last()["elicitation"].clone();

    times.once("HTTP: queueing them all", || (0..count).for_each(|_| drop(session.send(&prose(200)))));
    times.median("HTTP: the snapshot", || read_whole(&server, &session.path("")));
    let mut stream = session.follow(0);
    times.once("HTTP: running them all", || {
        session.answer(&asked, json!({ "action": "decline" }));
        (0..=count).for_each(|_| drop(stream.through("turn.completed")));
    });
}

pub(super) fn scheduled_runs(count: usize, times: &mut Times) {
    let config = "schedules.s = { agent = 'a', prompt = 'Report', every = '1d' }";
    let world = World::with_model(config, |wire| wire.say(&prose(1000)));
    let server = world.serve();
    let run = || {
        let session = server.rejoin(server.post("/v1/schedules/s/run", json!({})).1["session"].as_str().unwrap());
        session.follow(0).through("turn.completed");
        session
    };
    let mut runs = (0..count).map(|_| run()).collect::<Vec<_>>().into_iter();

    times.median("HTTP: one more", run);
    times.median("HTTP: a page of its history", || read_whole(&server, "/v1/schedules/s/history"));
    times.median_of("HTTP: deleting the oldest", || {
        let oldest = runs.next().unwrap();
        timed(|| assert_eq!(server.status("DELETE", &oldest.path("")), 204))
    });
}
