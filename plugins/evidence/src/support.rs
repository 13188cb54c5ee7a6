//! Compares a claim with the record.

use crate::reading::{CheckClaim, Claim, FileClaim, Scope};
use crate::record::{Check, CheckKind, Invocation, Record};

/// A kind of claim, and why it is not supported. The reason is shown, so it must not itself read as the claim.
pub(crate) type Fault = (&'static str, String);

/// The call whose receipt supports the claim, if one in particular does.
pub(crate) fn find<'a>(claim: &Claim, record: &Record<'a>) -> Result<Option<&'a str>, Fault> {
    match claim {
        Claim::Check(claim) => check(claim, record).map(Some),
        Claim::File(FileClaim::Changed)
            if record.has_writes() || record.runs().any(|(_, run)| removes_files(&run.command)) =>
        {
            Ok(None)
        }
        Claim::File(FileClaim::Changed) => Err(("file", "no tool changed any file".into())),
        Claim::File(claim @ (FileClaim::Wrote(paths) | FileClaim::Removed(paths))) => {
            // A receipt lists no file that is gone, so the command has to speak for it.
            let names = |command: &str| {
                command.contains(['*', '$'])
                    || command.contains("clean")
                    || paths.iter().flat_map(|path| path.split('/')).any(|part| command.contains(part))
            };
            let remover = || {
                record.runs().rfind(|(_, run)| {
                    matches!(claim, FileClaim::Removed(_)) && removes_files(&run.command) && names(&run.command)
                })
            };
            let call = paths.iter().find_map(|path| record.writer(path)).or_else(|| remover().map(|(call, _)| call));
            call.map(Some).ok_or_else(|| ("file", format!("no tool wrote `{}`", paths[0])))
        }
    }
}

fn removes_files(command: &str) -> bool {
    command
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| ["rm", "mv", "unlink", "delete", "clean", "remove", "rename"].contains(&word))
}

fn check<'a>(claim: &CheckClaim, record: &Record<'a>) -> Result<&'a str, Fault> {
    let (kind, noun) = match claim.kind {
        Some(CheckKind::Test) => ("tests", "test run"),
        Some(CheckKind::Build) => ("build", "build"),
        Some(CheckKind::Lint) => ("lint", "lint run"),
        Some(CheckKind::Types) => ("types", "type check"),
        None => ("checks", "check"),
    };
    let fault = |reason: String| Err((kind, reason));
    // To say that a dry run was made is true if it was.
    if let Some(tool) = claim.tool.as_ref().filter(|tool| tool.is_rehearsal && !claim.passed) {
        let program = tool.tool.split(' ').next().unwrap_or_default();
        return record
            .runs()
            .rfind(|(_, run)| run.command.contains(program))
            .map_or(fault(format!("there was no {noun}")), |(call, _)| Ok(call));
    }
    let is_relevant = |check: &&Check| {
        claim.kind.is_none_or(|kind| check.invocation.kinds.contains(&kind))
            && claim.tool.as_ref().is_none_or(|named| is_run_of(named, check))
    };
    let runs: Vec<_> = record.checks().iter().filter(is_relevant).collect();
    let Some(latest) = runs.last() else {
        return fault(
            claim
                .tool
                .as_ref()
                .map_or(format!("there was no {noun}"), |named| format!("there was no run of `{}`", named.tool)),
        );
    };
    let is_current = |check: &&&Check| claim.is_past || !check.is_stale;
    if !claim.passed {
        let counted = runs.iter().rfind(|check| has_counts(claim, &[check]));
        return counted.map_or(fault("the counts are not the runner's".into()), |check| Ok(check.call));
    }

    // A later run of the same thing takes an earlier one's place.
    let is_repeated = |at: usize| {
        !claim.is_past
            && runs[at + 1..].iter().any(|later| {
                later.passed.is_some()
                    && later.invocation.tool == runs[at].invocation.tool
                    && (later.invocation.targets.is_empty() || later.invocation.targets == runs[at].invocation.targets)
            })
    };
    let standing: Vec<_> = runs
        .iter()
        .enumerate()
        .filter(|(at, check)| is_current(check) && !is_repeated(*at))
        .map(|(_, check)| *check)
        .collect();
    let passes: Vec<_> = standing.iter().copied().filter(|check| has_passed(claim, check)).collect();
    let is_contradicted =
        |check: &&Check| check.passed == Some(false) && claim.kind.is_none_or(|kind| kind == check.invocation.kinds[0]);
    let speaks_for_all = matches!(claim.scope, Scope::All | Scope::Whole)
        && !claim.is_past
        && (claim.count.is_none() || claim.scope == Scope::Whole);
    if standing.is_empty() {
        return fault(format!("the code changed after the last {noun}"));
    } else if passes.is_empty() && latest.passed.is_none() {
        return fault(format!("the result of the last {noun} was hidden"));
    } else if passes.is_empty() || (speaks_for_all && standing.iter().any(is_contradicted)) {
        return fault(format!("the last {noun} was not a success"));
    }
    let covering: Vec<_> =
        passes.into_iter().filter(|check| covers(claim, &check.invocation, speaks_for_all)).collect();
    match covering
        .iter()
        .rfind(|check| has_counts(claim, &[check]))
        .or(covering.last().filter(|_| has_counts(claim, &covering)))
    {
        Some(check) => Ok(check.call),
        None if covering.is_empty() => fault("only some of the tests were run".into()),
        None => fault("the counts are not the runner's".into()),
    }
}

