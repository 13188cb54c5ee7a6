//! OpenTelemetry spans, on the GenAI conventions.
//!
//! A turn can park for days and go on in another process, so no span is held open. Each is sent when its work ends, and
//! the ids of a turn's trace and span follow from the turn's own.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanProcessor};
use sha2::{Digest, Sha256};
use tidewell_core::{
    Event, EventBody, Failure, ModelCall, Session, Timestamp, ToolCall, ToolStatus, Turn, TurnId, Usage,
};

use super::Place;
use crate::catalog::Model;
use crate::config::Config;
use crate::error::{Error, Result};

const ENDPOINT_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
const FLUSH_TIME: Duration = Duration::from_secs(2);

pub(super) struct Traces(Arc<BatchSpanProcessor>);

impl Traces {
    pub(super) fn new(config: &Config) -> Result<Option<Self>> {
        let is_set = |name| std::env::var(name).is_ok_and(|value| !value.is_empty());
        let exporter = SpanExporter::builder().with_http();
        let exporter = match &config.file.telemetry.otlp_endpoint {
            Some(url) => exporter.with_endpoint(format!("{}/v1/traces", url.0.to_string().trim_end_matches('/'))),
            None if ENDPOINT_VARIABLES.into_iter().any(is_set) => exporter,
            None => return Ok(None),
        };
        let exporter =
            exporter.build().map_err(|error| Error::Unavailable(format!("traces cannot be sent: {error}")))?;
        let (mut processor, mut resource) = (BatchSpanProcessor::builder(exporter).build(), Resource::builder());
        if !is_set("OTEL_SERVICE_NAME") {
            resource = resource.with_service_name("tidewell");
        }
        processor.set_resource(&resource.build());
        Ok(Some(Self(Arc::new(processor))))
    }

    pub(super) fn turn(&self, session: &Session, turn: &Turn, end: &Event) {
        let (usage, error) = match &end.body {
            EventBody::TurnFailed { usage, error } => (usage, Some(error.code.to_string())),
            EventBody::TurnCompleted { usage, .. } | EventBody::TurnCancelled { usage } => (usage, None),
            _ => return,
        };
        let (place, agent) = (Place { session, turn: &turn.id }, &session.profile.agent);
        let mut span = span(place, "invoke_agent", agent, [turn.started, end.time.unwrap_or(turn.started)], error);
        (span.span_context, span.parent_span_id) = (context(&turn.id), SpanId::INVALID);
        span.links.links.extend(turn.message.parent_turn.iter().map(|parent| Link::with_context(context(parent))));
        span.attributes.extend(tokens(usage));
        span.attributes.extend([
            KeyValue::new("user.id", session.profile.owner.to_string()),
            KeyValue::new("tidewell.turn", turn.id.to_string()),
        ]);
        self.0.on_end(span);
    }

    pub(super) fn model_call(&self, place: Place, model: &Model, call: &ModelCall, failure: Option<&Failure>) {
        let name = if model.vendor_name.is_empty() { &model.name } else { &model.vendor_name };
        let mut span = span(place, "chat", name, [call.started, call.ended], failure.map(|it| it.code.to_string()));
        let provider = model.provider.name.trim_end_matches("-responses").to_owned();
        span.span_kind = SpanKind::Client;
        span.attributes.extend([
            KeyValue::new("gen_ai.provider.name", provider),
            KeyValue::new("gen_ai.request.model", name.clone()),
        ]);
        span.attributes.extend(tokens(&call.usage));
        self.0.on_end(span);
    }

    pub(super) fn tool_call(&self, place: Place, call: &ToolCall, status: ToolStatus, times: [Timestamp; 2]) {
        let (name, error) = (format!("{:.64}", call.name), (status != ToolStatus::Ok).then(|| status.to_string()));
        let mut span = span(place, "execute_tool", &name, times, error);
        span.attributes.extend([
            KeyValue::new("gen_ai.tool.name", name),
            KeyValue::new("gen_ai.tool.call.id", call.id.to_string()),
        ]);
        self.0.on_end(span);
    }

    pub(super) async fn flush(&self) {
        let processor = self.0.clone();
        let _ = tokio::task::spawn_blocking(move || processor.shutdown_with_timeout(FLUSH_TIME)).await;
    }
}

fn context(turn: &TurnId) -> SpanContext {
    let digest = Sha256::digest(turn.as_str());
    let (trace, span) = digest.first_chunk().zip(digest.last_chunk()).expect("a SHA-256 has 32 bytes");
    SpanContext::new(
        TraceId::from_bytes(*trace),
        SpanId::from_bytes(*span),
        TraceFlags::SAMPLED,
        false,
        Default::default(),
    )
}

/// One within its turn's.
fn span(
    place: Place,
    operation: &'static str,
    subject: &str,
    [start, end]: [Timestamp; 2],
    error: Option<String>,
) -> SpanData {
    let (turn, id) = (context(place.turn), SpanId::from_bytes(rand::random()));
    let mut attributes = vec![
        KeyValue::new("gen_ai.operation.name", operation),
        KeyValue::new("gen_ai.conversation.id", place.session.id.to_string()),
        KeyValue::new("gen_ai.agent.name", place.session.profile.agent.clone()),
    ];
    attributes.extend(error.clone().map(|error| KeyValue::new("error.type", error)));
    SpanData {
        span_context: SpanContext::new(turn.trace_id(), id, TraceFlags::SAMPLED, false, Default::default()),
        parent_span_id: turn.span_id(),
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: format!("{operation} {subject}").into(),
        start_time: system_time(start),
        end_time: system_time(end),
        attributes,
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: error.map_or(Status::Unset, Status::error),
        instrumentation_scope: InstrumentationScope::builder("tidewell")
            .with_version(env!("CARGO_PKG_VERSION"))
            .build(),
    }
}

fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(time.as_microsecond().max(0) as u64)
}

/// The conventions count cached tokens among the input.
fn tokens(usage: &Usage) -> [KeyValue; 4] {
    let (read, created) = (usage.cache_read_input_tokens, usage.cache_creation_input_tokens);
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input_tokens.saturating_add(read).saturating_add(created)),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", read),
        ("gen_ai.usage.cache_creation.input_tokens", created),
    ];
    counts.map(|(name, count)| KeyValue::new(name, count.try_into().unwrap_or(i64::MAX)))
}
