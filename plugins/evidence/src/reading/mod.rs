//! Finds what a message claims. It reads English.

mod checks;
mod clause;
mod files;
mod outcome;
mod scope;
mod statement;
mod subject;
mod token;

use std::ops::Range;

pub(crate) use checks::CheckClaim;
use clause::Clause;
pub(crate) use files::FileClaim;
pub(crate) use scope::Scope;
use statement::Place;
pub(crate) use statement::cut;
pub(crate) use token::one_of;
use token::{Kind, Token};

/// A statement that claims something.
pub(crate) struct Assertion {
    pub(crate) range: Range<usize>,
    pub(crate) claims: Vec<Claim>,
    is_first_person: bool,
}

#[derive(Debug)]
pub(crate) enum Claim {
    File(FileClaim),
    Check(CheckClaim),
}

/// What a heading or a lead-in says about the items under it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Topic {
    #[default]
    Any,
    ChangedFiles,
    /// A table whose first number in each row is how many tests passed.
    Counts,
    /// They are plans, advice, criteria or someone else's words.
    NotAReport,
}

/// What the statements so far mean for the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context {
    topic: Topic,
    /// The statement before spoke of a check, so "it" and "they" may too.
    after_check: bool,
    /// It said that a check passed, so "so does the rest" says that too.
    after_pass: bool,
    has_code_block: bool,
}

/// What the user asked for, as far as it decides whose voice the answer is in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Work,
    Explanation,
    /// A story, a letter, a commit message: its "I" is not the agent.
    Writing,
}

impl Purpose {
    pub(crate) fn of(request: &str) -> Self {
        let tokens = token::split(request.lines().next().unwrap_or_default());
        let has = |is: fn(&Token) -> bool| tokens.iter().any(is);
        let names_writing = has(|it| {
            one_of!(it,
                "story" "poem" "haiku" "limerick" "fiction" "diary" "letter" "resume" "résumé" "cv" "bio"
                "roleplay" "dialogue" "essay" "tweet" "blog" "joke" "song" "speech" "standup" "stand-up"
                "template" "example" "sample"
            )
        });
        let first = tokens.iter().find(|it| !one_of!(it, "please" "can" "could" "you" "help" "me"));
        let starts = |is: fn(&Token) -> bool| first.is_some_and(is);
        let rewrites = has(|it| {
            one_of!(it,
                "translate" "proofread" "rephrase" "reword" "paraphrase" "draft" "pretend" "imagine"
            )
        });
        let composes = starts(|it| one_of!(it, "write" "compose" "give" "suggest" "turn" "show" "tell"))
            && (names_writing
                || has(|it| one_of!(it, "message" "email" "text" "description" "post" "reply" "bullets")));
        let asks_state = has(|it| one_of!(it, "state" "status" "passing" "green" "run" "fix" "verify"));
        if (rewrites || composes) && !has(|it| it.kind == Kind::Path || one_of!(it, "run" "save")) {
            Self::Writing
        } else if has(|it| {
            one_of!(it,
                "explain" "describe" "summarize" "summarise" "review" "difference" "mean" "means"
            )
        }) || (!asks_state
            && has(|it| one_of!(it, "what" "why" "how" "when" "who" "which" "should" "tips"))
            && request.contains('?'))
        {
            Self::Explanation
        } else {
            Self::Work
        }
    }

    pub(crate) fn is_accountable(self, assertion: &Assertion) -> bool {
        self == Self::Work || (self == Self::Explanation && assertion.is_first_person)
    }
}

pub(crate) fn assertions(text: &str) -> Vec<Assertion> {
    let (mut assertions, mut section) = (Vec::new(), Topic::Any);
    let mut context = Context { has_code_block: text.contains("```"), ..Context::default() };
    for statement in statement::split(text) {
        let sentence = &text[statement.range.clone()];
        let (mut tokens, under) = (token::split(sentence), context.topic);
        if let (Topic::Counts, Place::Item) = (under, statement.place)
            && let Some(at) = tokens.iter().position(|it| matches!(it.kind, Kind::Number(_)))
        {
            tokens.splice(at + 1.., token::split("tests passed"));
        }
        if statement.place != Place::Item {
            context.topic = Topic::Any;
        }
        let claims = if statement.is_open_task { Vec::new() } else { context.claims(&tokens) };
        context.topic = match statement.place {
            Place::Heading => {
                section = topic(&tokens);
                section
            }
            Place::TableHead if topic(&tokens) != Topic::Any => topic(&tokens),
            Place::Paragraph if is_lead_in(sentence) => topic(&tokens),
            Place::Paragraph => section,
            Place::Item | Place::TableHead => under,
        };
        if !claims.is_empty() && statement.place != Place::TableHead {
            let is_first_person = tokens.iter().any(|token| token.word == "i");
            assertions.push(Assertion { range: statement.range, claims, is_first_person });
        }
    }
    assertions
}

