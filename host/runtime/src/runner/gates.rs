//! One visible message on its way through an agent's gates.

use std::sync::Arc;

use futures_util::FutureExt;
use tidewell_core::*;
use tidewell_sandbox::{Capability, GateDraft, GateInstance, ReceiptSource};

use crate::catalog::{Agent, Installed};
use crate::host::Shared;

pub(super) const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// How much of a verdict's lists goes into its event.
const MAX_LISTED: usize = 100;
const MAX_LISTED_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct Passage {
    /// The message as it was written.
    text: String,
    released: usize,
    stages: Vec<Stage>,
}

/// What a gate clears stays as it is, so every stage's offsets are into the same text.
struct Stage {
    plugin: Arc<Installed>,
    instance: GateInstance,
    shown: usize,
    cleared: usize,
    holds: bool,
}

pub(super) fn too_long() -> Failure {
    Failure::new(
        FailureCode::PluginOutputLimit,
        "a message grew past 8 MiB. Limit the model's output, or mend the plugin's loop.",
    )
}

impl Passage {
    pub(super) async fn open(
        host: &Arc<Shared>,
        agent: &Agent,
        session: &SessionId,
        turn: &TurnId,
    ) -> Result<Self, Failure> {
        let mut plugins = Vec::new();
        for gate in &agent.gates {
            plugins.push(gate.get(&host.sandbox).await?);
        }
        let (source, session) = (host.clone(), session.clone());
        let read = move || {
            let (host, session) = (source.clone(), session.clone());
            let unreadable =
                |error| Failure::new(FailureCode::GateFailed, format!("the receipts cannot be read: {error}"));
            async move { host.store.read(move |store| store.receipts(&session)).await.map_err(unreadable) }.boxed()
        };
        let instances =
            host.sandbox.open_gates(&plugins, ReceiptSource { turn: turn.clone(), read: Arc::new(read) }).await?;
        let stages = agent.gates.iter().zip(plugins).zip(instances).map(|((installed, plugin), instance)| {
            let holds = !plugin.module.manifest.capabilities.contains(&Capability::Screening);
            Stage { plugin: installed.clone(), instance, shown: 0, cleared: 0, holds }
        });
        Ok(Self { stages: stages.collect(), ..Self::default() })
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn released(&self) -> &str {
        &self.text[..self.released]
    }

    /// Takes more of the message, and returns what can now go out.
    pub(super) async fn push(&mut self, more: &str) -> Result<&str, Failure> {
        if self.text.len() + more.len() > MAX_MESSAGE_BYTES {
            return Err(too_long());
        }
        self.text.push_str(more);
        let mut passed = self.text.len();
        for stage in &mut self.stages {
            if !stage.holds && passed > stage.shown {
                let screening = Box::pin(stage.instance.screen(&self.text[stage.shown..passed])).await?;
                stage.cleared = self.text.floor_char_boundary(screening.cleared.clamp(stage.cleared, passed));
                (stage.shown, stage.holds) = (passed, screening.hold);
            }
            passed = stage.cleared;
        }
        Ok(&self.text[std::mem::replace(&mut self.released, passed)..passed])
    }

    /// The text that the gates let through, and what each decided.
    pub(super) async fn judge(&mut self, request: &str, interim: bool) -> Result<(String, Vec<GateDecision>), Failure> {
        let (mut text, mut decisions) = (self.text.clone(), Vec::new());
        for Stage { plugin, instance, .. } in &mut self.stages {
            let verdict =
                Box::pin(instance.judge(GateDraft { request, text: &text, interim, settings: &plugin.settings }))
                    .await?;
            let replacement = verdict.replacement.filter(|replacement| *replacement != text);
            let status = if replacement.is_some() { GateStatus::Replaced } else { GateStatus::Released };
            text = replacement.unwrap_or(text);
            if text.len() > MAX_MESSAGE_BYTES {
                return Err(too_long());
            }
            let brief = |text: String| text[..text.floor_char_boundary(MAX_LISTED_BYTES)].to_owned();
            let removed =
                verdict.removed.into_iter().map(|it| Removal { kind: brief(it.kind), reason: brief(it.reason) });
            let evidence = verdict.evidence.into_iter().filter(|call| call.as_str().len() <= MAX_LISTED_BYTES);
            let (removed, evidence) = (removed.take(MAX_LISTED).collect(), evidence.take(MAX_LISTED).collect());
            decisions.push(GateDecision { gate: plugin.name.to_string(), status, removed, evidence });
        }
        Ok((text, decisions))
    }
}
