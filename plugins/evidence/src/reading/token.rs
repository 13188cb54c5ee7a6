//! Splits a sentence into the pieces that the rules look at. Text in quotation marks is someone else's, and is dropped.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Word,
    Number(u32),
    Path,
    /// A code span that is not a path.
    Code,
    /// Punctuation, with a tick as `✓` and a cross as `✗`.
    Mark,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    /// A word in lower case, or a mark. Empty for the other kinds.
    pub(super) word: std::borrow::Cow<'a, str>,
}

/// Whether a token is one of these words or marks. Without `|` between them, rustfmt leaves a long list packed.
macro_rules! one_of {
    (text $text:ident, $($word:literal)+) => {
        matches!(&$text[..], $($word)|+)
    };
    ($token:expr, $($word:literal)+) => {
        matches!(&*$token.word, $($word)|+)
    };
}
pub(crate) use one_of;

pub(super) fn split(sentence: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::with_capacity(sentence.len() / 4), sentence);
    let mark = |word: &'static str| Token { kind: Kind::Mark, text: word, word: word.into() };
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let enclosed = |close: &[char]| after.split_once(close);
        rest = match first {
            '`' if let Some((code, after)) = enclosed(&['`']) => {
                tokens.extend((!code.is_empty()).then(|| literal(code, Kind::Code)));
                after
            }
            '"' | '“' if let Some((quoted, after)) = enclosed(&['"', '”']) => {
                tokens.push(if is_path(quoted) { literal(quoted, Kind::Code) } else { mark("\"") });
                after
            }
            '[' if after.starts_with("x]") || after.starts_with("X]") => {
                tokens.push(mark("✓"));
                &after[2..]
            }
            ']' if let Some((_, after)) = after.strip_prefix('(').and_then(|link| link.split_once(')')) => after,
            _ if first.is_alphanumeric()
                || (".~/".contains(first) && after.starts_with(|c: char| c.is_alphabetic() || c == '/')) =>
            {
                let is_part = |c: char| c.is_alphanumeric() || "._-/~'’".contains(c);
                let end = rest.find(|c| !is_part(c)).unwrap_or(rest.len());
                let word = rest[..end].trim_end_matches(['.', '_', '-', '\'', '’']);
                let end = thousands(rest, word.len().max(first.len_utf8()));
                push_word(&rest[..end], &mut tokens);
                &rest[end..]
            }
            _ => {
                tokens.extend(match first {
                    '✅' | '✓' | '✔' | '☑' | '🟢' => Some(mark("✓")),
                    '❌' | '✗' | '✘' | '🔴' | '⚠' | '⏳' | '⬜' | '⏭' => Some(mark("✗")),
                    ':' | '|' | '→' | '—' | '–' => Some(mark(":")),
                    '-' if after.starts_with([' ', '>']) => Some(mark(":")),
                    ',' => Some(mark(",")),
                    ';' => Some(mark(";")),
                    '(' => Some(mark("(")),
                    ')' => Some(mark(")")),
                    '?' => Some(mark("?")),
                    _ => None,
                });
                after
            }
        };
    }
    tokens
}

/// Where a number such as 1,024 really ends.
fn thousands(text: &str, end: usize) -> usize {
    let is_group = |rest: &[u8]| matches!(rest, [b',', a, b, c, more @ ..] if [a, b, c].iter().all(|d| d.is_ascii_digit()) && !more.first().is_some_and(u8::is_ascii_digit));
    if end <= 3 && text.as_bytes()[..end].iter().all(u8::is_ascii_digit) && is_group(&text.as_bytes()[end..]) {
        end + 4
    } else {
        end
    }
}

fn literal(text: &str, otherwise: Kind) -> Token<'_> {
    // A path may come with a line number.
    let path =
        text.split_once(':').filter(|(_, line)| line.starts_with(|c: char| c.is_ascii_digit())).map_or(text, |it| it.0);
    if is_path(path) {
        Token { kind: Kind::Path, text: path, word: "".into() }
    } else {
        Token { kind: otherwise, text, word: "".into() }
    }
}

