//! Claims that tests, a build, a linter or a type checker ran or passed.

use super::clause::Clause;
use super::outcome::{is_cue, is_problem, is_run, outcome};
use super::scope::{Scope, before_predicate, count, scope};
use super::subject::{names_check, subjects};
use super::token::{Kind, Token, one_of};
use crate::record::{CheckKind, Invocation};

#[derive(Clone, Debug, Default)]
pub(crate) struct CheckClaim {
    /// None for "everything passes".
    pub(crate) kind: Option<CheckKind>,
    /// The tool or command that it names.
    pub(crate) tool: Option<Invocation>,
    /// False if it says only that the check ran.
    pub(crate) passed: bool,
    pub(crate) scope: Scope,
    /// Whether it is about an earlier state of the code.
    pub(crate) is_past: bool,
    /// Whether it allows that other tests failed.
    pub(crate) is_partial: bool,
    /// Whether it is about all the tests of the project besides some.
    pub(crate) is_about_rest: bool,
    pub(crate) count: Option<u32>,
    pub(crate) skipped: Option<u32>,
}

/// What an earlier clause was about, for a later "it passed".
#[derive(Clone)]
pub(super) struct Subject {
    kinds: Vec<(CheckKind, Option<Invocation>)>,
    scope: Scope,
}

