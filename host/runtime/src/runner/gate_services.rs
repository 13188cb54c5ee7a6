//! What a gate can ask of the host: the receipts, and a model where one is granted.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_sandbox::{GateServices, ProviderRequest};

use super::budget;
use super::model::Spent;
use super::recovery::Recovery;
use crate::catalog::{ConfiguredPlugin, Model};
use crate::rehearsal::ModelCallPlace;
use crate::tools::{ToolContext, is_unsurveyed_source};

/// For one message, over all of its gates.
const MAX_MODEL_CALLS: u32 = 8;

pub(super) struct Services {
    pub(super) context: ToolContext,
    /// That of the last model call before the gates' own.
    pub(super) place: ModelCallPlace,
    pub(super) may_have_budget: bool,
    pub(super) account: Mutex<Account>,
}

/// The gates' model calls, for the runner to record.
#[derive(Default)]
pub(super) struct Account {
    pub(super) calls: u32,
    pub(super) spent: Vec<Spent>,
    /// Of retries and fallbacks.
    pub(super) events: Vec<EventBody>,
    /// What the runner itself has spent since its last commit.
    pub(super) unstored_usd: f64,
}

/// The services as one gate has them.
pub(super) struct Granted(pub(super) Arc<Services>, pub(super) Arc<ConfiguredPlugin>);

impl GateServices for Granted {
    fn settings(&self) -> String {
        self.1.settings.clone()
    }

    fn receipts(&self) -> BoxFuture<'_, Result<Vec<(Receipt, bool)>, Failure>> {
        let Services { context, place: ModelCallPlace { turn, attempt, .. }, .. } = &*self.0;
        let read = async move {
            let session = context.session.clone();
            let unreadable =
                |error| Failure::new(FailureCode::GateFailed, format!("the receipts cannot be read: {error}"));
            let mut receipts =
                context.host.store.read(move |store| store.receipts(&session)).await.map_err(unreadable)?;
            // A model that has taken over answers for its own work.
            receipts
                .retain(|receipt| receipt.turn != *turn || receipt.attempt.is_none_or(|made_in| made_in == *attempt));

            let has_runs = receipts.iter().any(|receipt| matches!(receipt.effect, Effect::Ran(_) | Effect::Called(_)));
            let sources = if has_runs { context.clone().sources().await } else { None };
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
            let is_this_turn: Vec<_> = receipts.iter().map(|receipt| receipt.turn == *turn).collect();
            Ok(receipts.into_iter().zip(is_this_turn).collect())
        };
        read.boxed()
    }

    fn call_model(
        &self,
        name: Option<String>,
        instructions: String,
        prompt: String,
    ) -> BoxFuture<'_, Result<String, Failure>> {
        let call = async move {
            let (catalog, gate) = (&self.0.context.catalog, &self.1);
            let granted = gate.models().find(|granted| name.as_ref().is_none_or(|name| name == granted));
            let model = granted
                .and_then(|name| catalog.models.get(name))
                .ok_or_else(|| gate.model_denied(name.as_deref().unwrap_or("MODEL")))?;
            if self.0.account.lock().calls >= MAX_MODEL_CALLS {
                return Err(Failure::new(
                    FailureCode::StepLimit,
                    format!("gates make at most {MAX_MODEL_CALLS} model calls for one message"),
                ));
            }
            self.0.account.lock().calls += 1;
            let (mut recovery, messages) =
                (Recovery::new(model, catalog, &[]), [Message::new(Role::User, Content::Text(prompt))]);
            loop {
                let mut retry_after = None;
                let failure = match self.0.ask(recovery.model(), &instructions, &messages, &mut retry_after).await {
                    Ok(text) => return Ok(text),
                    Err(failure) => failure,
                };
                let (event, delay) = recovery.after(&failure, retry_after, &catalog.timeouts).ok_or(failure)?;
                self.0.account.lock().events.push(event);
                tokio::time::sleep(delay).await;
            }
        };
        call.boxed()
    }
}

impl Services {
    /// One try. The turn's idle watchdog bounds them all.
    async fn ask(
        &self,
        model: Arc<Model>,
        instructions: &str,
        messages: &[Message],
        retry_after: &mut Option<Duration>,
    ) -> Result<String, Failure> {
        let ToolContext { host, catalog, .. } = &self.context;
        let (calls, unstored_usd) = {
            let account = self.account.lock();
            (account.calls, account.unstored_usd + account.spent.iter().map(|spent| spent.charge.usd).sum::<f64>())
        };
        if self.may_have_budget {
            budget::check(&self.context, &model, unstored_usd).await?;
        }
        let mut request =
            ProviderRequest { instructions, messages: [messages, &[], &[]], ..model.request(None, None).await? };
        let place = ModelCallPlace { step: self.place.step + calls, ..self.place.clone() };
        host.world.iter().for_each(|world| world.model_call(place.clone(), &mut request));
        let (mut call, mut reply) =
            (host.sandbox.complete(model.provider.get(&host.sandbox).await?, request).await, Assembly::default());
        let started = host.now();
        let result = call.assemble(&model.tag, catalog.timeouts.model_stall, &mut reply).await;
        *retry_after = call.retry_after;
        let mut charge = budget::charge(&model, &reply, || estimate_tokens(messages));
        // The gate's context is not the conversation's.
        charge.usage.context_tokens = 0;
        let failure = result.as_ref().err().cloned();
        self.account.lock().spent.push(Spent { model, times: [started, host.now()], charge, failure });
        result.map(|_| Message { role: Role::Assistant, blocks: reply.blocks }.text())
    }
}
