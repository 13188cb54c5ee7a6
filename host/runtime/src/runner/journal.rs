//! What a harness has observed in this turn, so that running it again brings it to the same place.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidewell_core::*;

use super::{Halt, Run};

const MAX_ENTRIES: usize = 200_000;
/// Of what is not stored yet: calls that neither wait nor show anything cause no commit.
const MAX_UNSTORED_BYTES: usize = 64 << 20;

/// The fingerprint of a call's arguments, its time in microseconds, and what came of it. A call's first entry also
/// describes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry(Fingerprint, i64, Recorded, #[serde(default, skip_serializing_if = "String::is_empty")] String);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Recorded {
    /// The first entry.
    Start(Start),
    /// The message that the harness was emitting ended. The fingerprint is of its text.
    Said,
    /// A call returned.
    Result(HostResult),
    /// History was read while it had this length. It only grows, so that is enough to read it again.
    HistoryLen(usize),
    /// Tool calls were taken on, under these ids. An entry for each result follows, in the order that they finish.
    Calls(Vec<CallId>),
    /// The call at this index finished.
    CallResult(usize, ToolResult),
    /// A form was opened. Its result follows.
    Asked,
    /// The harness ended the turn itself.
    Returned,
    /// For people. The harness never saw it, so a replay passes over it.
    ModelCall(Box<ModelCall>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) build: Digest,
    pub(super) setup: Digest,
    pub(super) history_len: usize,
    seed: [u64; 2],
}

pub(super) struct Journal {
    to_replay: std::vec::IntoIter<Entry>,
    /// The next chunk, a JSON array that lacks only its end.
    unstored: Vec<u8>,
    entries: usize,
    now: i64,
    /// Describes the harness's present step, until its first entry is recorded.
    step: String,
    /// How many steps have been replayed.
    replayed: usize,
    /// Whether the turn stops where the journal ends, instead of going live.
    is_sealed: bool,
    divergence: Option<Divergence>,
}

/// Where a harness first left the path that a journal holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Divergence {
    /// What the stored turn did next.
    pub stored: String,
    /// What this build does instead.
    pub now: String,
}

impl Start {
    pub(super) fn new(build: Digest, setup: Digest, history_len: usize, seed: Option<u64>) -> Self {
        Self { build, setup, history_len, seed: seed.map_or_else(rand::random, |seed| [seed, !seed]) }
    }

    pub(super) fn seed(&self) -> [u8; 32] {
        std::array::from_fn(|at| self.seed[at / 8 % 2].to_le_bytes()[at % 8])
    }
}

pub(super) fn divergence() -> Failure {
    let message = "when it was run again, the harness did not make the calls that its journal holds. \
                   It must make the same calls whenever it gets the same results.";
    Failure::new(FailureCode::ReplayDiverged, message)
}

/// A harness's last step.
pub(super) fn ending(result: &Result<(), Failure>) -> (Fingerprint, String) {
    match result {
        Ok(()) => (Fingerprint(1), "return".into()),
        Err(failure) => (Fingerprint(2), format!("fail with {}: {}", failure.code, Excerpt(&failure.message))),
    }
}

pub(crate) fn model_calls(entries: Vec<Entry>) -> Vec<ModelCall> {
    let call = |entry: Entry| if let Recorded::ModelCall(call) = entry.2 { Some(*call) } else { None };
    entries.into_iter().filter_map(call).collect()
}

pub(super) fn diverged() -> Halt {
    divergence().into()
}

impl Journal {
    pub(super) fn new(mut entries: Vec<Entry>) -> Self {
        entries.retain(|entry| !matches!(entry.2, Recorded::ModelCall(_)));
        let (unstored, step) = Default::default();
        let (entries, to_replay) = (entries.len(), entries.into_iter());
        Self { entries, to_replay, unstored, now: 0, step, replayed: 0, is_sealed: false, divergence: None }
    }

    pub(super) fn sealed(entries: Vec<Entry>) -> Self {
        Self { is_sealed: true, ..Self::new(entries) }
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.is_sealed || self.to_replay.len() > 0
    }

    /// Whether the harness's logs have been seen before.
    pub(super) fn is_muting(&self) -> bool {
        self.is_replaying() && !self.is_sealed
    }

    /// Notes what the harness does next.
    pub(super) fn step(&mut self, call: Fingerprint, description: String) -> Fingerprint {
        self.step = description;
        call
    }

    /// How many steps matched, and where they ceased to.
    pub(super) fn outcome(self) -> (usize, Option<Divergence>) {
        (self.replayed, self.divergence)
    }

    pub(super) fn is_at_end_of_message(&self) -> bool {
        matches!(self.to_replay.as_slice().first(), Some(Entry(_, _, Recorded::Said, _)))
    }

    /// The time of the latest entry, which is what the harness's clocks read.
    pub(super) fn now(&self) -> Timestamp {
        Timestamp::from_microsecond(self.now).unwrap_or_default()
    }

    pub(super) fn start(&mut self) -> Run<Option<Start>> {
        match self.replay(Fingerprint(0)) {
            Ok(None) => Ok(None),
            Ok(Some(Recorded::Start(start))) => Ok(Some(start)),
            _ => Err(Halt::Broken("its journal has no beginning".into())),
        }
    }

    /// The next entry, which must be of this call. None once the journal has run out.
    pub(super) fn replay(&mut self, call: Fingerprint) -> Run<Option<Recorded>> {
        let Some(Entry(recorded_call, time, what, stored)) = self.to_replay.next() else {
            return if self.is_sealed { Err(Halt::Released) } else { Ok(None) };
        };
        self.now = time;
        if recorded_call != call {
            self.divergence = Some(Divergence { stored, now: std::mem::take(&mut self.step) });
            return Err(diverged());
        }
        if !stored.is_empty() {
            self.replayed += 1;
            self.step.clear();
        }
        Ok(Some(what))
    }

    /// An entry of the present step.
    pub(super) fn record(&mut self, call: Fingerprint, time: Timestamp, what: Recorded) -> Run<()> {
        let step = std::mem::take(&mut self.step);
        self.record_step(call, step, time, what)
    }

    pub(super) fn record_step(&mut self, call: Fingerprint, step: String, time: Timestamp, what: Recorded) -> Run<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES || self.unstored.len() > MAX_UNSTORED_BYTES {
            let message = format!(
                "the harness made more than {MAX_ENTRIES} calls, or 64 MiB of them, in one turn. Mend its loop."
            );
            return Err(Failure::new(FailureCode::PluginOutputLimit, message).into());
        }
        self.now = self.now.max(time.as_microsecond());
        self.append(&Entry(call, self.now, what, step));
        Ok(())
    }

    pub(super) fn note_model_call(&mut self, call: ModelCall) {
        self.append(&Entry(Fingerprint(0), 0, Recorded::ModelCall(Box::new(call)), String::new()));
    }

    fn append(&mut self, entry: &Entry) {
        self.unstored.push(if self.unstored.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(&mut self.unstored, entry).expect("entries serialize");
    }

    pub(super) fn take_chunk(&mut self) -> Option<Arc<str>> {
        let mut chunk = Some(std::mem::take(&mut self.unstored)).filter(|chunk| !chunk.is_empty())?;
        chunk.push(b']');
        Some(String::from_utf8(chunk).expect("JSON is UTF-8").into())
    }
}
