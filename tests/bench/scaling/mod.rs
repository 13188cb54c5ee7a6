//! Each feature through each interface, at a usual size and at ten times it. A ratio near 1 is a cost that does not
//! depend on the size, and one near 10 is a cost in step with it.

mod editor;
mod logs;
mod payloads;
mod populations;
mod steps;

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::*;
use crate::{median, millis, timed};

/// What one run at one size has measured, in milliseconds.
#[derive(Default)]
pub(crate) struct Times(Vec<(&'static str, f64)>);

type Case = fn(usize, &mut Times);

pub(crate) const CASES: &[(&str, usize, Case)] = &[
    ("sessions", 2000, populations::sessions),
    ("subscribers", 100, populations::subscribers),
    ("plugins", 10, populations::plugins),
    ("queued messages", 25, populations::queue),
    ("scheduled runs", 300, populations::scheduled_runs),
    ("turns in the log", 200, logs::turns),
    ("KB of history", 200, logs::history),
    ("steps", 30, steps::in_a_row),
    ("calls at once", 12, steps::at_once),
    ("KB of one reply", 500, payloads::reply),
    ("KB of tool input or output", 500, payloads::tools),
];

pub(crate) fn compare(what: &str, usual: usize, case: Case) {
    let [small, large] = [usual, usual * 10].map(|size| {
        let mut times = Times::default();
        case(size, &mut times);
        times.0
    });
    println!("{:<60}{usual:>10}{:>10}     ratio", format!("scaling {what}, in ms"), usual * 10);
    for ((label, small), (_, large)) in small.into_iter().zip(large) {
        println!("  {label:<58}{small:>10.1}{large:>10.1}{:>10.1}", large / small);
    }
}

impl Times {
    fn median<T>(&mut self, label: &'static str, mut work: impl FnMut() -> T) {
        self.median_of(label, || timed(&mut work));
    }

    /// For work that times a part of itself.
    fn median_of(&mut self, label: &'static str, run: impl FnMut() -> Duration) {
        self.0.push((label, median(5, run)));
    }

    fn once<T>(&mut self, label: &'static str, work: impl FnOnce() -> T) {
        self.0.push((label, millis(timed(work))));
    }

    fn command(&mut self, label: &'static str, world: &World, arguments: &[&str]) {
        self.median(label, || {
            let output = world.command(arguments).output().unwrap();
            assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        });
    }
}

/// Uneven prose with code, quotes and several scripts in it, which claims no work.
fn prose(bytes: usize) -> String {
    let words: Vec<_> =
        r#"the tide of a harbour is 4.2 m "slack water" `ebb(t)` naïve 潮汐 прилив → C:\buoy (see above), 🌊 and"#
            .split(' ')
            .collect();
    let (mut random, mut text) = (StdRng::seed_from_u64(bytes as u64), String::new());
    while text.len() < bytes {
        let length = random.random_range(3..18);
        text += &words.sample(&mut random, length).copied().collect::<Vec<_>>().join(" ");
        text += [". ", ". ", "? ", ".\n\n", ":\n- "].choose(&mut random).unwrap();
    }
    text + "Enough."
}

fn read_whole(client: &Client, path: &str) {
    let response = client.open("GET", path, &[], b"").unwrap();
    assert_eq!(response.status(), 200, "{path}");
    std::io::copy(&mut response.into_body().into_reader(), &mut std::io::sink()).unwrap();
}

fn turn_by_socket(session: &Session, content: &str) -> Duration {
    let (mut socket, _) = session.connect("");
    timed(|| {
        socket.send(serde_json::json!({ "type": "message", "content": content }));
        socket.through("turn.completed")
    })
}
