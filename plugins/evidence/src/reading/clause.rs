//! Splits a sentence into clauses, and leaves out those that assert nothing: questions, conditions, plans, advice,
//! purposes and reported speech.

use super::token::{Kind, Token, one_of};

pub(super) struct Clause<'t, 'a> {
    /// Without the conjunctions before it, and cut where it stops asserting.
    pub(super) tokens: &'t [Token<'a>],
    /// Whether the speaker is its subject, said or understood.
    pub(super) is_own: bool,
    /// Whether it may lack a subject because the speaker is meant, as in "Added a flag".
    pub(super) may_be_terse: bool,
    /// Whether its sentence has said, up to here, that it is about an earlier time.
    pub(super) is_past: bool,
    /// What its "which" stands for, as in "`a.md`, which I updated".
    pub(super) antecedent: Option<&'t Token<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mood {
    Asserting,
    /// Up to the next comma: "If they pass,".
    Supposing,
    /// Up to the next real break: "Run it and check that it passes".
    Unreal,
}

fn is_hard_break(token: &Token) -> bool {
    one_of!(token, ";" "but" "though" "although" "however" "whereas" "since" "because")
}

/// A comma or "and" between names only makes a list longer.
fn starts_clause(tokens: &[Token], at: usize, start: usize) -> bool {
    let is_verb = |token: &Token| {
        super::files::is_verb(token)
            || super::outcome::is_predicate(token)
            || one_of!(token,
                "is" "are" "was" "were" "not" "fail" "fails" "failed" "failing" "run" "ran"
            )
    };
    let (before, after) = (&tokens[start..at], &tokens[at + 1..]);
    let is_name = |token: Option<&Token>| token.is_some_and(|it| it.kind == Kind::Path);
    let next = after.iter().position(|token| !one_of!(token, "and" ",")).unwrap_or(after.len());
    let is_list_of_names = is_name(before.last())
        && is_name(after.get(next))
        && !after.get(next + 1).is_some_and(|it| one_of!(it, "is" "was" "has" "passes"));
    let is_subject_list = before.len() <= 5
        && before.last().is_some_and(super::subject::names_check)
        && !before.iter().any(is_verb)
        && !before.iter().any(|it| one_of!(it, "after" "with" "if" "when" "once" "to"));
    !is_list_of_names && !is_subject_list
}

pub(super) fn split<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<Clause<'t, 'a>> {
    let is_question = tokens.last().is_some_and(|last| last.word == "?");
    let (mut clauses, mut start) = (Vec::new(), 0);
    let (mut mood, mut is_own, mut is_past) = (Mood::Asserting, false, false);
    let mut is_first = true;
    for end in 0..=tokens.len() {
        let boundary = tokens.get(end);
        let boundary =
            boundary.filter(|it| it.word != "but" || tokens[..end].last().is_none_or(|before| before.word != "all"));
        if boundary.is_none() && end < tokens.len() {
            continue;
        }
        let is_soft = boundary.is_some_and(|it| one_of!(it, "," "and" "so" "(" ")" "while"));
        if !boundary.is_none_or(is_hard_break)
            && !(is_soft && (one_of!(tokens[end], "(" ")") || starts_clause(tokens, end, start)))
        {
            continue;
        }
        let mut own = &tokens[start..end];
        while own.first().is_some_and(|it| {
            one_of!(it,
                "and" "," ":" "then" "also" "finally" "now" "next" "first" "lastly" "plus"
            )
        }) {
            own = &own[1..];
        }
        if !own.is_empty() {
            let speaker = own.iter().position(|it| one_of!(it, "i" "we"));
            if speaker == Some(0) && mood == Mood::Unreal {
                mood = Mood::Asserting;
            }
            let (asserted, next_mood) =
                if mood == Mood::Asserting { extent(own, is_first || !is_own) } else { (0, mood) };
            let may_be_terse = is_first || is_own;
            is_own = speaker.is_some()
                || (may_be_terse && own.iter().find(|it| it.kind != Kind::Mark).is_some_and(is_report_verb))
                || (is_own && !is_first && start > 0 && !own.iter().any(is_report_verb));
            is_past |= own.iter().enumerate().any(|(at, it)| {
                one_of!(it,
                    "before" "earlier" "initially" "previously" "originally" "baseline" "beforehand" "prior"
                    "initial" "pre-change"
                ) && !(at > 0 && one_of!(own[at - 1], "as" "than" "the") && it.word == "before")
                    && !own.get(at + 1).is_some_and(|next| it.word == "previously" && next.word.starts_with("fail"))
            });
            is_past |=
                tokens[start..end].windows(2).any(|it| it[0].word == "first" && one_of!(it[1], "run" "attempt" "time"));
            is_past &= !own.iter().any(|it| one_of!(it, "now"));
            if asserted > 0 && !is_question {
                let antecedent = tokens[..start.saturating_sub(1)].last().filter(|_| own[0].word == "which");
                clauses.push(Clause { tokens: &own[..asserted], is_own, may_be_terse, is_past, antecedent });
            }
            (mood, is_first) = (next_mood, false);
        }
        match boundary {
            Some(token) if is_hard_break(token) => (mood, is_past) = (Mood::Asserting, false),
            Some(token) if token.word == "," && mood == Mood::Supposing => mood = Mood::Unreal,
            _ => {}
        }
        start = end + 1;
    }
    clauses
}

