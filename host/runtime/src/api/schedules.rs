//! What clients ask of schedules.

use serde::Serialize;
use tidewell_core::*;
use utoipa::ToSchema;

use super::Page;
use crate::catalog::{Catalog, Schedule};
use crate::error::Result;
use crate::host::Host;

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
    pub next_firing: Option<Timestamp>,
    /// The run that has not ended.
    pub run: Option<SessionId>,
    /// The `seq` of the last event in its history.
    pub last_seq: u64,
}

impl Host {
    /// The config's schedules.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let mut all = Vec::new();
        for Schedule { name, ledger, agent, timing, .. } in
            self.node.catalog().schedules.iter().filter(|it| self.sees(&it.owner))
        {
            let id = ledger.clone();
            let ledger = self.node.store().read(move |store| Ok(store.session(&id).ok())).await?;
            let next_firing = ledger.as_ref().and_then(Session::timer).map(|timer| timer.due);
            let last_seq = ledger.as_ref().map_or(0, |ledger| ledger.last_seq);
            let run = ledger.and_then(|ledger| ledger.timetable?.run);
            all.push(ScheduleStatus {
                name: name.clone(),
                agent: agent.clone(),
                timing: timing.to_string(),
                next_firing,
                run,
                last_seq,
            });
        }
        Ok(all)
    }

    /// Fires a schedule now, and returns the run's session. Its timer is not affected.
    pub async fn run_schedule(&self, name: &str) -> Result<SessionId> {
        self.check_ready()?;
        let catalog = self.node.catalog();
        let schedule = self.schedule(&catalog, name)?;
        let (run, firing) = schedule.firing(&self.node, &catalog, None);
        self.node.commit(&schedule.ledger, firing).await?;
        Ok(run)
    }

    /// When a schedule fired or was skipped, and how each run ended.
    pub async fn schedule_history(&self, name: &str, after: u64, limit: usize) -> Result<Page<Event, u64>> {
        let ledger = self.schedule(&self.node.catalog(), name)?.ledger.clone();
        Self { caller: None, ..self.clone() }.events(&ledger, after, limit).await
    }

    fn schedule<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Schedule> {
        let found = catalog.schedules.iter().find(|schedule| schedule.name == name && self.sees(&schedule.owner));
        Ok(found.ok_or_else(|| Rejection::NotFound(format!("schedule {name}")))?)
    }
}
