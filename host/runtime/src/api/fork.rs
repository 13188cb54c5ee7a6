//! Makes a session that goes on from where one of another's turns ended.

use serde::Deserialize;
use tidewell_core::*;
use utoipa::ToSchema;

use super::Snapshot;
use super::sessions::check_title;
use crate::error::Result;
use crate::host::Host;
use crate::node::new_session_id;
use crate::storage::{WORKSPACES_DIR, copy_workspace, is_made_by_host};

/// Where to fork a session.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFork {
    /// The last turn to keep. By default the latest that has ended.
    pub turn: Option<TurnId>,
    /// What to call the fork. By default what its source is called.
    pub title: Option<String>,
}

impl Host {
    /// The fork has the source's agent, log and history, and none of what waited in it.
    pub async fn fork(&self, from: &SessionId, NewFork { turn, title }: NewFork) -> Result<Snapshot> {
        self.check_ready()?;
        check_title(title.as_deref())?;
        let (node, id, from) = (&self.node, new_session_id(), from.clone());
        let read = self.read(move |store| {
            let profile = store.session(&from)?.profile;
            let last_seq = match &turn {
                None => store
                    .end_of_turn(&from, None)?
                    .ok_or(Rejection::Conflict("none of its turns has ended, so there is nothing to fork.".into()))?,
                Some(turn) => {
                    let seq = turn.seq().filter(|seq| from.turn(*seq) == *turn).unwrap_or(0);
                    let unended = Rejection::Invalid(format!("{turn} is not one of its turns that have ended."));
                    store.end_of_turn(&from, Some(seq))?.ok_or(unended)?
                }
            };
            let (start, history_len) = store.history_at(&from, last_seq)?;
            let harness_state = store.harness_state_at(&from, last_seq)?;
            Ok(Fork { from, last_seq, history_len, start, profile, harness_state })
        });
        let mut fork = read.await?;

        let profile = &mut fork.profile;
        (profile.ancestors, profile.fired_by, profile.created) = (Vec::new(), None, node.now());
        profile.owner = self.user();
        self.check_agent(&profile.agent)?;
        profile.title = title.or(profile.title.take());
        // A directory that the host made goes when its session does.
        let own_workspace = node.session_dir(WORKSPACES_DIR, &id);
        if is_made_by_host(&profile.workspace) {
            if !node.worker().reaches(profile.machine.as_ref()) {
                let why = "its workspace is on another machine, and cannot be copied from here. Ask that machine.";
                return Err(Rejection::Conflict(why.into()).into());
            }
            profile.machine = profile.machine.take().map(|_| node.store().machine().clone());
            copy_workspace(&std::mem::replace(&mut profile.workspace, own_workspace.clone()), &own_workspace).await?;
        }
        let committed = node.commit(&id, Command::Fork(Box::new(fork))).await;
        if committed.is_err() {
            let _ = tokio::fs::remove_dir_all(own_workspace).await;
        }
        Ok(Snapshot::new(committed?.applied.session.clone()))
    }
}
