//! More work than a server can do.

use std::io::{Read, Write};
use std::net::TcpStream;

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
    assert_eq!(session.turn("echo small").answer(), "small");
    drop(stalled);
    eventually("room for it", || (large() == Some(200)).then_some(()));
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
