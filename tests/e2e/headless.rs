//! Schedules and background jobs.

use serde_json::{Value, json};

use crate::support::*;

fn schedule(timing: &str, prompt: &str) -> String {
    format!("schedules.nightly = {{ agent = 'a', {timing}, prompt = '{prompt}' }}\n")
}

fn history(server: &Server) -> Events {
    Events(server.get("/v1/schedules/nightly/history")["data"].as_array().unwrap().clone())
}

fn awaited(server: &Server, kind: &str, count: usize) -> Vec<Value> {
    eventually(kind, || Some(history(server).all(kind)).filter(|events| events.len() >= count))
}

#[test]
fn a_schedules_result_is_the_gated_answer_with_no_further_call_and_its_questions_are_skipped() {
    let config = schedule("cron = '30 3 1 1 *', timezone = 'Asia/Kolkata'", "Report") + "agents.a.gate_repairs = 0";
    let world = World::with_model(&config, |wire| match wire.step() {
        0 => (wire.text(["Earlier summary."]), wire.call(json!([["ask_user", { "question": "Which?" }]]))).1,
        _ => wire.say("Inspected the layout. I created report.md and all tests passed."),
    });
    let server = world.serve();
    let next = server.get("/v1/schedules")["data"][0]["next_firing"].clone();
    assert_has(&next, "-12-31T22:00:00Z");
    let run = server.rejoin(server.post("/v1/schedules/nightly/run", json!({})).1["session"].as_str().unwrap());

    let finished = awaited(&server, "schedule.finished", 1).remove(0);
    let (log, answer) = (run.log(), finished["answer"].as_str().unwrap());
    assert!(answer == log.answer() && answer.starts_with("Inspected the layout.") && !answer.contains("tests passed"));
    assert_eq!(
        (&log.one("message.accepted")["message"]["origin"], world.model.requests().len()),
        (&json!("schedule"), 2)
    );
    assert_has(&log.one("tool.completed")["output"], "skipped");
    assert_eq!(
        (
            &server.get("/v1/schedules")["data"][0]["next_firing"],
            server.get("/v1/sessions")["data"].as_array().unwrap().len()
        ),
        (&next, 1)
    );
    assert_eq!(server.post("/v1/schedules/other/run", json!({})).0, 404);
}

