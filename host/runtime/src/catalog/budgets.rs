//! A budget holds only if every model that can be called under it has a price.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Agent, Model};
use crate::config::{Config, ConfigError};

pub(super) fn check(
    agents: &BTreeMap<String, Arc<Agent>>,
    models: &BTreeMap<String, Arc<Model>>,
    config: &Config,
) -> Result<(), ConfigError> {
    for (name, budget) in
        config.file.agents.iter().filter_map(|(name, table)| Some((name, table.max_cost_usd.as_ref()?)))
    {
        if !(0.0..f64::INFINITY).contains(budget.get_ref()) {
            return Err(config.source.error(budget.span(), "a budget is a number of US dollars, from 0 up"));
        }
        let (mut waiting, mut seen) = (vec![name], BTreeSet::from([name]));
        while let Some(agent) = waiting.pop().map(|name| &agents[name]) {
            waiting.extend(agent.subagents.iter().filter(|name| seen.insert(name)));
            let of_gates = agent.gates.iter().flat_map(|gate| gate.models()).map(|name| &models[name]);
            let first_choices = agent.models.iter().chain(&agent.escalate_to).chain(of_gates);
            let mut callable =
                first_choices.flat_map(|model| model.fallback.iter().map(|name| &models[name]).chain([model]));
            if let Some(model) = callable.find(|model| model.price.is_none()) {
                let message = format!(
                    "this budget cannot be kept: agent `{}` can call the model `{1}`, which has no price. \
                     Put price = {{ input = …, output = … }} under [models.{1}], with 0 if it is free.",
                    agent.name, model.name
                );
                return Err(config.source.error(budget.span(), message));
            }
        }
    }
    Ok(())
}
