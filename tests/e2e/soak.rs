//! Random `kill -9`s under load.

use std::collections::HashMap;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::*;

const KILLS: usize = 200;
const SESSIONS: usize = 32;
const MOST_ROUNDS: usize = 2000;

/// Repeats a request, against whichever server is the current one, until one answers.
fn persist<T>(current: &RwLock<Client>, request: impl Fn(&Client) -> Option<T>) -> T {
    eventually("a server to answer", || request(&current.read().unwrap().clone()))
}

/// Sends messages and answers approvals until told to stop. Returns the ids that were acknowledged.
fn converse(current: &RwLock<Client>, session: &Session, stop: &AtomicBool) -> Vec<String> {
    let mut sent = Vec::new();
    let post = |rest: &str, body: Value| {
        let (status, reply) = persist(current, |client| client.try_post(&session.path(rest), body.clone()));
        assert!(status < 300, "{reply}");
    };
    for round in (0..MOST_ROUNDS).take_while(|_| !stop.load(Ordering::SeqCst)) {
        for id in [format!("work-{}-{round}", session.id), format!("queued-{round}")] {
            post("/messages", json!({ "id": id, "content": id }));
            sent.push(id);
        }
        let answer = if round % 3 == 2 {
            json!({ "action": "decline", "message": "Not that." })
        } else {
            json!({ "action": "accept" })
        };
        loop {
            let snapshot =
                persist(current, |client| client.try_get(&session.path("")).filter(|it| it["status"] != "running"));
            let Some(id) = snapshot["elicitations"][0]["id"].as_str() else { break };
            post(&format!("/elicitations/{id}"), answer.clone());
        }
    }
    sent
}

#[test]
#[ignore = "takes minutes; docs/testing.md has the command"]
fn two_hundred_kills_lose_nothing_and_repeat_nothing() {
    let world = World::with_model("", |wire| match (wire.prompt(), wire.step()) {
        (id, 0) if id.starts_with("work") => wire.call(json!([
            ["write_file", { "path": format!("files/{id}"), "content": id }],
            ["exec", { "command": format!("echo {id} >> effects") }],
        ])),
        _ => wire.say("That is all for now."),
    })
    .on_sqlite();
    let mut server = world.serve();
    let sessions = [(); SESSIONS].map(|()| server.session("a"));
    let (current, stop) = (RwLock::new(server.clone()), AtomicBool::new(false));
    let (sent, _server) = std::thread::scope(|scope| {
        let clients = sessions.each_ref().map(|session| scope.spawn(|| converse(&current, session, &stop)));
        let mut random = rand::rngs::SmallRng::seed_from_u64(1);
        for _ in 0..KILLS {
            std::thread::sleep(Duration::from_millis(random.random_range(0..600)));
            // On a slow machine, ten kills in a row could come before a turn's next step, which sets it aside by design.
            let starved = "SELECT count(*) FROM operations WHERE body ->> '$.attempts' >= 5";
            let count = || world.database().query_row(starved, [], |row| row.get::<_, u32>(0)).unwrap();
            eventually("every turn to get further", || (count() == 0).then_some(()));
            drop(server);
            server = world.serve();
            *current.write().unwrap() = server.clone();
        }
        stop.store(true, Ordering::SeqCst);
        (clients.map(|client| client.join().unwrap()), server)
    });

    let (effects, mut runs, mut tally) = (world.read("effects"), HashMap::new(), HashMap::new());
    effects.lines().for_each(|line| *runs.entry(format!("echo {line} >> effects")).or_insert(0) += 1);
    for (log, sent) in world.audit().iter().zip(sent) {
        let from_user =
            log.each("message.accepted", "/message").into_iter().filter(|message| message["origin"] == "user");
        assert_eq!(from_user.map(|message| message["id"].clone()).collect::<Vec<_>>(), sent);
        assert_eq!(log.all("turn.completed").len(), log.all("message.accepted").len());
        let statuses: HashMap<_, _> =
            log.all("tool.completed").into_iter().map(|it| (it["call"].to_string(), it["status"].clone())).collect();
        for started in log.all("tool.started") {
            let (arguments, status) = (&started["arguments"], statuses[&started["call"].to_string()].as_str().unwrap());
            let times = match arguments["command"].as_str() {
                Some(command) => runs.remove(command).unwrap_or(0),
                None => usize::from(world.read(arguments["path"].as_str().unwrap()) == arguments["content"]),
            };
            assert!(
                matches!((status, times), ("ok", 1) | ("outcome_unknown", 0 | 1)),
                "{started} is {status}, and ran {times} times"
            );
            *tally.entry(status.to_owned()).or_insert(0) += 1;
        }
        *tally.entry("turns".into()).or_insert(0) += log.all("turn.completed").len();
    }
    assert!(runs.is_empty(), "these ran without a recorded intent: {runs:?}");
    println!("{KILLS} kills: {tally:?}");
}
