//! More work than a server can do.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Barrier;

use serde_json::json;

use crate::support::*;

#[test]
fn at_ten_times_its_limit_a_server_refuses_the_rest_at_once_and_finishes_all_that_it_took() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("limits.running_turns = 20", move |wire| (held.wait(), wire.say("Done.")).1);
    let server = world.serve();
    let sessions: Vec<_> = (0..200).map(|_| server.session("a")).collect();
    let send = |session: &Session| {
        let reply = session.client.open("POST", &session.path("/messages"), &[], br#"{"content": "Go"}"#).unwrap();
        assert!(reply.status() == 202 || (reply.status() == 503 && reply.headers().contains_key("retry-after")));
        reply.status() == 202
    };
    // Every reply comes while the model is still held, so no refusal waited for room.
    let accepted: Vec<bool> = std::thread::scope(|scope| {
        let clients: Vec<_> =
            sessions.chunks(25).map(|some| scope.spawn(|| some.iter().map(send).collect::<Vec<_>>())).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert_eq!(accepted.iter().filter(|it| **it).count(), 20);
    assert_eq!([server.status("GET", "/readyz"), server.status("GET", "/healthz")], [503, 200]);

    latch.open();
    for (session, is_accepted) in sessions.iter().zip(accepted) {
        assert_eq!(session.settled().all("turn.completed").len(), usize::from(is_accepted));
    }
    eventually("room", || (server.status("GET", "/readyz") == 200).then_some(()));
    world.audit();
}

#[test]
fn a_crowd_as_large_as_the_limit_is_all_let_in_and_can_still_be_steered() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("limits.running_turns = 64", move |wire| (held.wait(), wire.say("Done.")).1);
    let (server, together) = (world.serve(), Barrier::new(64));
    let crowd: Vec<_> = (0..64).map(|_| server.session("a")).collect();
    std::thread::scope(|scope| {
        crowd.iter().for_each(|session| _ = scope.spawn(|| (together.wait(), session.send("Go"))));
    });
    let send = |session: &Session, body| server.post(&session.path("/messages"), body).0;
    assert_eq!(send(&server.session("a"), json!({ "content": "Go" })), 503);
    assert_eq!(send(&crowd[0], json!({ "content": "Be brief", "mode": "steer" })), 202);
    latch.open();
    crowd.iter().for_each(|session| assert_eq!(session.settled().answer(), "Done."));
}

#[test]
fn plugins_beyond_the_instance_pool_work_and_keep_their_limits() {
    let latch = Latch::default();
    let held = latch.clone();
    let world = World::with_model("timeouts.plugin_compute = '2s'", move |wire| {
        if wire.prompt() == "Wait" {
            held.wait();
        }
        wire.say("Done. All tests pass.");
    });
    let server = world.serve();
    let crowd: Vec<_> = (0..80).map(|_| server.session("a")).collect();
    crowd.iter().for_each(|session| drop(session.send("Wait")));
    eventually("two instances for each", || (world.model.requests().len() == crowd.len()).then_some(()));
    // Some of the crowd were made on demand and the pool is full, so these are too.
    let answer = server.session("a").turn("Go").answer().to_owned();
    assert!(answer.starts_with("Done.") && !answer.contains("All tests pass"), "{answer}");
    server.session("f").turn("spin").assert_failed("plugin_compute_limit", "timeouts.plugin_compute");
    latch.open();
    crowd.iter().for_each(|session| assert_eq!(session.settled().answer(), answer));
}

#[test]
fn large_bodies_share_a_bounded_amount_of_memory() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let stall = |_| {
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let head = format!("POST /v1/sessions HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n");
        write!(socket, "{head}content-length: {}\r\n\r\n{}", 16 << 20, " ".repeat((16 << 20) - 1)).unwrap();
        socket
    };
    let stalled: Vec<_> = (0..8).map(stall).collect();
    let large = || Some(server.try_post("/v1/markdown", json!({ "texts": ["a".repeat(32 << 10)] }))?.0);
    // Until the server has read them all, a probe could take the room that the last of them needs.
    eventually("the bodies to be read", || stalled.iter().all(is_read).then_some(()));
    eventually("a large body to be refused", || (large() == Some(503)).then_some(()));
    let refusal = server.open("POST", "/v1/markdown", &[], &[b' '; 32 << 10]).unwrap();
    assert_eq!((refusal.status().as_u16(), refusal.headers()["connection"].as_bytes()), (503, &b"close"[..]));
    let (mut socket, _) = session.connect("");
    socket.0.get_mut().write_all(&unfinished_frame(32 << 10)).unwrap();
    assert_has(format!("{:?}", socket.0.read()), "code: Again");
    assert_eq!(session.turn("echo small").answer(), "small");
    drop(stalled);
    eventually("room for it", || (large() == Some(200)).then_some(()));
}

