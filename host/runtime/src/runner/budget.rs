//! `max_cost_usd`: a model is called only while its session, and each session above, is within its agent's budget.

use tidewell_core::*;
use tidewell_store::Reader;

use crate::catalog::Model;
use crate::tools::ToolContext;

/// `unstored_usd` is what this session has spent since its last commit.
pub(super) async fn check(context: &ToolContext, model: &Model, unstored_usd: f64) -> Result<(), Failure> {
    let id = context.session.clone();
    let lineage = context.host.store.read(move |store: &Reader| {
        let own = store.session(&id)?;
        let above: Vec<_> = own.profile.ancestors.iter().map(|id| store.session(id)).collect();
        above.into_iter().chain([Ok(own)]).collect::<Result<Vec<_>, _>>()
    });
    let refuse = |message: String| Failure::new(FailureCode::BudgetExceeded, message);
    for session in lineage.await.map_err(|error| refuse(format!("the budget cannot be checked: {error}")))? {
        let (agent, spent) = (&session.profile.agent, session.spending.usd + unstored_usd);
        match context.catalog.agents.get(agent).and_then(|agent| agent.max_cost_usd) {
            Some(_) if model.price.is_none() => {
                let model = &model.name;
                return Err(refuse(format!(
                    "agent `{agent}` has a budget, so it needs a price under [models.{model}]."
                )));
            }
            Some(budget) if spent >= budget => {
                return Err(refuse(format!(
                    "session {} and its sub-agents have spent ${spent:.4} of ${budget}. \
                     To go on, raise max_cost_usd under [agents.{agent}].",
                    session.id
                )));
            }
            _ => {}
        }
    }
    Ok(())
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
