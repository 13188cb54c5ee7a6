//! Whom a host acts for, and their limits. A user is no more than a name that tokens and sessions carry.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, RateLimiter};
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Committed, Quota, Reader, Token};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::catalog::Agent;
use crate::shared::Shared;
use crate::storage::TOKEN_PREFIX;
use crate::{Error, Host, Result};

/// A user may make this many seconds' worth of requests at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(5).unwrap();

/// Whoever showed a token.
pub(crate) struct Caller {
    token: Token,
    pub(crate) revoked: CancellationToken,
}

/// The tokens that this process has been shown, and each user's recent requests.
#[derive(Default)]
pub(crate) struct Callers {
    known: Mutex<HashMap<Digest, Arc<Caller>>>,
    rates: Mutex<HashMap<UserId, (NonZeroU32, DefaultDirectRateLimiter)>>,
    /// Tells of a revocation, or that one may have been missed.
    pub(crate) in_doubt: Notify,
}

impl Shared {
    /// For a token that this process has not been shown before.
    async fn meet(&self, digest: Digest) -> Result<Option<Arc<Caller>>> {
        let read = async |digest: Digest| self.store.read(move |store| store.token(&digest)).await;
        let Some(token) = read(digest.clone()).await?.filter(|token| token.holds_at(self.now())) else {
            return Ok(None);
        };
        let caller = Arc::new(Caller { token, revoked: CancellationToken::new() });
        let caller = self.callers.known.lock().entry(digest.clone()).or_insert(caller).clone();
        // The watch must learn of an expiry, and may have passed over a revocation since the first read.
        if caller.token.expires.is_some() || !matches!(read(digest).await, Ok(Some(_))) {
            self.callers.in_doubt.notify_one();
        }
        Ok(Some(caller))
    }
}

impl Host {
    /// The host as this token's user has it: unless they are an admin, with only their own sessions, and with limits.
    pub async fn authenticate(&self, token: &[u8]) -> Result<Self> {
        let digest = Digest::of(token);
        let known = self.shared.callers.known.lock().get(&digest).cloned();
        let caller = match known {
            None if token.starts_with(TOKEN_PREFIX.as_bytes()) => Box::pin(self.shared.meet(digest)).await?,
            known => known,
        };
        let caller = caller.filter(|caller| caller.token.holds_at(self.shared.now())).ok_or(Error::Unauthorized)?;
        Ok(Self { shared: self.shared.clone(), caller: Some(caller) })
    }

    /// Counts a request against its user's rate.
    pub fn count_request(&self) -> Result<()> {
        let Some(user) = self.owner()? else { return Ok(()) };
        let (rate, mut rates) =
            (self.shared.catalog().limits.user_requests_per_second, self.shared.callers.rates.lock());
        let new = || {
            (
                rate,
                RateLimiter::direct(governor::Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS))),
            )
        };
        let entry = rates.entry(user).or_insert_with(new);
        if entry.0 != rate {
            *entry = new();
        }
        let refusal =
            |_| Rejection::Full(format!("you may make {rate} requests a second. Wait a moment, and send it again."));
        Ok(entry.1.check().map_err(refusal)?)
    }

    /// Whom it acts for.
    pub(crate) fn user(&self) -> UserId {
        self.caller.as_ref().map_or_else(UserId::operator, |caller| caller.token.user.clone())
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.caller.as_ref().is_none_or(|caller| caller.token.admin)
    }

    pub(crate) fn sees(&self, owner: &UserId) -> bool {
        self.is_admin() || self.user() == *owner
    }

    pub(crate) fn may_use(&self, agent: &Agent) -> bool {
        self.is_admin() || agent.is_for(&self.user())
    }

    pub(crate) fn check_agent(&self, name: &str) -> Result<()> {
        let is_allowed = self.shared.catalog().agents.get(name).is_none_or(|agent| self.may_use(agent));
        Ok(is_allowed.then_some(()).ok_or_else(|| Rejection::barred_from(name))?)
    }

    /// Reads what its caller may see.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> tidewell_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.shared.store.read_as(self.owner()?, query).await?)
    }

    /// Commits what its caller may do.
    pub(crate) async fn commit(&self, session: &SessionId, command: Command) -> Result<Arc<Committed>> {
        let quota = |user| {
            let catalog = self.shared.catalog();
            let barred = catalog.agents.values().filter(|agent| !agent.is_for(&user)).map(|agent| agent.name.clone());
            Quota {
                barred_agents: barred.collect(),
                user,
                running_turns: catalog.limits.user_running_turns.get() as usize,
            }
        };
        Ok(self.shared.commit_within(self.owner()?.map(quota), session, command.into()).await?)
    }

    /// The user to whose sessions it is kept, if there is one.
    fn owner(&self) -> Result<Option<UserId>> {
        match &self.caller {
            Some(caller) if caller.revoked.is_cancelled() => Err(Error::Unauthorized),
            _ => Ok((!self.is_admin()).then(|| self.user())),
        }
    }
}

/// Ends the streams of tokens that have expired, or are no longer stored.
pub(crate) async fn watch_revocations(host: Arc<Shared>) {
    loop {
        let expiry = host.callers.known.lock().values().filter_map(|caller| caller.token.expires).min();
        let time_left = expiry.map_or(Duration::MAX, |it| host.now().duration_until(it).try_into().unwrap_or_default());
        let _ = tokio::time::timeout(time_left, host.callers.in_doubt.notified()).await;
        let known: Vec<_> = host.callers.known.lock().keys().cloned().collect();
        if known.is_empty() {
            continue;
        }
        let stored = host.read_patiently(|| |store: &Reader| store.tokens()).await;
        let valid: HashSet<_> = stored.into_iter().filter(|it| it.holds_at(host.now())).map(|it| it.digest).collect();
        for digest in known.iter().filter(|digest| !valid.contains(digest)) {
            host.callers.known.lock().remove(digest).inspect(|caller| caller.revoked.cancel());
        }
    }
}
