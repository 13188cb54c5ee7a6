//! What a gate can ask of the host: the receipts, and a model where one is granted.

use futures_util::future::BoxFuture;
use tidewell_core::*;
use tidewell_sandbox::{GateRun, Step};

use super::model::Caller;
use super::{Run, Runner};
use crate::catalog::ConfiguredPlugin;
use crate::tools::is_unsurveyed_source;

/// For one message, over all of its gates.
const MAX_MODEL_CALLS: u32 = 8;

impl Runner {
    /// Answers a gate's calls until it returns. `model_calls` counts those of all the message's gates.
    pub(super) async fn serve_gate<Output>(
        &mut self,
        gate: &ConfiguredPlugin,
        mut run: GateRun<'_, Output>,
        model_calls: &mut u32,
    ) -> Run<Output> {
        loop {
            let result = match self.signals.compute(run.next()).await? {
                Step::Done(output) => return Ok(output?),
                Step::Call(GateCall::Receipts(latest)) => GateResult::Receipts(Box::pin(self.receipts(latest)).await?),
                Step::Call(GateCall::CallModel { model, instructions, prompt }) => {
                    *model_calls += 1;
                    GateResult::Reply(match *model_calls {
                        ..=MAX_MODEL_CALLS => self.call_gates_model(gate, model, instructions, prompt).await?,
                        _ => Err(Failure::new(
                            FailureCode::StepLimit,
                            format!("gates make at most {MAX_MODEL_CALLS} model calls for one message"),
                        )),
                    })
                }
            };
            run.resume(result);
        }
    }

    async fn receipts(&mut self, latest: Option<u32>) -> Run<Vec<(Receipt, bool)>> {
        // A model that has taken over answers for its own work, so some of those that are read will not count.
        let (session, read) = (self.session.id.clone(), latest.filter(|_| !self.draft.progress.escalated));
        let unreadable = |error| Failure::new(FailureCode::GateFailed, format!("the receipts cannot be read: {error}"));
        let mut receipts =
            self.node.store().read(move |store| store.receipts(&session, read)).await.map_err(unreadable)?;
        let attempt = self.draft.progress.attempt();
        receipts
            .retain(|receipt| receipt.turn != self.turn || receipt.attempt.is_none_or(|made_in| made_in == attempt));
        receipts.drain(..latest.map_or(0, |count| receipts.len().saturating_sub(count as usize)));

        let has_runs = receipts.iter().any(|receipt| matches!(receipt.effect, Effect::Ran(_) | Effect::Called(_)));
        let sources = if has_runs { self.signals.compute(self.tool_context().sources()).await? } else { None };
        let mut was_written = false;
        for receipt in receipts.iter_mut().rev() {
            match &mut receipt.effect {
                Effect::Ran(run) | Effect::Called(run) => {
                    run.stale |= was_written || sources.is_some_and(|now| run.sources != Some(now))
                }
                // In a workspace too large to survey, the file tools' own writes are all that is known.
                Effect::Wrote(path) => was_written |= sources.is_none() || is_unsurveyed_source(path),
                Effect::Read(_) => {}
            }
        }
        let with_turn = |receipt: Receipt| {
            let is_this_turn = receipt.turn == self.turn;
            (receipt, is_this_turn)
        };
        Ok(receipts.into_iter().map(with_turn).collect())
    }

    /// It is boxed because a gate may ask in the middle of another model's reply.
    fn call_gates_model<'a>(
        &'a mut self,
        gate: &'a ConfiguredPlugin,
        name: Option<String>,
        instructions: String,
        prompt: String,
    ) -> BoxFuture<'a, Run<Result<String, Failure>>> {
        Box::pin(async move {
            let granted = gate.models().find(|granted| name.as_ref().is_none_or(|name| name == granted));
            let Some(model) = granted.and_then(|name| self.catalog.models.get(name)).cloned() else {
                return Ok(Err(gate.model_denied(name.as_deref().unwrap_or("MODEL"))));
            };
            let request = ModelRequest {
                model: None,
                instructions: Some(instructions),
                history: false,
                messages: vec![Message::new(Role::User, Content::Text(prompt))],
                tools: Some(Vec::new()),
                options: None,
                hidden: true,
            };
            Ok(self.call_with_recovery(&model, &request, Caller::Gate).await?.map(|reply| reply.message.text()))
        })
    }
}
