//! Runs a background command under its operation's lease.

use tidewell_core::*;
use tokio::sync::watch;

use crate::leases::{Inbox, halted};
use crate::node::Node;
use crate::tools::{Invocation, Output};

/// Returns the command that reports its end.
pub(super) async fn run(
    node: &Node,
    session: &Session,
    lease: Lease,
    (call, command): (CallId, String),
    inbox: watch::Receiver<Inbox>,
) -> Command {
    let catalog = node.catalog();
    let Some(agent) = catalog.agents.get(&session.profile.agent).cloned() else { return Command::Complete(lease) };
    let context = node.tool_context(&agent, &session.id, &session.profile.workspace);
    let mut output = Invocation::exec(command).run(&call, context, halted(inbox)).await;
    output.note_overlap();
    let Output { status, text, effect } = output;
    Command::EndJob { lease, status, output: text, effect }
}
