//! Several machines on one PostgreSQL. Each test starts a server of its own, and `.ci/postgres` runs them.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const SHARED: &str = "server.shared_workspaces = true\ntimeouts.lease = '2s'";

#[test]
#[ignore = "needs PostgreSQL"]
fn live_text_steering_and_answers_cross_between_nodes() {
    let (postgres, latches) = (Postgres::start(), [Latch::default(), Latch::default()]);
    let (held, start) = (latches.clone(), "Añejo \0 \"quoted\". ".repeat(900));
    let said = start.clone();
    let world = World::with_model("agents.a.gates = []", move |wire| {
        for (text, latch) in [&*said, "Middle, "].into_iter().zip(&held) {
            wire.text([text]);
            latch.wait();
        }
        wire.say("end.");
    });
    let world = world.on(&postgres);
    let [a, b, c] = ["a", "b", "c"].map(|name| world.node(name));
    let session = a.session("a");
    let mut early = b.rejoin(&session.id).follow(0);
    session.send("Go");
    let read = |stream: &mut dyn Iterator<Item = Value>, expected: &str| {
        let mut text = String::new();
        while text.len() < expected.len() {
            text.extend(stream.next().unwrap()["text"].as_str());
        }
        assert!(text == expected, "{text:?}");
    };
    read(&mut early, &start);
    let (mut late, _) = c.rejoin(&session.id).connect("");
    read(&mut late, &start);
    latches[0].open();
    read(&mut early, "Middle, ");
    read(&mut late, "Middle, ");
    latches[1].open();
    assert_eq!(early.through("turn.completed").answer(), start + "Middle, end.");

    let session = a.session("f");
    let mut stream = b.rejoin(&session.id).start("steerable 600000");
    stream.through("attempt.started");
    c.rejoin(&session.id).steer("across");
    assert_eq!(stream.rest().answer(), "got across");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_session_with_a_local_workspace_stays_on_its_machine_and_one_without_moves() {
    let (postgres, latch) = (Postgres::start(), Latch::default());
    let held = latch.clone();
    let config =
        "timeouts.lease = '1s'\nagents.own.model = 'mock'\nagents.talker = { model = 'mock', tools = [], gates = [] }";
    let world = World::with_model(config, move |wire| {
        if wire.prompt() == "Slowly" {
            wire.text(["Begun. "]);
            held.wait();
        }
        wire.obey();
    });
    let world = world.on(&postgres);
    let (a, b) = (world.node("a"), world.node("b"));
    let made = ["own", "own", "talker"].map(|agent| a.session(agent));
    let [local, stopped, free] = made.each_ref().map(|session| b.rejoin(&session.id));
    local.turn(r#"[["write_file", {"path": "here", "content": "a"}]]"#);
    let workspace = world.path("a/workspaces").join(&local.id);
    assert!(workspace.join("here").exists() && !world.path("b/workspaces").exists());
    assert_has(local.post("/fork", json!({})).1, "on another machine");

    let mut stream = free.follow(0);
    made.iter().for_each(|session| drop(session.send("Slowly")));
    stream.through("text.delta");
    drop(a);
    stream.through("text.reset");
    latch.open();
    assert_eq!(stream.through("turn.completed").answer(), "Begun. Done.");
    eventually("both to wait", || b.get("/v1/operations?status=prepared")["data"].get(1).cloned());
    stopped.cancel();
    assert_eq!(
        (&stopped.settled().last()["type"], &local.snapshot()["status"]),
        (&json!("turn.cancelled"), &json!("running"))
    );

    let _a = world.node("a");
    assert_eq!(local.settled().answer(), "Begun. Done.");
    assert_eq!(b.status("DELETE", &local.path("")), 204);
    eventually("its own machine to remove the workspace", || (!workspace.exists()).then_some(()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_plugin_that_is_installed_on_one_machine_is_on_all() {
    let postgres = Postgres::start();
    let world = World::new("").on(&postgres);
    let running = world.node("running");
    world.run(&["plugin", "install", &tidewell_fixtures::path("fixture-harness"), "--name", "mine"]).expect(0);
    world.configure("agents.new = { model = 'mock', harness = 'mine' }");
    eventually("the agent", || running.get("/v1/agents").to_string().contains("new").then_some(()));
    for node in [running, world.node("later")] {
        assert_eq!(node.session("new").turn("echo here").answer(), "here");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_verified_as_the_url_says() {
    let postgres = Postgres::start();
    let world = World::new("").on(&postgres);
    let root = format!("sslrootcert={}", postgres.authority().display());
    let url =
        |host: &str, query: &str| format!("{}&{query}", world.schema.as_ref().unwrap().url.replace("127.0.0.1", host));
    for (host, query, code) in [
        ("localhost", "sslmode=verify-full".into(), 1),
        ("127.0.0.1", format!("sslmode=verify-full&{root}"), 1),
        ("127.0.0.1", "sslmode=require".into(), 0),
    ] {
        let said = world.run(&["session", "list", "--database-url", &url(host, &query)]).expect(code).stderr;
        assert!(code == 0 || said.contains("sslrootcert"), "{said}");
    }
    let server =
        world.serve_with(&[("TIDEWELL_DATABASE_URL", &url("localhost", &format!("sslmode=verify-full&{root}")))]);
    assert_eq!(server.session("a").turn("Hi").answer(), "Hello.");
    let sql = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'tidewell %'";
    assert_eq!(world.sql(sql), ["t"]);
}

/// Passes connections on, but hangs up in place of every third reply that says a writer's commit has happened.
fn forgetful_proxy(port: u16, cuts: Arc<AtomicUsize>) -> u16 {
    let (listener, commits) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let own = listener.local_addr().unwrap().port();
    let pass = |mut from: TcpStream, mut to: TcpStream, mut goes_on: Box<dyn FnMut(&str) -> bool + Send>| {
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            to.set_nodelay(true).unwrap();
            while let Ok(count @ 1..) = from.read(&mut buffer)
                && goes_on(&String::from_utf8_lossy(&buffer[..count]))
                && to.write_all(&buffer[..count]).is_ok()
            {}
            let _ = [from, to].map(|socket| socket.shutdown(Shutdown::Both));
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, is_writer) =
                (TcpStream::connect(("127.0.0.1", port)).unwrap(), Arc::new(AtomicBool::new(false)));
            let (seen, commits, cuts) = (is_writer.clone(), commits.clone(), cuts.clone());
            let note = move |sent: &str| (seen.fetch_or(sent.contains("INSERT INTO commits"), SeqCst), true).1;
            let spare = move |reply: &str| {
                let is_cut =
                    is_writer.load(SeqCst) && reply.contains("COMMIT\0") && commits.fetch_add(1, SeqCst) % 3 == 2;
                (cuts.fetch_add(is_cut.into(), SeqCst), !is_cut).1
            };
            pass(client.try_clone().unwrap(), server.try_clone().unwrap(), Box::new(note));
            pass(server, client, Box::new(spare));
        }
    });
    own
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_reply_is_lost_counts_exactly_once() {
    let (postgres, cuts) = (Postgres::start(), Arc::new(AtomicUsize::new(0)));
    let world = World::with_model("agents.a.approval.exec = 'allow'", |wire| wire.obey()).on(&postgres);
    let port = forgetful_proxy(postgres.port, cuts.clone());
    let url =
        world.schema.as_ref().unwrap().url.replace(&postgres.port.to_string(), &port.to_string()) + "&sslmode=disable";
    let server = world.serve_with(&[("TIDEWELL_DATABASE_URL", &url)]);
    let session = server.session("a");
    for _ in 0..6 {
        assert_eq!(
            session.turn(r#"[["exec", {"command": "echo ran >> effects"}]]"#).one("tool.completed")["status"],
            "ok"
        );
    }
    assert_eq!((world.read("effects"), world.audit()[0].all("turn.completed").len()), ("ran\n".repeat(6), 6));
    assert!(cuts.load(SeqCst) >= 6);
}

/// Clients behind a balancer: each request goes to the next node that is listed, and is repeated until one takes it.
struct Balancer {
    nodes: RwLock<Vec<Client>>,
    requests: AtomicUsize,
    rounds: AtomicUsize,
    stop: AtomicBool,
}

impl Balancer {
    fn request(&self, method: &str, path: &str, body: Value) -> Value {
        eventually("a node to answer", || {
            let node = {
                let nodes = self.nodes.read().unwrap();
                nodes[self.requests.fetch_add(1, SeqCst) % nodes.len()].clone()
            };
            let (status, reply) =
                node.try_request(method, path, &[], body.to_string().as_bytes()).filter(|it| it.0 != 503)?;
            assert!(status < 300, "{path}: {reply}");
            Some(reply)
        })
    }

    /// Returns the messages that were acknowledged.
    fn converse(&self, session: &Session) -> Vec<String> {
        let mut sent = Vec::new();
        for round in (0..5000).take_while(|_| !self.stop.load(SeqCst)) {
            let id = format!("{}-{round}", session.id);
            self.request("POST", &session.path("/messages"), json!({ "id": id, "content": id }));
            sent.push(id);
            let at_rest =
                || Some(self.request("GET", &session.path(""), json!({}))).filter(|it| it["status"] != "running");
            while let Some(id) = eventually("the turn", at_rest)["elicitations"][0]["id"].as_str() {
                self.request("POST", &session.path(&format!("/elicitations/{id}")), json!({ "action": "accept" }));
            }
            self.rounds.fetch_add(1, SeqCst);
        }
        sent
    }

    fn work_a_while(&self) {
        let wanted = self.rounds.load(SeqCst) + 24;
        eventually("more turns", || (self.rounds.load(SeqCst) >= wanted).then_some(()));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_nodes_under_load_survive_a_kill_a_freeze_and_restarts_of_the_database() {
    let postgres = Postgres::start();
    let world = World::with_model(SHARED, |wire| match (wire.prompt(), wire.step()) {
        (id, 0) => wire.call(json!([["exec", { "command": format!("echo {id} >> effects") }]])),
        _ => wire.say("That is all for now."),
    });
    let world = world.on(&postgres);
    let [a, b, c] = ["a", "b", "c"].map(|name| world.node(name));
    let sessions = [(); 12].map(|()| a.session("a"));
    let mut followed = c.rejoin(&sessions[0].id).follow(0);
    let (requests, rounds, stop) = Default::default();
    let balancer = Balancer { nodes: RwLock::new(vec![a.clone(), b.clone(), c.clone()]), requests, rounds, stop };
    let members =
        |count: usize| eventually("the members", || (world.sql("SELECT id FROM workers").len() == count).then_some(()));

    let sent = std::thread::scope(|scope| {
        let clients = sessions.each_ref().map(|session| scope.spawn(|| balancer.converse(session)));
        balancer.work_a_while();
        drop(a);
        members(2);
        balancer.work_a_while();

        b.signal(Signal::STOP);
        *balancer.nodes.write().unwrap() = vec![c.clone()];
        members(1);
        eventually("its turns to be taken", || {
            world.sql("SELECT id FROM operations WHERE worker NOT IN (SELECT id FROM workers)").is_empty().then_some(())
        });
        b.signal(Signal::CONT);
        balancer.nodes.write().unwrap().push(b.clone());
        balancer.work_a_while();

        for how in ["stop", "crash"] {
            postgres.control(how);
            eventually("a node to say so", || (c.status("GET", "/readyz") == 503).then_some(()));
            postgres.control("start");
            balancer.work_a_while();
        }
        balancer.stop.store(true, SeqCst);
        clients.map(|client| client.join().unwrap())
    });

    let (effects, mut runs) = (world.read("effects"), HashMap::new());
    effects.lines().for_each(|line| *runs.entry(line).or_insert(0) += 1);
    let logs = world.audit();
    for (log, sent) in logs.iter().zip(&sent) {
        assert_eq!(log.each("message.accepted", "/message/id"), sent[..]);
        assert_eq!(log.all("turn.completed").len(), sent.len());
        for (id, status) in sent.iter().zip(log.each("tool.completed", "/status")) {
            let times = runs.get(&**id).copied().unwrap_or(0);
            assert!(
                matches!((status.as_str().unwrap(), times), ("ok", 1) | ("outcome_unknown", 0 | 1)),
                "{id} is {status}, and ran {times} times"
            );
        }
    }
    let streamed = followed.by_ref().filter_map(|event| event["seq"].as_u64()).take(logs[0].0.len());
    assert!(streamed.eq(1..=logs[0].0.len() as u64), "one stream had every event, through it all");
}
