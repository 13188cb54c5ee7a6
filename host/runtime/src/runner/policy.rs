//! Decides what comes next for one tool call.

use tidewell_core::*;

use super::{Run, Runner, journal};
use crate::tools::{HostTool, Remote, Request};

pub(super) enum Next {
    Wait,
    /// It could start, but the host is shutting down.
    HoldBack,
    AskApproval(Request),
    AskClient,
    Run(Request),
    /// It is shown as started and failed, so that people see what the model tried.
    Reject(String),
    Finish(ToolResult),
}

impl Runner {
    pub(super) fn decide(&self, call: &ToolCall) -> Run<Next> {
        let (inbox, name) = (self.signals.inbox(), call.name.as_str());
        let open = self.draft.call(&call.id).ok_or_else(journal::diverged)?;
        let resolution = inbox.resolution(Some(&call.id));
        let is_approved = match (open.phase, resolution.map(|resolution| resolution.outcome)) {
            _ if inbox.stop.is_some() => return Ok(Next::Finish(open.result(resolution))),
            (Phase::Requested, _) => false,
            (Phase::Asked, Some(Outcome::Accepted)) => true,
            (Phase::Asked | Phase::Questioned | Phase::WithClient, None) => return Ok(Next::Wait),
            // One that is found running was started by an earlier run, and is never started again.
            (Phase::Running, _) | (_, Some(_)) => return Ok(Next::Finish(open.result(resolution))),
        };

        // Policy is never pinned: a rule that was added while the turn was parked holds, even after an approval.
        let tool = HostTool::named(name).filter(|tool| self.agent.tools.contains(tool));
        let was_offered = self.setup.tools.iter().any(|tool| tool.name == name);
        let server = self.agent.server_of(name).filter(|_| was_offered);
        let was_withdrawn = was_offered && tool.is_none() && server.is_none();
        let rule = self.agent.policy.rule_with(self.settings.as_ref().map(|settings| &settings.approval), name);
        if was_withdrawn || rule == Some(Approval::Deny) {
            let output = format!("Policy does not allow {name}. It did not run.");
            return Ok(Next::Finish(ToolResult { call: call.id.clone(), status: ToolStatus::Denied, output }));
        }
        let client_tools = &self.session.profile.client_tools;
        if tool.is_none() && server.is_none() && !client_tools.iter().any(|tool| tool.name == name) {
            let known: Vec<_> = self.setup.tools.iter().chain(client_tools).map(|tool| tool.name.as_str()).collect();
            return Ok(Next::Reject(format!("There is no tool {name:?}. The tools are: {}.", known.join(", "))));
        }
        let parsed = call.parse_arguments().and_then(|arguments| match server.cloned() {
            Some(server) => Ok(Some(Request::Remote(Remote { server, arguments: serde_json::from_value(arguments)? }))),
            None => tool.map(|tool| tool.parse(arguments)).transpose(),
        });
        let must_ask = rule.or(tool.map(HostTool::default_rule)).unwrap_or(Approval::Ask) == Approval::Ask
            && !is_approved
            && !inbox.allowed_tools.contains(name);
        Ok(match parsed {
            Err(error) => Next::Reject(format!("The arguments cannot be used, so {name} did not run: {error}")),
            Ok(None) => Next::AskClient,
            Ok(Some(request)) if must_ask => Next::AskApproval(request),
            Ok(Some(_)) if inbox.shutdown.is_some() => Next::HoldBack,
            Ok(Some(request)) => Next::Run(request),
        })
    }
}
