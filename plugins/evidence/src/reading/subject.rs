//! Which checks a clause names.

use super::token::{Kind, Token, one_of};
use crate::record::{CheckKind, Invocation};

pub(super) fn kind_of_noun(token: &Token) -> Option<CheckKind> {
    Some(match &*token.word {
        "test" | "tests" | "suite" | "suites" | "spec" | "specs" | "testing" | "doctests" | "test-suite"
        | "regressions" | "e2e" | "tested" => CheckKind::Test,
        "build" | "builds" | "compilation" | "compiler" | "compile" | "compiles" | "compiled" | "built" | "rebuilt"
        | "recompiled" | "bundle" => CheckKind::Build,
        "lint" | "lints" | "linter" | "linters" | "linting" | "linted" | "lint-clean" | "formatter" | "formatting" => {
            CheckKind::Lint
        }
        "typecheck" | "typechecks" | "type-check" | "type-checks" | "typechecking" | "type-checking"
        | "typechecker" | "type-checker" | "types" => CheckKind::Types,
        _ => return None,
    })
}

pub(super) fn tool(token: &Token) -> Option<Invocation> {
    match token.kind {
        Kind::Word => Invocation::of_name(&token.word),
        Kind::Code => Invocation::of_words(&token.text.split_whitespace().map(Into::into).collect::<Vec<_>>()),
        _ => None,
    }
}

pub(super) fn names_check(token: &Token) -> bool {
    kind_of_noun(token).is_some() || one_of!(token, "check" "checks" "checking" "checker") || tool(token).is_some()
}

pub(super) fn is_about_checks(tokens: &[Token]) -> bool {
    tokens.iter().any(names_check)
}

/// The checks that the words name, each with its tool if it has one.
pub(super) fn subjects(tokens: &[Token]) -> Vec<(CheckKind, Option<Invocation>)> {
    let mut found: Vec<_> = tokens.iter().filter_map(tool).map(|tool| (tool.kinds[0], Some(tool))).collect();
    for (at, token) in tokens.iter().enumerate() {
        let (previous, next) = (tokens[..at].last(), tokens.get(at + 1));
        let is_types =
            token.word == "type" && next.is_some_and(|it| one_of!(it, "check" "checks" "checking" "checker" "errors"));
        // "the test file", "a build step", and "a test" or "each build" in general.
        let is_attribute = next.is_some_and(|it| {
            one_of!(it,
                "file" "files" "data" "helper" "helpers" "fixture" "fixtures" "script" "directory" "folder"
                "config" "name" "names" "database" "server" "environment" "rule" "rules" "cache" "time" "times"
                "system" "code" "coverage" "plan" "runner" "flag" "setup"
            )
        });
        let is_generic = previous.is_some_and(|it| one_of!(it, "a" "an" "each" "any" "flaky" "driving"));
        let is_plain_noun = (token.word == "bundle" && !tokens.iter().any(|it| it.word.starts_with("buil")))
            || token.word == "types" && at > 0;
        let kind = kind_of_noun(token)
            .filter(|_| !is_attribute && !is_generic && !is_plain_noun)
            .or(is_types.then_some(CheckKind::Types));
        if let Some(kind) = kind
            .filter(|kind| !found.iter().any(|(_, tool)| tool.as_ref().is_some_and(|tool| tool.kinds.contains(kind))))
        {
            found.extend((!found.iter().any(|(other, _)| *other == kind)).then_some((kind, None)));
        }
    }
    found
}