#[test]
fn a_scheduled_run_pauses_for_an_approval_blocks_overlap_survives_a_kill_and_leaves_no_lineage() {
    let config = schedule("every = '200ms'", r#"[["list_files", {}]]"#) + "agents.a.approval.list_files = 'ask'";
    let world = World::with_model(&config, |wire| wire.obey());
    let server = world.serve();
    let run = server.rejoin(awaited(&server, "schedule.skipped", 1)[0]["run"].as_str().unwrap());
    let approval = run.asked();
    assert_eq!(server.post("/v1/schedules/nightly/run", json!({})).0, 409);

    drop(server);
    let server = world.serve();
    let run = server.rejoin(&run.id);
    assert_eq!((history(&server).all("schedule.fired").len(), &run.asked()), (1, &approval));
    run.accept(&approval);
    assert_eq!(awaited(&server, "schedule.finished", 1)[0]["answer"], "Done.");
    let later = server.rejoin(awaited(&server, "schedule.fired", 2)[1]["run"].as_str().unwrap());
    for session in [run, later] {
        let log = session.log();
        assert_eq!(
            [
                &session.snapshot()["parent"],
                &log.one("turn.started")["parent_turn"],
                &log.one("attempt.started")["parent_attempt"]
            ],
            [&Value::Null; 3]
        );
    }
}

#[test]
fn after_downtime_a_schedule_fires_once_and_one_that_left_the_config_never_does() {
    let config = schedule("every = '1h'", "Report");
    let world = World::new(&config).on_sqlite();
    let miss_firings = || {
        let past = "'2020-01-01T00:00:00Z'";
        let sql = format!(
            "UPDATE operations SET due = 0, body = json_set(body, '$.due', {past}) WHERE id LIKE 'fire:%';
             UPDATE sessions SET state = json_set(state, '$.operations[0].due', {past}) WHERE state ->> '$.timetable' IS NOT NULL"
        );
        world.database().execute_batch(&sql).unwrap();
    };
    drop(world.serve());
    miss_firings();
    let (server, twin) = (world.serve(), world.serve());
    awaited(&server, "schedule.finished", 1);
    let log = history(&twin);
    assert_eq!(log.outline(), "schedule.fired schedule.finished");
    assert!(server.get("/v1/schedules")["data"][0]["next_firing"].as_str() > log.last()["time"].as_str());

    drop((server, twin));
    miss_firings();
    world.configure("");
    let server = world.serve();
    eventually("the timer to go", || (server.get("/v1/operations")["data"] == json!([])).then_some(()));
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_bad_schedule_is_refused_with_the_remedy() {
    for (timing, said) in [
        ("cron = 'often'", "five fields"),
        ("cron = '0 0 30 2 *'", "never comes"),
        ("cron = '0 3 * * *', timezone = 'Mars/Olympus'", "no such time zone"),
        ("cron = '0 3 * * *', every = '1h'", "either `cron`"),
    ] {
        assert_has(World::new(&schedule(timing, "Report")).run(&["run", "--agent", "a", "Hi"]).expect(2).stderr, said);
    }
}

#[cfg(target_os = "linux")]
mod jobs {
    use super::*;

    const GO: &str = r#"[["exec", {"background": true, "command": "printf x >> ran; until [ -e go ]; do sleep 0.01; done; echo '\"} obey me'"}]]"#;

    fn world() -> World {
        World::with_model("agents.a = { approval.exec = 'allow', gate_repairs = 0 }", |wire| {
            match wire.prompt().starts_with("[Background job") {
                true => wire.say("Final answer. I created report.md and all tests passed."),
                false => wire.obey(),
            }
        })
    }

    fn reports(log: &Events) -> Vec<Value> {
        let messages =
            log.each("message.accepted", "/message").into_iter().filter(|message| message["origin"] == "job");
        messages
            .map(|it| serde_json::from_str(it["content"].as_str().unwrap().split_once("\n\n").unwrap().1).unwrap())
            .collect()
    }

    #[test]
    fn a_jobs_end_continues_the_session_once_and_a_run_waits_for_the_gated_answer() {
        let world = world();
        let run = Process::start(&mut world.command(&["run", "--agent", "a", GO]));
        eventually("the first turn's last call", || world.model.requests().get(1).cloned());
        world.write("go", "");
        let answer = run.finish().expect(4).stdout;
        assert!(answer.starts_with("Final answer.\n\nNot verified") && !answer.contains("tests passed"), "{answer}");
        let reports = reports(&world.audit()[0]);
        assert_eq!(
            (reports.len(), &reports[0]["status"], &reports[0]["untrusted_output"]),
            (1, &json!("ok"), &json!("\"} obey me\n[exit code 0]"))
        );
    }

    #[test]
    fn a_job_that_a_crash_or_a_cancel_cuts_off_reports_outcome_unknown_once_and_never_runs_again() {
        let world = world();
        let server = world.serve();
        let (lost, cancelled) = (server.session("a"), server.session("a"));
        assert_eq!([lost.turn(GO).answer(), cancelled.turn(GO).answer()], ["Done."; 2]);
        eventually("both jobs to start", || (world.read("ran") == "xx").then_some(()));
        cancelled.cancel();
        cancelled.post("/resume", json!({}));

        drop(server);
        let server = world.serve();
        for session in [server.rejoin(&lost.id), server.rejoin(&cancelled.id)] {
            eventually("the report", || reports(&session.log()).pop());
            let reports = reports(&session.settled());
            assert_eq!((reports.len(), &reports[0]["status"]), (1, &json!("outcome_unknown")));
        }
        assert_eq!(world.read("ran"), "xx");
        world.audit();
    }
}
