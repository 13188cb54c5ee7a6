//! Stops the real binary dead before and after each commit of a scenario in turn, and starts it again.

use serde_json::{Value, json};

use crate::support::*;

/// A client that, like any sensible one, repeats what was not acknowledged.
struct Driver<'a> {
    world: &'a World,
    server: Server,
    crashed: bool,
}

impl Driver<'_> {
    fn persist<T>(&mut self, request: impl Fn(&Client) -> Option<T>) -> T {
        request(&self.server).unwrap_or_else(|| {
            assert_eq!((self.server.wait(), self.crashed), (137, false), "{}", self.server.log());
            (self.server, self.crashed) = (self.world.serve(), true);
            request(&self.server).unwrap()
        })
    }

    fn post(&mut self, path: &str, body: Value) -> Value {
        let (status, reply) = self.persist(|client| client.try_post(path, body.clone()));
        assert!(status < 300, "{path}: {reply}");
        reply
    }

    fn until(&mut self, session: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        eventually("the session", || Some(self.persist(|client| client.try_get(session))).filter(&is_ready))
    }

    fn answer(&mut self, session: &str, answer: Value) {
        let asked = self.until(session, |it| it["status"] == "waiting")["elicitations"][0]["id"].clone();
        self.post(&format!("{session}/elicitations/{}", asked.as_str().unwrap()), answer);
    }
}

/// Returns the logs, the workspace's record of effects, and whether the crash was reached.
fn play(world: World, scenario: fn(&mut Driver, &str), crash: &str) -> (Vec<Events>, String, bool) {
    let server = world.serve_with(&[("TIDEWELL_FAULT_CRASH", crash)]);
    let mut driver = Driver { world: &world, server, crashed: false };
    let session =
        format!("/v1/sessions/{}", driver.post("/v1/sessions", json!({ "agent": "a" }))["id"].as_str().unwrap());
    scenario(&mut driver, &session);
    driver.until(&session, |it| it["status"] == "idle");
    let crashed = driver.crashed;
    drop(driver);
    (world.audit().into_iter().filter(|log| !log.0.is_empty()).collect(), world.read("effects"), crashed)
}

/// What happened, without the ids, and with tool results apart.
fn story(logs: &[Events]) -> Vec<Value> {
    let line = |event: &Value| {
        json!([event["type"], event["message"]["content"], event["name"], event["outcome"], event["answer"]])
    };
    logs.iter().flat_map(|log| &log.0).map(line).collect()
}

/// `check` gets the crash, the logs and the effects. The scenario must make at least `commits`.
fn sweep(
    world: impl Fn() -> World + Sync,
    scenario: fn(&mut Driver, &str),
    check: impl Fn(&str, &[Events], &str) + Sync,
    commits: usize,
) {
    let sweep_one_side = |moment: &str| {
        for commit in 1.. {
            let crash = format!("{moment}:{commit}");
            let (logs, effects, crashed) = play(world(), scenario, &crash);
            check(&crash, &logs, &effects);
            if !crashed {
                return assert!(commit > commits, "the sweep reached only commit {commit}");
            }
        }
    };
    std::thread::scope(|scope| {
        for moment in ["before", "after"] {
            scope.spawn(move || sweep_one_side(moment));
        }
    });
}

