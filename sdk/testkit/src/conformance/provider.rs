//! Each of the scenario's model calls is made again, straight on the sandbox, with its last response altered.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use tidewell_core::{Assembly, Block, Failure, FailureCode, StopReason, Usage};
use tidewell_sandbox::{Egress, Endpoint, ProviderRequest, Recorded};

use super::{Checks, Outcome, printed, spread};
use crate::expect::diff;
use crate::script::KEY;
use crate::stage::Stage;
use crate::{Http, ModelCall, Played};

/// The run that reads a byte at a time still splits a longer stream everywhere.
const MOST_SPLITS: usize = 4096;
const MOST_CUTS: usize = 512;
const PATIENCE: Duration = Duration::from_mins(10);

type Response = http::Response<Recorded>;

struct Exchange<'a> {
    stage: &'a Stage<'a>,
    call: &'a ModelCall,
    /// The responses before the one that is altered.
    earlier: &'a [Http],
    last: &'a Http,
    /// Which entry of `[[http]]` that is, from 1.
    number: usize,
}

#[derive(PartialEq)]
struct Whole {
    blocks: Vec<Block>,
    stop: StopReason,
    usage: Usage,
}

pub(super) async fn check(stage: &Stage<'_>, clean: &Played, checks: &mut Checks) {
    let (mut streams, mut exchanges, mut end) = (Vec::new(), Vec::new(), 0);
    for requests in clean.trace.requests.chunk_by(|a, b| a == b) {
        let (start, http) = (end, &stage.scenario.http);
        end += requests.len();
        let call = &clean.model_calls()[requests[0]];
        exchanges.push(Exchange { stage, call, earlier: &http[start..end - 1], last: &http[end - 1], number: end });
    }
    for exchange in &exchanges {
        let reply = exchange.read(vec![exchange.last.body.clone().into()], false).await;
        streams.extend(reply.ok().map(|whole| (exchange, whole)));
    }

    let none = "it has no recorded reply";
    checks.add("splits", none, each(&streams, async |(exchange, whole)| exchange.splits(whole).await)).await;
    checks.add("cuts", none, each(&streams, async |(exchange, whole)| exchange.cuts(whole).await)).await;
    let first = &exchanges[..exchanges.len().min(1)];
    checks.add("http errors", "it sends no request", each(first, async |exchange| exchange.errors().await)).await;
}

async fn each<T>(items: &[T], check: impl AsyncFn(&T) -> Outcome) -> Outcome {
    let mut runs = 0;
    for item in items {
        runs += check(item).await?;
    }
    Ok(runs)
}

