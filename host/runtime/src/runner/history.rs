//! A harness reads history, measures it and compacts it.

use std::ops::Range;

use tidewell_core::*;

use super::{Recorded, Run, Runner, journal};

const PAGE: usize = 1000;

impl Runner {
    pub(super) async fn read_history(
        &mut self,
        call: Fingerprint,
        recorded: Option<Recorded>,
        start: u32,
        limit: u32,
    ) -> Run<HostResult> {
        let end = match recorded {
            Some(Recorded::HistoryLen(end)) => end,
            Some(_) => return Err(journal::diverged()),
            None => self.record(call, Recorded::HistoryLen(self.history.end())).map(|()| self.history.end())?,
        };
        let start = end.min(start as usize);
        Ok(HostResult::Messages(self.messages(start..end.min(start + PAGE.min(limit as usize))).await?))
    }

    /// Those before the latest compaction are only in the store.
    pub(super) async fn messages(&mut self, positions: Range<usize>) -> Run<Vec<Message>> {
        let (session, held_from) = (self.session.id.clone(), self.history.start);
        let mut messages = match positions.start..positions.end.min(held_from) {
            stored if stored.is_empty() => Vec::new(),
            stored => Box::pin(self.node.store().read(move |store| store.messages(&session, stored))).await?,
        };
        let held = self.history.messages.iter().take(positions.end.saturating_sub(held_from));
        messages.extend(held.skip(positions.start.saturating_sub(held_from)).cloned());
        Ok(messages)
    }

    pub(super) fn measure_context(&self) -> HostResult {
        let window = self.context_window();
        HostResult::Context {
            start: self.history.start as u32,
            end: self.history.end() as u32,
            tokens: self.tokens(),
            window,
        }
    }

    /// About how many a plain model call would hold.
    pub(super) fn tokens(&self) -> u64 {
        let Setup { instructions, agents_md, tools, .. } = &*self.setup;
        let tools = tools.iter().chain(&self.session.profile.client_tools);
        let texts = tools.flat_map(|tool| [&tool.description, &tool.parameters]).chain([instructions]).chain(agents_md);
        self.history.tokens(self.session.window, texts.map(|text| text.len() as u64).sum::<u64>() / BYTES_PER_TOKEN)
    }

    /// For a reply that has just entered history, with the model's own count of it all.
    pub(super) fn note_measure(&mut self, tokens: u64) {
        self.session.window.measured = Some((self.history.end() as u32, tokens));
        self.draft.records.push(Record::Measured(tokens));
    }

    /// The commit that follows stores the messages that leave memory here.
    pub(super) fn compact(&mut self, before: u32, summary: Vec<Message>) -> Result<HostResult, Failure> {
        let has_open_calls = self.draft.progress.calls.iter().any(|call| call.in_history);
        let compaction = self.history.compact(before, summary, has_open_calls).map_err(|why| {
            Failure::new(FailureCode::InvalidHostCall, format!("history cannot be compacted: {why}."))
        })?;
        self.count_shown(0)?;
        self.session.window = Window { start: before, measured: None };
        self.draft.records.push(Record::Compact(Box::new(compaction)));
        Ok(HostResult::Done)
    }
}
