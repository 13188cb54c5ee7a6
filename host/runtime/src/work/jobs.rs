//! Runs a background command under its operation's lease.

use std::sync::Arc;

use tidewell_core::*;
use tokio::sync::watch;

use super::inbox::{Inbox, halted};
use crate::shared::Shared;
use crate::tools::{Invocation, Output, ToolContext};

/// Returns the command that reports its end.
pub(crate) async fn run(
    host: Arc<Shared>,
    session: &Session,
    lease: Lease,
    (call, command): (CallId, String),
    inbox: watch::Receiver<Inbox>,
) -> Command {
    let catalog = host.catalog();
    let Some(agent) = catalog.agents.get(&session.profile.agent).cloned() else { return Command::Complete(lease) };
    let context =
        ToolContext { host, catalog, agent, session: session.id.clone(), workspace: session.profile.workspace.clone() };
    let mut output = Invocation::exec(command).run(&call, context, halted(inbox)).await;
    output.note_overlap();
    let Output { status, text, effect } = output;
    Command::EndJob { lease, status, output: text, effect }
}
