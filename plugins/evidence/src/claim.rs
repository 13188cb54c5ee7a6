//! Finds the statements which assert that files were written. It reads English.

use std::ops::Range;

use crate::statement::Statement;

const EXTENSIONS: &str = "bash bat c cc cfg cjs conf cpp cs css csv dart env ex exs go gradle h hpp hs html ini ipynb java js \
    json jsonl jsx kt lock lua md mdx mjs pdf php pl png proto ps1 py rb rs rst scala scss sh sql svelte svg swift tex tf \
    toml ts tsv tsx txt vue wit xml yaml yml zig";
const BARE_FILES: &str =
    "Dockerfile Gemfile Justfile LICENSE Makefile Procfile .dockerignore .editorconfig .gitignore .env";
const NOT_FILES: &str = "node.js next.js vue.js react.js nuxt.js express.js three.js d3.js chart.js";
const ADVERBS: &str = "also already finally first further have just next now successfully then and ve been all both";
const HEDGES: &str = "if unless once when whether until after before would could should suppose assuming say says said";
/// A file that follows one of these was a source or a comparison, not the target.
const ASIDES: &str = "from like than see using per following according matches matching mirrors mirroring unlike instead not \
    without counterpart based";
const FICTION: &str =
    "story poem fiction diary letter resume résumé cv roleplay translate proofread rephrase reword paraphrase";

pub(crate) struct Claim<'a> {
    pub(crate) statement: Range<usize>,
    /// One path of each list must have been written.
    pub(crate) needs: Vec<Vec<&'a str>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub(crate) text: &'a str,
    at: usize,
}

pub(crate) fn is_change_verb(word: &str) -> bool {
    let mut buffer = [0; 12];
    let Some(lower) = buffer.get_mut(..word.len()) else { return false };
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    matches!(
        &*lower,
        b"added"
            | b"adjusted"
            | b"appended"
            | b"bumped"
            | b"changed"
            | b"corrected"
            | b"created"
            | b"edited"
            | b"fixed"
            | b"generated"
            | b"implemented"
            | b"inserted"
            | b"modified"
            | b"overwrote"
            | b"patched"
            | b"refactored"
            | b"registered"
            | b"removed"
            | b"renamed"
            | b"replaced"
            | b"rewritten"
            | b"rewrote"
            | b"saved"
            | b"simplified"
            | b"switched"
            | b"updated"
            | b"written"
            | b"wrote"
    )
}

fn is_one_of(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry.eq_ignore_ascii_case(word))
}

/// Words and paths, without the punctuation around them.
pub(crate) fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let pieces = text.split(|c: char| !(c.is_alphanumeric() || "._-/~".contains(c)));
    let pieces =
        pieces.map(|piece| piece.trim_end_matches(['.', '_', '-'])).filter(|piece| piece.contains(char::is_alphabetic));
    pieces.map(move |piece| Word { text: piece, at: piece.as_ptr() as usize - text.as_ptr() as usize })
}

fn is_path(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let has_extension =
        name.rsplit_once('.').is_some_and(|(stem, extension)| !stem.is_empty() && is_one_of(EXTENSIONS, extension));
    let is_bare = BARE_FILES.split(' ').any(|bare| bare == name);
    (has_extension || is_bare) && !word.starts_with("//") && !is_one_of(NOT_FILES, word)
}

/// In such writing, "I" is not the agent.
pub(crate) fn asks_for_fiction(request: &str) -> bool {
    words(request).any(|word| is_one_of(FICTION, word.text)) && !words(request).any(|word| is_path(word.text))
}

pub(crate) fn find<'a>(text: &'a str, statements: &[Statement]) -> Vec<Claim<'a>> {
    let (mut claims, mut lists_files) = (Vec::new(), false);
    for statement in statements {
        let sentence = &text[statement.range.clone()];
        let words = unquoted_words(sentence);
        let mut needs = if sentence.ends_with('?') { Vec::new() } else { asserted(sentence, &words) };
        if !statement.in_list {
            lists_files = introduces_files(&words);
        } else if let Some(first) =
            words.first().filter(|first| lists_files && statement.opens_item && is_path(first.text))
        {
            needs.push(vec![first.text]);
        }
        if !needs.is_empty() {
            claims.push(Claim { statement: statement.range.clone(), needs });
        }
    }
    claims
}

