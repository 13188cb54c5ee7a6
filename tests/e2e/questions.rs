//! `ask_user`: an answer reaches the model exactly once, by one of two routes.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) const PATIENT: &str = "timeouts = { question_foreground = '1h', question_background = '1h' }\n";
pub(crate) const HASTY: &str = "timeouts = { question_foreground = '0s', question_background = '1h' }\n";

/// Asks when told to, and otherwise says "Noted.". It holds the reply that follows the question until the latch opens.
pub(crate) fn asking(config: &str, latch: Option<Latch>) -> World {
    World::with_model(config, move |wire| match (wire.prompt().as_str(), wire.step()) {
        ("Ask", 0) => {
            wire.call(json!([["ask_user", { "question": "Which database?", "options": ["PostgreSQL", "MySQL"] }]]))
        }
        (prompt, _) => {
            latch.iter().filter(|_| prompt == "Ask").for_each(Latch::wait);
            wire.say("Noted.");
        }
    })
}

fn ask(session: &Session) -> Value {
    session.start("Ask").through("elicitation.requested").last()["elicitation"].clone()
}

pub(crate) fn saying(answer: &str) -> Value {
    json!({ "action": "accept", "content": { "answer": answer } })
}

fn skip() -> Value {
    json!({ "action": "decline" })
}

fn told(status: &str, answer: Option<&str>) -> Value {
    let mut told = json!({ "task_id": "call", "status": status });
    answer.into_iter().for_each(|answer| told["answer"] = answer.into());
    told
}

/// What the model was told as tool results, and what as later messages.
pub(crate) fn routes(log: &Events) -> (Vec<Value>, Vec<Value>) {
    let parse = |text: &str| serde_json::from_str(text).unwrap();
    let results = log.each("tool.completed", "/output").iter().map(|output| parse(output.as_str().unwrap())).collect();
    let late =
        log.each("message.accepted", "/message").into_iter().filter(|message| message["origin"] == "late_answer");
    (
        results,
        late.map(|it| parse(it["content"].as_str().unwrap().strip_prefix("[Background tool result]\n\n").unwrap()))
            .collect(),
    )
}

#[test]
fn a_timely_answer_or_skip_is_only_the_tools_result_and_the_first_one_wins() {
    let world = asking(PATIENT, None);
    let server = world.serve();
    for (first, second, result) in [
        (saying("MySQL"), skip(), told("answered", Some("MySQL"))),
        (saying("Our own SQLite"), saying("MySQL"), told("answered", Some("Our own SQLite"))),
        (skip(), saying("MySQL"), told("skipped", None)),
    ] {
        let session = server.session("a");
        let question = ask(&session);
        assert_eq!(
            (&question["kind"], &question["message"], &question["options"][1]),
            (&json!("question"), &json!("Which database?"), &json!("MySQL"))
        );
        assert_eq!(session.answer(&question, first.clone()).1["repeated"], false);
        assert_eq!(session.answer(&question, second).0, 409);
        assert_eq!(session.answer(&question, first).1["repeated"], true);
        assert_eq!(routes(&session.settled()), (vec![result], vec![]));
        assert_eq!(session.snapshot()["elicitations"], json!([]));
    }
}

#[test]
fn a_question_waits_for_the_calls_before_it_and_holds_up_those_after() {
    let world = World::with_model(&format!("{PATIENT}agents.a.approval.list_files = 'ask'"), |wire| wire.obey());
    let server = world.serve();
    let session = server.session("a");
    session.send(
        r#"[["list_files", {}], ["ask_user", {"question": "Go on?"}], ["write_file", {"path": "a", "content": "A"}]]"#,
    );
    for (kind, answer) in [("approval", json!({ "action": "accept" })), ("question", saying("Yes"))] {
        let waiting = session.until("waiting")["elicitations"].clone();
        assert_eq!((&waiting[0]["kind"], &waiting[1], world.read("a").as_str()), (&json!(kind), &json!(null), ""));
        session.answer(&waiting[0], answer);
    }
    assert_eq!((session.settled().answer(), world.read("a").as_str()), ("Done.", "A"));
}

