//! What waiting and resuming cost.

use serde_json::json;

use crate::support::*;
use crate::{in_parallel, median, report, timed};

const PARKED: usize = 100_000;

pub(crate) fn parked() {
    let world = World::with_model("", |wire| wire.obey());
    let start = || {
        timed(|| {
            let server = world.serve();
            server.get("/healthz");
            server
        })
    };
    let park = |server: &Server| {
        let session = server.session("a");
        session.start(r#"[["exec", {"command": "true"}]]"#).through("elicitation.requested");
    };
    report("start-up with no sessions", median(15, start), "ms");

    let server = world.serve();
    park(&server);
    let before = server.memory_kib();
    in_parallel(16, PARKED, || park(&server));
    std::thread::sleep(std::time::Duration::from_secs(2));
    report(
        format_args!("memory added by {PARKED} parked sessions"),
        (server.memory_kib() as f64 - before as f64) / 1024.0,
        "MiB",
    );
    for list in ["sessions", "elicitations", "operations"] {
        report(format_args!("a page of /v1/{list}"), median(11, || timed(|| server.get(&format!("/v1/{list}")))), "ms");
    }
    drop(server);
    report("start-up with them, after kill -9", median(15, start), "ms");
}

pub(crate) fn resume() {
    for steps in [125, 250, 500, 1000] {
        let world = World::with_model("agents.f.max_steps = 1000", |wire| {
            wire.call(json!([["read_file", { "path": "notes.txt" }]]))
        });
        world.write("notes.txt", "A line of notes.\n".repeat(30));
        let server = world.serve();
        let resume = || {
            let session = server.session("f");
            let mut stream = session.start(&format!("steps {steps}"));
            let form = stream.through("elicitation.requested").last()["elicitation"].clone();
            timed(|| (session.accept(&form), assert_eq!(stream.rest().answer(), "done")))
        };
        report(format_args!("{steps} steps: from the answer to the turn's end"), median(3, resume), "ms");
        let size = "SELECT page_count * page_size / 3 FROM pragma_page_count, pragma_page_size";
        let bytes: f64 = world.database().query_row(size, [], |row| row.get(0)).unwrap();
        report(format_args!("{steps} steps: stored for each"), bytes / f64::from(steps) / 1024.0, "KiB");
    }
}
