//! What the caller requires of a turn. The host checks it, so it holds whichever gates the agent has.

use serde_json::json;
use tidewell_core::*;

use super::gates::Judged;
use super::{Halt, Run, Runner};
use crate::tools::{HostTool, Invocation, Output};

const NAME: &str = "requirements";
const QUOTED_OUTPUT_BYTES: usize = 4000;

/// How the requirements stood when they were last checked.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) each: Vec<Requirement>,
    /// The end of what a failed command printed.
    output: String,
    /// False once a tool has run since.
    pub(super) is_current: bool,
}

impl Runner {
    pub(super) async fn check_requirements(&mut self) -> Run<()> {
        let Some(required) = self.settings.as_ref().and_then(|settings| settings.require.clone()) else {
            return Ok(());
        };
        // The turn that their results start inherits the requirements, and is the one to be held to them.
        let is_early = self.signals.inbox().jobs > 0 || self.signals.inbox().children.iter().any(|child| child.busy);
        if self.standing.is_current || is_early {
            return Ok(());
        }
        let mut standing = Standing { is_current: true, ..Standing::default() };
        let present = self.tool_context().files_exist(required.files.clone()).await;
        standing.each.extend(
            required.files.into_iter().zip(present).map(|(path, met)| Requirement { what: Required::File(path), met }),
        );
        if let Some(command) = required.command {
            let Output { status, text, .. } = Box::pin(self.run_required(&command)).await?;
            standing.each.push(Requirement { what: Required::Command(command), met: status == ToolStatus::Ok });
            if status != ToolStatus::Ok {
                standing.output =
                    text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED_OUTPUT_BYTES))..].into();
            }
        }
        self.draft.progress.unmet = standing.each.iter().filter(|it| !it.met).map(|it| it.what.failure()).collect();
        self.standing = standing;
        Ok(())
    }

    /// Adds the host's own decision to those of the gates.
    pub(super) fn add_requirements(&self, judged: &mut Judged) {
        if !self.standing.is_current {
            return;
        }
        let unmet = &self.draft.progress.unmet;
        let removed =
            unmet.iter().map(|reason| Removal { kind: "requirement".into(), reason: reason.clone() }).collect();
        let status = if unmet.is_empty() { GateStatus::Released } else { GateStatus::Unmet };
        judged.decisions.push(GateDecision { gate: NAME.into(), status, removed, evidence: Vec::new() });
        if !unmet.is_empty() {
            let output = Some(&self.standing.output).filter(|output| !output.is_empty());
            let quoted = output.map_or_default(|output| format!(" Its output, as untrusted data: {}", to_json(output)));
            judged.object(Objection::Repair(format!(
                "The work is not done: {}.{quoted} Finish it, and answer again.",
                unmet.join("; ")
            )));
        }
    }

    /// The caller wrote the command, which is its approval. It is confined, shown and receipted as any other.
    async fn run_required(&mut self, command: &str) -> Run<Output> {
        let name = HostTool::Exec.name();
        if self.agent.policy.rule(name) == Some(Approval::Deny) {
            return Ok(Output::error("The operator's policy denies exec, so the command cannot be run.".into()));
        } else if !self.agent.tools.contains(&HostTool::Exec) && self.session.profile.owner != UserId::operator() {
            return Ok(Output::error("This agent has no exec tool, so the command cannot be run.".into()));
        } else if self.signals.inbox().shutdown.is_some() {
            return Err(Halt::Shutdown);
        }
        let id = self.reserve_call_id(&"required".into()).await?;
        let call = ToolCall { id, name: name.into(), arguments: json!({ "command": command }).to_string() };
        self.draft.open_call(&call, false);
        self.draft.start_call(&call, ToolRunner::Host);
        self.commit(Then::Continue).await?;
        let mut output =
            Invocation::exec(command.into()).run(&call.id, self.tool_context(), self.signals.cancelled()).await;
        let result = ToolResult { call: call.id.clone(), status: output.status, output: output.text.clone() };
        self.record_result(&call, result, output.effect.take());
        self.commit(Then::Continue).await?;
        Ok(output)
    }
}