#[test]
fn parallel_tools_an_approval_a_denial_with_a_follow_up_and_a_queued_message() {
    let world = || {
        let exec = |mark: &str| json!(["exec", { "command": format!("printf '{mark}' >> effects") }]);
        let edit = json!(["edit_file", { "path": "effects", "old": "><", "new": "><a><" }]);
        let world = World::with_model("", move |wire| match (wire.prompt().as_str(), wire.step()) {
            ("Work", 0) => wire.call(json!([edit, ["read_file", { "path": "effects" }], exec("<b>")])),
            ("Work", _) => wire.call(json!([exec("<c>")])),
            (prompt, _) => wire.say(&format!("On {prompt}.")),
        });
        world.write("effects", "><");
        world
    };
    let scenario = |driver: &mut Driver, session: &str| {
        driver.post(&format!("{session}/messages"), json!({ "id": "1", "content": "Work" }));
        driver.until(session, |it| it["status"] == "waiting");
        driver.post(&format!("{session}/messages"), json!({ "id": "2", "content": "Queued" }));
        driver.answer(session, json!({ "action": "accept" }));
        driver.answer(session, json!({ "action": "decline", "message": "Follow-up" }));
    };
    let (clean, effects, _) = play(world(), scenario, "never");
    assert_eq!(effects, "><a><<b>");
    let check = |crash: &str, logs: &[Events], effects: &str| {
        assert_eq!(story(logs), story(&clean), "{crash}");
        let mut unknown = Vec::new();
        for (result, clean) in logs[0].all("tool.completed").iter().zip(clean[0].all("tool.completed")) {
            assert!(result["status"] == clean["status"] || result["status"] == "outcome_unknown", "{crash}: {result}");
            unknown.extend((result["status"] == "outcome_unknown").then(|| result["name"].clone()));
        }
        for (mark, tool, expected) in [("<a>", "edit_file", 1), ("<b>", "exec", 1), ("<c>", "", 0)] {
            let times = effects.matches(mark).count();
            assert!(
                times == expected || (times == 0 && unknown.contains(&tool.into())),
                "{crash}: {mark} happened {times} times"
            );
        }
    };
    sweep(world, scenario, check, 12);
}

#[test]
fn questions_a_deadline_a_childs_result_and_wakes_are_each_delivered_once() {
    let world = || {
        let config = "timeouts = { question_foreground = '0s', question_background = '1h', child_block_grace = '0s' }
                      agents.a.subagents = ['f']";
        World::with_model(config, |wire| match (wire.prompt().as_str(), wire.step()) {
            ("Work", 0) => wire.call(json!([["ask_user", { "question": "Which?" }]])),
            (late, 0) if late.contains("answered") => {
                wire.call(json!([["delegate", { "agent": "f", "title": "t", "task": "form-then-deadline" }]]));
            }
            _ => wire.say("Noted."),
        })
    };
    let scenario = |driver: &mut Driver, session: &str| {
        let heard = |driver: &mut Driver, count| {
            let from_child = |event: &&Value| event["message"]["origin"] == "child";
            driver.until(&format!("{session}/events"), |log| {
                log["data"].as_array().unwrap().iter().filter(from_child).count() >= count
            });
        };
        let answer = |driver: &mut Driver, answer: Value| {
            let asked = driver.until(session, |it| it["status"] == "idle")["elicitations"][0]["id"].clone();
            driver.post(&format!("{session}/elicitations/{}", asked.as_str().unwrap()), answer);
        };
        driver.post(&format!("{session}/messages"), json!({ "id": "1", "content": "Work" }));
        answer(driver, json!({ "action": "accept", "content": { "answer": "That one" } }));
        heard(driver, 1);
        answer(driver, json!({ "action": "decline" }));
        driver.until(session, |it| it["children"][0]["busy"] == false);
    };
    let check = |crash: &str, logs: &[Events], _: &str| {
        let sent = logs[0].each("message.accepted", "/message/content");
        let count = |part| sent.iter().filter(|text| text.as_str().unwrap().contains(part)).count();
        assert_eq!(
            [count("That one"), count("finished]\n\nFormAnswer::Expired"), count("resolved: declined")],
            [1; 3],
            "{crash}: {sent:?}"
        );
        // Whether the second form gets a notice before it expires is a race, but a notice always has its sequel.
        assert_eq!(count("is waiting"), count("has been resolved"), "{crash}: {sent:?}");
        assert_eq!(logs[1].each("elicitation.resolved", "/outcome"), ["declined", "expired"], "{crash}");
        assert_eq!(logs[0].each("tool.completed", "/status"), ["ok", "ok"], "{crash}");
    };
    sweep(world, scenario, check, 20);
}
