//! A model call: deltas go from the provider through the gates to clients, and the harness gets the whole reply.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use tidewell_core::*;
use tidewell_sandbox::{ProviderCall, ProviderRequest, Step};
use tokio::time::Instant;

use super::recovery::Recovery;
use super::rounds::Repair;
use super::{Halt, Run, Runner, budget, signals};
use crate::catalog::Model;
use crate::rehearsal::ModelCallPlace;

/// Ends a host call with a failure that the harness can handle.
macro_rules! or_fail {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(failure) => return Ok(Err(failure)),
        }
    };
}

/// Who wants a model called.
#[derive(Clone, Copy)]
pub(super) enum Caller<'a> {
    Harness(Option<&'a Repair>),
    /// Its call is no part of the conversation: the message's options do not apply, and its context does not count.
    Gate,
}

impl Runner {
    /// One of the harness's calls. A visible reply is left with the gates, unjudged.
    pub(super) async fn complete(
        &mut self,
        request: &ModelRequest,
        repair: Option<&Repair>,
    ) -> Run<Result<Reply, Failure>> {
        self.take_up_config();
        let model = or_fail!(self.permitted_model(request));
        if !request.hidden {
            self.close_calls();
        }
        self.publish().await?;
        let mut reply = or_fail!(self.call_with_recovery(&model, request, Caller::Harness(repair)).await?);
        for block in reply.message.blocks.iter_mut().filter(|_| !request.hidden) {
            if let Content::ToolCall(call) = &mut block.content {
                call.id = self.reserve_call_id(&call.id).await?;
            }
        }
        Ok(Ok(reply))
    }

