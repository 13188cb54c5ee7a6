//! What elicitations and subscribers cost.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;
use crate::{in_parallel, median, millis, report};

const DEADLINES: usize = 10_000;
const SUBSCRIBERS: usize = 5000;
const WATCH: Duration = Duration::from_secs(10);

pub(crate) fn answers() {
    let (sender, requests) = mpsc::channel();
    let world = World::with_model("", move |wire| match wire.step() {
        ..10 => wire.call(json!([["read_file", { "path": "notes.txt" }]])),
        10 => wire.call(json!([["ask_user", { "question": "Go on?" }]])),
        _ => (sender.send(Instant::now()).unwrap(), wire.say("Done.")).1,
    });
    world.write("notes.txt", "A line of notes.\n".repeat(30));
    let server = world.serve();
    let resume = || {
        let session = server.session("a");
        let mut stream = session.start("Go");
        let question = stream.through("elicitation.requested").last()["elicitation"].clone();
        let answered = Instant::now();
        session.answer(&question, json!({ "action": "accept", "content": { "answer": "Yes" } }));
        stream.rest();
        requests.recv().unwrap() - answered
    };
    report("from an answer to the next model request, after 10 steps", median(201, resume), "ms");
}

pub(crate) fn deadlines() {
    let world = World::new("");
    let server = world.serve();
    let idle_cpu = || {
        std::thread::sleep(Duration::from_secs(1));
        let before = server.cpu_time();
        std::thread::sleep(WATCH);
        millis(server.cpu_time().saturating_sub(before)) / WATCH.as_secs_f64()
    };
    report("idle CPU with no deadlines", idle_cpu(), "ms/s");
    in_parallel(16, DEADLINES, || drop(server.session("f").start("form 3600000").through("elicitation.requested")));
    // The threads that did the reading end after ten seconds, and their time would drop out of the sum.
    std::thread::sleep(WATCH);
    report(format_args!("idle CPU with {DEADLINES} open deadlines"), idle_cpu(), "ms/s");
}

pub(crate) fn allow_many_sockets() {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )
    .unwrap();
}

pub(crate) fn subscribers() {
    allow_many_sockets();
    fn measure<T>(kind: &str, subscribe: impl Fn(&Session) -> T) {
        let world = World::new("");
        let server = world.serve();
        let sessions: Vec<_> = (0..SUBSCRIBERS).map(|_| server.session("a")).collect();
        let before = server.memory_kib();
        let _open: Vec<_> = sessions.iter().map(subscribe).collect();
        report(
            format_args!("each of {SUBSCRIBERS} idle {kind} subscribers"),
            (server.memory_kib() - before) as f64 / SUBSCRIBERS as f64,
            "KiB",
        );
    }
    measure("SSE", |session| session.follow(0));
    measure("WebSocket", |session| session.connect(""));
}
