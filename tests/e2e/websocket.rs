//! The WebSocket route.

use serde_json::{Value, json};

use crate::questions::{HASTY, PATIENT, asking, routes, saying};
use crate::support::*;

fn answering(question: &Value, mut answer: Value) -> Value {
    (answer["type"], answer["elicitation"]) = ("answer".into(), question["id"].clone());
    answer
}

#[test]
fn it_takes_the_token_as_a_header_or_a_protocol_and_only_its_own_origin() {
    let world = World::new("");
    let server = world.serve();
    let (session, bearer) = (server.session("a"), format!("Bearer {TOKEN}"));
    let status = |session: &Session, headers: &[_]| session.try_connect("", headers).err();
    assert_eq!(status(&session, &[("authorization", &*bearer), ("origin", &server.url)]), None);
    assert_eq!(status(&session, &[]), Some(401));
    assert_eq!(status(&session, &[("sec-websocket-protocol", "tidewell, bearer.wrong")]), Some(401));
    assert_eq!(status(&session, &[("authorization", &bearer), ("origin", "http://other.example")]), Some(403));
    assert_eq!(status(&server.rejoin("nope"), &[("authorization", &bearer)]), Some(404));
    assert_eq!(server.try_request("GET", &session.path("/ws"), &[], b"").unwrap().0, 400);
}

#[test]
fn it_carries_the_same_events_and_commands_as_http() {
    let world = World::new("");
    let server = world.serve();
    let session = server.session("f");
    let (mut socket, snapshot) = session.connect("");
    assert_eq!((&snapshot["id"], &snapshot["last_seq"]), (&json!(session.id), &json!(0)));
    let mut frames = Events::default();
    for command in [
        json!({ "type": "message", "content": "slow-stream" }),
        json!({ "type": "message", "id": "a", "content": "echo A" }),
        json!({ "type": "message", "id": "b", "content": "echo B" }),
        json!({ "type": "queue.pause" }),
        json!({ "type": "queue.promote", "message": "b" }),
        json!({ "type": "queue.remove", "message": "a" }),
        json!({ "type": "cancel" }),
        json!({ "type": "queue.resume", "ref": 8 }),
    ] {
        socket.send(command);
        frames.0.extend(socket.through("ack").0);
    }
    assert_eq!(frames.last()["ref"], 8);
    frames.0.extend(socket.through("turn.completed").0);
    assert_eq!(frames.answer(), "B");
    assert_eq!(frames.0.into_iter().filter(|frame| frame["seq"].is_u64()).collect::<Vec<_>>(), session.log().0);

    assert_eq!(session.connect("?after=1").0.next().unwrap()["seq"], 2);
    server.try_request("DELETE", &session.path(""), &[], b"");
    assert_eq!(socket.next(), None);
}

#[test]
fn a_bad_frame_or_answer_gets_an_error_that_names_it_and_the_question_survives_a_reconnect() {
    let world = asking(PATIENT, None);
    let server = world.serve();
    for (answer, status) in [(saying("MySQL"), "answered"), (json!({ "action": "decline" }), "skipped")] {
        let (session, other) = (server.session("a"), server.session("a"));
        other.send("Ask");
        let (mut socket, _) = session.connect("");
        socket.send(json!({ "type": "message", "content": "Ask" }));
        let question = socket.through("elicitation.requested").last()["elicitation"].clone();
        for (frame, code) in [
            ("{oops".into(), "bad_request"),
            (json!([1]).to_string(), "invalid"),
            (json!({ "type": "dance" }).to_string(), "invalid"),
            (answering(&question, json!({ "action": "accept", "contents": "typo" })).to_string(), "invalid"),
            (answering(&question, saying(" ")).to_string(), "invalid"),
            (answering(&json!({ "id": "unknown" }), answer.clone()).to_string(), "not_found"),
            (answering(&other.asked(), answer.clone()).to_string(), "not_found"),
        ] {
            socket.send(&frame);
            let (error, sent) =
                (socket.through("error").last().clone(), serde_json::from_str::<Value>(&frame).unwrap_or_default());
            assert_eq!((&error["error"]["code"], &error["id"]), (&json!(code), &sent["elicitation"]), "{frame}");
        }

        let (mut socket, snapshot) = session.connect("");
        assert_eq!(snapshot["elicitations"], json!([question]));
        socket.send(answering(&question, answer));
        assert_eq!(routes(&socket.through("turn.completed")).0[0]["status"], status);
        assert_eq!(session.connect("").1["elicitations"], json!([]));
    }
}

#[test]
fn a_question_in_the_background_is_answered_skipped_or_expires_over_the_socket() {
    for (background, answer, status) in [
        ("1h", Some(saying("MySQL")), "answered"),
        ("1h", Some(json!({ "action": "decline" })), "skipped"),
        ("100ms", None, "expired"),
    ] {
        let world = asking(&HASTY.replace("1h", background), None);
        let server = world.serve();
        let session = server.session("a");
        let (mut socket, _) = session.connect("");
        socket.send(json!({ "type": "message", "content": "Ask" }));
        let question = socket.through("elicitation.requested").last()["elicitation"].clone();
        if let Some(answer) = answer {
            socket.through("turn.completed");
            socket.send(answering(&question, answer));
        }
        assert_eq!(socket.through("elicitation.resolved").last()["elicitation"], question["id"]);
        socket.through("turn.completed");
        let late = routes(&session.settled()).1;
        assert_eq!(
            (late.len(), &late[0]["status"], &session.connect("").1["elicitations"]),
            (1, &json!(status), &json!([]))
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_stops_reading_is_cut_off_and_resumes_from_its_cursor() {
    let world = World::new("timeouts.client_stall = '1s'");
    let server = world.serve();
    let session = server.session("f");
    let (socket, _) = session.connect("");
    (0..4).for_each(|_| drop(session.send(&format!("echo {}", "x".repeat(1_000_000)))));
    let last_seq = session.until("idle")["last_seq"].as_u64().unwrap();
    let (theirs, ours) =
        (socket.0.get_ref().peer_addr().unwrap().port(), socket.0.get_ref().local_addr().unwrap().port());
    let servers_end = format!(":{theirs:04X} 0100007F:{ours:04X}");
    eventually("the cut", || (!std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&servers_end)).then_some(()));

    let seq = |event: Value| event["seq"].as_u64();
    let mut seen: Vec<_> = socket.filter_map(seq).collect();
    let missing = last_seq as usize - seen.len();
    assert!(missing > 0);
    seen.extend(session.follow(seen.last().copied().unwrap_or(0)).filter_map(seq).take(missing));
    assert_eq!(seen, (1..=last_seq).collect::<Vec<_>>());
}