impl Exchange<'_> {
    async fn splits(&self, whole: &Whole) -> Outcome {
        let body = Bytes::from(self.last.body.clone());
        let halves = spread(body.len(), MOST_SPLITS)
            .skip(1)
            .map(|at| (format!("split {}", self.place(at)), vec![body.slice(..at), body.slice(at..)]));
        let bytes = ("read a byte at a time".into(), (0..body.len()).map(|at| body.slice(at..=at)).collect());
        let mut runs = 0;
        for (how, pieces) in halves.chain([bytes]) {
            match self.read(pieces, false).await {
                Ok(reply) if reply == *whole => runs += 1,
                Ok(reply) => return Err(self.failure(&how, &diff("The reply differs", &whole.shown(), &reply.shown()))),
                Err(failure) => return Err(self.failure(&how, &format!("It failed: {failure}"))),
            }
        }
        Ok(runs)
    }

    /// At the start and in the middle of each line, the body ends, or the connection breaks.
    async fn cuts(&self, whole: &Whole) -> Outcome {
        let body = Bytes::from(self.last.body.clone());
        let lines = body.split_inclusive(|byte| *byte == b'\n');
        let places =
            lines.scan(0, |end, line| Some([std::mem::replace(end, *end + line.len()), *end - line.len().div_ceil(2)]));
        let places: Vec<usize> = places.flatten().collect();
        let mut runs = 0;
        for (at, breaks) in spread(places.len(), MOST_CUTS).flat_map(|at| [(places[at], false), (places[at], true)]) {
            let how = format!("{} {}", if breaks { "broken off" } else { "ended" }, self.place(at));
            match self.read(vec![body.slice(..at)], breaks).await {
                // Only the usage, or a closing marker, was lost.
                Ok(reply) if reply.blocks == whole.blocks => {}
                Ok(reply) => {
                    let title = "It should fail, but passed a part of the reply off as the whole";
                    return Err(self.failure(&how, &diff(title, &whole.shown(), &reply.shown())));
                }
                Err(failure) if is_reported(&failure) => {}
                Err(failure) => {
                    return Err(self.failure(&how, &format!("It should return an error, but {}", failure.message)));
                }
            }
            runs += 1;
        }
        Ok(runs)
    }

    async fn errors(&self) -> Outcome {
        let (json, html) = (r#"{"error": {"message": "Try later."}}"#, "<html><h1>Bad Gateway</h1></html>");
        let cases = [
            (Some((429, json)), Some((FailureCode::ModelRateLimited, "rate-limited"))),
            (Some((500, json)), Some((FailureCode::ModelUnavailable, "unavailable"))),
            (Some((502, html)), Some((FailureCode::ModelUnavailable, "unavailable"))),
            (Some((503, "")), Some((FailureCode::ModelUnavailable, "unavailable"))),
            (Some((401, json)), Some((FailureCode::ModelAuth, "auth"))),
            (Some((200, html)), None),
            (None, Some((FailureCode::ModelUnavailable, "unavailable"))),
        ];
        for (response, wanted) in cases {
            let how = response.map_or("replaced by a refused connection".into(), |(status, body)| {
                format!("replaced by a {status} with {body:?}")
            });
            let response = response.map(|(status, body)| {
                let head = http::Response::builder().status(status).header("retry-after", "7");
                head.body(Recorded { pieces: vec![body.into()], breaks: false }).expect("the head is valid")
            });
            let (result, requests) = self.complete(response).await;
            let fault = match (result, wanted) {
                _ if requests > self.earlier.len() + 1 => "It sent the request again. Only the host retries.".into(),
                (Ok(reply), _) => format!("It should fail, but replied:\n{}", reply.shown()),
                (Err(failure), Some((code, kind))) if failure.code != code => {
                    format!("It should return an error of the kind `{kind}`, but gave: {failure}")
                }
                (Err(failure), _) if !is_reported(&failure) => {
                    format!("It should return an error, but {}", failure.message)
                }
                (Err(failure), _)
                    if failure.code == FailureCode::ModelRateLimited && !failure.message.contains("in 7 s") =>
                {
                    "It should pass on `Retry-After: 7` as `retry-after-ms`.".into()
                }
                _ => continue,
            };
            return Err(self.failure(&how, &fault));
        }
        Ok(cases.len())
    }

    async fn read(&self, pieces: Vec<Bytes>, breaks: bool) -> Result<Whole, Failure> {
        self.complete(self.last.head().ok().map(|head| head.map(|()| Recorded { pieces, breaks }))).await.0
    }

    /// Also returns how many requests it sent.
    async fn complete(&self, last: Option<Response>) -> (Result<Whole, Failure>, usize) {
        let (plugin, scenario) = (self.stage.plugin, &self.stage.scenario);
        plugin.logs.lock().clear();
        let (earlier, requests) = (self.earlier.to_vec(), Arc::new(AtomicUsize::new(0)));
        let count = requests.clone();
        let recording =
            move |_| earlier.get(count.fetch_add(1, Ordering::Relaxed)).map_or_else(|| last.clone(), Http::response);
        let endpoint = Arc::new(Endpoint::new(&scenario.provider.base_url).expect("the clean run used it"));
        let request = ProviderRequest {
            name: &self.call.model,
            tag: &self.call.model,
            model: &scenario.provider.model,
            egress: Some(Egress { endpoint, key: Some(KEY.into()), recording: Some(Arc::new(recording)) }),
            instructions: &self.call.instructions,
            messages: [&self.call.messages, &[], &[]],
            tools: [&self.call.tools, &[]],
            options: self.call.options.clone(),
            settings: &json!(scenario.settings).to_string(),
        };
        let (mut call, mut assembly) = (plugin.sandbox.complete(&plugin.loaded, request).await, Assembly::default());
        let stop = tokio::time::timeout(PATIENCE, call.assemble(&self.call.model, PATIENCE, &mut assembly)).await;
        let stop = stop.unwrap_or(Err(Failure::new(FailureCode::TurnIdle, "it hung")));
        // A provider may make up ids, where the wire has none.
        for block in &mut assembly.blocks {
            if let tidewell_core::Content::ToolCall(call) = &mut block.content {
                call.id = "".into();
            }
        }
        (
            stop.map(|stop| Whole { blocks: assembly.blocks, stop, usage: assembly.usage }),
            requests.load(Ordering::Relaxed),
        )
    }

    fn place(&self, at: usize) -> String {
        format!("at byte {at}, after {:?}", String::from_utf8_lossy(&self.last.body[at.saturating_sub(30)..at]))
    }

    fn failure(&self, how: &str, what: &str) -> String {
        format!("With response {} {how}:\n{what}\n{}", self.number, printed(self.stage))
    }
}

/// Whether it is an error that the provider returned, and not its own breakdown.
fn is_reported(failure: &Failure) -> bool {
    failure.code.to_string().starts_with("model_") && failure.code != FailureCode::ModelStalled
        || failure.code == FailureCode::ContextLength
}

impl Whole {
    fn shown(&self) -> String {
        let blocks = self.blocks.iter().map(|block| format!("{}\n", json!(block.content)));
        let Usage { input_tokens, output_tokens, .. } = self.usage;
        format!(
            "{}stop {}, tokens {input_tokens} in and {output_tokens} out",
            blocks.collect::<String>(),
            json!(self.stop)
        )
    }
}
