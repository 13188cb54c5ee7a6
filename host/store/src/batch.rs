//! The commands of one transaction. Each is decided whole, with all that it relays, before any of it is written. So one
//! that is refused, or that needs a session which another process has locked, leaves nothing to undo.

use std::collections::HashMap;
use std::sync::Arc;

use tidewell_core::*;

use crate::read::no_session;
use crate::sql::{Database, Value, values};
use crate::{Committed, Error, Reader, Request, Result, write};

/// A longer history is read by the runner, so that it holds up nobody's commit.
const SHORT_HISTORY: u32 = 128;
const SHORT_HISTORY_BYTES: usize = 32 * 1024;

pub(crate) struct Batch<'a> {
    database: &'a dyn Database,
    /// Locked and read, and not changed since.
    loaded: HashMap<SessionId, (i64, Result<Session>)>,
    /// Those that start a runner with a short history.
    starting: Vec<(i64, Arc<Committed>)>,
}

/// What one command of a request comes to.
struct Decision {
    /// None for a session that is new.
    key: Option<i64>,
    /// The key of the session that it is a fork of, and how much of that it gets.
    source: Option<(i64, Box<Fork>)>,
    committed: Arc<Committed>,
}

impl<'a> Batch<'a> {
    /// Loads the sessions that it is known to need, all at once.
    pub(crate) fn open(database: &'a dyn Database, ids: &[&SessionId]) -> Result<Self> {
        let mut batch = Self { database, loaded: HashMap::new(), starting: Vec::new() };
        batch.lock(ids).map(|()| batch)
    }

    /// The request's own outcome is the first. The inner error is one that leaves the transaction sound.
    pub(crate) fn apply(&mut self, request: &Request) -> Result<Result<Vec<Arc<Committed>>>> {
        let decisions = match self.decide_all(request) {
            Err(error @ (Error::Rejected(_) | Error::Contended)) => return Ok(Err(error)),
            decisions => decisions?,
        };
        let mut made = HashMap::new();
        for Decision { key, source, committed } in &decisions {
            let Applied { session, changes, repeated, .. } = &committed.applied;
            let key = match key.or_else(|| made.get(&session.id).copied()) {
                Some(key) => key,
                None => *made.entry(&session.id).or_insert(write::create(self.database, session)?),
            };
            source.iter().try_for_each(|(source, fork)| write::copy(self.database, *source, key, fork))?;
            if changes.deleted {
                write::delete(self.database, key, session, &request.worker)?;
            } else if !repeated {
                write::save(self.database, key, session, changes)?;
            }
            self.starting.retain(|(other, _)| *other != key || !changes.deleted);
            let starts_runner = changes.leased().any(|operation| matches!(operation.work, Work::RunTurn { .. }));
            if starts_runner && session.history_len - session.window.start <= SHORT_HISTORY {
                self.starting.push((key, committed.clone()));
            }
        }
        Ok(Ok(decisions.into_iter().map(|decision| decision.committed).collect()))
    }

    /// Gives the runners their histories. One that cannot be read is for its runner to meet and report.
    pub(crate) fn finish(self) -> Result<()> {
        let wanted: Vec<_> = self.starting.iter().map(|(key, it)| (*key, it.applied.session.window.start)).collect();
        let histories = Reader::new(self.database).histories(&wanted, SHORT_HISTORY_BYTES)?;
        for ((_, committed), history) in self.starting.iter().zip(histories) {
            let is_as_leased = |history: &History| history.end() == committed.applied.session.history_len as usize;
            *committed.history.lock() = history.ok().filter(is_as_leased);
        }
        Ok(())
    }

    fn decide_all(&mut self, request: &Request) -> Result<Vec<Decision>> {
        let owner = request.quota.as_ref().map(|quota| &quota.user);
        let mut decisions = vec![self.decide(&request.session, &request.command, request, owner, &[])?];
        let agent = &decisions[0].committed.applied.session.profile.agent;
        if request.quota.as_ref().is_some_and(|quota| quota.barred_agents.contains(agent))
            && !matches!(*request.command, Command::Cancel(_) | Command::Delete)
        {
            return Err(Rejection::barred_from(agent).into());
        }
        if let Some(quota) = request.quota.as_ref().filter(|_| decisions[0].committed.applied.starts_run())
            && Reader::new(self.database).running_turns(&quota.user)? >= quota.running_turns
        {
            let limit = quota.running_turns;
            return Err(Rejection::Full(format!(
                "{limit} of your turns are running. Send it again once one has ended."
            ))
            .into());
        }
        let mut relayed = 0;
        while let Some(sender) = decisions.get(relayed).map(|decision| decision.committed.clone()) {
            relayed += 1;
            for (id, command) in &sender.applied.changes.relays {
                match self.decide(id, command, request, None, &decisions) {
                    Err(Error::Rejected(_)) => {}
                    decision => decisions.push(decision?),
                }
            }
        }
        Ok(decisions)
    }

    fn decide(
        &mut self,
        id: &SessionId,
        command: &Command,
        Request { worker, now, .. }: &Request,
        owner: Option<&UserId>,
        earlier: &[Decision],
    ) -> Result<Decision> {
        let source =
            if let Command::Fork(fork) = command { Some((self.load(&fork.from)?.0, fork.clone())) } else { None };
        let (key, session) = match earlier.iter().rfind(|it| it.committed.applied.session.id == *id) {
            Some(latest) if latest.committed.applied.changes.deleted => return Err(no_session(id)),
            Some(latest) => (latest.key, latest.committed.applied.session.clone()),
            None => match self.load(id) {
                Err(missing @ Error::Rejected(_)) => (None, command.newcomer(id).ok_or(missing)?),
                loaded => loaded.map(|(key, session)| (Some(key), session))?,
            },
        };
        if owner.is_some_and(|owner| *owner != session.profile.owner) {
            return Err(no_session(id));
        }
        let seen = key.zip(command.request_key()).map(|(key, seen)| self.seen(key, seen)).transpose()?.flatten();
        let applied = tidewell_core::apply(session, seen, command, worker, *now)?;
        Ok(Decision { key, source, committed: Arc::new(Committed { applied, history: None.into() }) })
    }

    fn lock(&mut self, ids: &[&SessionId]) -> Result<()> {
        let calls: Vec<Value> = ids.iter().map(|id| id.as_str().into()).collect();
        let sql = "SELECT key, state FROM sessions WHERE id = ?1 FOR UPDATE SKIP LOCKED";
        self.database.query(sql, &Vec::from_iter(calls.chunks(1)), &mut |call, row| {
            self.loaded.insert(ids[call].clone(), (row.int(0)?, row.json(1)));
            Ok(true)
        })
    }

    fn load(&mut self, id: &SessionId) -> Result<(i64, Session)> {
        if !self.loaded.contains_key(id) {
            self.lock(&[id])?;
        }
        match self.loaded.remove(id) {
            Some((key, session)) => Ok((key, session?)),
            None => Reader::new(self.database).key(id).and(Err(Error::Contended)),
        }
    }

    fn seen(&self, session: i64, key: String) -> Result<Option<SeenRequest>> {
        let sql = "SELECT fingerprint, seq FROM seen_requests WHERE session = ?1 AND key = ?2";
        let found = self.database.one(sql, values![session, &to_json(&key)], |row| Ok((row.int(0)?, row.int(1)?)))?;
        Ok(found.map(|(fingerprint, seq)| SeenRequest { key, fingerprint: Fingerprint(fingerprint), seq }))
    }
}
