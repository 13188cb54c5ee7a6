//! What every plugin of a kind must withstand. Each check takes the author's own scenario, and disturbs it.

mod gate;
mod harness;
mod provider;

use std::time::{Duration, Instant};

use tidewell_sandbox::Kind;

use crate::script::Disturbance;
use crate::stage::Stage;
use crate::{Error, Played};

/// One check of one scenario.
#[derive(Clone, Debug)]
pub struct Check {
    /// `scenario` for the scenario's own expectations.
    pub name: &'static str,
    /// How it went.
    pub verdict: Verdict,
    /// The real time that it took.
    pub time: Duration,
}

/// How a check went.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It found nothing.
    Passed {
        /// How often it ran the plugin.
        runs: usize,
    },
    /// It does not apply, for this reason.
    Skipped(&'static str),
    /// What was done, what went wrong, and a transcript.
    Failed(String),
}

/// How many runs a check passed, or else its first failure.
type Outcome = Result<usize, String>;

#[derive(Default)]
struct Checks(Vec<Check>);

pub(crate) async fn run(stage: &Stage<'_>) -> Result<Vec<Check>, Error> {
    let started = Instant::now();
    let clean = stage.play(Disturbance::None).await?;
    let verdict = as_expected(stage, &clean)
        .map_or_else(|why| Verdict::Failed(format!("{why}\n{clean}")), |()| Verdict::Passed { runs: 1 });
    let mut checks = Checks(vec![Check { name: "scenario", verdict, time: started.elapsed() }]);
    if let Verdict::Passed { .. } = checks.0[0].verdict {
        match stage.plugin.kind() {
            Kind::Harness => harness::check(stage, &clean, &mut checks).await,
            Kind::Provider => provider::check(stage, &clean, &mut checks).await,
            Kind::Gate => gate::check(stage, &clean, &mut checks).await,
        }
    }
    Ok(checks.0)
}

impl Checks {
    /// `if_none` says why a check had nothing to run.
    async fn add(&mut self, name: &'static str, if_none: &'static str, check: impl Future<Output = Outcome>) {
        let started = Instant::now();
        let verdict = match Box::pin(check).await {
            Ok(0) => Verdict::Skipped(if_none),
            Ok(runs) => Verdict::Passed { runs },
            Err(why) => Verdict::Failed(why),
        };
        self.0.push(Check { name, verdict, time: started.elapsed() });
    }
}

/// Plays each case, which comes with its description, until `judge` finds fault with one.
async fn play_each(
    stage: &Stage<'_>,
    cases: impl Iterator<Item = (String, Disturbance)>,
    judge: impl Fn(&Played, &Disturbance) -> Result<(), String>,
) -> Outcome {
    let mut runs = 0;
    for (description, disturbance) in cases {
        let played = stage.play(disturbance.clone()).await.map_err(|error| format!("{description}: {error}"))?;
        judge(&played, &disturbance).map_err(|why| format!("{description}:\n{why}\n{played}"))?;
        runs += 1;
    }
    Ok(runs)
}

fn as_expected(stage: &Stage, played: &Played) -> Result<(), String> {
    let mut misses = [stage.scenario.expect.misses(played), played.trace.complaints.clone()].concat();
    // A refused answer is the cause of whatever else went wrong.
    misses.sort_by_key(|miss| !miss.starts_with("The host refused"));
    if misses.is_empty() { Ok(()) } else { Err(misses.join("\n")) }
}

/// All of `0..count`, or `most` of them spread evenly: each run takes as long as the whole scenario.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let taken = count.min(most);
    (0..taken).map(move |at| at * count / taken)
}

/// What a plugin printed in a run outside the host, as a part of a failure.
fn printed(stage: &Stage) -> String {
    Played { logs: std::mem::take(&mut stage.plugin.logs.lock()), ..Played::default() }.to_string()
}