fn unquoted_words(sentence: &str) -> Vec<Word<'_>> {
    let (mut quoted, mut from) = (false, 0);
    let is_own = |word: &Word| {
        quoted ^= sentence[from..word.at].matches(['"', '“', '”']).count() % 2 == 1;
        from = word.at;
        !quoted || is_path(word.text)
    };
    words(sentence).filter(is_own).collect()
}

/// Such as "Files changed:" or "I created these files:".
fn introduces_files(words: &[Word]) -> bool {
    let fits = |word: &Word| {
        is_one_of("i we the these following two three new files", word.text) || is_one_of(ADVERBS, word.text)
    };
    words.iter().any(|word| is_change_verb(word.text))
        && words.iter().all(|word| fits(word) || is_change_verb(word.text))
}

fn asserted<'a>(sentence: &str, words: &[Word<'a>]) -> Vec<Vec<&'a str>> {
    let verbs: Vec<usize> = (0..words.len()).filter(|&at| is_change_verb(words[at].text)).collect();
    let hedge = words.iter().position(|word| is_one_of(HEDGES, word.text)).unwrap_or(words.len());
    let (mut needs, mut is_own_work, mut clause_start) = (Vec::new(), false, 0);
    for (index, &verb) in verbs.iter().enumerate() {
        let before = &words[clause_start..verb];
        let after = &words[verb + 1..verbs.get(index + 1).copied().unwrap_or(words.len())];
        clause_start = verb;
        let subject = before.iter().rposition(|word| !is_one_of(ADVERBS, word.text));
        // "If it was changed" asserts nothing, but "After reading it, I changed" does.
        if hedge < verb && !before.windows(2).any(|pair| sentence[pair[0].at..pair[1].at].contains(',')) {
            break;
        }
        let is_passive = subject.is_some_and(|at| is_one_of("has was were", before[at].text))
            || before.last().is_some_and(|word| word.text == "been") && before.iter().any(|word| word.text == "have");
        is_own_work = match subject.map(|at| before[at].text) {
            // "Generated files go in ..." is a description, not a report.
            None => {
                index == 0
                    && !after.iter().take(3).any(|word| is_one_of("by is are go goes will can should must", word.text))
            }
            Some("I" | "We" | "we") => true,
            Some(_) => is_own_work && before.last().is_some_and(|word| is_one_of("and then", word.text)),
        };
        let is_denied =
            |words: &[Word]| words.iter().any(|word| is_one_of("no not never nothing neither none t", word.text));
        if is_own_work && !is_denied(&after[..after.len().min(1)]) {
            needs.extend(targets(after));
        } else if is_passive
            && !is_denied(before)
            && !after.iter().any(|word| is_one_of("by ago commit since version upstream", word.text))
        {
            needs.extend(targets(before));
        }
    }
    needs
}

/// Paths that stand in a row are each claimed. Others may be mere mentions, so any one of them will do.
fn targets<'a>(words: &[Word<'a>]) -> Vec<Vec<&'a str>> {
    let end =
        words.iter().position(|word| is_one_of(ASIDES, word.text) || is_one_of("but because so which that", word.text));
    let words = &words[..end.unwrap_or(words.len())];
    let Some(first) = words.iter().position(|word| is_path(word.text)) else { return Vec::new() };
    let paths =
        |words: &[Word<'a>]| words.iter().map(|word| word.text).filter(|word| is_path(word)).collect::<Vec<_>>();
    let row = words[first..].iter().take_while(|word| is_path(word.text) || word.text == "and").count();
    match (paths(&words[first..first + row]), paths(words)) {
        (row, all) if row.len() == all.len() => row.into_iter().map(|path| vec![path]).collect(),
        (_, all) => vec![all],
    }
}
