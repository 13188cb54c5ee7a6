//! How many of the tests a clause speaks of.

use super::outcome::{is_predicate, is_run};
use super::subject::{kind_of_noun, tool};
use super::token::{Kind, Token, one_of};
use crate::record::CheckKind;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Scope {
    #[default]
    Unsaid,
    /// "All tests".
    All,
    /// "The whole suite".
    Whole,
    /// Some of them: these, if it names any.
    Part(Vec<String>),
}

/// The part that says what a claim is about.
pub(super) fn before_predicate<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    &tokens[..tokens.iter().position(|it| is_predicate(it) && it.kind == Kind::Word).unwrap_or(tokens.len())]
}

pub(super) fn scope(tokens: &[Token]) -> Scope {
    let has = |is: fn(&Token) -> bool| tokens.iter().any(is);
    let names: Vec<String> = tokens
        .iter()
        .filter(|it| matches!(it.kind, Kind::Path | Kind::Code) && tool(it).is_none())
        .map(|it| it.text.into())
        .collect();
    let is_qualifier = |it: &Token| {
        it.kind == Kind::Word
            && tool(it).is_none()
            && !is_predicate(it)
            && !is_run(it)
            && !one_of!(it,
                "all" "the" "of" "every" "existing" "unit" "test" "and" "that" "now" "i" "our" "your" "with"
                "so" "no" "automated" "one" "then" "my" "running"
            )
    };
    let noun = tokens.iter().position(|it| kind_of_noun(it) == Some(CheckKind::Test));
    let is_qualified = noun.is_some_and(|at| {
        tokens[..at].last().is_some_and(is_qualifier)
            || tokens
                .get(at + 1)
                .is_some_and(|it| one_of!(it, "for" "in" "under" "covering" "matching" "related" "i" "that"))
    });
    let is_everywhere =
        |words: &[Token]| words[0].word == "in" && one_of!(words[2], "workspace" "repo" "repository" "project");
    if (has(|it| one_of!(it, "full" "entire" "whole" "complete" "across" "repo-wide" "project-wide"))
        || has(|it| one_of!(it, "all" "every")) && tokens.windows(3).any(is_everywhere))
        && (names.is_empty() || !is_qualified)
        && !has(|it| one_of!(it, "file" "module" "package" "class"))
    {
        Scope::Whole
    } else if is_qualified
        || !names.is_empty() && (noun.is_none() || tokens[..noun.unwrap_or(0)].iter().any(|it| it.kind == Kind::Code))
        || before_predicate(tokens).iter().any(|it| {
            one_of!(it,
                "other" "remaining" "rest" "those" "these" "both" "most" "some" "except" "apart" "else" "new"
                "them"
            )
        })
    {
        Scope::Part(names)
    } else if has(|it| one_of!(it, "all" "every" "everything" "fully")) {
        Scope::All
    } else {
        Scope::Unsaid
    }
}

/// The number that goes with one of these words: "12 passed", "all 12 unit tests pass", "passed 12 tests".
pub(super) fn count(tokens: &[Token], is_its_word: fn(&Token) -> bool) -> Option<u32> {
    let number =
        |it: &Token| if let Kind::Number(number) = it.kind { Some(number) } else { (it.word == "none").then_some(0) };
    let at = tokens.iter().position(is_its_word)?;
    let is_unit = |it: &Token| {
        one_of!(it,
            "tests" "test" "specs" "examples" "cases" "doctests" "of" "out" "were" "are" "now" "still"
        )
    };
    let leads = |from: usize| {
        // As in "Passing tests: 64".
        (from > at && from + 1 == tokens.len() && tokens[from - 1].word == ":")
            || from + 1 == at
            || tokens[from + 1..].iter().take(3).any(is_unit)
                && !tokens[from + 1..].iter().take(2).any(|it| one_of!(it, "suites" "files" "packages" "seconds"))
    };
    let is_version = |from: usize| {
        from > 0
            && one_of!(tokens[from - 1],
                "python" "node" "java" "version" "line" "step" "code" "exit"
            )
    };
    (0..tokens.len()).filter(|&from| leads(from) && !is_version(from)).find_map(|from| number(&tokens[from]))
}
