//! Reads what a runner says of its own run.

/// The counts of a test run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// One for each summary line, since a run may have several parts.
    pub(crate) passed: Vec<u32>,
    pub(crate) skipped: Option<u32>,
    failed: bool,
    /// Whether it ended well without giving a count, as `go test` does.
    succeeded: bool,
    /// Whether it says that it found no test.
    pub(crate) is_empty: bool,
}

impl Summary {
    pub(super) fn of(output: &str) -> Self {
        let mut summary = Self::default();
        let (mut listed_passes, mut maven_total) = (0, None);
        for line in output.lines().map(|line| line.trim_start_matches(['#', 'ℹ', ' ', '='])) {
            let lower = line.to_lowercase();
            let words: Vec<_> = lower
                .split(|c: char| !c.is_alphanumeric() && c != '.' && c != '%')
                .filter(|it| !it.is_empty())
                .collect();
            // Counts come as "3 passed" or as "Passed: 3".
            let is_labelled = ["run:", "passed:", "failed:", "failures:", "tests:"]
                .iter()
                .filter(|label| lower.contains(**label))
                .count()
                > 1
                || words.len() == 2
                || lower.starts_with("ran ");
            let count = |names: &[&str]| {
                words.windows(2).find_map(|pair| {
                    let (number, name) = if is_labelled && pair[0].parse::<u32>().is_err() {
                        (pair[1], pair[0])
                    } else {
                        (pair[0], pair[1])
                    };
                    let is_in_order = !is_labelled || words.len() == 2 || lower.starts_with("ran ") || name == pair[0];
                    number
                        .trim_end_matches('.')
                        .parse::<u32>()
                        .ok()
                        .filter(|_| is_in_order && names.contains(&name.trim_end_matches('.')))
                })
            };
            let (failed, errors) =
                (count(&["failed", "failing", "fail", "failure", "failures"]), count(&["error", "errors"]));
            let skipped = count(&["skipped", "skip", "skips", "ignored", "pending"]);
            let total = count(&["examples", "example", "runs", "run", "tests", "test", "ran"]);
            let is_about_files =
                lower.starts_with("test suites") || lower.starts_with("test files") || lower.starts_with("snapshots");
            let passed = count(&["passed", "passing", "pass", "successes"]).or_else(|| {
                let is_total = failed.is_some() || lower.starts_with("ran ") || lower.starts_with("ok (");
                total.filter(|_| is_total).map(|total| total.saturating_sub(failed.unwrap_or(0) + skipped.unwrap_or(0)))
            });
            summary.failed |= failed.is_some_and(|count| count > 0)
                || (passed.is_some() || lower.contains(" in ")) && errors.is_some_and(|count| count > 0);
            summary.failed |= ["FAIL", "--- FAIL", "not ok", "error: could not compile", "panic:"]
                .iter()
                .any(|mark| line.starts_with(mark));
            summary.failed |= line.contains("BUILD FAIL") || line.contains("[build failed]");
            summary.succeeded |= (line.starts_with("ok ") && !line.contains("no tests to run"))
                || line == "OK"
                || line.contains("BUILD SUCCESS")
                || lower.starts_with("100% tests passed")
                || lower.ends_with("tests passed!")
                || lower.ends_with("tests passed");
            summary.is_empty |=
                ["no tests ran", "no tests found", "no tests to run", "no test files", "collected 0 items"]
                    .iter()
                    .any(|mark| lower.contains(mark));
            if let Some((_, total)) = lower.split_once("0 tests failed out of ").filter(|_| lower.starts_with("100%")) {
                summary.passed.extend(total.trim().parse::<u32>());
                continue;
            }
            // Dart counts as it goes, and ends with "+9: All tests passed!".
            if let Some((_, count)) = lower.strip_suffix(": all tests passed!").and_then(|start| start.rsplit_once('+'))
            {
                summary.passed.extend(count.parse::<u32>());
            }
            listed_passes += u32::from(line.starts_with("--- PASS"));
            if lower.contains("tests run:") {
                // Its last such line is the sum of the others.
                maven_total = passed;
            } else if !is_about_files {
                summary.passed.extend(passed);
            }
            if let Some(skipped) = skipped.filter(|_| !is_about_files) {
                *summary.skipped.get_or_insert(0) += skipped;
            }
        }
        summary
            .passed
            .extend(maven_total.or((listed_passes > 0 && summary.passed.is_empty()).then_some(listed_passes)));
        summary
    }

    pub(super) fn is_known(&self) -> bool {
        self.verdict().is_some()
    }

    pub(crate) fn total_passed(&self) -> u32 {
        self.passed.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// A run of no tests is no pass.
    pub(super) fn verdict(&self) -> Option<bool> {
        match (self.failed, self.total_passed() > 0 || self.succeeded && self.passed.is_empty()) {
            (false, true) => Some(true),
            (false, false) if !self.is_empty && self.passed.is_empty() => None,
            _ => Some(false),
        }
    }
}

/// What a compiler, linter or type checker says of its run.
pub(super) fn verdict_of_tool(output: &str) -> Option<bool> {
    let lower = output.to_lowercase();
    let has = |marks: &[&str]| marks.iter().any(|mark| lower.contains(mark));
    if has(&["error:", "error[", "error ts", "build fail", "*** ", "✖", "npm err"]) {
        return Some(false);
    }
    let is_good = has(&[
        "finished `",
        "finished dev",
        "finished release",
        "all checks passed",
        "build succe",
        "no issues",
        "compiled successfully",
        "built in ",
        "no offenses",
        " 0 errors",
        "built target",
    ]);
    is_good.then_some(true)
}

/// The number that `echo $?` put on the last line.
pub(super) fn echoed_status(output: &str) -> Option<i32> {
    output.trim_end().rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
