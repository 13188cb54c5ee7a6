//! Takes a shell line apart into its simple commands, and works out what its exit code says about each.

use brush_parser::ast::{self, AndOr, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, SeparatorOperator};
use brush_parser::{Parser, ParserOptions, unquote_str};

/// The parser recurses, and goes back over what it has read.
const MAX_NESTING: i32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Proof {
    /// If the line exited with 0, so did this.
    ExitCode,
    /// The next command printed its exit code.
    Echoed,
    Nothing,
}

#[derive(Debug)]
pub(super) struct Simple {
    pub(super) words: Vec<String>,
    pub(super) proof: Proof,
    /// Whether it reads another's output.
    pub(super) is_filter: bool,
    /// Whether it sends output to a file.
    pub(super) is_redirected: bool,
    /// Whether what follows it runs only if it succeeds.
    pub(super) leads_on: bool,
}

impl Simple {
    pub(super) fn program(&self) -> &str {
        self.words.first().map_or("", |word| word.rsplit('/').next().unwrap_or(word))
    }

    pub(super) fn edits_sources(&self) -> bool {
        let has = |words: &[&str]| self.words.iter().any(|word| words.contains(&word.as_str()));
        match self.program() {
            "sed" | "perl" => self.words.iter().any(|word| word.starts_with("-i") || word.starts_with("-pi")),
            "git" => has(&["checkout", "stash", "apply", "reset", "restore", "pull", "merge", "rebase"]),
            "cat" | "echo" | "printf" => self.is_redirected,
            program => ["patch", "mv", "cp"].contains(&program) || has(&["--fix", "--write"]),
        }
    }
}

#[derive(Default)]
struct Walk {
    commands: Vec<Simple>,
    errexit: bool,
    pipefail: bool,
    depth: u32,
}

/// In the order that they run. A line that does not parse has none.
pub(super) fn commands(line: &str) -> Vec<Simple> {
    let mut walk = Walk::default();
    walk.line(line, true);
    walk.commands
}

/// The parser panics on a number before `<` or `>` that is too large for a file descriptor, loops for ever on a
/// here-document whose tag is empty, and takes exponential time over `a[b[c[`. No change here alters which commands a line has.
fn defused(line: &str) -> String {
    let escape = |piece: &str| match piece.strip_suffix('[') {
        Some(name) if name.ends_with(|c: char| c.is_alphanumeric() || c == '_') => format!("{name}\\["),
        _ => piece.into(),
    };
    let line: String = line.split_inclusive('[').map(escape).collect();
    let (mut safe, mut rest) = (String::with_capacity(line.len()), &*line);
    while let Some(at) = rest.find(['<', '>']) {
        safe += &rest[..at];
        if safe.bytes().rev().take(10).take_while(u8::is_ascii_digit).count() == 10 {
            safe.push(' ');
        }
        let after = rest[at + 1..].trim_start_matches(|c| c == '<' && rest[at..].starts_with('<'));
        let tag = ["-", " ", "'", "\"", "\\"].iter().fold(after, |tag, mark| tag.trim_prefix(mark));
        let operator = &rest[at..rest.len() - after.len()];
        let is_sound =
            operator.len() == 1 || operator == "<<" && tag.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        safe += if is_sound { operator } else { "< " };
        rest = after;
    }
    safe + rest
}

impl Walk {
    /// `counts` says whether a failure here would be the whole line's.
    fn line(&mut self, line: &str, counts: bool) {
        let nesting = line.bytes().scan(0, |depth, byte| {
            *depth += i32::from(b"({".contains(&byte)) - i32::from(b")}".contains(&byte) && *depth > 0);
            Some(*depth)
        });
        if nesting.max().unwrap_or(0) <= MAX_NESTING
            && let Ok(program) = Parser::new(defused(line).as_bytes(), &ParserOptions::default()).parse_program()
        {
            self.list(program.complete_commands.iter().flat_map(|list| &list.0).collect(), counts);
        }
    }

