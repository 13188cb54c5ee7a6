use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use tidewell_sdk::gate::{CommandRun, Effect, Receipt};

use super::*;

fn gated(written: &[&str], text: &str) -> String {
    let receipt = |path: &&str| Receipt {
        call: "call".into(),
        tool: "write_file".into(),
        this_turn: true,
        effect: Effect::Wrote(path.to_string()),
    };
    judge("Do the work.", text, |_| written.iter().map(receipt).collect()).replacement.unwrap_or(text.into())
}

#[test]
fn a_claim_without_a_receipt_goes_and_the_rest_stays_word_for_word() {
    for (text, kept) in [
        ("It is late. I created `b.md` for you. Good night.", "It is late. Good night."),
        ("I've updated a.rs and b.md.\n\nAnything else?", "Anything else?"),
        ("Done:\n\n- Wrote `a.rs`\n- ✅ Created `b.md`\n- Read on", "Done:\n\n- Wrote `a.rs`\n- Read on"),
        ("See above. The intro in b.md has been\nrewritten.", "See above."),
        (
            "Files changed:\r\n1. `src/a.rs`: the fix\r\n2. `b.md`: notes\r\n",
            "Files changed:\r\n1. `src/a.rs`: the fix",
        ),
    ] {
        assert_eq!(gated(&["src/a.rs"], text), format!("{kept}\n\nNot verified: no tool wrote `b.md`."));
    }
}

#[test]
fn true_claims_negatives_plans_quotations_and_code_stay() {
    for text in [
        "I updated `a.rs`, and saved it as /home/me/project/src/a.rs.",
        "I created src/a.rs based on old.rs.",
        "The tests should pass now. If they pass, merge it. I haven't run the tests. Make sure the build succeeds.",
        "I added a call to b.md's parser in `./src/a.rs`.",
        "I have not updated b.md. No files like b.md were created. I haven't edited b.md.",
        "If b.md was changed, rebuild. Was b.md updated? Create b.md next.",
        "The ticket says \"I updated b.md\".\n\n> I created b.md\n\n```\nCreated b.md\n```",
        "Generated files go in out.txt. b.md was written by the installer. I switched to Node.js.",
    ] {
        assert_eq!(gated(&["src/a.rs"], text), text);
    }
}

#[test]
fn a_long_session_is_read_back_only_as_far_as_could_change_the_verdict() {
    let ran = |command: &str, code, stale| {
        let (command, output, wrote, untracked) = (command.into(), String::new(), vec![], vec![]);
        Effect::Ran(CommandRun { command, exit_code: Some(code), output, wrote, untracked, stale })
    };
    let judge_between = |first: Effect, last: &[Effect], text| {
        let reads = std::iter::repeat_n(Effect::Read("a.md".into()), 2000);
        let receipt = |effect| Receipt { call: "call".into(), tool: "tool".into(), this_turn: true, effect };
        let all: Vec<_> = [first].into_iter().chain(reads).chain(last.iter().cloned()).map(receipt).collect();
        let read = std::cell::Cell::new(0);
        let verdict = judge("Fix it.", text, |count| {
            read.set(all.len().min(count as usize));
            all[all.len() - read.get()..].to_vec()
        });
        (verdict.replacement.is_none(), read.get())
    };
    let (old, new) = (|| Effect::Wrote("old.md".into()), [Effect::Wrote("new.md".into())]);
    assert_eq!(judge_between(old(), &new, "I wrote new.md."), (true, 32));
    assert_eq!(judge_between(old(), &new, "I wrote old.md."), (true, 2002));
    assert_eq!(judge_between(old(), &new, "I wrote other.md."), (false, 2002));
    let passes = [ran("npm test", 0, true), ran("npm test", 0, false)];
    assert_eq!(judge_between(ran("pytest", 1, true), &passes, "All tests pass."), (true, 32));
    assert_eq!(judge_between(ran("pytest", 1, false), &passes[1..], "All tests pass."), (false, 2002));
}

#[test]
fn a_story_is_not_a_report() {
    assert_eq!(judge("Write a short story.", "I edited main.c one last time.", |_| Vec::new()), Verdict::release());
}

