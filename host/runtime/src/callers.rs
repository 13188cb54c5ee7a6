//! The tokens that this process has been shown, and each user's recent requests.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_store::{Reader, Token};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::node::Node;
use crate::storage::TOKEN_PREFIX;

/// A user may make this many seconds' worth of requests at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(5).unwrap();

/// Whoever showed a token.
pub(crate) struct Caller {
    pub(crate) token: Token,
    pub(crate) revoked: CancellationToken,
}

#[derive(Default)]
pub(crate) struct Callers {
    known: Mutex<HashMap<Digest, Arc<Caller>>>,
    rates: Mutex<HashMap<UserId, (NonZeroU32, DefaultDirectRateLimiter)>>,
    in_doubt: Notify,
}

impl Callers {
    pub(crate) async fn identify(&self, token: &[u8], node: &Node) -> Result<Arc<Caller>> {
        let digest = Digest::of(token);
        let known = self.known.lock().get(&digest).cloned();
        let caller = match known {
            None if token.starts_with(TOKEN_PREFIX.as_bytes()) => Box::pin(self.meet(digest, node)).await?,
            known => known.filter(|caller| caller.token.works_at(node.now())),
        };
        caller.ok_or(Error::Unauthorized)
    }

    /// For a token that this process has not been shown before.
    async fn meet(&self, digest: Digest, node: &Node) -> Result<Option<Arc<Caller>>> {
        let read = async |digest: Digest| node.store().read(move |store| store.token(&digest)).await;
        let Some(token) = read(digest.clone()).await?.filter(|token| token.works_at(node.now())) else {
            return Ok(None);
        };
        let caller = Arc::new(Caller { token, revoked: CancellationToken::new() });
        let caller = self.known.lock().entry(digest.clone()).or_insert(caller).clone();
        // The watch must learn of an expiry, and may have passed over a revocation since the first read.
        if caller.token.expires.is_some() || !matches!(read(digest).await, Ok(Some(_))) {
            self.doubt();
        }
        Ok(Some(caller))
    }

    pub(crate) fn count_request(&self, user: UserId, rate: NonZeroU32) -> Result<()> {
        let new =
            || (rate, RateLimiter::direct(Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS))));
        let mut rates = self.rates.lock();
        let entry = rates.entry(user).or_insert_with(new);
        if entry.0 != rate {
            *entry = new();
        }
        let refusal =
            |_| Rejection::Full(format!("you may make {rate} requests a second. Wait a moment, and send it again."));
        Ok(entry.1.check().map_err(refusal)?)
    }

    /// Tells of a revocation, or that one may have been missed.
    pub(crate) fn doubt(&self) {
        self.in_doubt.notify_one();
    }

    /// Ends the streams of tokens that have expired, or are no longer stored.
    pub(crate) async fn watch_revocations(&self, node: &Node) {
        loop {
            let expiry = self.known.lock().values().filter_map(|caller| caller.token.expires).min();
            let time_left =
                expiry.map_or(Duration::MAX, |it| node.now().duration_until(it).try_into().unwrap_or_default());
            let _ = tokio::time::timeout(time_left, self.in_doubt.notified()).await;
            let known: Vec<_> = self.known.lock().keys().cloned().collect();
            if known.is_empty() {
                continue;
            }
            let stored = node.read_patiently(|| |store: &Reader| store.tokens()).await;
            let valid: HashSet<_> =
                stored.into_iter().filter(|it| it.works_at(node.now())).map(|it| it.digest).collect();
            for digest in known.iter().filter(|digest| !valid.contains(digest)) {
                self.known.lock().remove(digest).inspect(|caller| caller.revoked.cancel());
            }
        }
    }
}