fn is_report_verb(token: &Token) -> bool {
    super::files::is_verb(token)
        || one_of!(token,
            "ran" "reran" "re-ran" "verified" "confirmed" "executed" "checked" "tested" "built" "rebuilt"
            "recompiled" "went" "successfully"
        )
}

/// How many of a clause's tokens assert something, and the mood that it leaves.
fn extent(tokens: &[Token], may_command: bool) -> (usize, Mood) {
    let opening = tokens.iter().position(|it| it.kind != Kind::Mark).unwrap_or(0);
    if may_command && is_command(&tokens[opening..]) {
        return (0, Mood::Unreal);
    }
    for (at, token) in tokens.iter().enumerate() {
        let next = |is: fn(&Token) -> bool| tokens.get(at + 1).is_some_and(is);
        let is_history = || {
            tokens[at + 1..].iter().take(3).any(|it| one_of!(it, "ran" "reran" "re-ran") || super::files::is_verb(it))
                && next(|it| it.word == "i")
        };
        match &*token.word {
            "when" | "once" if is_history() => {}
            "once"
                if at > 0
                    && !next(|it| {
                        one_of!(it, "the" "you" "it" "they" "all" "that" "tests") || it.kind == Kind::Code
                    }) => {}
            "if" | "unless" | "when" | "whenever" | "once" | "until" | "whether" | "assuming" | "provided"
            | "suppose" => {
                // "They pass if the port is free" does not say that they passed; "I added a check for when it is empty" stands.
                let stands = tokens[..at].iter().any(|it| is_report_verb(it) || it.word == "passed");
                return (if stands { at } else { 0 }, Mood::Supposing);
            }
            "can" if next(|it| it.word == "confirm") && at > 0 && tokens[at - 1].word == "i" => {}
            "should" | "would" | "will" | "could" | "can" | "may" | "might" | "must" | "expect" | "hope"
            | "hopefully" | "probably" | "likely" | "believe" | "think" | "assume" | "unable" | "need" | "needs"
            | "want" | "wants" | "let" | "going" | "recommend" | "suggest" | "please" | "tried" | "trying"
            | "attempted" | "requires" | "require" | "asked" | "goal" | "usually" | "normally" | "typically"
            | "often" | "sometimes" | "supposed" => {
                let stands =
                    tokens[..at].iter().any(|it| is_report_verb(it) || one_of!(it, "pass" "passes" "passed" "green"));
                return (if stands { at } else { 0 }, Mood::Unreal);
            }
            "old" | "original" if at <= 1 && next(|it| one_of!(it, "code" "version" "implementation")) => {
                return (0, Mood::Asserting);
            }
            "says" | "said" | "say" | "claims" | "claimed" | "claim" | "mentioned" | "mentions" | "according"
            | "states" | "means" | "mean" | "you" | "someone" | "colleague" | "teammate" | "author" => {
                let stands = tokens[..at].iter().any(|it| is_report_verb(it) || super::outcome::is_predicate(it));
                let is_aside = token.word == "you" && at > 0 && one_of!(tokens[at - 1], "as" "for");
                if !(is_aside || stands && token.word == "you") {
                    return (if stands { at } else { 0 }, Mood::Unreal);
                }
            }
            "to" if at == opening
                || next(|it| one_of!(it, "make" "get" "ensure" "see" "keep" "check" "verify" "confirm" "be")) =>
            {
                return (at, if at == opening { Mood::Supposing } else { Mood::Asserting });
            }
            "wrong" | "incorrectly" | "mistakenly"
                if tokens[at..].iter().any(|it| it.word.starts_with("sa") || it.word.starts_with("claim")) =>
            {
                return (0, Mood::Unreal);
            }
            "so" if next(|it| it.word == "that") => return (at, Mood::Unreal),
            _ => {}
        }
    }
    (tokens.len(), Mood::Asserting)
}

fn is_command(tokens: &[Token]) -> bool {
    let [first, second, ..] = tokens else { return false };
    let is_also_a_noun = one_of!(first,
        "build" "test" "check" "lint" "run" "update" "fix" "change" "commit" "push"
    );
    let takes_object = one_of!(second,
        "the" "a" "an" "that" "your" "it" "them" "this" "all" "with" "again"
    ) || matches!(second.kind, Kind::Code | Kind::Path);
    match is_also_a_noun {
        true => takes_object && !(first.word == "test" && second.kind == Kind::Code),
        false => {
            one_of!(first,
                "make" "ensure" "verify" "confirm" "try" "rerun" "re-run" "add" "create" "write" "edit" "use"
                "keep" "get" "wait" "look" "ask" "mention" "consider" "remember" "merge" "open" "install"
                "watch" "repeat" "do" "avoid" "start" "refactor" "aim" "never" "always" "pass"
            ) && !one_of!(second, ":" "test")
        }
    }
}