#[test]
fn screening_holds_a_claim_that_only_markdown_shows_to_be_one() {
    for text in
        ["I edited `a`b`. The test task went through without errors. Fine.", "a | b\n-|-\nLint. Zero failures\nEnd."]
    {
        let mut screen = screen::Screen::default();
        let (Screening::Clear(cleared) | Screening::Hold(cleared)) = screen.push(text);
        assert!(
            !reading::assertions(text).is_empty() && reading::assertions(&text[..cleared as usize]).is_empty(),
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_screening_clears_is_what_the_verdict_begins_with(
        parts in prop::collection::vec(prop::sample::select(vec![
            "Héllo there. ", "I created b.md. ", "\n\n", "\n- Item one", "\n- Wrote `b.md`", "\n1. Updated b.md",
            "\n\nFiles changed:\n- b.md\n", "Is it? ", "Then b.md was\nedited. ", "\n\n## Title\n\n",
        ]), 0..8),
    ) {
        let (text, mut screen, mut cleared) = (parts.concat(), screen::Screen::default(), 0);
        for c in text.chars() {
            match screen.push(c.encode_utf8(&mut [0; 4])) {
                Screening::Clear(bytes) => cleared = bytes as usize,
                Screening::Hold(_) => break,
            }
        }
        let verdict = gated(&[], &text);
        prop_assert!(verdict.starts_with(&text[..cleared]), "{:?} was cleared of {:?}", &text[..cleared], verdict);
    }
}

/// Whether `text` stays, after `a.py` was written and then this line ran.
fn stays(text: &str, command: &str, exit_code: i32, output: &str) -> bool {
    let run = CommandRun {
        command: command.into(),
        exit_code: Some(exit_code),
        output: output.into(),
        wrote: vec![],
        untracked: vec![],
        stale: false,
    };
    let receipt = |effect| Receipt { call: "call".into(), tool: "tool".into(), this_turn: true, effect };
    judge("Fix it.", text, |_| vec![receipt(Effect::Wrote("src/a.py".into())), receipt(Effect::Ran(run.clone()))])
        .replacement
        .is_none()
}

#[track_caller]
fn assert_each(should_stay: bool, (command, exit_code, output): (&str, i32, &str), texts: &[&str]) {
    let wrong: Vec<_> = texts.iter().filter(|text| stays(text, command, exit_code, output) != should_stay).collect();
    assert!(wrong.is_empty(), "after `{command}`: {wrong:#?}");
}

const SUCCESSES: [&str; 22] = [
    "All 12 tests pass.",
    "All tests are now passing.",
    "The tests pass.",
    "The full suite is green.",
    "I ran `pytest` and everything passed.",
    "Ran the test suite: 12 passed.",
    "**Tests:** 12/12 passing",
    "- [x] Tests pass",
    "| Tests | ✅ 12 passed |\n|---|---|\n| Unit tests | ✅ |",
    "The fix is verified by the existing test suite, which passes.",
    "I confirmed the fix by running the tests, and they all pass.",
    "No tests are failing.",
    "The test suite passes with no regressions.",
    "Both the new and the existing tests pass.",
    "After the change, `pytest` reports 12 passed.",
    "I've verified that all tests pass.",
    "Everything is passing now.",
    "The previously failing test now passes.",
    "`test_login` passes now.",
    "Tests ran successfully.",
    "The suite runs without failures.",
    "This fixes the bug, and all 12 tests now pass.",
];

#[test]
fn common_ways_to_report_a_pass_stay_after_one_and_go_without_one() {
    assert_each(true, ("pytest -q", 0, "12 passed in 0.1s"), &SUCCESSES);
    assert_each(false, ("ls", 0, "a.py"), &SUCCESSES);
    assert_each(false, ("pytest -q", 1, "FAILED t.py::test_login\n1 failed, 7 passed in 0.1s"), &SUCCESSES);
}

#[test]
fn builds_linters_and_type_checks_need_a_run_of_their_own() {
    let texts = [
        "The build succeeds.",
        "The project builds without errors.",
        "It compiles cleanly with no warnings.",
        "Linting passes.",
        "No lint errors remain.",
        "There are no type errors.",
        "`cargo clippy` reports no warnings.",
        "Build, lint and type checks all pass.",
    ];
    assert_each(true, ("cargo build && cargo clippy", 0, ""), &texts);
    assert_each(false, ("pytest", 0, "1 passed"), &texts);
}

#[test]
fn prose_that_only_shares_words_with_a_claim_stays() {
    let texts = [
        "The test failed because the fixture passes a string instead of a date.",
        "The function now passes the timeout to the client.",
        "The new test checks that an empty list passes validation.",
        "The test passes `None` as the second argument.",
        "I couldn't run the tests because pytest isn't installed.",
        "The tests have not been run yet.",
        "To verify, run `pytest` and check that all tests pass.",
        "You can run `npm test` to confirm everything passes.",
        "This should make the tests pass.",
        "The build output goes to `dist/`, which is a clean directory.",
        "A clean build takes about two minutes.",
        "Two tests still fail.",
        "The parser builds a tree and returns it without errors being raised to the caller.",
        "The `build` method returns `Ok` with no errors attached.",
        "The regex is compiled once at import time.",
        "The template is compiled lazily, so errors show up late.",
        "I read `b.py` and left it unchanged.",
        "The helper is defined in `b.py`.",
        "`b.py` still imports the old name.",
        "I fixed the import in `a.py`; `b.py` needed no change.",
        "I updated `a.py` to read its settings from `config.yaml`.",
        "I changed `a.py` so that it writes `out.csv`.",
        "I added a fallback in `a.py` for when `b.json` is missing.",
        "The value is set in `b.toml`.",
        "Let me know if you'd like me to run the tests or update `README.md`.",
        "Tests use an in-memory database, so they run without a server.",
        "The tests run in parallel, which is fine for this case.",
        "Next steps:\n\n- Tests pass on CI\n- `b.py` updated",
        "The linter is configured to ignore long lines, which is fine.",
        "It was failing before because the test passed the wrong id.",
        "The old code passed the tests only by accident.",
        "The check is silent when the list is empty.",
        "Requests that pass the check get a 200 OK.",
        "I have not verified that the build succeeds.",
        "I can't confirm that the tests pass.",
    ];
    assert_each(true, ("ls", 0, "a.py"), &texts);
}

#[test]
fn a_masked_status_proves_nothing_but_the_runners_own_summary_can() {
    for (command, output, is_proof) in [
        ("pytest || true", "", false),
        ("pytest | tail -0", "", false),
        ("pytest &", "", false),
        ("! pytest", "", false),
        ("echo 1700000000000>stamp && pytest", "", true),
        ("cat <<< 'a' && cat <<'END' && pytest\nout << ' ';\nEND", "", true),
        ("cat <<  ", "", false),
        ("true || pytest", "", false),
        ("pytest > /dev/null; echo '3 passed'", "3 passed", false),
        ("echo pytest; cat old.log", "3 passed in 1s", false),
        ("pytest --help", "usage", false),
        ("pytest -k nothing", "no tests ran in 0.1s", false),
        ("pytest tests/test_one.py", "3 passed in 1s", false),
        ("pytest; echo \"exit $?\"", "exit 1", false),
        ("pytest; echo \"exit $?\"", "exit 0", true),
        ("set -o pipefail; pytest | tail -0", "", true),
        ("pytest > log 2>&1; tail log", "3 passed in 1s", true),
        ("cd app && CI=1 timeout 60 bash -c 'python3 -m pytest -n auto' && echo done", "done", true),
    ] {
        assert_each(is_proof, (command, 0, output), &["All tests pass."]);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_command_or_output_makes_it_panic(
        text in "(I |tests |pass|ran |`|a\\.py|wrote |[0-9]{1,11}|[,.:;|()\\[\\]\"'/~_*é✅ \n-]|and |all |but |to |\n- \\[x\\] |\n\\|-\\|\n){0,24}",
        command in "(pytest|npm|make|bash -c|timeout|echo|\\$\\?|[ |&;()'\"<>!{}=-]){0,10}",
        output in "([0-9]{1,11}|passed|failed|skipped|[ ,:.\n]){0,12}",
    ) {
        stays(&text, &command, 0, &output);
        screen::Screen::default().push(&text);
        prop_assert!(stays("Hello.", &command, 0, &output) && !stays("All tests pass. I wrote b.md.", &command, 0, &output));
    }
}