#[test]
fn a_websockets_message_counts_towards_that_memory_until_it_is_answered() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let large = || Some(server.try_post("/v1/markdown", json!({ "texts": ["a".repeat(32 << 10)] }))?.0);
    let mut sockets = [(); 8].map(|()| session.connect("").0);
    let frame = unfinished_frame((16 << 20) - 1024);
    sockets.iter_mut().for_each(|socket| socket.0.get_mut().write_all(&frame).unwrap());
    eventually("the frames to be read", || sockets.iter().all(|socket| is_read(socket.0.get_ref())).then_some(()));
    eventually("a large body to be refused", || (large() == Some(503)).then_some(()));
    sockets[0].0.get_mut().write_all(b" ").unwrap();
    sockets[0].through("error");
    assert_eq!(large(), Some(200));
}

#[test]
fn past_its_limit_of_connections_a_server_refuses_new_ones_and_stays_healthy() {
    let world = World::new("limits.connections = 8");
    let server = world.serve();
    let session = server.session("f");
    let status = |path| Client::new(server.url.clone()).status("GET", path);
    let auth = format!("Bearer {TOKEN}");
    let mut sockets: Vec<_> = (0..8).map_while(|_| session.try_connect("", &[("authorization", &auth)]).ok()).collect();
    assert!((4..8).contains(&sockets.len()), "the client's own connection has a place too");
    assert_eq!(["/v1/sessions", "/readyz", "/healthz"].map(status), [503, 503, 200]);
    sockets[0].send(json!({ "type": "message", "content": "echo on" }));
    assert_eq!(sockets[0].through("turn.completed").answer(), "on");
    drop(sockets);
    eventually("a place", || (status("/v1/sessions") == 200).then_some(()));
}

#[test]
fn a_connection_serves_the_next_request_unless_its_reply_says_that_it_closes() {
    let world = World::new("");
    let server = world.serve();
    let closes = |client: &Client, path| {
        let reply = client.open("POST", path, &[], b"{}").unwrap();
        (reply.status().as_u16(), reply.headers().contains_key("connection"))
    };
    assert_eq!(closes(&server, "/v1/nowhere"), (404, false));
    assert_eq!(closes(&server, "/healthz"), (405, true));
    assert_eq!(closes(&server.with_token("wrong"), "/v1/sessions"), (401, true));
}

#[test]
fn a_connection_that_sends_no_request_is_closed_and_a_quiet_stream_is_not() {
    let world = World::new("timeouts.connection_idle = '1s'");
    let server = world.serve();
    let session = server.session("f");
    let mut stream = session.start("steerable 600000");
    stream.through("text.delta");
    let sockets =
        ["", "GET /healthz HTTP/1.1\r\nhost: loc", "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"].map(|sent| {
            let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
            socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
            socket.write_all(sent.as_bytes()).unwrap();
            socket
        });
    let answered = sockets.map(|mut socket| socket.read_to_end(&mut Vec::new()).unwrap() > 0);
    assert_eq!(answered, [false, false, true]);
    Client::new(server.url.clone()).rejoin(&session.id).steer("on");
    assert_eq!(stream.through("turn.completed").answer(), "got on");
}

/// Whether neither end of a loopback connection has anything queued.
fn is_read(socket: &TcpStream) -> bool {
    let (port, table) =
        (format!(":{:04X} ", socket.local_addr().unwrap().port()), std::fs::read_to_string("/proc/net/tcp").unwrap());
    table.lines().filter(|line| line.contains(&port)).all(|line| line.contains(" 00000000:00000000 "))
}

/// A text frame of spaces, which lacks its last byte.
fn unfinished_frame(bytes: usize) -> Vec<u8> {
    [&[0x81, 0xff][..], &(bytes as u64).to_be_bytes(), &[0; 4], &vec![b' '; bytes - 1]].concat()
}
