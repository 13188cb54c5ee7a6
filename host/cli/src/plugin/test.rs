//! Plays a plugin's scenarios, and reports on each check.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Args;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use tidewell_testkit::{Check, Scenario, Verdict};

use crate::args::Global;
use crate::terminal::print;
use crate::{Exit, Usage};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The plugin's directory, its .wasm, or its name
    #[arg(default_value = ".", value_name = "DIR|FILE")]
    target: PathBuf,
    /// A scenario's file or name, or a directory of them [default: the plugin's scenarios/]
    #[arg(long, value_name = "PATH")]
    scenarios: Option<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub(super) fn test(global: &Global, Arguments { target, scenarios, junit }: Arguments) -> anyhow::Result<Exit> {
    let plugin = super::load(global, super::component(global, &target)?)?;
    let (started, module) = (Instant::now(), plugin.module());
    let own = own_scenarios(&target);
    let by_name = |path: &PathBuf| Some(own.join(path).with_extension("toml")).filter(|it| it.is_file());
    let chosen = scenarios.map(|path| by_name(&path).filter(|_| !path.exists()).unwrap_or(path));
    let files = scenario_files(&chosen.unwrap_or(own))?;
    print(format_args!("Testing the {} {} {}", module.kind(), module.manifest.name, module.manifest.version))?;

    let mut report = Report::new(&module.manifest.name);
    for file in files {
        let checks = Scenario::load(&file).and_then(|scenario| plugin.check(&scenario)).unwrap_or_else(|error| {
            vec![Check { name: "scenario", verdict: Verdict::Failed(error.to_string()), time: Duration::ZERO }]
        });
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        print(format_args!("\n{name}"))?;
        let mut suite = TestSuite::new(&*name);
        for check in checks {
            print(row(&check))?;
            suite.add_test_case(junit_case(&name, check));
        }
        report.add_test_suite(suite);
    }

    let (failed, time) = (report.failures, started.elapsed().as_secs_f64());
    let cases = report.test_suites.iter().flat_map(|suite| &suite.test_cases);
    let passed = cases.filter(|case| matches!(case.status, TestCaseStatus::Success { .. })).count();
    print(format_args!("\n{passed} passed and {failed} failed, in {time:.2} s"))?;
    if let Some(path) = junit {
        super::vendor::put(&path, report.to_string()?.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if failed == 0 { Exit::Completed } else { Exit::Failed })
}

/// Those in the plugin's directory, which for a built file is the nearest one above it that has any.
fn own_scenarios(target: &Path) -> PathBuf {
    let Ok(place) = target.canonicalize() else { return "scenarios".into() };
    let mut dirs = place.ancestors().take(if place.is_dir() { 1 } else { 5 }).map(|dir| dir.join("scenarios"));
    dirs.find(|dir| dir.is_dir()).unwrap_or(if place.is_dir() { target.join("scenarios") } else { "scenarios".into() })
}

fn scenario_files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let entries =
        ignore::WalkBuilder::new(path).standard_filters(false).hidden(true).sort_by_file_path(Ord::cmp).build();
    let is_toml = |path: &PathBuf| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    let files: Vec<_> = entries.flatten().map(ignore::DirEntry::into_path).filter(is_toml).collect();
    if files.is_empty() {
        let remedy = "Every check starts from one. Write a .toml file there, or name some with --scenarios.";
        return Err(Usage(format!("there is no scenario in {}. {remedy}", path.display())).into());
    }
    Ok(files)
}

fn row(Check { name, verdict, .. }: &Check) -> String {
    match verdict {
        Verdict::Passed { runs: 1 } => format!("  ok    {name}"),
        Verdict::Passed { runs } => format!("  ok    {name} ({runs} runs)"),
        Verdict::Skipped(why) => format!("  skip  {name}: {why}"),
        Verdict::Failed(why) => format!("  FAIL  {name}\n        {}", why.trim_end().replace('\n', "\n        ")),
    }
}

fn junit_case(scenario: &str, Check { name, verdict, time }: Check) -> TestCase {
    let (mut status, text) = match &verdict {
        Verdict::Passed { .. } => (TestCaseStatus::success(), ""),
        Verdict::Skipped(why) => (TestCaseStatus::skipped(), *why),
        Verdict::Failed(why) => (TestCaseStatus::non_success(NonSuccessKind::Failure), why.as_str()),
    };
    status.set_message(text.lines().next().unwrap_or_default()).set_description(text);
    let mut case = TestCase::new(name, status);
    case.set_classname(scenario).set_time(time);
    case
}
