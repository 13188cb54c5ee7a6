//! One visible message on its way through an agent's gates.

use std::sync::Arc;

use tidewell_core::*;
use tidewell_sandbox::{Capability, GateDraft, GateInstance, Sandbox};

use super::{Run, Runner};
use crate::catalog::ConfiguredPlugin;

/// How much of a verdict's lists goes into its event.
const MAX_LISTED: usize = 100;
const MAX_LISTED_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct Passage {
    /// The message as it was written.
    text: String,
    released: usize,
    stages: Vec<Stage>,
    model_calls: u32,
}

/// What the gates made of a message.
#[derive(Default)]
pub(super) struct Judged {
    /// What goes out, unless the objection is upheld.
    pub(super) text: String,
    pub(super) decisions: Vec<GateDecision>,
    pub(super) objection: Option<Objection>,
    /// A gate that objected and offered no text in its place.
    refused_by: Option<Arc<str>>,
}

impl Judged {
    /// An earlier gate's reason may quote what this one takes out, so it stands only if the new text has it too.
    fn replace(&mut self, text: String) {
        let earlier = self.decisions.iter_mut().flat_map(|decision| &mut decision.removed);
        for removal in earlier.filter(|removal| !text.contains(&removal.reason)) {
            removal.reason = "the reason is withheld, as a later gate changed the message too".into();
        }
        self.text = text;
    }

    /// Fails if there is nothing to release.
    pub(super) fn check_refusal(&self) -> Result<(), Failure> {
        let Some(gate) = &self.refused_by else { return Ok(()) };
        let message = format!(
            "plugin `{gate}` refused the message and offered nothing in its place. Have it give a replacement. For a final message, more gate_repairs may help."
        );
        Err(Failure::new(FailureCode::GateFailed, message))
    }

    /// Feedback adds up, and a call for escalation outranks it.
    pub(super) fn object(&mut self, objection: Objection) {
        self.objection = Some(match (self.objection.take(), objection) {
            (Some(Objection::Repair(first)), Objection::Repair(second)) => {
                Objection::Repair(format!("{first}\n{second}"))
            }
            (Some(Objection::Escalate), _) => Objection::Escalate,
            (_, objection) => objection,
        });
    }
}

/// What a gate clears stays as it is, so every stage's offsets are into the same text.
struct Stage {
    plugin: Arc<ConfiguredPlugin>,
    instance: GateInstance,
    shown: usize,
    cleared: usize,
    holds: bool,
}

impl Passage {
    pub(super) async fn open(sandbox: &Sandbox, gates: &[Arc<ConfiguredPlugin>]) -> Result<Self, Failure> {
        let mut plugins = Vec::new();
        for gate in gates {
            plugins.push((gate.get(sandbox).await?, &*gate.settings));
        }
        let stages = gates.iter().zip(sandbox.open_gates(&plugins).await?).map(|(gate, instance)| {
            let holds = !gate.asks_for(|wanted| *wanted == Capability::Screening);
            Stage { plugin: gate.clone(), instance, shown: 0, cleared: 0, holds }
        });
        Ok(Self { stages: stages.collect(), ..Self::default() })
    }

    /// For a text that is whole, and does not stream.
    pub(super) fn holding(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn released(&self) -> &str {
        &self.text[..self.released]
    }

    /// Takes more of the message, and returns what can now go out.
    pub(super) async fn push(&mut self, more: &str, runner: &mut Runner) -> Run<&str> {
        if self.text.len() + more.len() > MAX_MESSAGE_BYTES {
            return Err(too_long().into());
        }
        self.text.push_str(more);
        let mut passed = self.text.len();
        for stage in &mut self.stages {
            if !stage.holds && passed > stage.shown {
                let run = stage.instance.screen(&self.text[stage.shown..passed]);
                let screening = runner.serve_gate(&stage.plugin, run, &mut self.model_calls).await?;
                stage.cleared = self.text.floor_char_boundary(screening.cleared.clamp(stage.cleared, passed));
                (stage.shown, stage.holds) = (passed, screening.hold);
            }
            passed = stage.cleared;
        }
        Ok(&self.text[std::mem::replace(&mut self.released, passed)..passed])
    }

    pub(super) async fn judge(&mut self, interim: bool, runner: &mut Runner) -> Run<Judged> {
        let mut judged = Judged { text: self.text.clone(), ..Judged::default() };
        for Stage { plugin, instance, .. } in &mut self.stages {
            let (request, requirements) = (&runner.request, &runner.standing.each);
            let run = instance.judge(GateDraft { request, text: &judged.text, interim, requirements });
            let verdict = runner.serve_gate(plugin, run, &mut self.model_calls).await?;
            let mut replacement = verdict.replacement;
            if let Some(objection) = verdict.objection {
                judged.object(objection);
                if replacement.is_none() {
                    (judged.refused_by, replacement) = (Some(plugin.name.clone()), Some(String::new()));
                }
            }
            let replacement = replacement.filter(|replacement| *replacement != judged.text);
            let status = if replacement.is_some() { GateStatus::Replaced } else { GateStatus::Released };
            replacement.into_iter().for_each(|text| judged.replace(text));
            if judged.text.len() > MAX_MESSAGE_BYTES {
                return Err(too_long().into());
            }
            let brief = |text: String| text[..text.floor_char_boundary(MAX_LISTED_BYTES)].to_owned();
            let removed =
                verdict.removed.into_iter().map(|it| Removal { kind: brief(it.kind), reason: brief(it.reason) });
            let evidence = verdict.evidence.into_iter().filter(|call| call.as_str().len() <= MAX_LISTED_BYTES);
            let (removed, evidence) = (removed.take(MAX_LISTED).collect(), evidence.take(MAX_LISTED).collect());
            judged.decisions.push(GateDecision { gate: plugin.name.to_string(), status, removed, evidence });
        }
        Ok(judged)
    }
}
