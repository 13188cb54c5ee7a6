//! A batch of tool calls: policy, approval, intent, effect, receipt.
//!
//! Each call's intent and result are committed on their own, so a batch that is taken up again repeats nothing.

use futures_util::FutureExt;
use tidewell_core::*;
use tokio::task::JoinSet;

use super::policy::Next;
use super::server_forms::ServerForms;
use super::{Halt, Recorded, Run, Runner, journal, signals};
use crate::tools::{HostTool, Invocation, Output, Remote, Request, ToolContext};

struct Batch {
    fingerprint: Fingerprint,
    calls: Vec<ToolCall>,
    results: Vec<Option<ToolResult>>,
    started: Vec<Option<Timestamp>>,
    in_flight: Vec<usize>,
    /// Whether anything with an effect has run beside a command.
    has_overlap: bool,
    running: JoinSet<(usize, Output)>,
    forms: ServerForms,
}

impl Runner {
    pub(super) async fn call_tools(
        &mut self,
        fingerprint: Fingerprint,
        recorded: Option<Recorded>,
        mut calls: Vec<ToolCall>,
    ) -> Run<HostResult> {
        let mut results = vec![None; calls.len()];
        match recorded {
            None if calls.len() > MAX_CALLS => {
                let failure = Failure::new(
                    FailureCode::InvalidHostCall,
                    format!("at most {MAX_CALLS} tools can be called at once"),
                );
                self.record(fingerprint, Recorded::Result(HostResult::Failed(failure.clone())))?;
                return Ok(HostResult::Failed(failure));
            }
            None => {
                self.admit(&mut calls).await?;
                self.record(fingerprint, Recorded::Calls(calls.iter().map(|call| call.id.clone()).collect()))?;
            }
            Some(Recorded::Calls(ids)) => calls.iter_mut().zip(ids).for_each(|(call, id)| call.id = id),
            Some(_) => return Err(journal::diverged()),
        }
        while results.contains(&None) {
            match self.journal.replay(fingerprint)? {
                Some(Recorded::CallResult(index, result)) if index < results.len() => results[index] = Some(result),
                Some(_) => return Err(journal::diverged()),
                None => {
                    for call in &mut calls {
                        if self.is_ungated_question(call) {
                            self.gate_question(call).await?;
                        }
                    }
                    let mut batch = Batch {
                        fingerprint,
                        started: vec![None; calls.len()],
                        calls,
                        results,
                        in_flight: Vec::new(),
                        has_overlap: false,
                        running: JoinSet::new(),
                        forms: ServerForms::new(),
                    };
                    self.run_batch(&mut batch).await?;
                    results = batch.results;
                    break;
                }
            }
        }
        Ok(match self.signals.stop() {
            Some(_) => HostResult::Failed(signals::cancelled()),
            None => HostResult::Results(results.into_iter().flatten().collect()),
        })
    }

    pub(super) async fn record_tool_call(
        &mut self,
        mut call: ToolCall,
        output: String,
        failed: bool,
    ) -> Run<HostResult> {
        self.count_shown(call.name.len() + call.arguments.len() + output.len())?;
        if self.draft.call(&call.id).is_none() {
            call.id = self.reserve_call_id(&call.id).await?;
            self.draft.open_call(&call, false);
        }
        self.draft.start_call(&call, ToolRunner::Harness);
        self.finish_call(ToolResult {
            call: call.id,
            status: if failed { ToolStatus::Error } else { ToolStatus::Ok },
            output,
        });
        self.signals.note_progress();
        Ok(HostResult::Done)
    }

    /// Opens the calls that the harness made up itself. They enter history, unless that would part a model's calls
    /// from their results.
    async fn admit(&mut self, calls: &mut [ToolCall]) -> Run<()> {
        let mut from_model: Vec<_> =
            self.draft.progress.calls.iter().map(|call| (call.id.clone(), call.name.clone())).collect();
        let (joins_history, mut own) = (from_model.is_empty(), Vec::new());
        for call in calls {
            if from_model.extract_if(.., |(id, name)| *id == call.id && *name == call.name).count() == 0 {
                self.count_shown(call.name.len() + call.arguments.len())?;
                call.id = self.reserve_call_id(&call.id).await?;
                if joins_history {
                    self.gate_question(call).await?;
                }
                own.push(call.clone());
            }
        }
        if joins_history {
            self.say(Message {
                role: Role::Assistant,
                blocks: own.into_iter().map(|call| Content::ToolCall(call).into()).collect(),
            });
        } else {
            own.iter().for_each(|call| self.draft.open_call(call, false));
        }
        Ok(())
    }

