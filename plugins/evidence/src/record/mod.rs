//! What the receipts show: which files were written, and which checks ran and how they ended.

mod invocation;
mod shell;
mod summary;

use std::cell::OnceCell;
use std::collections::HashMap;

pub(crate) use invocation::{CheckKind, Invocation};
use shell::{Proof, Simple};
pub(crate) use summary::Summary;
use tidewell_sdk::gate::{CommandRun, Effect, Receipt};

pub(crate) struct Record<'a> {
    receipts: &'a [Receipt],
    /// Each written path with its call, by its name up to the first dot.
    written: HashMap<String, Vec<(&'a str, &'a str)>>,
    checks: OnceCell<Vec<Check<'a>>>,
}

/// One run of a test suite, a build, a linter or a type checker.
pub(crate) struct Check<'a> {
    pub(crate) call: &'a str,
    pub(crate) invocation: Invocation,
    /// None if its result was hidden, and its output does not tell.
    pub(crate) passed: Option<bool>,
    pub(crate) summary: Summary,
    /// Whether the sources have changed since.
    pub(crate) is_stale: bool,
    pub(crate) output: &'a str,
}

fn stem(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split_inclusive('.').next().unwrap_or(name).trim_end_matches('.').to_lowercase()
}

impl<'a> Record<'a> {
    pub(crate) fn new(receipts: &'a [Receipt]) -> Self {
        let mut written: HashMap<_, Vec<_>> = HashMap::new();
        for receipt in receipts {
            let paths = match &receipt.effect {
                Effect::Wrote(path) => std::slice::from_ref(path),
                Effect::Ran(run) | Effect::Called(run) => &run.wrote,
                Effect::Read(_) | Effect::Other(_) => &[],
            };
            paths
                .iter()
                .for_each(|path| written.entry(stem(path)).or_default().push((path.as_str(), receipt.call.as_str())));
        }
        Self { receipts, written, checks: OnceCell::new() }
    }

    pub(crate) fn runs(&self) -> impl DoubleEndedIterator<Item = (&'a str, &'a CommandRun)> {
        self.receipts.iter().filter_map(|receipt| {
            if let Effect::Ran(run) = &receipt.effect { Some((&*receipt.call, run)) } else { None }
        })
    }

    /// The latest call that wrote a file of this name.
    pub(crate) fn writer(&self, claimed: &str) -> Option<&'a str> {
        let claimed = claimed.trim_start_matches("./");
        let ends_with = |long: &str, short: &str| {
            long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        // People shorten a path to its last parts and README.md to README, and models give absolute paths.
        let is_it = |path: &str| {
            ends_with(path, claimed)
                || !claimed.contains(['.', '/'])
                || (claimed.starts_with(['/', '~']) && ends_with(claimed, path))
        };
        let listed = self.written.get(&stem(claimed)).and_then(|paths| paths.iter().rfind(|(path, _)| is_it(path)));
        let is_refused = |run: &CommandRun| run.exit_code != Some(0) && run.output.contains(claimed);
        let is_unseen = |run: &CommandRun| {
            let is_outside = claimed.starts_with(['/', '~']) && run.command.contains(claimed) && !is_refused(run);
            is_outside
                || run
                    .untracked
                    .iter()
                    .any(|dir| dir.is_empty() || claimed.starts_with(dir) || claimed.contains(&format!("/{dir}")))
        };
        let unseen = || self.runs().rfind(|(_, run)| is_unseen(run)).map(|(call, _)| call);
        let elsewhere = || self.remote_writes().rfind(|(_, run)| run.command.contains(claimed)).map(|(call, _)| call);
        listed.map(|(_, call)| *call).or_else(unseen).or_else(elsewhere)
    }

    /// An MCP server may keep its files anywhere, so its tool's name and success have to speak for it.
    fn remote_writes(&self) -> impl DoubleEndedIterator<Item = (&'a str, &'a CommandRun)> {
        let verbs = ["write", "create", "edit", "update", "push", "save", "upload", "move", "delete", "patch"];
        self.receipts.iter().filter_map(move |receipt| match &receipt.effect {
            Effect::Called(run)
                if run.exit_code == Some(0) && verbs.iter().any(|verb| remote_name(receipt).contains(verb)) =>
            {
                Some((&*receipt.call, run))
            }
            _ => None,
        })
    }

    pub(crate) fn has_writes(&self) -> bool {
        !self.written.is_empty() || self.remote_writes().next().is_some()
    }