fn push_word<'a>(text: &'a str, tokens: &mut Vec<Token<'a>>) {
    let word = |word: &'a str| Token { kind: Kind::Word, text, word: word.into() };
    // "One" is more often a pronoun.
    const NUMBERS: [&str; 19] = [
        "two",
        "three",
        "four",
        "five",
        "six",
        "seven",
        "eight",
        "nine",
        "ten",
        "eleven",
        "twelve",
        "thirteen",
        "fourteen",
        "fifteen",
        "sixteen",
        "seventeen",
        "eighteen",
        "nineteen",
        "twenty",
    ];
    if let Some(at) = NUMBERS.iter().position(|number| number.eq_ignore_ascii_case(text)) {
        return tokens.push(Token { kind: Kind::Number(at as u32 + 2), ..word("") });
    }
    const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
    if let Some((tens, units)) = text.split_once('-')
        && let Some(tens) = TENS.iter().position(|word| word.eq_ignore_ascii_case(tens))
        && let Some(units) = ["one"].iter().chain(&NUMBERS[..8]).position(|word| *word == units)
    {
        return tokens.push(Token { kind: Kind::Number((10 * tens + units + 21) as u32), ..word("") });
    }
    if text.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return tokens.push(word(text));
    }
    // Of 12/12, the first is the count.
    let count = text.split_once('/').filter(|(_, all)| all.parse::<u32>().is_ok()).map_or(text, |it| it.0);
    if text.starts_with(|c: char| c.is_ascii_digit())
        && let Ok(number) = count.replace(',', "").parse()
    {
        return tokens.push(Token { kind: Kind::Number(number), text, word: "".into() });
    }
    if is_path(text) || text.contains('_') {
        return tokens.push(literal(text, Kind::Code));
    }
    let lower = text.to_lowercase();
    let (stem, ending) = lower.split_once(['\'', '’']).unwrap_or((&lower, ""));
    let (stem, spelt_out) = match (stem, ending) {
        ("cannot", _) | ("can", "t") => ("can", "not"),
        ("won", "t") => ("will", "not"),
        (_, "t") => (stem.trim_end_matches('n'), "not"),
        (_, "ve") => (stem, "have"),
        (_, "ll") => (stem, "will"),
        (_, "d") => (stem, "would"),
        (_, "re") => (stem, "are"),
        ("it" | "that" | "everything" | "here", "s") => (stem, "is"),
        _ => (stem, ""),
    };
    tokens.push(Token { word: stem.to_owned().into(), ..word("") });
    tokens.extend((!spelt_out.is_empty()).then(|| word(spelt_out)));
}

fn is_path(text: &str) -> bool {
    let name = text.rsplit('/').next().unwrap_or(text);
    let is_file = match name.rsplit_once('.') {
        None => one_of!(text name,
            "Dockerfile" "Gemfile" "Justfile" "LICENSE" "Makefile" "Procfile" "Rakefile" "README" "CHANGELOG"
            "CODEOWNERS" "Jenkinsfile"
        ),
        Some(("", hidden)) => {
            hidden == "env" || ["ignore", "rc", "config", "attributes"].iter().any(|end| hidden.ends_with(end))
        }
        Some((stem, extension)) => {
            let is_product = one_of!(text stem,
                "Node" "node" "Next" "Vue" "React" "Nuxt" "Express" "Three" "D3" "Chart" "Nest"
            );
            let is_member = one_of!(text stem,
                "console" "process" "res" "response" "resp" "req" "request" "self" "this" "Math" "math" "np"
                "os"
            );
            let is_known = stem.starts_with(".env")
                || one_of!(text extension,
                    "bash" "bat" "c" "cc" "cfg" "cjs" "clj" "cmake" "conf" "cpp" "cs" "csproj" "css" "csv"
                    "dart" "env" "erb" "ex" "exs" "go" "gradle" "graphql" "h" "hpp" "hs" "html" "ini" "ipynb"
                    "java" "js" "json" "jsonl" "jsx" "kt" "kts" "lock" "log" "lua" "jl" "ml" "pm" "sol" "erl"
                    "elm" "nim" "astro" "less" "j2" "tfvars" "plist" "md" "mdx" "mjs" "mod" "nix" "pdf" "php"
                    "pl" "png" "prisma" "properties" "proto" "ps1" "py" "pyi" "R" "rb" "rs" "rst" "scala" "scss"
                    "service" "sh" "sql" "sum" "svelte" "svg" "swift" "tex" "tf" "toml" "ts" "tsv" "tsx" "txt"
                    "vue" "wit" "xlsx" "xml" "yaml" "yml" "zig" "zip"
                );
            is_known && (text.contains('/') || !(is_product || is_member))
        }
    };
    is_file && !text.starts_with("//") && !text.contains(|c: char| c.is_whitespace() || "*(){}<>=:,".contains(c))
}
