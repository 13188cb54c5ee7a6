//! Schedules: when they fire, and what clients can ask of them.

use std::time::Duration;

use croner::Cron;
use jiff::tz::TimeZone;
use serde::Serialize;
use tidewell_core::*;
use utoipa::ToSchema;

use crate::catalog::Catalog;
use crate::config::{self, Config, ConfigError};
use crate::host::Shared;
use crate::sessions::new_session_id;
use crate::{Host, Page, Result};

/// A `[schedules.NAME]` table.
pub(crate) struct Schedule {
    name: String,
    ledger: SessionId,
    owner: UserId,
    agent: String,
    prompt: String,
    timing: Timing,
}

enum Timing {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

/// A schedule as it stands.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ScheduleStatus {
    /// Its name in the config.
    pub name: String,
    /// The agent that it runs.
    pub agent: String,
    /// When it fires, in words.
    pub timing: String,
    /// When it fires next.
    pub next: Option<Timestamp>,
    /// The run that has not ended.
    pub run: Option<SessionId>,
    /// The `seq` of the last event in its history.
    pub last_seq: u64,
}

impl Schedule {
    pub(crate) fn resolve(
        name: &str,
        table: &config::Schedule,
        config: &Config,
        identity: &str,
    ) -> std::result::Result<Self, ConfigError> {
        let error = |span, message: &str| config.source.error(span, message);
        let timing = match (&table.cron, &table.timezone, table.every) {
            (None, None, Some(every)) => Timing::Every(every),
            (Some(line), zone, None) => {
                let bad_line = |why| {
                    error(
                        line.span(),
                        &format!(r#"the cron line is bad: {why}. It has five fields, as in "0 3 * * *"."#),
                    )
                };
                let find = |zone: &toml::Spanned<String>| {
                    TimeZone::get(zone.get_ref()).map_err(|_| {
                        error(zone.span(), r#"there is no such time zone. Name one such as "Europe/Lisbon"."#)
                    })
                };
                Timing::Cron(
                    Box::new(line.get_ref().parse().map_err(bad_line)?),
                    zone.as_ref().map_or(Ok(TimeZone::UTC), find)?,
                )
            }
            _ => {
                return Err(error(
                    table.agent.span(),
                    "a schedule has either `cron`, with an optional `timezone`, or `every`",
                ));
            }
        };
        if timing.after(Timestamp::now()).is_none() {
            return Err(error(
                table.cron.as_ref().unwrap_or(&table.agent).span(),
                "that time never comes. Check the day and month.",
            ));
        } else if table.prompt.get_ref().trim().is_empty() {
            return Err(error(table.prompt.span(), "the prompt is blank. Say what the agent is to do."));
        }
        let (agent, prompt) = (table.agent.get_ref().clone(), table.prompt.get_ref().clone());
        let owner = table.user.clone().unwrap_or_else(UserId::operator);
        Ok(Self { name: name.into(), ledger: SessionId::ledger(identity, name), owner, agent, prompt, timing })
    }

    fn firing(&self, host: &Shared, catalog: &Catalog, timer: Option<(Lease, Timestamp)>) -> (SessionId, Command) {
        let child = new_session_id();
        let workspace = host.workspace_for(&catalog.agents[&self.agent], &child, None);
        let profile = Profile {
            title: Some(self.name.clone()),
            ledger: Some(self.ledger.clone()),
            ..host.profile(&self.agent, self.owner.clone(), workspace)
        };
        (
            child.clone(),
            Command::Fire(Box::new(Firing { timer, run: Delegation { child, profile, task: self.prompt.clone() } })),
        )
    }
}

impl Timing {
    fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(period) => Some(time + *period),
            Self::Cron(cron, zone) => {
                let second = Timestamp::from_second(time.as_second()).ok()?;
                Some(
                    cron.find_next_occurrence(&jiff::ZonedDateTime::new(second, zone.clone()), false).ok()?.timestamp(),
                )
            }
        }
    }
}

impl std::fmt::Display for Timing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Cron(cron, zone) => write!(f, "{cron} {}", zone.iana_name().unwrap_or("UTC")),
            Self::Every(period) => write!(f, "every {}", humantime_serde::re::humantime::format_duration(*period)),
        }
    }
}

impl Shared {
    /// Sets the timer of each schedule that is new or has changed.
    pub(crate) async fn plan_schedules(&self) {
        for schedule in &self.catalog().schedules {
            let Some(due) = schedule.timing.after(self.now()) else { continue };
            let (profile, timing) = (
                Box::new(self.profile("", UserId::operator(), self.data_dir.clone())),
                Fingerprint::of(&schedule.timing.to_string()),
            );
            if let Err(error) = self.commit_patiently(&schedule.ledger, Command::Plan { profile, timing, due }).await {
                tracing::error!(schedule = schedule.name, "it will not fire: {error}");
            }
        }
    }

    /// What a timer that is due comes to. One whose schedule has left the config, or changed, is just completed.
    pub(crate) fn firing(&self, ledger: &Session, timer: &Operation) -> Command {
        let planned = ledger.timetable.as_ref().and_then(|timetable| timetable.timing);
        let is_it = |it: &&Schedule| it.ledger == ledger.id && planned == Some(Fingerprint::of(&it.timing.to_string()));
        let catalog = self.catalog();
        let firing = catalog.schedules.iter().find(is_it).and_then(|schedule| {
            // The rhythm holds, unless firings were missed: those are not made up for.
            let next = schedule
                .timing
                .after(timer.due)
                .filter(|next| *next > self.now())
                .or(schedule.timing.after(self.now()))?;
            Some(schedule.firing(self, &catalog, Some((timer.lease(), next))).1)
        });
        firing.unwrap_or(Command::Complete(timer.lease()))
    }
}

impl Host {
    /// The config's schedules.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let mut all = Vec::new();
        for Schedule { name, ledger, agent, timing, .. } in
            self.0.catalog().schedules.iter().filter(|it| self.sees(&it.owner))
        {
            let id = ledger.clone();
            let ledger = self.0.store.read(move |store| Ok(store.session(&id).ok())).await?;
            let next = ledger.as_ref().and_then(Session::timer).map(|timer| timer.due);
            let last_seq = ledger.as_ref().map_or(0, |ledger| ledger.last_seq);
            let run = ledger.and_then(|ledger| ledger.timetable?.run);
            all.push(ScheduleStatus {
                name: name.clone(),
                agent: agent.clone(),
                timing: timing.to_string(),
                next,
                run,
                last_seq,
            });
        }
        Ok(all)
    }

    /// Fires a schedule now, and returns the run's session. Its timer is not affected.
    pub async fn run_schedule(&self, name: &str) -> Result<SessionId> {
        self.check_ready()?;
        let catalog = self.0.catalog();
        let schedule = self.schedule(&catalog, name)?;
        let (run, firing) = schedule.firing(&self.0, &catalog, None);
        self.0.commit(&schedule.ledger, firing).await?;
        Ok(run)
    }

    /// When a schedule fired or was skipped, and how each run ended.
    pub async fn schedule_history(&self, name: &str, after: u64, limit: usize) -> Result<Page<Event, u64>> {
        let ledger = self.schedule(&self.0.catalog(), name)?.ledger.clone();
        Self(self.0.clone(), None).events(&ledger, after, limit).await
    }

    fn schedule<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Schedule> {
        let found = catalog.schedules.iter().find(|schedule| schedule.name == name && self.sees(&schedule.owner));
        Ok(found.ok_or_else(|| Rejection::NotFound(format!("schedule {name}")))?)
    }
}