    fn list(&mut self, items: Vec<&ast::CompoundListItem>, counts: bool) {
        for (at, ast::CompoundListItem(chain, separator)) in items.iter().enumerate() {
            let is_waited_for = matches!(separator, SeparatorOperator::Sequence);
            let pipelines: Vec<_> = [(&chain.first, false)]
                .into_iter()
                .chain(chain.additional.iter().map(|next| match next {
                    AndOr::And(pipeline) => (pipeline, false),
                    AndOr::Or(pipeline) => (pipeline, true),
                }))
                .collect();
            let is_last = at + 1 == items.len();
            for (place, (pipeline, is_fallback)) in pipelines.iter().enumerate() {
                let rest = &pipelines[place + 1..];
                let is_excused = |(fallback, is_or): &(&ast::Pipeline, bool)| {
                    *is_or && !matches!(fallback.to_string().trim(), "false" | "exit" | "exit 1")
                };
                let decides = is_waited_for && !is_fallback && !pipeline.bang && !rest.iter().any(is_excused);
                let leads_on = decides && (!rest.is_empty() || self.errexit);
                self.pipeline(
                    pipeline,
                    counts && decides && (is_last || (self.errexit && rest.is_empty()) || rest.iter().any(|it| it.1)),
                    leads_on,
                );
            }
        }
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline, counts: bool, leads_on: bool) {
        for (place, command) in pipeline.seq.iter().enumerate() {
            let is_decisive = self.pipefail || place + 1 == pipeline.seq.len();
            let counts = counts && is_decisive;
            match command {
                Command::Simple(simple) => self.simple(simple, counts, place > 0, leads_on && is_decisive),
                Command::Compound(
                    CompoundCommand::Subshell(ast::SubshellCommand { list, .. })
                    | CompoundCommand::BraceGroup(ast::BraceGroupCommand { list, .. }),
                    _,
                ) => {
                    self.list(list.0.iter().collect(), counts);
                }
                Command::Compound(CompoundCommand::ForClause(clause), _) => {
                    self.list(clause.body.list.0.iter().collect(), false)
                }
                Command::Compound(CompoundCommand::IfClause(clause), _) => {
                    self.list(clause.condition.0.iter().chain(&clause.then.0).collect(), false)
                }
                _ => {}
            }
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, counts: bool, is_filter: bool, leads_on: bool) {
        let suffix = || simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let arguments = suffix().filter_map(|item| {
            if let Item::Word(word) | Item::AssignmentWord(_, word) = item { Some(word) } else { None }
        });
        let words: Vec<_> = simple.word_or_name.iter().chain(arguments).map(|word| unquote_str(&word.value)).collect();
        let to_file =
            |redirect: String| redirect.contains('>') && !redirect.contains(">&") && !redirect.contains("/dev/");
        let is_redirected =
            suffix().any(|item| matches!(item, Item::IoRedirect(redirect) if to_file(redirect.to_string())));

        // A shell may come after a wrapper such as `timeout`, but not after a program that only prints it.
        let is_printed = words.first().is_some_and(|it| it == "echo" || it == "printf");
        let shell = words.iter().position(|it| !is_printed && (it == "sh" || it == "bash")).unwrap_or(0);
        match words[shell..].iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["set", ref options @ ..] => {
                self.errexit |= options.iter().any(|option| option.starts_with('-') && option.contains('e'));
                self.pipefail |= options.contains(&"pipefail");
            }
            ["sh" | "bash", flag, script, ..] if flag.starts_with('-') && flag.ends_with('c') && self.depth < 3 => {
                self.depth += 1;
                return self.line(script, counts);
            }
            ["echo" | "printf", ref text @ ..] if text.iter().any(|word| word.contains("$?")) => {
                self.commands
                    .last_mut()
                    .into_iter()
                    .filter(|last| !last.is_filter)
                    .for_each(|last| last.proof = Proof::Echoed);
            }
            _ => {}
        }
        let proof = if counts { Proof::ExitCode } else { Proof::Nothing };
        self.commands.push(Simple {
            is_redirected: is_redirected || words.first().is_some_and(|it| it == "tee"),
            words,
            proof,
            is_filter,
            leads_on,
        });
    }
}
