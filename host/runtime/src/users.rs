//! Users, their tokens and their limits. A user is no more than a name that tokens and sessions carry.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, RateLimiter};
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Committed, Quota, Reader, Token};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::host::Shared;
use crate::{Error, Host, Result, Storage};

const TOKEN_PREFIX: &str = "tw_";
const MAX_NAME_BYTES: usize = 128;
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

impl Storage {
    /// Makes a token. This is the only time that it is seen.
    pub async fn create_token(&self, user: UserId, admin: bool) -> Result<String> {
        let is_fit = |c: char| c.is_alphanumeric() || "@._-+".contains(c);
        if !(1..=MAX_NAME_BYTES).contains(&user.as_str().len()) || !user.as_str().chars().all(is_fit) {
            return Err(
                Rejection::Invalid("a user's name has 1 to 128 letters, digits and any of `@._-+`.".into()).into()
            );
        }
        let secret = [TOKEN_PREFIX, &hex::encode(rand::random::<[u8; 24]>())].concat();
        self.store
            .add_token(Token { digest: Digest::of(secret.as_bytes()), user, admin, created: Timestamp::now() })
            .await?;
        Ok(secret)
    }

    /// Oldest first.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self.store.read(|store| store.tokens()).await?)
    }

    /// Every server refuses them from now on, and ends their streams.
    pub async fn revoke_tokens(&self, tokens: &[Token]) -> Result<()> {
        Ok(self.store.remove_tokens(tokens.iter().map(|token| token.digest.clone()).collect()).await?)
    }
}

impl Host {
    /// The host as this token's user has it: unless they are an admin, with only their own sessions, and with limits.
    pub async fn authenticate(&self, token: &[u8]) -> Result<Self> {
        let (callers, digest) = (&self.0.callers, Digest::of(token));
        let mut caller = callers.known.lock().get(&digest).cloned();
        if caller.is_none() && token.starts_with(TOKEN_PREFIX.as_bytes()) {
            let stored = self.0.store.read(move |store| store.token(&digest)).await?;
            caller = stored.map(|token| {
                let caller = Arc::new(Caller { token, revoked: CancellationToken::new() });
                callers.known.lock().entry(caller.token.digest.clone()).or_insert(caller).clone()
            });
            // It may have been revoked between that read and now.
            caller.iter().for_each(|_| callers.in_doubt.notify_one());
        }
        Ok(Self(self.0.clone(), Some(caller.ok_or(Error::Unauthorized)?)))
    }

    /// Counts a request against its user's rate.
    pub fn count_request(&self) -> Result<()> {
        let Some(user) = self.owner()? else { return Ok(()) };
        let (rate, mut rates) = (self.0.catalog().limits.user_requests_per_second, self.0.callers.rates.lock());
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
        self.1.as_ref().map_or_else(UserId::operator, |caller| caller.token.user.clone())
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.1.as_ref().is_none_or(|caller| caller.token.admin)
    }

    pub(crate) fn sees(&self, owner: &UserId) -> bool {
        self.is_admin() || self.user() == *owner
    }

    pub(crate) fn check_agent(&self, name: &str) -> Result<()> {
        let users = self.0.catalog().agents.get(name).and_then(|agent| agent.users.clone());
        match users.is_none_or(|users| self.is_admin() || users.contains(&self.user())) {
            true => Ok(()),
            false => {
                Err(Rejection::Invalid(format!("you are not among the users of agent {name:?}. Choose another."))
                    .into())
            }
        }
    }

    /// Reads what its caller may see.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> tidewell_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.0.store.read_as(self.owner()?, query).await?)
    }

    /// Commits what its caller may do.
    pub(crate) async fn commit(&self, session: &SessionId, command: Command) -> Result<Arc<Committed>> {
        let quota = |user| Quota { user, running_turns: self.0.catalog().limits.user_running_turns.get() as usize };
        Ok(self.0.commit_within(self.owner()?.map(quota), session, command.into()).await?)
    }

    /// The user to whose sessions it is kept, if there is one.
    fn owner(&self) -> Result<Option<UserId>> {
        match &self.1 {
            Some(caller) if caller.revoked.is_cancelled() => Err(Error::Unauthorized),
            _ => Ok((!self.is_admin()).then(|| self.user())),
        }
    }
}

/// Ends the streams of tokens that are no longer stored.
pub(crate) async fn watch_revocations(host: Arc<Shared>) {
    loop {
        host.callers.in_doubt.notified().await;
        let known: Vec<_> = host.callers.known.lock().keys().cloned().collect();
        if known.is_empty() {
            continue;
        }
        let stored = host.read_patiently(|| |store: &Reader| store.tokens()).await;
        let stored: std::collections::HashSet<_> = stored.into_iter().map(|token| token.digest).collect();
        for digest in known.iter().filter(|digest| !stored.contains(digest)) {
            host.callers.known.lock().remove(digest).inspect(|caller| caller.revoked.cancel());
        }
    }
}
