//! Whom a host acts for, and their limits. A user is no more than a name that tokens and sessions carry.

use std::sync::Arc;

use tidewell_core::*;
use tidewell_store::{Committed, Quota, Reader};

use super::Host;
use crate::catalog::Agent;
use crate::error::{Error, Result};

impl Host {
    /// The host as this token's user has it: unless they are an admin, with only their own sessions, and with limits.
    pub async fn authenticate(&self, token: &[u8]) -> Result<Self> {
        let caller = self.dispatcher.callers.identify(token, &self.node).await?;
        Ok(Self { caller: Some(caller), ..self.clone() })
    }

    /// Counts a request against its user's rate.
    pub fn count_request(&self) -> Result<()> {
        let Some(user) = self.owner()? else { return Ok(()) };
        self.dispatcher.callers.count_request(user, self.node.catalog().limits.user_requests_per_second)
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
        let is_allowed = self.node.catalog().agents.get(name).is_none_or(|agent| self.may_use(agent));
        Ok(is_allowed.ok_or_else(|| Rejection::barred_from(name))?)
    }

    /// Reads what its caller may see.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> tidewell_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.node.store().read_as(self.owner()?, query).await?)
    }

    /// Commits what its caller may do.
    pub(crate) async fn commit(&self, session: &SessionId, command: Command) -> Result<Arc<Committed>> {
        let quota = |user| {
            let catalog = self.node.catalog();
            let barred = catalog.agents.values().filter(|agent| !agent.is_for(&user)).map(|agent| agent.name.clone());
            Quota {
                barred_agents: barred.collect(),
                user,
                running_turns: catalog.limits.user_running_turns.get() as usize,
            }
        };
        Ok(self.node.commit_within(self.owner()?.map(quota), session, command.into()).await?)
    }

    /// The user to whose sessions it is kept, if there is one.
    fn owner(&self) -> Result<Option<UserId>> {
        match &self.caller {
            Some(caller) if caller.revoked.is_cancelled() => Err(Error::Unauthorized),
            _ => Ok((!self.is_admin()).then(|| self.user())),
        }
    }
}
