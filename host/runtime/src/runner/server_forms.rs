//! The questions that MCP servers ask in the middle of a call. The call is live, so the turn is not parked, and each has a
//! deadline. They are put one at a time.

use tidewell_core::*;
use tokio::sync::{mpsc, oneshot};

use super::{Runner, asking};
use crate::mcp::{Caller, Form};

const CANCELLED: Resolution = Resolution { call: None, outcome: Outcome::Cancelled, content: None };

pub(super) struct ServerForms {
    sender: mpsc::Sender<Form>,
    waiting: mpsc::Receiver<Form>,
    open: Option<(CallId, oneshot::Sender<Resolution>)>,
}

impl ServerForms {
    pub(super) fn new() -> Self {
        let (sender, waiting) = mpsc::channel(1);
        Self { sender, waiting, open: None }
    }

    pub(super) fn caller(&self, call: &ToolCall) -> Caller {
        Caller { call: call.clone(), forms: self.sender.clone() }
    }

    /// The next form, or None when the server takes back the one that is open.
    pub(super) async fn next(&mut self) -> Option<Form> {
        match &mut self.open {
            Some((_, reply)) => (reply.closed().await, None).1,
            None => self.waiting.recv().await,
        }
    }
}

impl Runner {
    pub(super) fn open_server_form(&mut self, forms: &mut ServerForms, Form { call, message, schema, reply }: Form) {
        if self.draft.call(&call.id).is_none() {
            return;
        }
        let timeout_ms = Some(self.catalog.timeouts.mcp_form.as_millis() as u64);
        let ask = self.ask_for(asking::Form { message, schema: Some(schema.to_string()), timeout_ms });
        match ask.ok().filter(|_| !self.is_unattended()) {
            Some(ask) => {
                let tool = Ask::about(&call, ask.kind, String::new()).tool;
                self.draft.records.push(Record::Ask(Box::new(Ask { tool, ..ask })));
                forms.open = Some((call.id, reply));
            }
            None => drop(reply.send(CANCELLED)),
        }
    }

    /// Passes on the open form's answer, or closes it if nobody needs one any more.
    pub(super) fn tend_server_form(&mut self, forms: &mut ServerForms) {
        let Some((call, reply)) = forms.open.take().filter(|(call, _)| self.draft.call(call).is_some()) else { return };
        let stopped = self.signals.stop().map(|_| CANCELLED);
        let resolution = self.signals.inbox().resolution(Some(&call)).cloned().or(stopped);
        if resolution.is_none() && !reply.is_closed() {
            forms.open = Some((call, reply));
            return;
        }
        self.draft.records.push(Record::Withdraw(call));
        resolution.map(|resolution| reply.send(resolution));
    }
}
