//! What the server holds under load, and what it gives back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;
use crate::turns::REPLY;
use crate::{in_parallel, millis, report};

const STREAMS: usize = 2000;
/// Long enough for the server to close its idle connections.
const REST: Duration = Duration::from_secs(40);

fn mib(server: &Server) -> f64 {
    server.memory_kib() as f64 / 1024.0
}

/// Each reply is 200 deltas, ten a second.
pub(crate) fn streams() {
    crate::routing::allow_many_sockets();
    let words: Vec<_> = REPLY.split_inclusive(' ').cycle().take(200).collect();
    let (whole, pace) = (words.concat(), Duration::from_millis(100));
    let world = World::with_model("", move |wire| {
        if wire.prompt() == "Slowly" {
            words.iter().for_each(|word| (wire.text([*word]), std::thread::sleep(pace)).1);
        }
        wire.say("");
    });
    let server = world.serve();
    server.session("a").turn("At once");
    let (idle, cpu, started) = (mib(&server), server.cpu_time(), Instant::now());
    let peak = std::thread::scope(|scope| {
        let peak = scope.spawn(|| (std::thread::sleep(pace * 150), mib(&server)).1);
        in_parallel(STREAMS, STREAMS, || assert_eq!(server.session("a").turn("Slowly").answer(), whole));
        peak.join().unwrap()
    });
    report(
        format_args!("{STREAMS} replies of 20 s at once: until the last ends"),
        started.elapsed().as_secs_f64(),
        "s",
    );
    report("CPU for each delta", millis(server.cpu_time() - cpu) * 1000.0 / (STREAMS * 200) as f64, "µs");
    report("memory before", idle, "MiB");
    report("while they stream", peak, "MiB");
    std::thread::sleep(REST);
    report("forty seconds after", mib(&server), "MiB");
}

/// Plain turns, tools, approvals and deletions, from eight clients for twenty minutes, or `SOAK_MINUTES`.
pub(crate) fn soak() {
    let minutes = std::env::var("SOAK_MINUTES").map_or(20, |minutes| minutes.parse().unwrap());
    let world = World::with_model("agents.a.approval.write_file = 'ask'", |wire| wire.obey());
    let (server, sessions) = (world.serve(), AtomicUsize::new(0));
    let write = json!([["write_file", { "path": "tide.md", "content": REPLY }], ["list_files", {}]]).to_string();
    report("memory at the start", mib(&server), "MiB");
    for part in 1..=4 {
        let end = Instant::now() + Duration::from_secs(minutes * 15);
        in_parallel(8, 8, || {
            while Instant::now() < end {
                let session = server.session("a");
                (0..8).for_each(|_| assert_eq!(session.turn("Hello").answer(), "Done."));
                session.send(&write);
                session.answer(&session.asked(), json!({ "action": "accept" }));
                session.until("idle");
                if sessions.fetch_add(1, Relaxed) % 2 == 0 {
                    assert_eq!(server.status("DELETE", &session.path("")), 204);
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        report(format_args!("after {part} quarters, and {} turns", sessions.load(Relaxed) * 9), mib(&server), "MiB");
    }
    std::thread::sleep(REST);
    report("forty seconds after", mib(&server), "MiB");
}
