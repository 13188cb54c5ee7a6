//! A batch of tool calls: policy, approval, intent, effect, receipt.
//!
//! Each call's intent and result are committed on their own, so a batch that is taken up again repeats nothing.

use tidewell_core::*;
use tokio::task::JoinSet;

use super::{Halt, Recorded, Run, Runner, journal, signals};
use crate::tools::{HostTool, Invocation, Output, ToolContext};

pub(super) const MAX_CALLS: usize = 128;

struct Batch {
    fingerprint: Fingerprint,
    calls: Vec<ToolCall>,
    results: Vec<Option<ToolResult>>,
    in_flight: Vec<usize>,
    running: JoinSet<(usize, Output)>,
}

/// What to do next about one call.
enum Next {
    Wait,
    /// It could start, but the host is shutting down.
    HoldBack,
    AskApproval(String),
    AskClient,
    Run(Invocation),
    /// It is shown as started and failed, so that people see what the model tried.
    Reject(String),
    Finish(ToolResult),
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
                self.admit(&mut calls)?;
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
                    let mut batch =
                        Batch { fingerprint, calls, results, in_flight: Vec::new(), running: JoinSet::new() };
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
            call.id = self.claim_call_id(&call.id);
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
    fn admit(&mut self, calls: &mut [ToolCall]) -> Run<()> {
        let mut from_model: Vec<_> =
            self.draft.progress.calls.iter().map(|call| (call.id.clone(), call.name.clone())).collect();
        let (joins_history, mut own) = (from_model.is_empty(), Vec::new());
        for call in calls {
            if from_model.extract_if(.., |(id, name)| *id == call.id && *name == call.name).count() == 0 {
                self.count_shown(call.name.len() + call.arguments.len())?;
                call.id = self.claim_call_id(&call.id);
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
                let call = &batch.calls[index];
                match self.decide(call)? {
                    Next::Wait => {}
                    Next::HoldBack => is_held_back = true,
                    Next::AskApproval(message) => self.draft.ask_approval(call, message),
                    Next::AskClient => self.draft.ask_client(call),
                    Next::Finish(result) => self.settle(batch, index, result, None)?,
                    Next::Run(invocation) => self.start_call(batch, index, invocation).await?,
                    Next::Reject(why) => {
                        self.draft.start_call(call, ToolRunner::Host);
                        self.settle_output(batch, index, Output::error(why))?;
                    }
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
            self.publish().await?;
            if let Some(Some(finished)) = self.signals.attend(batch.running.join_next()).await? {
                let (index, output) =
                    finished.map_err(|error| Halt::Broken(format!("a tool failed inside the host: {error}")))?;
                self.settle_output(batch, index, output)?;
            }
        }
    }

    fn decide(&self, call: &ToolCall) -> Run<Next> {
        let (inbox, name) = (self.signals.inbox(), call.name.as_str());
        let open = self.draft.call(&call.id).ok_or_else(journal::diverged)?;
        let resolution = inbox.resolution(Some(&call.id));
        let is_approved = match (open.phase, resolution.map(|resolution| resolution.outcome)) {
            _ if inbox.stop.is_some() => return Ok(Next::Finish(open.result(resolution))),
            (Phase::Requested, _) => false,
            (Phase::Asked, Some(Outcome::Accepted)) => true,
            (Phase::Asked | Phase::WithClient, None) => return Ok(Next::Wait),
            // One that is found running was started by an earlier run, and is never started again.
            (Phase::Asked | Phase::WithClient | Phase::Running, _) => return Ok(Next::Finish(open.result(resolution))),
        };

        // Policy is never pinned: a rule that was added while the turn was parked holds, even after an approval.
        let tool = HostTool::named(name).filter(|tool| self.agent.tools.contains(tool));
        let was_withdrawn = tool.is_none() && self.setup.tools.iter().any(|tool| tool.name == name);
        let rule = self.agent.policy.rule(name).or(tool.map(HostTool::default_rule));
        if was_withdrawn || rule == Some(Approval::Deny) {
            let output = format!("The operator's policy does not allow {name}. It did not run.");
            return Ok(Next::Finish(ToolResult { call: call.id.clone(), status: ToolStatus::Denied, output }));
        }
        let client_tools = &self.session.profile.client_tools;
        if tool.is_none() && !client_tools.iter().any(|tool| tool.name == name) {
            let known: Vec<_> = self.setup.tools.iter().chain(client_tools).map(|tool| tool.name.as_str()).collect();
            return Ok(Next::Reject(format!("There is no tool {name:?}. The tools are: {}.", known.join(", "))));
        }
        let invocation =
            match call.parse_arguments().and_then(|arguments| tool.map(|tool| tool.parse(arguments)).transpose()) {
                Ok(Some(invocation)) => invocation,
                Ok(None) => return Ok(Next::AskClient),
                Err(error) => {
                    return Ok(Next::Reject(format!("The arguments cannot be used, so {name} did not run: {error}")));
                }
            };
        let is_waived =
            inbox.allowed_tools.contains(name) || self.host.allowed_tools.iter().any(|glob| matches_glob(glob, name));
        Ok(match rule {
            Some(Approval::Ask) if !is_approved && !is_waived => Next::AskApproval(invocation.question()),
            _ if inbox.shutdown.is_some() => Next::HoldBack,
            _ => Next::Run(invocation),
        })
    }

    async fn start_call(&mut self, batch: &mut Batch, index: usize, invocation: Invocation) -> Run<()> {
        let call = &batch.calls[index];
        self.draft.start_call(call, ToolRunner::Host);
        if invocation.has_effect() {
            self.commit(Then::Continue).await?;
        }
        let not_started = ToolResult {
            call: call.id.clone(),
            status: ToolStatus::NotStarted,
            output: "The turn was stopped first.".into(),
        };
        if self.signals.stop().is_some() {
            return self.settle(batch, index, not_started, None);
        }
        let context = ToolContext {
            host: self.host.clone(),
            agent: self.agent.clone(),
            session: self.session.id.clone(),
            workspace: self.session.profile.workspace.clone(),
        };
        let mut inbox = self.signals.watch();
        let cancelled = async move {
            drop(
                inbox
                    .wait_for(|inbox| {
                        inbox.stop == Some(Stop::Cancelled)
                            || inbox.shutdown == Some(crate::dispatch::Shutdown::Halting)
                    })
                    .await,
            )
        };
        // File tools take their turns, so that two edits of one file both land, and a later command sees them.
        if invocation.runs_alongside() {
            batch.in_flight.push(index);
            batch.running.spawn(async move { (index, invocation.run(context, cancelled).await) });
            return Ok(());
        }
        let output = invocation.run(context, cancelled).await;
        self.settle_output(batch, index, output)
    }

    fn settle_output(&mut self, batch: &mut Batch, index: usize, Output { status, text, effect }: Output) -> Run<()> {
        self.settle(batch, index, ToolResult { call: batch.calls[index].id.clone(), status, output: text }, effect)
    }

    fn settle(&mut self, batch: &mut Batch, index: usize, result: ToolResult, effect: Option<Effect>) -> Run<()> {
        let ToolCall { id, name, .. } = &batch.calls[index];
        self.finish_call(result.clone());
        let receipt =
            |effect| Record::Receipt(Receipt { turn: self.turn.clone(), call: id.clone(), tool: name.clone(), effect });
        self.draft.records.extend(effect.map(receipt));
        self.signals.note_progress();
        batch.results[index] = Some(result.clone());
        self.record(batch.fingerprint, Recorded::CallResult(index, result))
    }
}