#[test]
fn a_late_answer_or_skip_starts_a_turn_with_the_askers_settings_and_the_result_stays_pending() {
    let world = asking(
        &format!("{HASTY}models.other = {{ provider = 'openai', model = 'other-1', base_url = 'MODEL_URL' }}"),
        None,
    );
    let server = world.serve();
    for (answer, late) in [(saying("SQLite"), told("answered", Some("SQLite"))), (skip(), told("skipped", None))] {
        let session = server.session("a");
        session
            .start_with(json!({ "content": "Ask", "settings": { "model": "other", "options": { "seed": 7 } } }))
            .rest();
        session.turn("Meanwhile");
        let question = session.snapshot()["elicitations"][0].clone();
        assert_eq!([session.answer(&question, answer.clone()).0, session.answer(&question, answer).0], [200, 200]);

        let log = session.settled();
        assert_eq!(routes(&log), (vec![told("pending", None)], vec![late]));
        assert_eq!(log.each("attempt.started", "/model"), ["other", "mock", "other"]);
        let request = world.model.requests().pop().unwrap();
        assert_eq!(
            (&request["model"], &request["seed"], &request["messages"][6]["role"]),
            (&json!("other-1"), &json!(7), &json!("user"))
        );
    }
}

#[test]
fn a_late_answer_or_an_expiry_steers_a_running_turn() {
    for (background, answer, late) in
        [("1h", Some(saying("SQLite")), told("answered", Some("SQLite"))), ("50ms", None, told("expired", None))]
    {
        let latch = Latch::default();
        let world = asking(&HASTY.replace("1h", background), Some(latch.clone()));
        let server = world.serve();
        let session = server.session("a");
        let question = ask(&session);
        eventually("the turn to go on", || world.model.requests().get(1).cloned());
        answer.into_iter().for_each(|answer| assert_eq!(session.answer(&question, answer).0, 200));
        session.follow(0).through("elicitation.resolved");
        latch.open();

        let log = session.settled();
        assert_eq!(routes(&log), (vec![told("pending", None)], vec![late]));
        assert_eq!((log.all("turn.started").len(), log.all("message.steered").len()), (1, 1));
        assert_eq!(session.answer(&question, saying("Too late")).0, 409);
    }
}

#[test]
fn sessions_never_see_each_others_questions_and_a_disconnect_moves_no_deadline() {
    for config in [PATIENT, HASTY] {
        let world = asking(config, None);
        let server = world.serve();
        let (first, second, empty) = (server.session("a"), server.session("a"), server.session("a"));
        let (one, two) = (ask(&first), ask(&second));
        assert_eq!([empty.answer(&one, saying("Wrong")).0, first.answer(&two, skip()).0], [404, 404]);
        assert_eq!(
            (&first.snapshot()["elicitations"], &second.snapshot()["elicitations"]),
            (&json!([one]), &json!([two]))
        );
        first.answer(&one, saying("first-only"));
        second.answer(&two, skip());
        assert!(
            first.settled().to_string().contains("first-only") && !second.settled().to_string().contains("first-only")
        );
        assert_eq!(empty.snapshot()["last_seq"], 0);
    }
}

#[test]
fn a_blank_answer_or_a_failed_commit_leaves_the_question_open() {
    let world = asking(PATIENT, None).on_sqlite();
    let server = world.serve();
    let session = server.session("a");
    let question = ask(&session);
    for blank in [saying(" "), json!({ "action": "accept" }), json!({ "action": "accept", "content": { "answer": 7 } })]
    {
        let (status, refusal) = session.answer(&question, blank);
        assert_eq!(status, 422);
        assert_has(refusal, &format!("{} is still open: the answer is blank", question["id"].as_str().unwrap()));
    }
    session.cancel();
    let database = world.database();
    database
        .execute_batch("CREATE TRIGGER broken BEFORE INSERT ON seen_requests BEGIN SELECT raise(ABORT, 'no'); END")
        .unwrap();
    assert_eq!(session.answer(&question, saying("MySQL")).0, 500);
    database.execute_batch("DROP TRIGGER broken").unwrap();
    assert_eq!(session.answer(&question, saying("MySQL")).0, 200);
    assert_eq!(routes(&session.settled()).1, [told("answered", Some("MySQL"))]);
}

#[test]
fn a_stop_keeps_the_question_without_a_deadline_and_its_answer_starts_a_turn() {
    let world = asking(PATIENT, None);
    let server = world.serve();
    let session = server.session("a");
    let question = ask(&session);
    session.send("Queued");
    session.cancel();
    let kept = session.snapshot()["elicitations"][0].clone();
    assert_eq!(
        (&kept["id"], &kept["deadline"], question["deadline"].is_string()),
        (&question["id"], &json!(null), true)
    );
    assert_eq!(server.get("/v1/operations?status=prepared")["data"], json!([]));

    session.answer(&question, saying("MySQL"));
    let log = session.settled();
    assert_eq!(
        (routes(&log), log.answer()),
        ((vec![told("pending", None)], vec![told("answered", Some("MySQL"))]), "Noted.")
    );
    assert_eq!(session.snapshot()["queue"][0]["content"], "Queued");
}