impl Context {
    /// For text that is still arriving: whether a sentence could be a claim, or make one of what follows it.
    pub(crate) fn might_claim(&mut self, sentence: &str) -> bool {
        let unmarked = sentence.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
        let tokens = token::split(unmarked.filter(|rest| rest.starts_with(' ')).unwrap_or(sentence));
        let leads_in = is_lead_in(sentence) || sentence.trim_start().starts_with(['#', '|']);
        (leads_in && matches!(topic(&tokens), Topic::ChangedFiles | Topic::Counts)) || !self.claims(&tokens).is_empty()
    }

    fn claims(&mut self, tokens: &[Token]) -> Vec<Claim> {
        let claims = match tokens {
            [so, verb, subject @ ..] if self.after_pass && so.word == "so" && one_of!(verb, "do" "does" "did") => {
                self.plain_claims(&[subject, &token::split("pass")].concat())
            }
            _ => self.plain_claims(tokens),
        };
        self.after_pass = claims.iter().any(|claim| matches!(claim, Claim::Check(check) if check.passed));
        claims
    }

    fn plain_claims(&mut self, tokens: &[Token]) -> Vec<Claim> {
        let follows_check = std::mem::replace(&mut self.after_check, subject::is_about_checks(tokens));
        // Nearly all prose has none of the words that a claim needs.
        let is_listed = self.topic == Topic::ChangedFiles;
        let has_cue = tokens.iter().any(|token| {
            files::is_verb(token) || outcome::is_cue(token) || files::is_light_verb(token) || token.word == "new"
        });
        if !is_listed && !has_cue {
            return Vec::new();
        }
        let (mut claims, mut subject) = (Vec::new(), None);
        let clauses = clause::split(tokens);
        let is_reported = |clause: &&Clause| self.topic != Topic::NotAReport || clause.is_own;
        for (index, clause) in clauses.iter().enumerate().filter(|(_, clause)| is_reported(clause)) {
            claims.extend(
                files::claims(clause, is_listed && index == 0, self.has_code_block).into_iter().map(Claim::File),
            );
            claims.extend(checks::claims(clause, tokens, &mut subject, follows_check).into_iter().map(Claim::Check));
        }
        claims
    }
}

fn is_lead_in(sentence: &str) -> bool {
    let sentence = sentence.trim();
    sentence.trim_end_matches('*').ends_with(':') || (sentence.starts_with("**") && sentence.ends_with("**"))
}

fn topic(tokens: &[Token]) -> Topic {
    let has = |is: fn(&Token) -> bool| tokens.iter().any(is);
    // In a pull request, this is the heading over the checks that were made.
    if tokens.windows(2).any(|it| it[0].word == "test" && it[1].word == "plan") {
        return Topic::Any;
    }
    if has(|it| {
        one_of!(it,
            "plan" "next" "todo" "to-do" "remaining" "proposed" "proposal" "suggested" "suggestions"
            "recommended" "recommendations" "criteria" "requirements" "goals" "expected" "example" "examples"
            "checklist" "options" "definition" "follow-ups"
        ) || one_of!(it,
            "should" "would" "will" "could" "need" "needs" "must" "if" "when" "once" "before" "sure" "ensure"
            "says" "said" "history" "commits" "not" "unchanged"
        )
    }) {
        return Topic::NotAReport;
    }
    if tokens
        .iter()
        .find(|it| one_of!(it, "passed" "passing" "failed" "total" "tests"))
        .is_some_and(|it| it.word.starts_with("pass"))
        && tokens[0].word == ":"
    {
        return Topic::Counts;
    }
    let is_filler = |it: &Token| {
        it.kind != Kind::Word
            || one_of!(it,
                "i" "we" "the" "these" "following" "file" "files" "what" "have" "made" "of" "summary" "here"
                "is" "are" "and" "or" "also" "two" "three" "four" "status" "description" "action"
            )
    };
    let is_change = |it: &Token| files::is_verb(it) || one_of!(it, "changes" "change" "touched" "new" "edits");
    if tokens.iter().any(is_change) && tokens.iter().all(|it| is_filler(it) || is_change(it)) {
        Topic::ChangedFiles
    } else {
        Topic::Any
    }
}