    async fn run_batch(&mut self, batch: &mut Batch) -> Run<()> {
        loop {
            self.signals.check()?;
            let mut is_held_back = false;
            for index in 0..batch.calls.len() {
                if batch.results[index].is_some() || batch.in_flight.contains(&index) {
                    continue;
                }
                // A question stands alone: it waits for the calls before it, and those after it wait for its result.
                let is_question = HostTool::named(&batch.calls[index].name) == Some(HostTool::AskUser);
                if is_question && batch.results[..index].contains(&None) {
                    break;
                }
                is_held_back |= self.advance(batch, index).await?;
                if is_question && batch.results[index].is_none() {
                    break;
                }
            }

            if !batch.results.contains(&None) {
                return self.publish().await;
            } else if batch.running.is_empty() && is_held_back {
                return self.commit(Then::Continue).await.and(Err(Halt::Shutdown));
            } else if batch.running.is_empty() {
                self.commit(Then::Park).await?;
                continue;
            }
            // An answer that this commit brings to light marks the inbox, and so ends the wait below.
            self.tend_server_form(&mut batch.forms);
            self.publish().await?;
            let news = async {
                tokio::select! {
                    finished = batch.running.join_next() => (finished, None),
                    form = batch.forms.next() => (None, form),
                }
            };
            let (finished, form) = self.signals.attend(news).await?.unwrap_or_default();
            form.into_iter().for_each(|form| self.open_server_form(&mut batch.forms, form));
            if let Some(finished) = finished {
                let (index, mut output) =
                    finished.map_err(|error| Halt::Broken(format!("a tool failed inside the host: {error}")))?;
                if batch.has_overlap {
                    output.note_overlap();
                }
                self.settle_output(batch, index, output)?;
            }
        }
    }

    /// Takes one call as far as it can go now. Returns whether only a shutdown holds it back.
    async fn advance(&mut self, batch: &mut Batch, index: usize) -> Run<bool> {
        self.take_up_config();
        let call = &batch.calls[index];
        match self.decide(call)? {
            Next::Wait => {}
            Next::HoldBack => return Ok(true),
            Next::AskApproval(request) => self.ask_approval(call, request).await,
            Next::AskClient => {
                let message = format!("Run {} and answer with its result.", call.name);
                self.draft.ask(call, Ask::about(call, ElicitationKind::Tool, message));
            }
            Next::Finish(result) => self.settle(batch, index, result, None)?,
            Next::Reject(why) => self.settle_at_once(batch, index, Output::error(why))?,
            Next::Run(Request::Work(invocation)) => self.start_call(batch, index, invocation).await?,
            Next::Run(Request::Remote(remote)) => self.start_remote_call(batch, index, remote).await?,
            Next::Run(Request::Question(_)) if self.is_unattended() => {
                let skipped = question_result(&call.id, Some(Outcome::Declined), None);
                self.settle_at_once(batch, index, Output::ok(skipped, None))?;
            }
            Next::Run(Request::Job(_)) if self.signals.inbox().jobs >= MAX_JOBS => {
                self.settle_at_once(
                    batch,
                    index,
                    Output::error(format!("{MAX_JOBS} jobs are running already. Wait for their results.")),
                )?;
            }
            Next::Run(Request::Job(command)) => {
                let (id, started) = (call.id.clone(), serde_json::json!({ "job": call.id, "status": "started" }));
                self.settle_at_once(batch, index, Output::ok(started.to_string(), None))?;
                self.draft.records.push(Record::Job(id, command));
                self.commit(Then::Continue).await?;
            }
            Next::Run(Request::Question(question)) => match self.question(call, question) {
                Ok(ask) => self.draft.ask(call, ask),
                Err(why) => self.settle_at_once(batch, index, Output::error(why))?,
            },
            // The task and the call's result are one commit, so there is no outcome to be unsure of.
            Next::Run(Request::Delegate(task)) => {
                let output = self.delegate(task).map_or_else(Output::error, |text| Output::ok(text, None));
                self.settle_at_once(batch, index, output)?;
                self.commit(Then::Continue).await?;
            }
        }
        Ok(false)
    }

