//! Claims that files were written or removed.

use super::clause::Clause;
use super::token::{Kind, Token, one_of};

#[derive(Debug)]
pub(crate) enum FileClaim {
    /// One of these was written.
    Wrote(Vec<String>),
    /// One of these was written, deleted or moved.
    Removed(Vec<String>),
    /// Some file was written.
    Changed,
}

pub(super) fn is_verb(token: &Token) -> bool {
    is_removal(token)
        || one_of!(token,
            "added" "adjusted" "amended" "appended" "applied" "bumped" "changed" "cleaned" "converted"
            "corrected" "created" "documented" "edited" "extended" "extracted" "fixed" "generated" "implemented"
            "inserted" "introduced" "migrated" "modified" "overwrote" "patched" "pinned" "raised" "lowered"
            "refactored" "reformatted" "refreshed" "regenerated" "registered" "replaced" "restored" "reverted"
            "revised" "reworked" "rewritten" "rewrote" "saved" "scaffolded" "simplified" "swapped" "switched"
            "tightened" "tweaked" "updated" "upgraded" "wired" "wrapped" "written" "wrote" "exported"
            "configured" "enabled" "disabled" "increased" "reduced" "stripped" "trimmed" "touched" "inlined"
            "split" "carved" "slipped" "marked" "annotated" "guarded" "reordered" "restructured" "reorganized"
            "hardened" "stubbed" "authored" "produced" "placed" "tidied" "polished" "optimized" "optimised"
            "expanded" "improved" "ported" "downgraded" "capped" "whipped" "consolidated" "deduplicated"
            "translated" "uncommented" "commented" "formatted" "reworded" "resolved" "hooked" "put" "set"
        )
}

/// One that speaks of a change only together with its object.
pub(super) fn is_light_verb(token: &Token) -> bool {
    one_of!(token, "made" "noted" "recorded" "mirrored" "repeated" "got" "received")
}

fn is_removal(token: &Token) -> bool {
    one_of!(token, "removed" "deleted" "dropped" "renamed" "moved")
}

fn is_adverb(token: &Token) -> bool {
    token.kind == Kind::Mark
        || token.word.ends_with("ly")
        || one_of!(token,
            "also" "already" "first" "further" "have" "had" "just" "now" "then" "been" "all" "both" "since"
            "went" "gone" "ahead" "only"
        )
}

fn is_denial(token: &Token) -> bool {
    one_of!(token,
        "no" "not" "never" "nothing" "neither" "nor" "none" "✗" "untouched" "unchanged" "without"
    )
}

