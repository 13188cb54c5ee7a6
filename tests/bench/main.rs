//! Times the real binary through its public interfaces. `cargo bench` runs all but the soak, and `cargo bench -- NAME` those
//! whose name contains NAME. `docs/performance.md` has the method and the current figures.

#[expect(dead_code, unused_imports, reason = "some of it serves only the tests")]
#[path = "../support/mod.rs"]
mod support;

mod authoring;
mod deployment;
mod durability;
mod gates;
mod memory;
mod routing;
mod scaling;
mod tools;
mod turns;

use std::time::{Duration, Instant};

fn main() {
    let benchmarks: &[(&str, fn())] = &[
        ("turns", turns::plain),
        ("history", turns::long_history),
        ("command-line", turns::command_line),
        ("long-session", turns::long_session),
        ("tools", tools::small),
        ("large-tree", tools::large_tree),
        ("large-file", tools::large_file),
        ("parked", durability::parked),
        ("resume", durability::resume),
        ("gate", gates::long_answers),
        ("tracking", gates::tracking),
        ("answers", routing::answers),
        ("deadlines", routing::deadlines),
        ("subscribers", routing::subscribers),
        ("streams", memory::streams),
        ("postgres", deployment::postgres),
        ("takeover", deployment::takeover),
        ("overload", deployment::overload),
        ("backups", deployment::backups),
        ("edits", authoring::edits),
        ("loads", authoring::loads),
        ("python", authoring::python),
        ("soak", memory::soak),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.iter().any(|it| name.contains(it)) || (wanted.is_empty() && name != "soak");
    for (name, run) in benchmarks.iter().filter(|(name, _)| is_wanted(name)) {
        println!("{name}");
        run();
    }
    for &(what, usual, case) in scaling::CASES.iter().filter(|(what, ..)| is_wanted(&format!("scaling {what}"))) {
        scaling::compare(what, usual, case);
    }
}

fn report(what: impl std::fmt::Display, figure: f64, unit: &str) {
    println!("  {:<64}{figure:>10.2} {unit}", what.to_string());
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    let result = work();
    let time = started.elapsed();
    drop(result);
    time
}

/// In milliseconds.
fn median(runs: usize, mut run: impl FnMut() -> Duration) -> f64 {
    let mut times: Vec<_> = (0..runs).map(|_| run()).collect();
    times.sort();
    millis(times[runs / 2])
}

/// Runs `work` `total` times, shared between `clients` threads.
fn in_parallel(clients: usize, total: usize, work: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        for _ in 0..clients {
            scope.spawn(|| (0..total / clients).for_each(|_| work()));
        }
    });
}