    /// One step, with its retries and fallbacks.
    pub(super) async fn call_with_recovery(
        &mut self,
        model: &Arc<Model>,
        request: &ModelRequest,
        caller: Caller<'_>,
    ) -> Run<Result<Reply, Failure>> {
        let mut recovery = Recovery::new(model, &self.catalog, &self.models_down);
        self.draft.progress.steps += 1;
        loop {
            let model = recovery.model();
            if self.may_have_budget() {
                or_fail!(Box::pin(self.check_budget(&model)).await?);
            }
            let (failure, retry_after) = match self.try_model(&model, request, caller).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failed) => failed,
            };
            let Some((event, delay)) = recovery.after(&failure, retry_after, &self.catalog.timeouts) else {
                return Ok(Err(failure));
            };
            if let EventBody::ModelFallback { model, .. } = &event {
                self.models_down.push(model.clone());
            }
            self.draft.records.push(Record::Event(event));
            Box::pin(self.publish()).await?;
            or_fail!(self.signals.sleep(delay, |_| false).await?);
        }
    }

    /// A failure comes with how long the model asked callers to wait.
    async fn try_model(
        &mut self,
        model: &Arc<Model>,
        request: &ModelRequest,
        caller: Caller<'_>,
    ) -> Run<Result<Reply, (Failure, Option<Duration>)>> {
        let mut call =
            or_fail!(self.start_model_call(model, request, caller).await?.map_err(|failure| (failure, None)));
        let (mut assembly, started) = (Assembly::default(), self.node.now());
        let streamed = self.stream_reply(&mut call, model, !request.hidden, &mut assembly).await;
        // Tokens are spent however the call ends.
        let input = || estimate_tokens(&request.messages) + if request.history { self.tokens() } else { 0 };
        let mut charge = budget::charge(model, &assembly, input);
        if let Caller::Gate = caller {
            charge.usage.context_tokens = 0;
        }
        let failure = streamed.as_ref().map_or_else(|_| Some(signals::cancelled()), |it| it.as_ref().err().cloned());
        let made = ModelCall { model: model.name.clone(), started, ended: self.node.now(), usage: charge.usage };
        self.draft.charge(charge);
        self.node.telemetry.note_model_call(self.place(), model, &made, failure.as_ref());
        self.journal.note_model_call(made);

        let failure = match streamed? {
            Ok(stop) => {
                let message = Message { role: Role::Assistant, blocks: assembly.blocks };
                return Ok(Ok(Reply { message, replaced: false, stop, usage: charge.usage }));
            }
            Err(failure) => failure,
        };
        let has_reasoned = assembly.blocks.iter().any(|block| matches!(block.content, Content::Reasoning(_)));
        match failure.code {
            _ if request.hidden => {}
            FailureCode::Cancelled => self.keep_released_speech(),
            _ if has_reasoned && !self.is_speaking() => self.stream(EventBody::TextReset),
            _ => self.void_speech(),
        }
        Ok(Err((failure, call.retry_after)))
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        Recovery::new(self.own_model().ok()?, &self.catalog, &self.models_down).model().context_window
    }

    pub(super) fn price(&self) -> Option<Price> {
        self.own_model().ok()?.price
    }

    /// The agent's model, unless the message named another or a stronger one has taken over.
    fn own_model(&self) -> Result<&Arc<Model>, Failure> {
        if let Some(stronger) = self.agent.escalate_to.as_ref().filter(|_| self.draft.progress.escalated) {
            return Ok(stronger);
        }
        let Some(name) = self.settings.as_ref().and_then(|settings| settings.model.as_ref()) else {
            return Ok(&self.agent.models[0]);
        };
        let gone = || {
            Failure::new(
                FailureCode::ModelUnavailable,
                format!("the model `{name}` has left the config. Add it again."),
            )
        };
        self.catalog.models.get(name).ok_or_else(gone)
    }

    fn permitted_model(&self, request: &ModelRequest) -> Result<Arc<Model>, Failure> {
        if self.signals.stop().is_some() {
            return Err(signals::cancelled());
        }
        if !self.has_steps() {
            let (steps, agent) = (self.agent.max_steps, &self.session.profile.agent);
            let message = format!(
                "the turn used all of its {steps} model calls. To allow more, raise max_steps under [agents.{agent}]."
            );
            return Err(Failure::new(FailureCode::StepLimit, message));
        }
        // Grants are checked as they are now, and "the agent's own model" is whichever it has now.
        let Some(name) = request.model.as_ref().filter(|name| Some(*name) != self.setup.models.first()) else {
            return self.own_model().cloned();
        };
        self.agent
            .models
            .iter()
            .find(|model| model.name == *name)
            .cloned()
            .ok_or_else(|| self.agent.harness.model_denied(name))
    }

    async fn start_model_call(
        &mut self,
        model: &Model,
        request: &ModelRequest,
        caller: Caller<'_>,
    ) -> Run<Result<ProviderCall, Failure>> {
        // A hidden call may look at history while calls in it still wait for their results.
        let mut extra = Cow::from(&request.messages);
        for open in self.draft.progress.calls.iter().rev().filter(|call| request.history && call.in_history) {
            extra.to_mut().insert(0, open.result(None).into());
        }
        let (summary, mut history) = match request.history {
            true => (&self.history.summary[..], &self.history.messages[..]),
            false => (&[][..], &[][..]),
        };
        if let Caller::Harness(Some(Repair { from, messages })) = caller {
            history = history.get(..*from).unwrap_or(history);
            extra.to_mut().extend_from_slice(messages);
        }
        let (sandbox, setup) = (&self.node.sandbox, &*self.setup);
        let progress = &self.draft.progress;
        let place = || ModelCallPlace { turn: self.turn.clone(), attempt: progress.attempt(), step: progress.steps };
        let settings = self.settings.as_deref().filter(|_| matches!(caller, Caller::Harness(_)));
        let start = async {
            let mut request = ProviderRequest {
                instructions: request.instructions.as_ref().unwrap_or(&setup.instructions),
                messages: [summary, history, &extra],
                tools: match &request.tools {
                    Some(tools) => [tools, &[]],
                    None => [&setup.tools, &self.session.profile.client_tools],
                },
                ..model.request(settings, request.options.as_deref()).await?
            };
            self.node.world.iter().for_each(|world| world.model_call(place(), &mut request));
            Ok(sandbox.complete(model.provider.get(sandbox).await?, request).await)
        };
        self.signals.queue(start).await
    }

    async fn stream_reply(
        &mut self,
        call: &mut ProviderCall,
        model: &Model,
        is_visible: bool,
        assembly: &mut Assembly,
    ) -> Run<Result<StopReason, Failure>> {
        let (time_limit, patience) = (self.catalog.timeouts.model_call, self.catalog.timeouts.model_stall);
        let deadline = Instant::now() + time_limit;
        loop {
            let stalls_at = Instant::now() + patience;
            let step = self.signals.wait(call.next(), deadline.min(stalls_at), |_| false).await;
            if is_visible && matches!(step, Err(Halt::End(_))) {
                self.void_speech();
            }
            let deltas = match or_fail!(step?) {
                Some(Step::Call(deltas)) => deltas,
                Some(Step::Done(result)) => return Ok(result),
                None if stalls_at < deadline => return Ok(Err(call.stalled(patience))),
                None => {
                    let message = format!(
                        "model `{}` took more than {time_limit:?}. To allow more, raise timeouts.model_call.",
                        model.name
                    );
                    return Ok(Err(Failure::new(FailureCode::ModelTimeout, message)));
                }
            };
            for delta in deltas {
                if or_fail!(assembly.add(&delta, &model.tag)) {
                    self.signals.note_progress();
                    match delta {
                        Delta::Text(text) if is_visible => self.speak(&text).await?,
                        Delta::Reasoning(text)
                            if is_visible && self.agent.shows_reasoning(&self.node.sandbox).await? =>
                        {
                            self.stream(EventBody::ReasoningDelta { text })
                        }
                        _ => {}
                    }
                }
            }
        }
    }
}
