//! What a turn costs.

use serde_json::json;

use crate::support::*;
use crate::{in_parallel, median, millis, report, timed};

pub(crate) const REPLY: &str =
    "The tide turns twice a day here. It runs fastest near the harbour wall. Keep well clear of the rocks.";

pub(crate) fn plain() {
    for (label, gates) in [("no gate", "[]"), ("default gate", "['evidence']")] {
        let world = World::with_model(&format!("agents.a.gates = {gates}"), |wire| wire.say(REPLY));
        let server = world.serve();
        let ten_turns = || {
            let session = server.session("a");
            (0..10).for_each(|_| assert_eq!(session.turn("Tell me about the tide.").answer(), REPLY));
        };
        report(format_args!("{label}: a turn, one client"), median(200, || timed(ten_turns) / 10), "ms");
        let (turns, cpu) = (19_200, server.cpu_time());
        let time = timed(|| in_parallel(32, turns / 10, ten_turns));
        report(format_args!("{label}: turns, 32 clients"), turns as f64 / time.as_secs_f64(), "/s");
        report(format_args!("{label}: CPU for each"), millis(server.cpu_time() - cpu) / turns as f64, "ms");
    }
}

/// The mean of 200 turns, each on a fork, so that all have the same history.
fn cpu_for_a_turn(server: &Server, session: &Session) -> f64 {
    let fork = || server.rejoin(session.post("/fork", json!({})).1["id"].as_str().unwrap());
    let forks: Vec<_> = (0..20).map(|_| fork()).collect();
    forks.iter().for_each(|fork| drop(fork.turn("Go on.")));
    let cpu = server.cpu_time();
    forks.iter().cycle().take(200).for_each(|fork| assert_eq!(fork.turn("And now?").answer(), REPLY));
    millis(server.cpu_time() - cpu) / 200.0
}

pub(crate) fn long_history() {
    for (provider, events) in [
        ("openai", json!([{ "choices": [{ "delta": { "content": REPLY }, "finish_reason": "stop" }] }])),
        (
            "anthropic",
            json!([{ "type": "content_block_delta", "delta": { "text": REPLY } }, { "type": "message_stop" }]),
        ),
        (
            "openai-responses",
            json!([{ "type": "response.output_text.delta", "delta": REPLY }, { "type": "response.completed" }]),
        ),
    ] {
        let body: String = events.as_array().unwrap().iter().map(|event| format!("data: {event}\n\n")).collect();
        let world = World::with_model(&format!("models.mock.provider = '{provider}'"), move |wire| {
            wire.respond(200, "", &body)
        });
        let server = world.serve();
        let (session, message) = (server.session("a"), format!("{REPLY}\n").repeat(39));
        for (kilobytes, more) in [(40, 10), (400, 90), (4000, 900)] {
            (0..more).for_each(|_| drop(session.turn(&message)));
            report(
                format_args!("{provider}: CPU for a turn after {kilobytes} KB"),
                cpu_for_a_turn(&server, &session),
                "ms",
            );
        }
    }
}

pub(crate) fn long_session() {
    for (label, answer) in [("", "Done."), (" and a claim", "I updated `notes.md`.")] {
        let world =
            World::with_model("models.mock.context_window = 4000", move |wire| match (wire.prompt(), wire.step()) {
                (prompt, _) if prompt.starts_with("Summarise") => wire.say(REPLY),
                (_, 0) => wire.call(json!([["write_file", { "path": "notes.md", "content": REPLY }]])),
                _ => wire.say(answer),
            });
        let server = world.serve();
        let session = server.session("a");
        let cpu_for = |turns| {
            let cpu = server.cpu_time();
            (0..turns).for_each(|_| assert_eq!(session.turn(REPLY).answer(), answer));
            millis(server.cpu_time() - cpu) / turns as f64
        };
        for (turn, before) in [(50, 25), (1000, 900)] {
            cpu_for(before);
            report(format_args!("CPU for a turn with a tool{label}, around turn {turn}"), cpu_for(50), "ms");
        }
    }
}

pub(crate) fn command_line() {
    let world = World::new("");
    let run = || assert!(world.command(&["run", "--agent", "a", "Hi"]).output().unwrap().status.success());
    report("`tidewell run`, from start to exit", median(21, || timed(run)), "ms");
}
