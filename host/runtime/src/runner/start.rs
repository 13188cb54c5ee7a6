//! Gets a turn going: afresh, or on the build and setup that its journal was made with.

use std::sync::Arc;

use tidewell_core::*;
use tidewell_sandbox::{HarnessRun, Plugin, TurnInput};
use tidewell_store::{Committed, Reader};
use tokio::sync::watch;

use super::journal::{Journal, Start};
use super::{Halt, Run, Runner, Signals};
use crate::dispatch::Inbox;
use crate::host::Shared;

impl Runner {
    pub(super) async fn load(
        host: Arc<Shared>,
        leased: Arc<Committed>,
        lease: Lease,
        inbox: watch::Receiver<Inbox>,
    ) -> Run<Self> {
        let (mut session, history) = (leased.applied.session.clone(), leased.history.lock().take());
        let follows_crash = session.run().is_some_and(|run| run.attempts > 0);
        let turn = session.turn.take().ok_or(Halt::Released)?;
        let agent = host.catalog.agents.get(&session.profile.agent).cloned().ok_or(Halt::Shutdown)?;
        let (history, entries) = match history {
            Some(history) if turn.journal_chunks == 0 => (history, Vec::new()),
            history => {
                let (id, turn) = (session.id.clone(), turn.id.clone());
                let read = move |store: &Reader| {
                    Ok((history.map_or_else(|| store.history(&id), Ok)?, store.journal(&id, &turn)?))
                };
                host.store.read(read).await?
            }
        };
        if entries.is_empty() != (turn.journal_chunks == 0) {
            return Err(Halt::Broken("its journal is missing".into()));
        }
        let runner = Self {
            signals: Signals::new(inbox, host.catalog.timeouts.turn_idle),
            journal: Journal::new(entries),
            draft: Draft { progress: turn.progress, records: Vec::new() },
            setup: agent.setup.clone(),
            turn: turn.id,
            settings: turn.message.settings,
            request: String::new(),
            call_ids: None,
            pins: Vec::new(),
            speech: Default::default(),
            standing: Default::default(),
            host,
            agent,
            session,
            lease,
            history,
        };
        if follows_crash {
            runner.stream(EventBody::TextReset);
        }
        Ok(runner)
    }

    pub(super) async fn start(&mut self) -> Run<HarnessRun> {
        let (host, agent) = (self.host.clone(), self.agent.clone());
        let current = self.signals.queue(agent.harness.get(&host.sandbox)).await??;
        let (start, plugin) = match self.journal.start()? {
            Some(start) => {
                let plugin = Box::pin(self.restore(&start, current)).await?;
                (start, plugin)
            }
            None => (self.begin(current)?, current.clone()),
        };
        let history = self.history.get(..start.history_len).ok_or(Halt::Broken("its history is missing".into()))?;
        self.request = history.last().map(Message::text).unwrap_or_default();
        let (session, turn, setup) = (&self.session, &self.turn, &*self.setup);
        let input = TurnInput { session, turn, setup, history, seed: start.seed(), now: self.journal.now() };
        self.signals.queue(host.sandbox.run_turn(&plugin, input)).await
    }

    fn begin(&mut self, harness: &Plugin) -> Run<Start> {
        let component = Pin {
            kind: PinKind::Component,
            digest: harness.module.digest.clone(),
            bytes: self.agent.harness.wasm.clone(),
        };
        let start = Start::new(component.digest.clone(), self.agent.setup_pin.digest.clone(), self.history.len());
        self.pins = vec![component, self.agent.setup_pin.clone()];
        self.draft.progress.usage = Usage::default().priced(self.price());
        self.record(Fingerprint(0), super::Recorded::Start(start.clone()))?;
        Ok(start)
    }

    async fn restore(&mut self, start: &Start, current: &Plugin) -> Run<Plugin> {
        let host = self.host.clone();
        let pinned = |digest: &Digest| {
            let digest = digest.clone();
            host.store.read(move |store| store.pin(&digest))
        };
        if start.setup != self.agent.setup_pin.digest {
            let setup = serde_json::from_slice(&pinned(&start.setup).await?);
            self.setup = Arc::new(setup.map_err(|error| Halt::Broken(format!("its setup cannot be read: {error}")))?);
        }
        if start.component == current.module.digest {
            return Ok(current.clone());
        }
        let wasm = pinned(&start.component).await?.into();
        let module = self.signals.queue(host.sandbox.load(&self.setup.harness, wasm)).await?;
        let module =
            module.map_err(|error| Halt::Broken(format!("the harness that it began on cannot be loaded: {error}")))?;
        // Limits are never pinned: they are those that the name has now.
        Ok(host.catalog.plugins.get(&self.setup.harness).unwrap_or(&self.agent.harness).with_module(module))
    }
}