#[test]
fn while_stopping_or_paused_a_late_result_only_queues_until_it_is_promoted() {
    for (background, answer, status) in [("1h", Some(saying("MySQL")), "answered"), ("1s", None, "expired")] {
        let world = World::new(&HASTY.replace("1h", background));
        let server = world.serve();
        let session = server.session("f");
        let mut stream = session.start("ask-then-wedge");
        let question = stream.through("elicitation.requested").last()["elicitation"].clone();
        stream.through("text.delta");
        // This harness takes no steering and ignores the cancel, so the turn goes on stopping for a while.
        session.cancel();
        answer.into_iter().for_each(|answer| assert_eq!(session.answer(&question, answer).0, 200));
        session.follow(0).through("elicitation.resolved");

        let queued = session.until("idle")["queue"][0].clone();
        assert_has(&queued["content"], status);
        assert_eq!((&queued["origin"], session.log().all("turn.started").len()), (&json!("late_answer"), 1));
        assert_eq!(session.post(&format!("/queue/{}/promote", queued["id"].as_str().unwrap()), json!({})).0, 200);
        assert_eq!(session.settled().each("turn.started", "/message")[1], queued["id"]);
    }
}

#[test]
fn deleting_a_session_drops_its_waits_and_delivers_nothing() {
    let world = asking(HASTY, None);
    let server = world.serve();
    let session = server.session("a");
    let question = ask(&session);
    session.until("idle");
    assert_eq!(server.try_request("DELETE", &session.path(""), &[], b"").unwrap().0, 204);
    assert_eq!(session.answer(&question, saying("MySQL")).0, 404);
    assert_eq!(
        [server.get("/v1/elicitations"), server.get("/v1/operations")],
        [json!({ "data": [] }), json!({ "data": [] })]
    );
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_headless_run_skips_questions_and_answer_takes_text() {
    let world = asking(PATIENT, None);
    assert_has(world.run(&["run", "--agent", "a", "Ask"]).expect(0).stderr, "ask_user Which database?");
    let question = ask(&world.serve().session("a"));
    assert_eq!(
        world.run(&["answer", question["id"].as_str().unwrap(), "accept", "MySQL"]).expect(0).stdout,
        "Noted.\n"
    );
    let results: Vec<_> = world.audit().iter().flat_map(|log| routes(log).0).collect();
    assert_eq!(results, [told("skipped", None), told("answered", Some("MySQL"))]);
}

/// Sends an answer, a skip and a stop at seeded moments, while the timers fire.
fn race(rounds: u64) {
    for (foreground, background) in [("0s", "0s"), ("0s", "4ms"), ("4ms", "0s")] {
        let world = asking(
            &format!(
                "timeouts = {{ question_foreground = '{foreground}', question_background = '{background}' }}\nagents.a.gates = []"
            ),
            None,
        );
        let server = world.serve();
        let mut random = rand::rngs::SmallRng::seed_from_u64(1);
        for _ in 0..rounds {
            let session = server.session("a");
            let question = ask(&session);
            std::thread::scope(|scope| {
                for answer in [Some(saying("MySQL")), Some(skip()), None] {
                    let (delay, session, question) =
                        (Duration::from_micros(random.random_range(0..5000)), &session, &question);
                    scope.spawn(move || {
                        std::thread::sleep(delay);
                        answer.map_or_else(
                            || session.cancel(),
                            |answer| assert_has("200 409", &session.answer(question, answer).0.to_string()),
                        );
                    });
                }
            });
            session.follow(0).through("elicitation.resolved");
            session.until("idle");
            session.post("/resume", json!({}));
            let (results, late) = routes(&session.settled());
            assert_eq!(
                (results.len(), usize::from(results[0]["status"] != "pending") + late.len()),
                (1, 1),
                "{}",
                session.log()
            );
        }
    }
}

#[test]
fn answer_skip_expiry_and_stop_race_and_exactly_one_route_delivers() {
    race(30);
}

#[test]
#[ignore = "takes a minute; docs/testing.md has the command"]
fn thousands_of_races_each_have_exactly_one_route() {
    race(1500);
}