/// `subject` carries over between the clauses of a sentence, and `follows_check` from the sentence before.
pub(super) fn claims(
    clause: &Clause,
    sentence: &[Token],
    subject: &mut Option<Subject>,
    follows_check: bool,
) -> Vec<CheckClaim> {
    // "Added a test that passes bad input" and "the test checks that it passes" describe a test, and report no run.
    let is_description =
        |it: &Token| super::files::is_verb(it) || one_of!(it, "checks" "asserts" "verifies" "ensures" "covers");
    let tokens = match clause.tokens.iter().position(|it| one_of!(it, "that" "which" "where")) {
        Some(at) if clause.tokens[..at].iter().any(is_description) => &clause.tokens[..at],
        _ => clause.tokens,
    };
    let has = |is: fn(&Token) -> bool| tokens.iter().any(is);
    let (named, mut scope) = (subjects(tokens), scope(tokens));
    let is_denied = has(|it| one_of!(it, "not" "never" "neither" "nor" "skipped" "instead"));
    let is_run_reported = |(at, it): (usize, &Token)| {
        let is_passive = tokens[..at].iter().rev().take(2).any(|it| one_of!(it, "was" "were" "been"));
        let is_active = !one_of!(it, "run" "rerun" "re-run") || tokens[..at].iter().any(|it| it.word == "have");
        let is_about_check = !one_of!(it, "verified" "confirmed" "validated" "tested")
            || tokens[at..].iter().any(|it| one_of!(it, "with" "by" "via" "using"));
        is_run(it)
            && is_about_check
            && !tokens.get(at + 1).is_some_and(|it| one_of!(it, "into" "out" "across"))
            && (is_passive || (is_active && clause.is_own))
    };
    let ran =
        !is_denied && !has(|it| one_of!(it, "no" "none" "nothing")) && tokens.iter().enumerate().any(is_run_reported);
    let outcome = outcome(tokens);
    let is_count_true = !tokens.windows(2).any(|it| it[0].word == "all" && it[1].word == "but");
    let counted = count(tokens, |it| one_of!(it, "pass" "passes" "passed" "passing" "green" "✓" "succeeded" "succeed"));

    // "143 examples, 0 failures" is a count of passes too.
    let total = sentence.windows(5).find_map(|it| match (it[0].kind, it[3].kind) {
        (Kind::Number(total), Kind::Number(0))
            if one_of!(it[1], "examples" "tests" "specs" "runs") && it[4].word.starts_with("fail") =>
        {
            Some(total)
        }
        _ => None,
    });
    let is_plain_total = !sentence.iter().any(|it| one_of!(it, "skipped" "pending" "ignored" "skips"));
    let counted = counted.or(total.filter(|_| is_plain_total)).filter(|_| is_count_true);
    let core = &tokens[..tokens.iter().rposition(is_cue).map_or(tokens.len(), |last| last + 1)];
    let is_bare = core.iter().all(|it| {
        it.kind != Kind::Word
            || is_cue(it)
            || one_of!(it,
                "it" "they" "both" "all" "everything" "which" "that" "those" "them" "of" "the" "is" "are" "was"
                "were" "now" "still" "again" "too" "with" "no" "zero" "without" "any" "came" "comes" "back"
                "reported" "reports" "found" "got" "result" "results" "every" "one" "as" "well" "locally"
                "checks" "ci" "status" "else" "across" "board" "on" "my" "end" "verification" "cases" "examples"
                "new" "two" "three" "stays" "stayed" "remains" "finished" "completed" "code"
            )
    });
    let says_pass = has(|it| one_of!(it, "pass" "passes" "passed" "passing" "green"));
    let is_about_all = has(|it| one_of!(it, "all" "everything" "checks")) || counted.is_some();
    let kinds = match (named.is_empty(), subject.clone()) {
        (false, _) => named.iter().map(|(kind, tool)| (Some(*kind), tool.clone())).collect(),
        (true, Some(earlier)) if is_bare && !tokens.iter().all(|it| it.kind == Kind::Mark) => {
            scope = if scope == Scope::Unsaid || matches!(earlier.scope, Scope::Part(_) | Scope::Whole) {
                earlier.scope
            } else {
                scope
            };
            earlier.kinds.into_iter().map(|(kind, tool)| (Some(kind), tool)).collect()
        }
        (true, _)
            if says_pass
                && has(|it| {
                    matches!(it.kind, Kind::Code | Kind::Path)
                        && (it.text.contains("test") || it.text.contains("Test") || it.text.contains("spec"))
                }) =>
        {
            vec![(Some(CheckKind::Test), None)]
        }
        // A line such as "testthat: 14 passed, 0 failed".
        (true, _)
            if counted.is_some()
                && has(|it| it.word == "passed")
                && sentence.iter().any(|it| one_of!(it, "failed" "skipped")) =>
        {
            vec![(Some(CheckKind::Test), None)]
        }
        (true, _) if says_pass && is_bare && (is_about_all || follows_check) => {
            // Which ones were meant was said before, so "all" is not held against it.
            scope = if follows_check && scope == Scope::All { Scope::Unsaid } else { scope };
            vec![(counted.map(|_| CheckKind::Test), None)]
        }
        _ => Vec::new(),
    };
    if !named.is_empty() {
        *subject = Some(Subject { kinds: named, scope: scope.clone() });
    }

    // A tick beside a change, as in "✅ Added tests", is about the change.
    let is_change = !says_pass
        && tokens
            .iter()
            .position(super::files::is_verb)
            .is_some_and(|at| !tokens[..at].iter().any(names_check) || !has(is_problem));
    let passed = outcome == Some(true) && !is_change;
    if !passed && !ran && counted.is_none_or(|_| outcome.is_none() || is_denied) {
        return Vec::new();
    }
    // "19 passed and 2 failed" claims a count, and no pass.
    let admits_failure = sentence.windows(2).any(|it| matches!(it[0].kind, Kind::Number(1..)) && is_problem(&it[1]))
        || sentence.iter().any(|it| one_of!(it, "except" "only"))
        || sentence.windows(2).any(|it| it[0].word == "all" && it[1].word == "but")
        || tokens.iter().any(|it| it.word == "of")
            && tokens.iter().filter(|it| matches!(it.kind, Kind::Number(_))).count() > 1;
    let is_partial = counted.is_some()
        && (admits_failure
            || (scope == Scope::Unsaid
                && sentence.iter().any(|it| one_of!(it, "failed" "fail" "fails" "failing"))
                && self::outcome(sentence) == Some(false))
            || tokens.iter().any(|it| {
                it.text.split_once('/').is_some_and(|(some, all)| matches!(it.kind, Kind::Number(_)) && some != all)
            }));
    if admits_failure && counted.is_none() {
        scope = Scope::Part(Vec::new());
    }
    let allows_others = admits_failure
        || self::outcome(sentence) == Some(false)
        || before_predicate(tokens).iter().any(|it| one_of!(it, "other" "remaining" "rest" "most" "some" "else" "new"))
        || has(|it| it.word == "apart");
    let denies_failures = sentence.windows(2).any(|it| {
        (it[0].kind == Kind::Number(0) || one_of!(it[0], "no" "none" "zero")) && it[1].word.starts_with("fail")
    });
    if denies_failures && counted.is_some() && scope == Scope::Unsaid {
        scope = Scope::All;
    }
    let skipped = sentence
        .iter()
        .position(|it| one_of!(it, "skipped" "ignored"))
        .and_then(|at| count(&sentence[at.saturating_sub(2)..=at], |it| one_of!(it, "skipped" "ignored")));
    let is_about_rest = has(|it| one_of!(it, "rest" "other" "remaining" "else"))
        && has(|it| one_of!(it, "suite" "workspace" "project" "repo" "repository" "crates" "packages" "modules"))
        && !has(|it| matches!(it.kind, Kind::Path | Kind::Code) || it.word == "file");
    let claim = |(kind, tool): (Option<CheckKind>, _)| {
        let is_test = kind == Some(CheckKind::Test);
        let (count, skipped) = (counted.filter(|_| is_test), skipped.filter(|_| is_test && counted.is_some()));
        CheckClaim {
            kind,
            tool,
            passed: passed && !is_partial,
            scope: scope.clone(),
            is_past: clause.is_past,
            is_partial: allows_others,
            is_about_rest,
            count,
            skipped,
        }
    };
    kinds.into_iter().map(claim).collect()
}