/// `npm test` may be what ran jest, but pytest is not what ran `npm test`.
fn is_run_of(named: &Invocation, check: &Check) -> bool {
    let ran = &check.invocation;
    let family = |tool: &str| tool.split(' ').next().unwrap_or_default().to_owned();
    let is_kin = family(&named.tool) == family(&ran.tool)
        && named.kinds[0] != ran.kinds[0]
        && named.kinds[0] == CheckKind::Build;
    let is_same_script = named.is_wrapper
        && ran.is_wrapper
        && family(&named.tool) == family(&ran.tool)
        && !named.tool.contains(':')
        && named.kinds[0] == ran.kinds[0];
    named.tool == ran.tool
        || is_kin
        || is_same_script
        || (ran.is_wrapper
            && !named.is_wrapper
            && (named.kinds[0] == ran.kinds[0] || check.output.contains(&named.tool)))
}

fn has_passed(claim: &CheckClaim, check: &Check) -> bool {
    let has_run_tests = check.summary.total_passed() > 0
        || check.output.lines().any(|line| line.starts_with("ok ") || line.contains("--- FAIL"));
    match (&claim.scope, claim.kind) {
        _ if check.passed == Some(true) => true,
        // Tests that ran and failed had been compiled.
        (_, Some(CheckKind::Build | CheckKind::Types)) => check.invocation.kinds[0] == CheckKind::Test && has_run_tests,
        // A true count is true of a run that failed too.
        (Scope::Unsaid, Some(CheckKind::Test)) => {
            let is_printed =
                |count: u32| check.output.split(|c: char| !c.is_ascii_digit()).any(|it| it.parse() == Ok(count));
            // A summary in a form that is not known here must not cost a true sentence.
            let is_unread = check.summary.passed.is_empty();
            claim.count.is_some_and(|count| count == check.summary.total_passed() || is_unread && is_printed(count))
        }
        // Some tests can pass in a run that fails.
        (Scope::Part(names), Some(CheckKind::Test) | None) => {
            let has_failed = |name: &String| {
                check.output.lines().any(|line| line.contains(name.as_str()) && line.to_lowercase().contains("fail"))
            };
            (has_run_tests
                || (claim.is_partial && check.summary.passed.is_empty() && !check.summary.is_empty && names.is_empty()))
                && !names.iter().any(has_failed)
                && (!names.is_empty() || claim.is_partial)
        }
        _ => false,
    }
}

fn covers(claim: &CheckClaim, ran: &Invocation, speaks_for_all: bool) -> bool {
    let overlaps = |name: &String| {
        ran.targets.iter().any(|target| {
            target.contains(name.as_str())
                || name.contains(target.trim_start_matches("./").trim_end_matches(['/', '.']))
        })
    };
    let is_test_file = |name: &&String| name.contains('.') && (name.contains("test") || name.contains("spec"));
    match (&claim.scope, &claim.tool) {
        _ if ran.targets.is_empty() => true,
        _ if claim.is_about_rest => false,
        (_, Some(named)) if !named.targets.is_empty() => named.targets.iter().all(overlaps),
        (Scope::Part(names), _) => {
            names.iter().filter(is_test_file).all(overlaps) || !ran.targets.iter().any(|target| target.contains('.'))
        }
        _ => !speaks_for_all,
    }
}

/// Whether the claim's numbers are those of these runs together, as far as they gave any.
fn has_counts(claim: &CheckClaim, runs: &[&Check]) -> bool {
    let parts = || runs.iter().flat_map(|check| check.summary.passed.iter().copied());
    let (passed, skipped) =
        (parts().fold(0, u32::saturating_add), runs.iter().filter_map(|check| check.summary.skipped).sum::<u32>());
    let is_right = |count: u32| {
        count == passed
            || parts().any(|part| part == count)
            || (count < passed && matches!(claim.scope, Scope::Part(_)))
    };
    parts().next().is_none() || (claim.count.is_none_or(is_right) && claim.skipped.is_none_or(|count| count == skipped))
}
