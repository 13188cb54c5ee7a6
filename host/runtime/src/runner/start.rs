//! Gets a turn going: afresh, or on the build and setup that its journal was made with.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tidewell_core::*;
use tidewell_sandbox::{HarnessRun, Plugin, TurnInput};
use tidewell_store::{Committed, Reader};
use tokio::sync::watch;

use super::journal::{Journal, Start};
use super::{Halt, Run, Runner, Signals};
use crate::leases::Inbox;
use crate::node::Node;
use crate::tools::HostTool;

impl Runner {
    pub(super) async fn load(
        node: Arc<Node>,
        leased: Arc<Committed>,
        lease: Lease,
        inbox: watch::Receiver<Inbox>,
    ) -> Run<Self> {
        let (mut session, history) = (leased.applied.session.clone(), leased.history.lock().take());
        let follows_crash = session.run().is_some_and(|run| run.attempts > 0);
        let turn = session.turn.take().ok_or(Halt::Released)?;
        let (history, entries) = match history {
            Some(history) if turn.journal_chunks == 0 => (history, Vec::new()),
            history => {
                let (id, turn, start) = (session.id.clone(), turn.id.clone(), session.window.start);
                let read = move |store: &Reader| {
                    Ok((history.map_or_else(|| store.history(&id, start), Ok)?, store.journal(&id, &turn)?))
                };
                node.store().read(read).await?
            }
        };
        if entries.is_empty() != (turn.journal_chunks == 0) {
            return Err(Halt::Broken("its journal is missing".into()));
        }
        let mut runner = Self {
            draft: Draft { progress: turn.progress, records: Vec::new() },
            settings: turn.message.settings,
            ..Self::new(node, session, turn.id, history, Journal::new(entries), lease, inbox).ok_or(Halt::Shutdown)?
        };
        runner.signals.limit_time(Duration::from_millis(runner.draft.progress.worked_ms), runner.agent.max_turn_time);
        if follows_crash {
            runner.stream(EventBody::TextReset);
        }
        Ok(runner)
    }

    /// None if the config has no such agent.
    pub(super) fn new(
        node: Arc<Node>,
        session: Session,
        turn: TurnId,
        history: History,
        journal: Journal,
        lease: Lease,
        inbox: watch::Receiver<Inbox>,
    ) -> Option<Self> {
        let catalog = node.catalog();
        let agent = node.agent_of(&session, &catalog)?;
        Some(Self {
            signals: Signals::new(inbox, catalog.timeouts.turn_idle),
            setup: agent.setup.clone(),
            draft: Draft { progress: Progress::default(), records: Vec::new() },
            settings: None,
            request: String::new(),
            call_ids: None,
            models_down: Vec::new(),
            pins: Vec::new(),
            speech: Default::default(),
            standing: Default::default(),
            node,
            catalog,
            agent,
            session,
            turn,
            lease,
            journal,
            history,
        })
    }

    pub(super) async fn start(&mut self) -> Run<HarnessRun> {
        let (node, agent) = (self.node.clone(), self.agent.clone());
        let current = self.signals.queue(agent.harness.get(&node.sandbox)).await??;
        let (start, plugin) = match self.journal.start()? {
            Some(start) => {
                Box::pin(self.restore_setup(&start)).await?;
                let plugin = Box::pin(self.restore_build(&start, current)).await?;
                (start, plugin)
            }
            None => (self.begin(current).await?, current.clone()),
        };
        self.launch(&start, &plugin).await
    }

    pub(super) async fn launch(&mut self, start: &Start, plugin: &Plugin) -> Run<HarnessRun> {
        let history_len = start.history_len;
        let message = self.messages(history_len.saturating_sub(1)..history_len).await?.pop();
        let message = &message.ok_or(Halt::Broken("its history is missing".into()))?;
        self.request = message.text();
        let (session, turn, setup) = (&self.session, &self.turn, &*self.setup);
        let input =
            TurnInput { session, turn, setup, message, history_len, seed: start.seed(), now: self.journal.now() };
        self.signals.queue(self.node.sandbox.run_turn(plugin, input)).await
    }

    /// Adds what the config alone does not give: the workspace's `AGENTS.md`, and the tools of MCP servers.
    async fn complete_setup(&mut self) -> Run<Pin> {
        let may_read = self.agent.policy.rule(HostTool::ReadFile.name()) != Some(Approval::Deny);
        let agents_md = if may_read { self.tool_context().agents_md().await } else { None };
        if agents_md.is_none() && self.agent.servers.is_empty() {
            return Ok(self.agent.setup_pin.clone());
        }
        let mut setup = Setup { agents_md, ..Setup::clone(&self.setup) };
        let listings = self.agent.servers.iter().map(|(server, _)| self.node.servers.tools(server, &self.session.id));
        let listings = self.signals.queue(join_all(listings)).await?;
        let is_wanted = |tool: &&Tool| {
            self.agent.server_of(&tool.name).is_some()
                && self.session.profile.client_tools.iter().all(|it| it.name != tool.name)
        };
        for ((server, _), listing) in self.agent.servers.iter().zip(listings) {
            match listing {
                Ok(offered) => setup.tools.extend(offered.iter().map(|it| &it.tool).filter(is_wanted).cloned()),
                Err(why) => {
                    let server = server.name.clone();
                    let message = format!("the MCP server `{server}` {why:.4000}");
                    self.draft.records.push(Record::Event(EventBody::ToolsUnavailable { server, message }));
                }
            }
        }
        self.setup = Arc::new(setup);
        Ok(self.setup.pin())
    }

    async fn begin(&mut self, harness: &Plugin) -> Run<Start> {
        self.draft.progress.usage = Usage::default().priced(self.price());
        let setup = self.complete_setup().await?;
        let build =
            Pin { kind: PinKind::Build, digest: harness.module.digest.clone(), bytes: self.agent.harness.wasm.clone() };
        let seed = self.node.world.as_ref().map(|world| world.seed(&self.turn));
        let start = Start::new(build.digest.clone(), setup.digest.clone(), self.history.end(), seed);
        self.pins = vec![build, setup];
        self.record(Fingerprint(0), super::Recorded::Start(start.clone()))?;
        Ok(start)
    }

    async fn pinned(&mut self, digest: &Digest) -> Run<Vec<u8>> {
        let digest = digest.clone();
        Ok(self.node.store().read(move |store| store.pin(&digest)).await?)
    }

    pub(super) async fn restore_setup(&mut self, start: &Start) -> Run<()> {
        if start.setup != self.agent.setup_pin.digest {
            let setup = serde_json::from_slice(&self.pinned(&start.setup).await?);
            self.setup = Arc::new(setup.map_err(|error| Halt::Broken(format!("its setup cannot be read: {error}")))?);
        }
        Ok(())
    }

    async fn restore_build(&mut self, start: &Start, current: &Plugin) -> Run<Plugin> {
        if start.build == current.module.digest {
            return Ok(current.clone());
        }
        let wasm = self.pinned(&start.build).await?.into();
        let module = self.signals.queue(self.node.sandbox.load(&self.setup.harness, wasm)).await?;
        let module =
            module.map_err(|error| Halt::Broken(format!("the harness that it began on cannot be loaded: {error}")))?;
        // Limits are never pinned: they are those that the name has now.
        Ok(self.catalog.plugins.get(&self.setup.harness).unwrap_or(&self.agent.harness).with_module(module))
    }
}
