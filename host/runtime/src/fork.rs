//! Makes a session that goes on from where one of another's turns ended.

use std::path::Path;

use serde::Deserialize;
use tidewell_core::*;
use utoipa::ToSchema;

use crate::sessions::{check_title, new_session_id};
use crate::tools::{WORKSPACES_DIR, is_made_by_host};
use crate::{Error, Host, Result, Snapshot};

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
        let (host, id, from) = (&self.0, new_session_id(), from.clone());
        let read = self.read(move |store| {
            let (source, latest) = (store.session(&from)?, store.end_of_turn(&from, None)?);
            let last_seq = match &turn {
                None => latest
                    .ok_or(Rejection::Conflict("none of its turns has ended, so there is nothing to fork.".into()))?,
                Some(turn) => {
                    let seq = turn.seq().filter(|seq| from.turn(*seq) == *turn).unwrap_or(0);
                    let unended = Rejection::Invalid(format!("{turn} is not one of its turns that have ended."));
                    store.end_of_turn(&from, Some(seq))?.ok_or(unended)?
                }
            };
            let (start, history_len) = store.history_at(&from, last_seq)?;
            // Only the latest state is stored, and it would tell of turns that the fork never had.
            let is_current = source.turn.is_none() && latest == Some(last_seq);
            let state = if is_current { source.state } else { Default::default() };
            Ok(Fork { from, last_seq, history_len, start, profile: source.profile, state })
        });
        let mut fork = read.await?;

        let profile = &mut fork.profile;
        (profile.ancestors, profile.ledger, profile.created) = (Vec::new(), None, host.now());
        profile.owner = self.user();
        self.check_agent(&profile.agent)?;
        profile.title = title.or(profile.title.take());
        // A directory that the host made goes when its session does.
        let own_workspace = host.session_dir(WORKSPACES_DIR, &id);
        if is_made_by_host(&profile.workspace) {
            if !host.worker().reaches(profile.machine.as_ref()) {
                let why = "its workspace is on another machine, and cannot be copied from here. Ask that machine.";
                return Err(Rejection::Conflict(why.into()).into());
            }
            profile.machine = profile.machine.take().map(|_| host.store.machine().clone());
            copy(&std::mem::replace(&mut profile.workspace, own_workspace.clone()), &own_workspace).await?;
        }
        let committed = host.commit(&id, Command::Fork(Box::new(fork))).await;
        if committed.is_err() {
            let _ = tokio::fs::remove_dir_all(own_workspace).await;
        }
        Ok(Snapshot::new(committed?.applied.session.clone()))
    }
}

pub(crate) async fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    let why = match tokio::process::Command::new("cp").arg("-a").args([from, to]).output().await {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned(),
        Err(error) => error.to_string(),
    };
    let _ = tokio::fs::remove_dir_all(to).await;
    Err(Error::Unavailable(format!("its workspace cannot be copied: {why}")))
}
