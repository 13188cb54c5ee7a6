//! What clients ask a host to show.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::Serialize;
use tidewell_core::*;
use tidewell_store::{OperationFilter, Reader, SessionFilter};
use utoipa::ToSchema;

use crate::error::Result;
use crate::host::Host;
use crate::runner::{self, TurnReplay};

/// Part of a list.
#[derive(Clone, Debug, Serialize)]
pub struct Page<T, Cursor> {
    /// The items.
    pub data: Vec<T>,
    /// What to pass as `after` for the rest, if there is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Cursor>,
}

/// A session as it stands at `last_seq`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Snapshot {
    /// Its name.
    pub id: SessionId,
    /// The session that delegated to it.
    pub parent: Option<SessionId>,
    /// Its agent.
    pub agent: String,
    /// Whose it is.
    pub owner: UserId,
    /// What people call it.
    pub title: Option<String>,
    /// Where its tools work.
    #[schema(value_type = String)]
    pub workspace: PathBuf,
    /// The machine that has that directory, if its agent uses it.
    pub machine: Option<MachineId>,
    /// The directory of the terminal or editor that made it.
    #[schema(value_type = Option<String>)]
    pub cwd: Option<PathBuf>,
    /// The identity of the config that it was made under.
    pub config: String,
    /// When it was made.
    pub created: Timestamp,
    /// When its last event was stored.
    pub updated: Timestamp,
    /// What it is doing.
    pub status: Status,
    /// The turn that has not ended.
    pub turn: Option<TurnId>,
    /// Whether queued messages are held back.
    pub paused: bool,
    /// Whether it came unfinished out of a backup, and waits to be resumed.
    pub held: bool,
    /// The `seq` of its last event.
    pub last_seq: u64,
    /// What its own turns have used.
    pub usage: Usage,
    /// The same, with its descendants.
    pub tree_usage: Usage,
    /// The messages that wait for a turn. A listing leaves them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Vec<Input>>,
    /// The sessions that it has delegated to.
    pub children: Vec<Child>,
    /// What waits for an answer, in it or in a descendant. A listing leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elicitations: Option<Vec<Elicitation>>,
}

impl Snapshot {
    /// Of a session in which nothing waits.
    pub(crate) fn new(session: Session) -> Self {
        Self { queue: Some(Vec::new()), elicitations: Some(Vec::new()), ..Self::summary(session) }
    }

    fn summary(session: Session) -> Self {
        // The form of an MCP server holds its turn up, although that keeps its lease.
        let has_form = session.elicitations.iter().any(|open| open.kind == ElicitationKind::Form);
        let status = if has_form { Status::Waiting } else { session.status() };
        let Session { id, profile, turn, paused, held, last_seq, updated, children, spending, .. } = session;
        let Profile { agent, owner, mut ancestors, title, workspace, machine, cwd, config, created, .. } = profile;
        let turn = turn.map(|turn| turn.id);
        Self {
            id,
            parent: ancestors.pop(),
            children: children.into_iter().map(|child| Child { settings: None, ..child }).collect(),
            agent,
            owner,
            title,
            workspace,
            machine,
            cwd,
            config,
            created,
            updated,
            status,
            turn,
            paused,
            held,
            last_seq,
            usage: spending.own.unwrap_or_default(),
            tree_usage: spending.tree(),
            queue: None,
            elicitations: None,
        }
    }
}

impl<T, Cursor> Page<T, Cursor> {
    /// `data` was read with a limit one higher, to learn whether there is more.
    fn new(mut data: Vec<T>, limit: usize, cursor: impl Fn(&T) -> Cursor) -> Self {
        let has_more = data.len() > limit;
        data.truncate(limit);
        Self { next: data.last().filter(|_| has_more).map(cursor), data }
    }
}

impl Host {
    /// A session, with all that waits in it.
    pub async fn session(&self, id: &SessionId) -> Result<Snapshot> {
        let id = id.clone();
        let snapshot = self.read(move |store| {
            let session = store.session(&id)?;
            let queue =
                session.queue.iter().map(|message| store.input(&id, message)).collect::<tidewell_store::Result<_>>()?;
            let elicitations = waiting_in(&session).map(|id| as_it_stands(store, store.elicitation(id)?));
            let elicitations = elicitations.collect::<tidewell_store::Result<_>>()?;
            Ok(Snapshot { queue: Some(queue), elicitations: Some(elicitations), ..Snapshot::summary(session) })
        });
        snapshot.await
    }

    /// A session as a listing has it, and the ids of the elicitations that wait in it or in a descendant.
    pub async fn outline(&self, id: &SessionId) -> Result<(Snapshot, Vec<ElicitationId>)> {
        let id = id.clone();
        let session = self.read(move |store| store.session(&id)).await?;
        let waiting = waiting_in(&session).cloned().collect();
        Ok((Snapshot::summary(session), waiting))
    }

    /// Whether a turn or a job is running, or about to, in the session or in any descendant.
    pub async fn is_working(&self, id: &SessionId) -> Result<bool> {
        let id = id.clone();
        Ok(self
            .read(move |store| store.tree(&id))
            .await?
            .iter()
            .any(|session| session.status() == Status::Running || (!session.held && session.jobs().next().is_some())))
    }

