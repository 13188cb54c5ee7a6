//! What a gate can ask of the host: the receipts, and a model where one is granted.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tidewell_core::*;
use tidewell_sandbox::{GateServices, ProviderRequest};

use crate::catalog::{Installed, Model};
use crate::rehearsal::ModelCallPlace;
use crate::tools::ToolContext;

/// For one message, over all of its gates.
const MAX_MODEL_CALLS: usize = 8;

pub(super) struct Services {
    pub(super) context: ToolContext,
    /// That of the last model call before the gates' own.
    pub(super) place: ModelCallPlace,
    /// Of each model call that the gates have made.
    pub(super) usage: Mutex<Vec<Usage>>,
}

/// The services as one gate has them.
pub(super) struct Granted(pub(super) Arc<Services>, pub(super) Arc<Installed>);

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

            let has_runs = receipts.iter().any(|receipt| matches!(receipt.effect, Effect::Ran(_)));
            let sources = if has_runs { context.clone().sources().await } else { None };
            let mut was_written = false;
            for receipt in receipts.iter_mut().rev() {
                match &mut receipt.effect {
                    // In a workspace too large to survey, the file tools' own writes are all that is known.
                    Effect::Ran(run) => {
                        run.stale |= run.sources.zip(sources).map_or(was_written, |(then, now)| then != now)
                    }
                    Effect::Wrote(_) => was_written = true,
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
            if self.0.usage.lock().len() >= MAX_MODEL_CALLS {
                return Err(Failure::new(
                    FailureCode::StepLimit,
                    format!("gates make at most {MAX_MODEL_CALLS} model calls for one message"),
                ));
            }
            let mut assembly = Assembly::default();
            let result = self.0.ask(model, &instructions, prompt, &mut assembly).await;
            self.0.usage.lock().push(assembly.usage.priced(model.price));
            result.map(|()| Message { role: Role::Assistant, blocks: assembly.blocks }.text())
        };
        call.boxed()
    }
}

impl Services {
    /// The turn's idle watchdog bounds this.
    async fn ask(
        &self,
        model: &Model,
        instructions: &str,
        prompt: String,
        assembly: &mut Assembly,
    ) -> Result<(), Failure> {
        let (sandbox, messages) = (&self.context.host.sandbox, [Message::new(Role::User, Content::Text(prompt))]);
        let mut request =
            ProviderRequest { instructions, messages: [&messages, &[]], ..model.request(None, None).await? };
        let place = ModelCallPlace { step: self.place.step + 1 + self.usage.lock().len() as u32, ..self.place.clone() };
        self.context.host.world.iter().for_each(|world| world.model_call(place.clone(), &mut request));
        let mut call = sandbox.complete(model.provider.get(sandbox).await?, request).await;
        call.assemble(&model.name, assembly).await.map(drop)
    }
}
