//! What Prometheus scrapes. Labels come only from the config and from fixed lists, so their number is bounded.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tidewell_core::*;

type By<const N: usize, Value, M = Counter> = Family<[(&'static str, Value); N], M>;

pub(crate) struct Metrics {
    registry: Registry,
    turns: By<1, &'static str>,
    turn_seconds: Histogram,
    running_turns: Gauge,
    model_calls: By<2, String>,
    model_call_seconds: Histogram,
    tokens: By<2, String>,
    cost: By<1, String, Counter<f64, AtomicU64>>,
    tool_calls: By<1, String>,
    gate_decisions: By<1, String>,
    open_elicitations: Gauge,
    failed_operations: Gauge,
    store_up: Gauge,
    commits: Counter,
    transaction_seconds: Histogram,
    responses: By<1, u16>,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// The encoder writes a label's value as it is.
fn label(text: &str) -> String {
    text.replace(['"', '\\', '\n'], "_")
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("tidewell");
        let (all, seconds) = (&mut registry, |least| Histogram::new(exponential_buckets(least, 4.0, 10)));
        Self {
            turns: add(all, "turns", "Turns that ended", Family::default()),
            turn_seconds: add(all, "turn_duration_seconds", "From a turn's start to its end", seconds(0.004)),
            running_turns: add(all, "running_turns", "Turns that run in this process", Gauge::default()),
            model_calls: add(all, "model_calls", "Requests that harnesses and gates made of models", Family::default()),
            model_call_seconds: add(all, "model_call_duration_seconds", "How long those took", seconds(0.004)),
            tokens: add(all, "tokens", "The tokens that they used", Family::default()),
            cost: add(all, "cost_usd", "What they cost", Family::default()),
            tool_calls: add(all, "tool_calls", "Tool calls that ended", Family::default()),
            gate_decisions: add(all, "gate_decisions", "Gates' decisions on messages", Family::default()),
            open_elicitations: add(
                all,
                "open_elicitations",
                "What waits for an answer, in the whole store",
                Gauge::default(),
            ),
            failed_operations: add(
                all,
                "failed_operations",
                "Operations that are set aside, in the whole store",
                Gauge::default(),
            ),
            store_up: add(all, "store_up", "Whether the store could be read for this scrape", Gauge::default()),
            commits: add(all, "commits", "Changes that were stored", Counter::default()),
            transaction_seconds: add(
                all,
                "transaction_duration_seconds",
                "The transactions that they shared",
                seconds(0.000_1),
            ),
            responses: add(all, "http_responses", "Replies to requests", Family::default()),
            registry,
        }
    }

    pub(super) fn note_event(&self, event: &EventBody) {
        match event {
            EventBody::ToolCompleted { status, .. } => {
                self.tool_calls.get_or_create(&[("status", status.to_string())]).inc()
            }
            EventBody::GateDecided(it) => self.gate_decisions.get_or_create(&[("status", it.status.to_string())]).inc(),
            _ => 0,
        };
    }

    pub(super) fn note_turn(&self, status: &'static str, seconds: f64) {
        self.turns.get_or_create(&[("status", status)]).inc();
        self.turn_seconds.observe(seconds);
    }

    pub(super) fn note_model_call(
        &self,
        ModelCall { model, started, ended, usage }: &ModelCall,
        failure: Option<&Failure>,
    ) {
        let model = || ("model", label(model));
        self.model_calls
            .get_or_create(&[model(), ("outcome", failure.map_or("ok".into(), |it| it.code.to_string()))])
            .inc();
        self.model_call_seconds.observe(ended.duration_since(*started).as_secs_f64());
        let counts = [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_input_tokens),
            ("cache_creation", usage.cache_creation_input_tokens),
        ];
        for (kind, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            self.tokens.get_or_create(&[model(), ("kind", kind.into())]).inc_by(count);
        }
        usage.cost_usd.map(|usd| self.cost.get_or_create(&[model()]).inc_by(usd));
    }

    pub(crate) fn note_transaction(&self, commits: usize, time: Duration) {
        self.commits.inc_by(commits as u64);
        self.transaction_seconds.observe(time.as_secs_f64());
    }

    pub(crate) fn note_response(&self, status: u16) {
        self.responses.get_or_create(&[("status", status)]).inc();
    }

    pub(crate) fn encode(&self, running_turns: usize, waiting: Option<[u64; 2]>) -> String {
        self.running_turns.set(running_turns as i64);
        self.store_up.set(waiting.is_some().into());
        for (gauge, count) in
            [&self.open_elicitations, &self.failed_operations].into_iter().zip(waiting.into_iter().flatten())
        {
            gauge.set(count as i64);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
