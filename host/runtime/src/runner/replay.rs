//! Runs a build of a harness against stored turns. It is the replay that resumes a turn, on a journal that is sealed:
//! nothing is called, run or stored.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use tidewell_core::*;
use tidewell_sandbox::{Kind, Plugin};
use tokio::sync::watch;

use super::journal::{self, Divergence, Journal};
use super::{Halt, Run, Runner};
use crate::error::{Error, Result};
use crate::leases::Inbox;
use crate::node::Node;

/// How a build of a harness fared on one stored turn.
#[derive(Clone, Debug, Serialize)]
pub struct TurnReplay {
    /// The turn.
    pub turn: TurnId,
    /// How many steps were the same.
    pub steps: usize,
    /// Whether the stored turn ends with the harness's own return, and the replay got there.
    pub is_whole: bool,
    /// The step after those, if it was not the same.
    pub divergence: Option<Divergence>,
}

/// Replays these turns of a session on this build of a harness, or else on the one that its agent has now.
pub(crate) async fn replay(
    node: &Arc<Node>,
    session: Session,
    turns: Vec<TurnId>,
    build: Option<Bytes>,
) -> Result<Vec<TurnReplay>> {
    let (id, start) = (session.id.clone(), session.window.start);
    let mut history = node.store().read(move |store| store.history(&id, start)).await?;
    let no_agent = || {
        Rejection::Conflict(format!(
            "the config has no agent {:?}. Use the session's own config.",
            session.profile.agent
        ))
    };
    let harness = node.catalog().agents.get(&session.profile.agent).ok_or_else(no_agent)?.harness.clone();
    let unusable = |why: String| Rejection::Invalid(format!("the harness cannot be used: {why}"));
    let module = node.sandbox.load(&harness.name, build.unwrap_or(harness.wasm.clone())).await;
    let plugin = harness.with_module(module.map_err(|error| unusable(error.to_string()))?);
    if plugin.module.kind() != Kind::Harness {
        return Err(unusable(format!("it is a {}. Name a harness.", plugin.module.kind())).into());
    }

    let (mut replays, quiet) = (Vec::new(), watch::Sender::new(Inbox::default()));
    for turn in turns {
        let keys = (session.id.clone(), turn.clone());
        let journal = Journal::sealed(node.store().read(move |store| store.journal(&keys.0, &keys.1)).await?);
        let no_lease = Lease { operation: "".into(), epoch: 0 };
        let runner =
            Runner::new(node.clone(), session.clone(), turn.clone(), history, journal, no_lease, quiet.subscribe());
        let mut runner = runner.ok_or_else(no_agent)?;
        let ending = Box::pin(runner.retrace(&plugin)).await;
        if let Err(Halt::Broken(why)) = ending {
            return Err(Error::Store(format!("turn {turn} cannot be replayed: {why}")));
        }
        let (steps, divergence) = runner.journal.outcome();
        replays.push(TurnReplay { turn, steps, is_whole: ending.is_ok(), divergence });
        history = runner.history;
    }
    Ok(replays)
}

impl Runner {
    async fn retrace(&mut self, plugin: &Plugin) -> Run<()> {
        let start = self.journal.start()?.ok_or(Halt::Released)?;
        self.restore_setup(&start).await?;
        let harness = self.launch(&start, plugin).await?;
        let result = self.drive(harness).await?;
        if result.is_ok() {
            self.end_message().await?;
        }
        let (ending, step) = journal::ending(&result);
        self.journal.step(ending, step);
        self.journal.replay(ending).map(drop)
    }
}