    fn settle_at_once(&mut self, batch: &mut Batch, index: usize, output: Output) -> Run<()> {
        self.draft.start_call(&batch.calls[index], ToolRunner::Host);
        self.settle_output(batch, index, output)
    }

    async fn ask_approval(&mut self, call: &ToolCall, request: Request) {
        let mut ask = Ask::about(call, ElicitationKind::Approval, request.approval_message(&call.name));
        if let Request::Work(invocation) = request {
            ask.diff = invocation.diff(self.tool_context()).await;
        }
        self.draft.ask(call, ask);
    }

    pub(super) fn tool_context(&self) -> ToolContext {
        self.node.tool_context(&self.agent, &self.session.id, &self.session.profile.workspace)
    }

    /// Records the intent, and returns whether the call may still run.
    async fn intend(&mut self, batch: &mut Batch, index: usize, has_effect: bool) -> Run<bool> {
        let call = &batch.calls[index];
        self.draft.start_call(call, ToolRunner::Host);
        if has_effect {
            self.commit(Then::Continue).await?;
        }
        if self.signals.stop().is_some() {
            let (call, output) = (call.id.clone(), "The turn was stopped first.".into());
            self.settle(batch, index, ToolResult { call, status: ToolStatus::NotStarted, output }, None)?;
            return Ok(false);
        }
        batch.started[index] = Some(self.node.now());
        batch.has_overlap |= has_effect && !batch.running.is_empty();
        Ok(true)
    }

    /// Whatever a server says of a tool, it is taken to have an effect.
    async fn start_remote_call(&mut self, batch: &mut Batch, index: usize, remote: Remote) -> Run<()> {
        if self.intend(batch, index, true).await? {
            let run = remote.run(
                self.node.servers.clone(),
                batch.forms.caller(&batch.calls[index]),
                self.tool_context(),
                self.signals.cancelled(),
            );
            batch.in_flight.push(index);
            batch.running.spawn(run.map(move |output| (index, output)));
        }
        Ok(())
    }

    async fn start_call(&mut self, batch: &mut Batch, index: usize, invocation: Invocation) -> Run<()> {
        if !self.intend(batch, index, invocation.has_effect()).await? {
            return Ok(());
        }
        let (id, context, cancelled) = (batch.calls[index].id.clone(), self.tool_context(), self.signals.cancelled());
        // File tools take their turns, so that two edits of one file both land, and a later command sees them.
        if invocation.runs_alongside() {
            batch.in_flight.push(index);
            batch.running.spawn(async move { (index, invocation.run(&id, context, cancelled).await) });
            return Ok(());
        }
        let output = invocation.run(&id, context, cancelled).await;
        self.settle_output(batch, index, output)
    }

    pub(super) fn record_result(&mut self, call: &ToolCall, result: ToolResult, effect: Option<Effect>) {
        self.finish_call(result);
        let (turn, attempt) = (self.turn.clone(), Some(self.draft.progress.attempt()));
        let receipt =
            |effect| Box::new(Receipt { turn, attempt, call: call.id.clone(), tool: call.name.clone(), effect });
        self.draft.records.extend(effect.map(receipt).map(Record::Receipt));
        self.standing.is_current = false;
        self.signals.note_progress();
    }

    fn settle_output(&mut self, batch: &mut Batch, index: usize, Output { status, text, effect }: Output) -> Run<()> {
        self.settle(batch, index, ToolResult { call: batch.calls[index].id.clone(), status, output: text }, effect)
    }

    fn settle(&mut self, batch: &mut Batch, index: usize, result: ToolResult, effect: Option<Effect>) -> Run<()> {
        let now = self.node.now();
        let times = [batch.started[index].unwrap_or(now), now];
        self.node.telemetry.note_tool_call(self.place(), &batch.calls[index], result.status, times);
        self.record_result(&batch.calls[index], result.clone(), effect);
        batch.results[index] = Some(result.clone());
        self.record(batch.fingerprint, Recorded::CallResult(index, result))
    }
}
