//! Sets schedules' timers, and fires them.

use tidewell_core::*;

use crate::catalog::{Catalog, Schedule};
use crate::node::{Node, new_session_id};

impl Schedule {
    pub(crate) fn firing(
        &self,
        node: &Node,
        catalog: &Catalog,
        timer: Option<(Lease, Timestamp)>,
    ) -> (SessionId, Command) {
        let child = new_session_id();
        let workspace = node.workspace_for(&catalog.agents[&self.agent], &child, None);
        let profile =
            Profile { title: Some(self.name.clone()), ..node.profile(&self.agent, self.owner.clone(), workspace) };
        (
            child.clone(),
            Command::Fire(Box::new(Firing { timer, run: Delegation { child, profile, task: self.prompt.clone() } })),
        )
    }
}

/// Sets the timer of each schedule that is new or has changed.
pub(super) async fn plan(node: &Node) {
    for schedule in &node.catalog().schedules {
        let Some(due) = schedule.timing.after(node.now()) else { continue };
        let (profile, timing) = (
            Box::new(node.profile("", UserId::operator(), node.data_dir().into())),
            Fingerprint::of(&schedule.timing.to_string()),
        );
        if let Err(error) = node.commit_patiently(&schedule.ledger, Command::Plan { profile, timing, due }).await {
            tracing::error!(schedule = schedule.name, "it will not fire: {error}");
        }
    }
}

/// What a timer that is due comes to. One whose schedule has left the config, or changed, is just completed.
pub(super) fn fire(node: &Node, ledger: &Session, timer: &Operation) -> Command {
    let planned = ledger.timetable.as_ref().and_then(|timetable| timetable.timing);
    let is_it = |it: &&Schedule| it.ledger == ledger.id && planned == Some(Fingerprint::of(&it.timing.to_string()));
    let catalog = node.catalog();
    let firing = catalog.schedules.iter().find(is_it).and_then(|schedule| {
        // The rhythm holds, unless firings were missed: those are not made up for.
        let next =
            schedule.timing.after(timer.due).filter(|next| *next > node.now()).or(schedule.timing.after(node.now()))?;
        Some(schedule.firing(node, &catalog, Some((timer.lease(), next))).1)
    });
    firing.unwrap_or(Command::Complete(timer.lease()))
}
