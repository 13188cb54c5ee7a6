//! A reply that arrives as server-sent events. A provider says what one event means, and this does the rest.

use std::borrow::Cow;

use serde::Deserialize;

use super::error::quote;
use super::{CallArguments, CallStart, Delta, Error, ErrorKind, Request, Result, emit};
use crate::{Content, StopReason, Usage, http, sse};

/// How much of a body that holds no events is kept, to say what it was.
const OPENING_BYTES: usize = 2048;

/// A vendor's events.
pub trait Format {
    /// What errors call it.
    const NAME: &str;

    /// Adds what one event holds to the reply.
    fn read(&mut self, event: sse::Event, reply: &mut Reply) -> Result<()>;

    /// Adds whatever had to wait until the reply was whole.
    fn finish(self, _reply: &mut Reply)
    where
        Self: Sized,
    {
    }
}

/// A string that is borrowed from its event where it can be. Serde does that for a `Cow` only outside an `Option`.
#[derive(Default, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Text<'a> {
    /// The text of an optional field, which is empty if the field is missing or null.
    pub fn of(field: &'a Option<Self>) -> &'a str {
        field.as_ref().map_or("", |text| &text.0)
    }
}

/// Reads an event's JSON.
pub fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T> {
    serde_json::from_str(data).map_err(|cause| {
        let message = format!("the model sent an event that cannot be read ({cause}): {}", quote(data));
        Error::new(ErrorKind::InvalidResponse, message)
    })
}

/// What the events have come to so far.
#[derive(Default)]
pub struct Reply {
    deltas: Vec<Delta>,
    calls: u32,
    stop: Option<StopReason>,
    has_ended: bool,
}

impl Reply {
    /// More of the answer.
    pub fn text(&mut self, more: &str) {
        match self.deltas.last_mut() {
            _ if more.is_empty() => {}
            Some(Delta::Text(text)) => text.push_str(more),
            _ => self.deltas.push(Delta::Text(more.into())),
        }
    }

    /// More of the model's reasoning.
    pub fn reasoning(&mut self, more: &str) {
        match self.deltas.last_mut() {
            _ if more.is_empty() => {}
            Some(Delta::Reasoning(text)) => text.push_str(more),
            _ => self.deltas.push(Delta::Reasoning(more.into())),
        }
    }

    /// Starts a block of reasoning, which may stay empty and only carry [opaque](Self::opaque) data.
    pub fn start_reasoning(&mut self) {
        self.deltas.push(Delta::Block(Content::Reasoning(String::new())));
    }

    /// Ends the last block with data that comes back in later requests to this model.
    pub fn opaque(&mut self, data: String) {
        self.deltas.push(Delta::Opaque(data));
    }

    /// Starts a call, and returns its number.
    pub fn tool_call(&mut self, id: &str, name: &str) -> u32 {
        self.deltas.push(Delta::ToolCall(CallStart { id: id.into(), name: name.into() }));
        self.calls += 1;
        self.calls - 1
    }

    /// More JSON for the call of this number.
    pub fn arguments(&mut self, call: u32, more: &str) {
        match self.deltas.last_mut() {
            _ if more.is_empty() => {}
            Some(Delta::Arguments(last)) if last.call == call => last.text.push_str(more),
            _ => self.deltas.push(Delta::Arguments(CallArguments { call, text: more.into() })),
        }
    }

    /// The totals so far. `input` leaves out the cached tokens.
    pub fn usage(&mut self, input: u64, output: u64, cache_read: u64, cache_creation: u64) {
        let context = [input, output, cache_read, cache_creation].into_iter().fold(0, u64::saturating_add);
        self.deltas.push(Delta::Usage(Usage { input, output, context, cache_read, cache_creation }));
    }

    /// The reply is whole, although usage may follow. The first reason stands.
    pub fn stop(&mut self, reason: StopReason) {
        self.stop.get_or_insert(reason);
    }

    /// The reply is whole, and nothing follows.
    pub fn end(&mut self) {
        self.stop(StopReason::Finished);
        self.has_ended = true;
    }
}

/// Turns a body's bytes into deltas.
pub struct Stream<F> {
    format: F,
    decoder: sse::Decoder,
    reply: Reply,
    /// None once there has been an event.
    opening: Option<Vec<u8>>,
}

impl<F: Format> Stream<F> {
    /// One that has read nothing yet.
    pub fn new(format: F) -> Self {
        Self { format, decoder: Default::default(), reply: Reply::default(), opening: Some(Vec::new()) }
    }

    /// Posts `body` as JSON to `path` under the model's `base_url`, and emits the reply as it arrives.
    pub fn call(
        self,
        request: &Request,
        path: &str,
        headers: &[(&str, &str)],
        body: &impl serde::Serialize,
    ) -> Result<StopReason> {
        let mut json = Vec::with_capacity(request.bytes() * 9 / 8 + 4096);
        serde_json::to_writer(&mut json, body).map_err(|error| Error::unsent(ErrorKind::InvalidRequest, error))?;
        let headers = [&[("content-type", "application/json"), ("accept", "text/event-stream")], headers].concat();
        let mut response = http::post(&request.url(path)?, &headers, &json)?.error_for_status()?;
        self.read(|| response.read(), emit)
    }

    /// Reads the pieces that `next` gives, and passes on the deltas of each.
    pub fn read(
        mut self,
        mut next: impl FnMut() -> Result<Option<Vec<u8>>>,
        mut emit: impl FnMut(&[Delta]),
    ) -> Result<StopReason> {
        while !self.reply.has_ended
            && let Some(bytes) = next()?
        {
            let pushed = self.push(&bytes);
            // Even an empty batch tells the host that the model has not stalled.
            emit(&std::mem::take(&mut self.reply.deltas));
            pushed?;
        }
        let Some(stop) = self.reply.stop.take() else { return Err(self.unfinished()) };
        self.format.finish(&mut self.reply);
        if !self.reply.deltas.is_empty() {
            emit(&self.reply.deltas);
        }
        Ok(stop)
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.decoder.push(bytes, |event| {
            self.opening = None;
            let is_void = self.reply.has_ended || event.data.trim_ascii().is_empty();
            if is_void { Ok(()) } else { self.format.read(event, &mut self.reply) }
        })?;
        if let Some(opening) = &mut self.opening {
            opening.extend(bytes.iter().take(OPENING_BYTES - opening.len()));
        }
        Ok(())
    }

    fn unfinished(&self) -> Error {
        let body = String::from_utf8_lossy(self.opening.as_deref().unwrap_or_default());
        let body = body.trim();
        if ["data:", "event:", ":"].iter().any(|field| body.starts_with(field) || field.starts_with(body)) {
            Error::new(ErrorKind::Unavailable, "the model's reply ended before it was finished")
        } else if parse::<serde_json::Value>(body).is_ok_and(|json| json["error"].is_object()) {
            Error::from_body(None, body)
        } else {
            let message = format!("the reply is not a {} stream (check base_url): {}", F::NAME, quote(body));
            Error::new(ErrorKind::InvalidResponse, message)
        }
    }
}