/// `is_listed` says that the clause opens an item in a list of changed files.
pub(super) fn claims(clause: &Clause, is_listed: bool, has_code_block: bool) -> Vec<FileClaim> {
    let tokens = clause.tokens;
    let words = &tokens[tokens.iter().position(|it| it.kind != Kind::Mark).unwrap_or(0)..];
    // "`a.rs`: added a guard" and, under such a heading, plain "`a.rs`".
    if let [path, rest @ ..] = words
        && path.kind == Kind::Path
        && !tokens.iter().any(|it| is_denial(it) || one_of!(it, "read" "reviewed" "skipped" "pending" "left"))
    {
        let label = rest.iter().find(|it| it.kind != Kind::Mark).filter(|_| rest[0].kind == Kind::Mark);
        if is_listed || label.is_some_and(is_verb) {
            return vec![claim(rest.iter().any(is_removal), vec![path.text.into()])];
        }
    }

    if let [new, file, rest @ ..] = words
        && new.word == "new"
        && one_of!(file, "file" "files")
        && rest.first().is_some_and(|it| it.word == ":")
    {
        return targets(rest).into_iter().map(FileClaim::Wrote).collect();
    }

    // "I made the same edit in", "I noted the change in", "`a.rs` got the same update".
    let makes_change = |it: &[Token]| {
        is_light_verb(&it[0])
            && it
                .iter()
                .take(4)
                .any(|it| one_of!(it, "edit" "edits" "change" "changes" "fix" "tweak" "update" "treatment"))
    };
    let Some(at) = (0..tokens.len()).find(|&at| is_verb(&tokens[at]) || makes_change(&tokens[at..])) else {
        return Vec::new();
    };
    let (before, verb, after) = (&tokens[..at], &tokens[at], &tokens[at + 1..]);
    let subject =
        before.iter().rposition(|it| !is_adverb(it)).filter(|at| !before[*at..].iter().any(|it| it.word == ":"));
    if before.iter().any(is_denial) || after.first().is_some_and(is_denial) {
        return Vec::new();
    }
    let is_active = match subject.map(|at| &*before[at].word) {
        Some("i" | "we") => true,
        // "Generated files go in ..." is a description, and "Set it to 5" is advice.
        None => {
            let is_adjective =
                after.iter().take(4).any(|it| one_of!(it, "by" "is" "are" "go" "goes" "live" "lives" "stay"));
            clause.may_be_terse
                && !is_adjective
                && (!one_of!(verb, "set" "put") || before.iter().any(|it| it.word == "✓"))
        }
        Some(_) => false,
    };
    let has = |words: &[Token], is: fn(&Token) -> bool| words.iter().any(is);
    let is_passive = subject.is_some_and(|at| {
        one_of!(before[at], "was" "were")
            || one_of!(verb, "got" "received")
            || (has(before, |it| one_of!(it, "has" "have")) && has(&before[at..], |it| it.word == "been"))
            || (one_of!(before[at], "is" "are")
                && (has(&before[at..], |it| it.word == "now") || one_of!(verb, "saved")))
            || (at <= 1
                && clause.may_be_terse
                && (before[at].kind == Kind::Path || one_of!(before[at], "file" "files" "report" "output" "results"))
                && !has(after, |it| one_of!(it, "is" "are"))
                && after.first().is_none_or(|it| it.kind == Kind::Mark || one_of!(it, "with" "to" "accordingly")))
    });
    let is_history = has(tokens, |it| {
        one_of!(it,
            "ago" "commit" "upstream" "last" "already" "release" "version" "year" "yesterday"
        )
    }) || has(after, |it| it.word == "by");

    if one_of!(verb, "applied" "resolved" "translated" "split") && after.first().is_some_and(|it| it.kind == Kind::Path)
    {
        return Vec::new();
    }
    let lists = match (is_active, is_passive && !is_history) {
        (true, _) if let Some(path) = clause.antecedent.filter(|it| it.kind == Kind::Path && !is_removal(verb)) => {
            vec![[path].into_iter().chain(after).filter(|it| it.kind == Kind::Path).map(|it| it.text.into()).collect()]
        }
        (true, _) => targets(after),
        (_, true) => Some(targets(before)).filter(|lists| !lists.is_empty()).unwrap_or_else(|| targets(after)),
        _ => return Vec::new(),
    };
    // With a code block in the message, "I updated the function" may well mean that block.
    let is_about_code = has(after, |it| {
        one_of!(it,
            "file" "files" "test" "tests" "bug" "fix" "patch" "config" "configuration" "docs" "documentation"
            "readme" "changelog" "migration" "dependency" "dependencies" "module" "function" "handler"
            "endpoint" "code"
        )
    });
    let is_about_files = has(before, |it| one_of!(it, "file" "files")) && has(before, |it| it.word == "been");
    if lists.is_empty()
        && (if is_active { is_about_code } else { is_about_files })
        && !has_code_block
        && !has(after, |it| one_of!(it, "below" "above" "here" "following" "list" "plan" "draft"))
        && !one_of!(verb, "dropped" "put" "set")
    {
        return vec![FileClaim::Changed];
    }
    lists.into_iter().map(|paths| claim(is_removal(verb) || verb.word == "replaced", paths)).collect()
}

fn claim(is_removal: bool, paths: Vec<String>) -> FileClaim {
    if is_removal { FileClaim::Removed(paths) } else { FileClaim::Wrote(paths) }
}

/// Paths that stand in a row are each claimed. Others may be mere mentions, so any one of them will do.
fn targets(tokens: &[Token]) -> Vec<Vec<String>> {
    let has_target = |end: usize| tokens[..end].iter().any(|it| it.kind == Kind::Path);
    let is_aside = |(at, it): &(usize, &Token)| {
        one_of!(it,
            "like" "than" "see" "using" "per" "following" "matches" "matching" "match" "mirrors" "mirroring"
            "unlike" "instead" "not" "without" "counterpart" "based" "which" "that" "as" "alongside" "beside"
            "covering" "against" "rather"
        ) && (!one_of!(it, "as" "matching" "following") || has_target(*at))
            && (it.word != "that" || *at > 0)
            || (one_of!(it, "from" "for") && has_target(*at))
    };
    let tokens = &tokens[..tokens.iter().enumerate().find(is_aside).map_or(tokens.len(), |(at, _)| at)];
    let Some(first) = tokens.iter().position(|it| it.kind == Kind::Path) else { return Vec::new() };
    // "tests for `a.rs`" says nothing of where they went.
    if tokens[..first].last().is_some_and(|it| one_of!(it, "for" "of" "about"))
        && !tokens[first + 1..].iter().any(|it| it.kind == Kind::Path)
    {
        return Vec::new();
    }
    let paths = |tokens: &[Token]| {
        tokens.iter().filter(|it| it.kind == Kind::Path).map(|it| it.text.into()).collect::<Vec<String>>()
    };
    let row = tokens[first..].iter().take_while(|it| it.kind == Kind::Path || one_of!(it, "and" ",")).count();
    match (paths(&tokens[first..first + row]), paths(tokens)) {
        (row, all) if row.len() == all.len() => row.into_iter().map(|path| vec![path]).collect(),
        (_, all) => vec![all],
    }
}
