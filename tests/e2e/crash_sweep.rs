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
            assert!(self.server.wait() == 137 && !self.crashed, "{}", self.server.log());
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

/// Each letter of `effects` is made by the call whose arguments hold `<letter>`.
fn sweep(world: impl Fn() -> World + Sync, scenario: fn(&mut Driver, &str), effects: &str, commits: usize) {
    let (clean, clean_effects, _) = play(world(), scenario, "never");
    assert_eq!(clean_effects.replace(['<', '>'], ""), effects);
    let results = |logs: &[Events]| logs.iter().flat_map(|log| log.all("tool.completed")).collect::<Vec<_>>();

    let sweep_one_side = |moment: &str| {
        for commit in 1.. {
            let crash = format!("{moment}:{commit}");
            let (logs, done, crashed) = play(world(), scenario, &crash);
            assert_eq!(story(&logs), story(&clean), "{crash}");
            let mut unknown = Vec::new();
            for (result, clean) in results(&logs).iter().zip(results(&clean)) {
                assert!(
                    result["status"] == clean["status"] || result["status"] == "outcome_unknown",
                    "{crash}: {result}"
                );
                let started =
                    logs.iter().flat_map(|log| log.all("tool.started")).filter(|it| it["call"] == result["call"]);
                unknown.extend(
                    started.filter(|_| result["status"] == "outcome_unknown").map(|it| it["arguments"].to_string()),
                );
            }
            assert!(done.chars().all(|mark| clean_effects.contains(mark)), "{crash}: {done}");
            for mark in effects.chars().map(|letter| format!("<{letter}>")) {
                let (times, may_be_missing) =
                    (done.matches(&mark).count(), unknown.iter().any(|call| call.contains(&mark)));
                assert!(times == 1 || (times == 0 && may_be_missing), "{crash}: {mark} happened {times} times");
            }
            if !crashed {
                return assert!(commit > commits, "the sweep reached only commit {commit}");
            }
        }
    };
    std::thread::scope(|scope| {
        ["before", "after"].map(|moment| scope.spawn(move || sweep_one_side(moment))).map(|it| it.join().unwrap())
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
    sweep(world, scenario, "ab", 12);
}
