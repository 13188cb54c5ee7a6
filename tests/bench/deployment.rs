//! What a team's server costs: PostgreSQL, a lost node, overload and backups.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;
use crate::turns::REPLY;
use crate::{in_parallel, median, millis, report, timed};

const TURNS: usize = 12_800;

fn ten_turns(client: &Client) {
    let session = client.session("a");
    (0..10).for_each(|_| assert_eq!(session.turn("Tell me about the tide.").answer(), REPLY));
}

fn metric(server: &Server, name: &str) -> f64 {
    let text = server.text("/metrics");
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0.0)
}

pub(crate) fn postgres() {
    let postgres = Postgres::start();
    for count in [1, 3] {
        let world = World::with_model("agents.a.gates = []\nserver.shared_workspaces = true", |wire| wire.say(REPLY))
            .on(&postgres);
        let nodes: Vec<_> = (0..count).map(|number| world.node(&format!("node{number}"))).collect();
        let sum = |each: &dyn Fn(&Server) -> f64| nodes.iter().map(each).sum::<f64>();
        let (label, next) = (format!("{count} node{}", if count == 1 { "" } else { "s" }), AtomicUsize::new(0));
        report(format_args!("{label}: a turn, one client"), median(50, || timed(|| ten_turns(&nodes[0])) / 10), "ms");
        let size = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace";
        let read = || {
            [
                sum(&|node| millis(node.cpu_time())),
                millis(postgres.cpu_time()),
                sum(&|node| metric(node, "tidewell_commits_total")),
                sum(&|node| metric(node, "tidewell_transaction_duration_seconds_count")),
                world.sql(size)[0].parse::<f64>().unwrap() / 1024.0,
                world.sql("SELECT pg_current_wal_lsn() - '0/0'")[0].parse::<f64>().unwrap() / 1024.0,
            ]
        };
        let before = read();
        let time = timed(|| in_parallel(32, TURNS / 10, || ten_turns(&nodes[next.fetch_add(1, Relaxed) % count])));
        report(format_args!("{label}: turns, 32 clients"), TURNS as f64 / time.as_secs_f64(), "/s");
        let rows = [
            ("Tidewell's CPU", "ms"),
            ("PostgreSQL's CPU", "ms"),
            ("commits, with a tenth of a new session", ""),
            ("transactions", ""),
            ("stored", "KiB"),
            ("write-ahead log", "KiB"),
        ];
        for (((what, unit), after), before) in rows.into_iter().zip(read()).zip(before) {
            report(format_args!("{label}, for each turn: {what}"), (after - before) / TURNS as f64, unit);
        }
    }
}

pub(crate) fn takeover() {
    let postgres = Postgres::start();
    let world = World::new("server.shared_workspaces = true\ntimeouts.lease = '3s'").on(&postgres);
    let survivor = world.node("survivor");
    let worst = (0..5).map(|_| {
        let doomed = world.node("doomed");
        let session = doomed.session("f");
        session.start("steerable 600000").through("text.delta");
        let mut stream = survivor.rejoin(&session.id).follow(0);
        stream.through("attempt.started");
        timed(|| {
            drop(doomed);
            survivor.rejoin(&session.id).steer("on");
            stream.through("turn.completed")
        })
    });
    report("from kill -9 to the end of its turn, lease 3 s, worst of 5", millis(worst.max().unwrap()), "ms");
}

/// The model takes five seconds, so the server can finish about 400 turns a second.
pub(crate) fn overload() {
    crate::routing::allow_many_sockets();
    let world = World::with_model("", |wire| (std::thread::sleep(Duration::from_secs(5)), wire.say(REPLY)).1);
    let server = world.serve();
    let idle = Mutex::new((0..12_000).map(|_| server.session("a")).collect::<Vec<_>>());
    let (refusals, accepted, peak) = (Mutex::new(Vec::new()), AtomicUsize::new(0), AtomicUsize::new(0));
    let (started, length) = (Instant::now(), Duration::from_secs(15));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while started.elapsed() < length {
                peak.fetch_max(server.memory_kib() as usize, Relaxed);
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        in_parallel(16, 16, || {
            let mut session = idle.lock().unwrap().pop().unwrap();
            while started.elapsed() < length {
                let sent = Instant::now();
                match session.post("/messages", json!({ "content": "Go" })).0 {
                    202 => (session, _) = (idle.lock().unwrap().pop().unwrap(), accepted.fetch_add(1, Relaxed)),
                    status => refusals.lock().unwrap().push((assert_eq!(status, 503), sent.elapsed()).1),
                }
            }
        });
    });
    let (mut refusals, accepted) = (refusals.into_inner().unwrap(), accepted.into_inner() as f64);
    refusals.sort();
    eventually("all to finish", || {
        (metric(&server, r#"tidewell_turns_total{status="completed"}"#) == accepted).then_some(())
    });
    report("messages offered", (refusals.len() as f64 + accepted) / length.as_secs_f64(), "/s");
    report("accepted, all of which completed", accepted / length.as_secs_f64(), "/s");
    report("a refusal", millis(refusals[refusals.len() / 2]), "ms");
    report("its 99th centile", millis(refusals[refusals.len() * 99 / 100]), "ms");
    report("most memory", peak.into_inner() as f64 / 1024.0, "MiB");
}

pub(crate) fn backups() {
    let world = World::with_model("agents.a.gates = []", |wire| wire.say(REPLY));
    let (server, file) = (world.serve(), world.path("backup").to_str().unwrap().to_owned());
    in_parallel(32, 6400, || ten_turns(&server));
    report("a backup of 64,000 turns", millis(timed(|| world.run(&["backup", &file]).expect(0))), "ms");
    report("its size, for each turn", std::fs::metadata(&file).unwrap().len() as f64 / 64_000.0 / 1024.0, "KiB");
    let there = World::new("");
    report("its restore", millis(timed(|| there.run(&["restore", &file]).expect(0))), "ms");
    let delete = || {
        let session = server.session("a");
        session.turn("Hello");
        timed(|| server.status("DELETE", &session.path("")))
    };
    report("deleting one session", median(21, delete), "ms");
}
