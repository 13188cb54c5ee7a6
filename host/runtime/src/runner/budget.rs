//! `max_cost_usd`: a model is called only while its session, and each session above, is within its agent's budget.

use tidewell_core::*;
use tidewell_store::Reader;

use super::{Run, Runner};
use crate::catalog::Model;

impl Runner {
    /// Only the store knows the agents of the sessions above.
    pub(super) fn may_have_budget(&self) -> bool {
        self.agent.max_cost_usd.is_some() || (!self.session.profile.ancestors.is_empty() && self.catalog.has_budgets())
    }

    /// The rest of the tree must see what this session has spent, so that is stored first.
    pub(super) async fn check_budget(&mut self, model: &Model) -> Run<Result<(), Failure>> {
        if self.draft.records.iter().any(|record| matches!(record, Record::Charge(charge) if charge.usd > 0.0)) {
            self.commit(Then::Continue).await?;
        }
        let lineage: Vec<_> = self.session.profile.ancestors.iter().chain([&self.session.id]).cloned().collect();
        let read = move |store: &Reader| store.each_session(&lineage)?.into_iter().collect::<Result<Vec<_>, _>>();
        let lineage =
            self.node.store().read(read).await.map_err(|error| format!("the budget cannot be checked: {error}"));
        let checked =
            lineage.and_then(|lineage| lineage.iter().try_for_each(|session| self.can_afford(session, model)));
        Ok(checked.map_err(|why| Failure::new(FailureCode::BudgetExceeded, why)))
    }

    fn can_afford(&self, session: &Session, model: &Model) -> Result<(), String> {
        let (agent, spent) = (&session.profile.agent, session.spending.usd);
        match self.catalog.agents.get(agent).and_then(|agent| agent.max_cost_usd) {
            Some(_) if model.price.is_none() => {
                Err(format!("agent `{agent}` has a budget, so it needs a price under [models.{}].", model.name))
            }
            Some(budget) if spent >= budget => Err(format!(
                "session {} and its sub-agents have spent ${spent:.4} of ${budget}. \
                 To go on, raise max_cost_usd under [agents.{agent}].",
                session.id
            )),
            _ => Ok(()),
        }
    }
}

/// Some servers report no usage, and a reply that breaks off never gets to its report. A budget must hold all the same.
pub(super) fn charge(model: &Model, reply: &Assembly, estimate_input: impl FnOnce() -> u64) -> Charge {
    let usage = reply.usage.priced(model.price);
    if model.price.is_none() || usage.total_tokens > 0 || reply.blocks.is_empty() {
        return usage.into();
    }
    let output_tokens = estimate_tokens(&[Message { role: Role::Assistant, blocks: reply.blocks.clone() }]);
    let estimate = Usage { input_tokens: estimate_input(), output_tokens, ..usage };
    Charge { usage, usd: estimate.priced(model.price).cost_usd.unwrap_or(0.0) }
}
