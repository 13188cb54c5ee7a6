use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Timestamp;

/// Tokens used, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Input tokens, without the cached ones.
    pub input_tokens: u64,
    /// Output tokens.
    pub output_tokens: u64,
    /// Those two, added.
    pub total_tokens: u64,
    /// How much of the context window the latest call used.
    pub context_tokens: u64,
    /// Input tokens read from the model's cache.
    pub cache_read_input_tokens: u64,
    /// Input tokens written to the model's cache.
    pub cache_creation_input_tokens: u64,
    /// None if any of the tokens had no price: a partial sum would mislead.
    pub cost_usd: Option<f64>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Input tokens.
    pub input: f64,
    /// Output tokens.
    pub output: f64,
    /// By default 0.1 × `input`.
    pub cache_read: Option<f64>,
    /// By default 1.25 × `input`.
    pub cache_write: Option<f64>,
}

impl Usage {
    /// The same counts, with their cost at `price`.
    pub fn priced(self, price: Option<Price>) -> Self {
        let cost = |price: Price| {
            let micros = self.input_tokens as f64 * price.input
                + self.output_tokens as f64 * price.output
                + self.cache_read_input_tokens as f64 * price.cache_read.unwrap_or(price.input * 0.1)
                + self.cache_creation_input_tokens as f64 * price.cache_write.unwrap_or(price.input * 1.25);
            micros / 1e6
        };
        Self { cost_usd: price.map(cost), ..self }
    }

    /// Adds a later call's usage.
    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.total_tokens = self.input_tokens.saturating_add(self.output_tokens);
        self.cache_read_input_tokens = self.cache_read_input_tokens.saturating_add(more.cache_read_input_tokens);
        self.cache_creation_input_tokens =
            self.cache_creation_input_tokens.saturating_add(more.cache_creation_input_tokens);
        if more.context_tokens > 0 {
            self.context_tokens = more.context_tokens;
        }
        self.cost_usd = self.cost_usd.zip(more.cost_usd).map(|(so_far, more)| so_far + more);
    }
}

/// What one model call came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charge {
    /// As the model reported it.
    pub usage: Usage,
    /// What budgets count: the cost, or an estimate if the model reported nothing.
    pub usd: f64,
}

/// One request to a model, whether or not it succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelCall {
    /// The model's name in the config.
    pub model: String,
    /// When it was made.
    pub started: Timestamp,
    /// When it ended.
    pub ended: Timestamp,
    /// As the model reported it.
    pub usage: Usage,
}

/// What a session and its descendants have used, those that were deleted too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    /// By the session itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<Usage>,
    /// By its descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub below: Option<Usage>,
    /// What budgets count, of both.
    pub usd: f64,
}

impl Usage {
    /// Adds to a sum that may have nothing in it yet, and so no cost that is unknown.
    pub fn add_to(self, sum: &mut Option<Self>) {
        match sum {
            Some(sum) => sum.add(self),
            None => *sum = Some(self),
        }
    }
}

impl From<Usage> for Charge {
    fn from(usage: Usage) -> Self {
        Self { usage, usd: usage.cost_usd.unwrap_or(0.0) }
    }
}

impl Spending {
    /// The usage of the session and its descendants together.
    pub fn tree(mut self) -> Usage {
        self.below.inspect(|below| Usage { context_tokens: 0, ..*below }.add_to(&mut self.own));
        self.own.unwrap_or_default()
    }
}
