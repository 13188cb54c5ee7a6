//! The config's schedules, and when they fire.

use std::time::Duration;

use croner::Cron;
use jiff::tz::TimeZone;
use tidewell_core::*;

use crate::config::{self, Config, ConfigError};

/// A `[schedules.NAME]` table.
pub(crate) struct Schedule {
    pub(crate) name: String,
    pub(crate) ledger: SessionId,
    pub(crate) owner: UserId,
    pub(crate) agent: String,
    pub(crate) prompt: String,
    pub(crate) timing: Timing,
}

pub(crate) enum Timing {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

impl Schedule {
    pub(crate) fn resolve(
        name: &str,
        table: &config::Schedule,
        config: &Config,
        identity: &str,
    ) -> Result<Self, ConfigError> {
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
}

impl Timing {
    pub(crate) fn after(&self, time: Timestamp) -> Option<Timestamp> {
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
            Self::Every(period) => write!(f, "every {}", humantime::format_duration(*period)),
        }
    }
}
