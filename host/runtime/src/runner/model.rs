//! A model call: deltas go from the provider through the gates to clients, and the harness gets the whole reply.

use std::borrow::Cow;
use std::sync::Arc;

use tidewell_core::*;
use tidewell_sandbox::{ProviderCall, ProviderRequest, Step};
use tokio::time::Instant;

use super::rounds::Repair;
use super::{Halt, Run, Runner, signals};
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

impl Runner {
    /// One call. A visible reply is left with the gates, unjudged.
    pub(super) async fn complete(
        &mut self,
        request: &ModelRequest,
        repair: Option<Repair>,
    ) -> Run<Result<Reply, Failure>> {
        self.take_up_config();
        let model = or_fail!(self.permitted_model(request));
        if !request.hidden {
            self.close_calls();
        }
        self.publish().await?;
        self.draft.progress.steps += 1;
        let mut call = or_fail!(self.start_model_call(&model, request, repair).await?);

        let mut assembly = Assembly::default();
        let streamed = self.stream_reply(&mut call, &model, !request.hidden, &mut assembly).await;
        drop(call);
        // Tokens are spent however the call ends.
        let usage = assembly.usage.priced(model.price);
        self.draft.progress.usage.add(usage);
        let stop = match streamed {
            Ok(Ok(stop)) => stop,
            Ok(Err(failure)) if request.hidden => return Ok(Err(failure)),
            Ok(Err(failure)) => {
                if failure.code == FailureCode::Cancelled {
                    self.keep_released_speech()
                } else {
                    self.void_speech()
                }
                return Ok(Err(failure));
            }
            Err(halt) => return Err(halt),
        };

        let mut message = Message { role: Role::Assistant, blocks: assembly.blocks };
        if !request.hidden {
            for block in &mut message.blocks {
                if let Content::ToolCall(call) = &mut block.content {
                    call.id = self.claim_call_id(&call.id);
                }
            }
        }
        Ok(Ok(Reply { message, replaced: false, stop, usage }))
    }

    /// That of the latest call.
    pub(super) fn model_call_place(&self) -> ModelCallPlace {
        let progress = &self.draft.progress;
        ModelCallPlace { turn: self.turn.clone(), attempt: progress.attempt(), step: progress.steps }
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
        repair: Option<Repair>,
    ) -> Run<Result<ProviderCall, Failure>> {
        // A hidden call may look at history while calls in it still wait for their results.
        let mut extra = Cow::from(&request.messages);
        for open in self.draft.progress.calls.iter().rev().filter(|call| request.history && call.in_history) {
            extra.to_mut().insert(0, open.result(None).into());
        }
        let mut history = if request.history { &self.history[..] } else { &[] };
        if let Some(Repair { from, messages }) = repair {
            history = history.get(..from).unwrap_or(history);
            extra.to_mut().extend(messages);
        }
        let (sandbox, setup) = (&self.host.sandbox, &*self.setup);
        let place = self.model_call_place();
        let start = async {
            let mut request = ProviderRequest {
                instructions: request.instructions.as_ref().unwrap_or(&setup.instructions),
                messages: [history, &extra],
                tools: match &request.tools {
                    Some(tools) => [tools, &[]],
                    None => [&setup.tools, &self.session.profile.client_tools],
                },
                ..model.request(self.settings.as_deref(), request.options.as_deref()).await?
            };
            self.host.world.iter().for_each(|world| world.model_call(place.clone(), &mut request));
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
        let time_limit = self.catalog.timeouts.model_call;
        let deadline = Instant::now() + time_limit;
        loop {
            let step = self.signals.wait(call.next(), deadline, |_| false).await;
            if is_visible && matches!(step, Err(Halt::End(_))) {
                self.void_speech();
            }
            let deltas = match or_fail!(step?) {
                Some(Step::Call(deltas)) => deltas,
                Some(Step::Done(result)) => return Ok(result),
                None => {
                    let message = format!(
                        "model `{}` took more than {time_limit:?}. To allow more, raise timeouts.model_call.",
                        model.name
                    );
                    return Ok(Err(Failure::new(FailureCode::ModelTimeout, message)));
                }
            };
            for delta in deltas {
                if or_fail!(assembly.add(&delta, &model.name)) {
                    self.signals.note_progress();
                    match delta {
                        Delta::Text(text) if is_visible => self.speak(&text).await?,
                        Delta::Reasoning(text) if is_visible => self.stream(EventBody::ReasoningDelta { text }),
                        _ => {}
                    }
                }
            }
        }
    }
}