    /// Oldest first. Shell lines are parsed only if a claim needs them.
    pub(crate) fn checks(&self) -> &[Check<'a>] {
        let checks = |receipt: &'a Receipt| match &receipt.effect {
            Effect::Ran(run) => checks_of(&receipt.call, run),
            Effect::Called(run) => Vec::from_iter(remote_check(receipt, run)),
            _ => Vec::new(),
        };
        self.checks.get_or_init(|| self.receipts.iter().flat_map(checks).collect())
    }
}

fn remote_name(receipt: &Receipt) -> String {
    receipt.tool.split_once("__").map_or(&*receipt.tool, |(_, own)| own).to_lowercase()
}

/// An MCP tool is a check only if it is named for one, and has passed only if its output says so: a call that merely
/// worked may have listed the tests, or run them and seen them fail.
fn remote_check<'a>(receipt: &'a Receipt, run: &'a CommandRun) -> Option<Check<'a>> {
    let (invocation, summary) = (Invocation::of_remote(&remote_name(receipt))?, Summary::of(&run.output));
    let is_test = invocation.kinds[0] == CheckKind::Test;
    let passed =
        if is_test { summary.verdict() } else { summary::verdict_of_tool(&run.output) }? && run.exit_code == Some(0);
    Some(Check {
        call: &receipt.call,
        invocation,
        passed: Some(passed),
        summary,
        is_stale: run.stale,
        output: &run.output,
    })
}

fn checks_of<'a>(call: &'a str, run: &'a CommandRun) -> Vec<Check<'a>> {
    let commands = shell::commands(&run.command);
    // A summary is the runner's own only if nothing else on the line could have printed it.
    let is_recital = |command: &Simple| match command.program() {
        "echo" | "printf" => Summary::of(&command.words[1..].join(" ")).is_known(),
        "cat" | "grep" | "tail" | "head" | "sed" | "awk" | "git" => {
            !command.is_filter && !commands.iter().any(|it| it.is_redirected)
        }
        _ => false,
    };
    let summary = Summary::of(if commands.iter().any(is_recital) { "" } else { &run.output });
    // A program of the project's own is a test runner if it prints like one.
    let unknown =
        commands.iter().rposition(|command| !command.is_filter && Invocation::is_project_program(&command.words));
    let mut invocations: Vec<_> =
        commands.iter().enumerate().filter_map(|(at, it)| Some((at, Invocation::of_words(&it.words)?))).collect();
    if let Some(at) = unknown.filter(|_| invocations.is_empty() && summary.is_known()) {
        invocations.push((at, Invocation::script(&commands[at].words)));
    }

    let check = |(at, invocation): &(usize, Invocation)| {
        let is_test = invocation.kinds[0] == CheckKind::Test;
        let later = &commands[at + 1..];
        let status = match commands[*at].proof {
            Proof::ExitCode => run.exit_code.filter(|code| *code == 0 || later.iter().all(|it| it.is_filter)),
            Proof::Echoed => summary::echoed_status(&run.output),
            Proof::Nothing => None,
        };
        // In `build && test`, tests that ran show that the build had passed.
        let led_on = !is_test
            && commands[*at].leads_on
            && summary.is_known()
            && invocations.iter().any(|(next, it)| next > at && it.kinds[0] == CheckKind::Test);
        let is_sifted = later.iter().any(|it| {
            it.is_filter && it.program() == "grep" && !it.words.iter().any(|word| word == "-v" || word.contains("FAIL"))
        });
        let passed = match (status, is_test) {
            _ if run.exit_code.is_none() => None,
            (Some(0), true) => Some(summary.verdict().unwrap_or(true)),
            (Some(code), _) => Some(code == 0),
            // With no count to go by, the `ok` lines that a filter picked out say nothing of those it left.
            (None, true) => summary.verdict().filter(|passed| !(*passed && is_sifted && summary.passed.is_empty())),
            (None, false) if led_on => Some(true),
            (None, false) => summary::verdict_of_tool(&run.output).filter(|_| !commands.iter().any(is_recital)),
        };
        let is_overwritten = !run.wrote.is_empty() && later.iter().any(Simple::edits_sources);
        let summary =
            if is_test || invocation.kinds.contains(&CheckKind::Test) { summary.clone() } else { Summary::default() };
        Check {
            call,
            invocation: invocation.clone(),
            passed,
            summary,
            is_stale: run.stale || is_overwritten,
            output: &run.output,
        }
    };
    invocations.iter().filter(|(_, invocation)| !invocation.is_rehearsal).map(check).collect()
}