    /// Sessions, newest first.
    pub async fn sessions(&self, filter: SessionFilter, limit: usize) -> Result<Page<Snapshot, SessionId>> {
        let sessions = self.read(move |store| store.sessions(&filter, limit + 1)).await?;
        Ok(Page::new(sessions.into_iter().map(Snapshot::summary).collect(), limit, |session| session.id.clone()))
    }

    /// The newest session that was made in `cwd` and can run here, of `agent` if one is named.
    pub async fn latest_session(&self, cwd: &Path, agent: Option<&str>) -> Result<Option<Snapshot>> {
        let fits =
            |session: &&Snapshot| self.obstacle(session).is_none() && agent.is_none_or(|agent| agent == session.agent);
        let mut filter = SessionFilter { cwd: Some(cwd.to_string_lossy().into()), ..SessionFilter::default() };
        loop {
            let page = self.sessions(filter.clone(), 100).await?;
            match (page.data.iter().find(fits), page.next) {
                (Some(found), _) => return self.session(&found.id).await.map(Some),
                (None, None) => return Ok(None),
                (None, next) => filter.after = next,
            }
        }
    }

    /// The requests that a turn made of models, up to its last checkpoint.
    pub async fn model_calls(&self, session: &SessionId, turn: TurnId) -> Result<Vec<ModelCall>> {
        let session = session.clone();
        let read = self.read(move |store| match turn.seq().filter(|seq| session.turn(*seq) == turn) {
            Some(seq) if matches!(store.event(&session, seq)?, Some(EventBody::TurnStarted { .. })) => {
                store.journal(&session, &turn)
            }
            _ => Err(Rejection::NotFound(format!("turn {turn}")).into()),
        });
        Ok(runner::model_calls(read.await?))
    }

    /// Replays a session's turns, or only `turn`, on this build of a harness, or else on the one that its agent has now.
    pub async fn replay(&self, id: &SessionId, turn: Option<TurnId>, build: Option<Bytes>) -> Result<Vec<TurnReplay>> {
        let id = id.clone();
        let (session, mut turns) =
            self.read(move |store| Ok((store.session(&id)?, store.journalled_turns(&id)?))).await?;
        if let Some(only) = turn {
            turns =
                vec![turns.into_iter().find(|turn| *turn == only).ok_or(Rejection::NotFound(format!("turn {only}")))?];
        }
        runner::replay(&self.node, session, turns, build).await
    }

    /// A session's stored events. A page of large ones is shorter than `limit`.
    pub async fn events(&self, session: &SessionId, after: u64, limit: usize) -> Result<Page<Event, u64>> {
        let id = session.clone();
        let read = self.read(move |store| Ok((store.events(&id, after, limit)?, store.session(&id)?.last_seq)));
        let (data, last_seq) = read.await?;
        Ok(Page { next: data.last().and_then(|event| event.seq).filter(|seq| *seq < last_seq), data })
    }

    /// An elicitation, open or not.
    pub async fn elicitation(&self, id: &ElicitationId) -> Result<Elicitation> {
        let id = id.clone();
        self.read(move |store| store.elicitation(&id)).await
    }

    /// Everything that waits for an answer, oldest session first.
    pub async fn elicitations(
        &self,
        after: Option<ElicitationId>,
        limit: usize,
    ) -> Result<Page<Elicitation, ElicitationId>> {
        let open = self.read(move |store| {
            store.elicitations(after.as_ref(), limit + 1)?.into_iter().map(|open| as_it_stands(store, open)).collect()
        });
        let open = open.await?;
        Ok(Page::new(open, limit, |elicitation| elicitation.id.clone()))
    }

    /// The operation store, oldest session first.
    pub async fn operations(&self, filter: OperationFilter, limit: usize) -> Result<Page<Operation, OperationId>> {
        let operations = self.read(move |store| store.operations(&filter, limit + 1)).await?;
        Ok(Page::new(operations, limit, |operation| operation.id.clone()))
    }

    /// Why this host cannot run a session's turns, if it cannot.
    pub fn obstacle(&self, session: &Snapshot) -> Option<String> {
        let worker = self.node.worker();
        let is_elsewhere = !worker.reaches(session.machine.as_ref());
        let elsewhere =
            is_elsewhere.then(|| "the session's workspace is on another machine. Go on with it there.".into());
        worker.model_for(&session.config, &session.agent).err().or(elsewhere)
    }
}

/// Oldest first.
fn waiting_in(session: &Session) -> impl Iterator<Item = &ElicitationId> {
    let own = session.elicitations.iter().map(|open| (open.seq, &open.id));
    BTreeMap::from_iter(own.chain(session.mirrored.iter().map(|it| (it.seq, &it.id)))).into_values()
}

/// The log has a question as it was asked. A stop since then has lifted its deadline.
fn as_it_stands(store: &Reader, mut elicitation: Elicitation) -> tidewell_store::Result<Elicitation> {
    if elicitation.ask.kind == ElicitationKind::Question {
        let open = store.session(&elicitation.session)?.elicitations.into_iter().find(|open| open.id == elicitation.id);
        if open.and_then(|open| open.question).is_some_and(|question| question.stage == Stage::Kept) {
            (elicitation.ask.waits_until, elicitation.ask.deadline) = (None, None);
        }
    }
    Ok(elicitation)
}
