//! What follows a model call that fails: another try after a while, then each fallback model, and then the failure.

use std::sync::Arc;
use std::time::Duration;

use tidewell_core::*;

use crate::catalog::{Catalog, Model};
use crate::config::Timeouts;

/// The tries of one call.
pub(super) struct Recovery {
    /// The one to try next is last.
    models: Vec<Arc<Model>>,
    retries: u32,
}

impl Recovery {
    /// Models that are `down` are passed over, unless no other is left.
    pub(super) fn new(model: &Arc<Model>, catalog: &Catalog, down: &[String]) -> Self {
        let fallbacks = model.fallback.iter().filter_map(|name| catalog.models.get(name));
        let mut models: Vec<_> = [model].into_iter().chain(fallbacks).rev().cloned().collect();
        while models.len() > 1 && models.pop_if(|model| down.contains(&model.name)).is_some() {}
        Self { models, retries: 0 }
    }

    pub(super) fn model(&self) -> Arc<Model> {
        self.models.last().expect("the last one is never dropped").clone()
    }

    /// The event that announces the next try, and how long to wait for it. `asked` is the model's `Retry-After`.
    pub(super) fn after(
        &mut self,
        error: &Failure,
        asked: Option<Duration>,
        timeouts: &Timeouts,
    ) -> Option<(EventBody, Duration)> {
        use FailureCode::*;
        let (model, error) = (self.model(), error.clone());
        let may_pass = matches!(error.code, ModelUnavailable | ModelRateLimited | ModelStalled);
        // Trying sooner than the model asked would only be refused again.
        if may_pass && self.retries < model.max_retries && asked.is_none_or(|asked| asked <= timeouts.retry_cap) {
            let backoff = timeouts.retry_delay.saturating_mul(1 << self.retries.min(20)).min(timeouts.retry_cap);
            // So that sessions which failed together do not all come back together.
            let delay = backoff.mul_f64(rand::random_range(0.75..=1.0)).max(asked.unwrap_or_default());
            self.retries += 1;
            let (model, retry, delay_ms) = (model.name.clone(), self.retries, delay.as_millis() as u64);
            Some((EventBody::ModelRetrying { model, retry, delay_ms, error }, delay))
        } else if (may_pass || matches!(error.code, ModelQuotaExhausted | ModelTimeout)) && self.models.len() > 1 {
            self.models.pop();
            self.retries = 0;
            Some((
                EventBody::ModelFallback { model: model.name.clone(), to: self.model().name.clone(), error },
                Duration::ZERO,
            ))
        } else {
            None
        }
    }
}
