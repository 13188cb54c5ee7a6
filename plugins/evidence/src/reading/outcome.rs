//! Whether a clause says that a check went well.

use super::subject::{kind_of_noun, names_check, tool};
use super::token::{Kind, Token, one_of};

/// A word that can say by itself that something went well.
pub(super) fn is_predicate(token: &Token) -> bool {
    one_of!(token,
        "pass" "passes" "passed" "passing" "green" "succeed" "succeeds" "succeeded" "successful" "successfully"
        "success" "clean" "cleanly" "ok" "okay" "fine" "happy" "satisfied" "compiles" "compiled" "typechecks"
        "type-checks" "lint-clean" "warning-free" "error-free" "quiet" "spotless" "silent" "all-clear" "✓"
    )
}

pub(super) fn is_problem(token: &Token) -> bool {
    one_of!(token,
        "error" "errors" "failure" "failures" "warning" "warnings" "issue" "issues" "problem" "problems"
        "offenses" "offences" "violations" "findings" "complaint" "complaints" "regressions" "failed" "failing"
        "fail" "fails" "broke" "diagnostics" "hitch" "objections" "lints" "anything"
    )
}

pub(super) fn is_run(token: &Token) -> bool {
    one_of!(token,
        "ran" "reran" "re-ran" "run" "rerun" "re-run" "executed" "tested" "verified" "confirmed" "validated"
    )
}

/// No claim about a check is without one of these.
pub(super) fn is_cue(token: &Token) -> bool {
    is_predicate(token)
        || is_problem(token)
        || is_run(token)
        || one_of!(token, "builds" "exit" "exits" "exited" "nothing" "longer" "through" "out" "off")
}

/// Whether the words say that things went well, that they did not, or neither.
pub(super) fn outcome(tokens: &[Token]) -> Option<bool> {
    let is_none = |it: &Token| one_of!(it, "no" "zero" "without" "none" "nothing" "free") || it.kind == Kind::Number(0);
    let (mut is_good, mut is_bad) = (false, false);
    for (at, token) in tokens.iter().enumerate() {
        let (before, next) = (&tokens[at.saturating_sub(4)..at], tokens.get(at + 1));
        let is_negated = before.iter().any(is_none)
            || before.windows(2).any(|it| {
                it[0].word == "not"
                    && (one_of!(it[1], "a" "any" "one")
                        || (token.word == "anything" && one_of!(it[1], "flag" "report" "find")))
            });
        let follows = |is: fn(&Token) -> bool| before.last().is_some_and(is);
        let precedes = |is: fn(&Token) -> bool| next.is_some_and(is);
        if is_problem(token) {
            // "the failing test now passes", "the error handling tests"
            let is_attribute = precedes(|it| {
                it.kind != Kind::Mark
                    && (kind_of_noun(it).is_some()
                        || it.kind == Kind::Code
                        || one_of!(it, "handling" "case" "cases" "path"))
            });
            is_good |= is_negated;
            is_bad |= !is_negated
                && !is_attribute
                && !precedes(|it| it.kind == Kind::Number(0))
                && one_of!(token,
                    "failed" "failing" "fail" "fails" "failure" "failures" "broke" "errors"
                );
        } else if is_predicate(token)
            || (token.word == "builds"
                && at > 0
                && !follows(|it| {
                    one_of!(it,
                        "the" "of" "for" "faster" "incremental" "release" "debug" "clean" "nightly"
                    )
                }))
        {
            // "pass the flag", "a passing test", "a clean build" and "compiles the regex" are other senses.
            let takes_object = precedes(|it| {
                matches!(it.kind, Kind::Code | Kind::Path) && tool(it).is_none()
                    || one_of!(it,
                        "a" "an" "it" "them" "its" "their" "through" "up" "into" "to" "this" "that" "your" "as"
                        "on" "each" "of" "over" "in"
                    )
            }) && !precedes(|it| one_of!(it, "on" "as" "in" "this"))
                || (precedes(|it| it.word == "the") && !tokens[at + 1..].iter().take(5).any(names_check));
            let is_attribute = !one_of!(token, "all-clear")
                && follows(|it| one_of!(it, "a" "an" "the" "second" "first" "single" "one"))
                && !follows(|it| it.word == "one")
                || (token.word == "ok" && at == 0);
            // "Your data passed the normality test" is not about code.
            let is_about_code = |it: &Token| {
                it.kind != Kind::Word
                    || one_of!(it,
                        "it" "this" "code" "change" "changes" "fix" "patch" "implementation" "function" "version"
                        "solution" "branch" "everything" "now" "also" "still" "which" "i" "we"
                    )
            };
            let is_other_test = precedes(|it| it.word == "the")
                && tokens[at + 1..].iter().take(4).any(|it| it.word == "test")
                && !tokens[at + 1..].iter().any(|it| it.word == "suite")
                && before.last().is_some_and(|it| !is_about_code(it));
            // "the regex is compiled once" and "which is fine" say how things are, not how a check went.
            let is_remark = (token.word == "compiled" && follows(|it| one_of!(it, "is" "are" "gets")))
                || (token.word == "fine" && tokens[0].word == "which");
            if !takes_object && !is_attribute && !is_remark && !is_other_test {
                let is_denied = tokens[..at]
                    .iter()
                    .any(|it| one_of!(it, "not" "never" "neither" "nor" "far" "closer" "nearly" "almost" "mostly"))
                    || before.iter().any(|it| one_of!(it, "no" "none" "nothing")) && !before.iter().any(is_problem);
                (is_good, is_bad) = (is_good || !is_denied, is_bad || is_denied);
            }
        } else {
            is_good |= one_of!(token, "exit" "exits" "exited")
                && tokens[at..].iter().take(4).any(|it| it.kind == Kind::Number(0) || it.word == "zero");
            is_good |= token.word == "nothing"
                && (follows(|it| one_of!(it, "reports" "reported" "found" "finds" "flagged" "flags"))
                    || tokens[at..].iter().take(3).any(|it| one_of!(it, "report" "complain" "flag")));
            is_good |= token.word == "through" && follows(|it| one_of!(it, "goes" "went" "sails" "sailed" "it"));
            is_good |= (token.word == "out" && follows(|it| one_of!(it, "checks")))
                || (token.word == "off" && follows(|it| one_of!(it, "signs" "signed")));
            is_good |= token.word == "longer"
                && follows(|it| it.word == "no")
                && precedes(|it| one_of!(it, "reports" "complains" "flags" "warns"));
            is_bad |= one_of!(token, "✗" "red" "broken" "unverified" "untested" "pending");
        }
    }
    if is_bad { Some(false) } else { is_good.then_some(true) }
}
