use tidewell_runtime::{Finding, Host, Options, Scope};

use crate::Exit;
use crate::args::Global;
use crate::terminal::print;

pub(crate) async fn doctor(global: Global, offline: bool) -> anyhow::Result<Exit> {
    let findings = examine(&global, offline).await?;
    let width = findings.iter().map(|finding| finding.subject.chars().count()).max().unwrap_or(0);
    for Finding { subject, verdict } in &findings {
        let (mark, text) = verdict.as_ref().map_or_else(|fault| ("FAIL", fault), |state| ("ok", state));
        print(format_args!("{mark:<4}  {subject:<width$}  {}", text.trim_end().replace('\n', "\n      ")))?;
    }
    Ok(if findings.iter().all(|finding| finding.verdict.is_ok()) { Exit::Completed } else { Exit::Failed })
}

/// What comes later needs what comes first, so a fault in the config or the store ends it.
async fn examine(global: &Global, offline: bool) -> anyhow::Result<Vec<Finding>> {
    let finding = |subject: &str, verdict| Finding { subject: subject.into(), verdict };
    let config = match global.load_config() {
        Ok(config) => config,
        Err(error) => return Ok(vec![finding("config", Err(error.to_string()))]),
    };
    let (place, no_agent) = (config.path().map(|path| path.display().to_string()), config.default_agent().err());
    let host = match Host::open(Options { scope: Scope::Nothing, ..Options::new(config, global.location()?) }).await {
        Ok(host) => host,
        Err(error @ tidewell_runtime::Error::Config(_)) => return Ok(vec![finding("config", Err(error.to_string()))]),
        Err(error) => return Ok(vec![finding("store", Err(error.to_string()))]),
    };
    let verdict = match no_agent.filter(|_| host.agents().len() == 1) {
        Some(why) => Err(format!("{why} `tidewell init` writes a config.")),
        None => Ok(place.unwrap_or("none; the agent comes from the environment".into())),
    };
    let findings = [finding("config", verdict)].into_iter().chain(host.diagnose(offline).await).collect();
    host.shut_down().await;
    Ok(findings)
}
