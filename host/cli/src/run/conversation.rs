//! Follows a session until it is idle or needs a person.

use std::io::{self, IsTerminal};

use tidewell_core::*;
use tidewell_runtime::{Error, Host, Snapshot, Subscription};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Output;
use super::prompts::Keyboard;
use super::report::{Ending, Report};
use super::screen::Screen;
use crate::Exit;
use crate::args::Global;
use crate::terminal::{note, print, print_json};

pub(crate) struct Conversation<'a> {
    host: &'a Host,
    output: &'a Output,
    global: &'a Global,
    session: SessionId,
    events: Subscription,
    screen: Screen,
    keyboard: Keyboard,
    interrupt: Signal,
}

impl<'a> Conversation<'a> {
    pub(crate) async fn join(
        host: &'a Host,
        session: &Snapshot,
        output: &'a Output,
        global: &'a Global,
    ) -> anyhow::Result<Self> {
        let events = host.subscribe(&session.id, session.last_seq).await?;
        host.attend(&session.id);
        Ok(Self {
            host,
            output,
            global,
            session: session.id.clone(),
            events,
            screen: Screen::new(!output.json && io::stdout().is_terminal()),
            keyboard: Keyboard::new(),
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(super) async fn converse(&mut self) -> anyhow::Result<Exit> {
        note("Ctrl-C stops a turn, and Ctrl-D leaves.");
        self.follow(None).await?;
        loop {
            let line = tokio::select! { line = self.keyboard.line("> ") => line, _ = self.interrupt.recv() => None };
            let Some(line) = line else { break };
            if !line.trim().is_empty() {
                self.send(Submission::text(line)).await?;
            }
        }
        note(format_args!("\nTo go on later: tidewell run --session {}{}", self.session, self.global.flags()));
        Ok(Exit::Completed)
    }

    pub(super) async fn send(&mut self, message: Submission) -> anyhow::Result<Exit> {
        let sent = self.host.send(&self.session, message).await?;
        self.settle(Some(sent.id)).await
    }

    /// Follows the session until nothing more happens by itself, and prints the outcome.
    pub(crate) async fn settle(&mut self, sent: Option<MessageId>) -> anyhow::Result<Exit> {
        let report = self.follow(sent).await?;
        if report.status == Ending::Paused {
            self.explain_pause(&report.elicitations);
        }
        if self.output.json {
            print_json(&report)?;
        } else if let Some(answer) = report.answer.as_ref().filter(|_| !io::stdout().is_terminal()) {
            print(answer)?;
        }
        Ok(report.exit())
    }

    async fn follow(&mut self, sent: Option<MessageId>) -> anyhow::Result<Report> {
        let mut report = Report::new(self.session.clone(), sent);
        loop {
            let session = self.host.session(&self.session).await?;
            if session.last_seq > self.events.cursor() || session.status == Status::Running {
                self.show_events(&mut report).await?;
                continue;
            }
            let waiting = session.elicitations.unwrap_or_default();
            match waiting.first() {
                None => return Ok(report),
                Some(elicitation) if self.output.is_interactive() && self.ask(elicitation).await? => {}
                Some(_) => {
                    (report.status, report.answer, report.elicitations) = (Ending::Paused, None, waiting);
                    return Ok(report);
                }
            }
        }
    }

    /// Returns once the session's status may have changed.
    async fn show_events(&mut self, report: &mut Report) -> anyhow::Result<()> {
        loop {
            let events = tokio::select! {
                events = self.events.next() => events?.ok_or_else(|| anyhow::anyhow!("the session was deleted"))?,
                _ = self.interrupt.recv() => return Ok(self.host.cancel(&self.session, None).await?),
            };
            for event in &events {
                self.screen.show(&event.body);
                report.note(&event.body);
            }
            if events
                .iter()
                .any(|event| !matches!(event.body, EventBody::TextDelta { .. } | EventBody::ReasoningDelta { .. }))
            {
                return Ok(());
            }
        }
    }

    /// Returns false if the person leaves it open.
    async fn ask(&mut self, elicitation: &Elicitation) -> anyhow::Result<bool> {
        let answer = tokio::select! {
            answer = self.keyboard.answer(elicitation) => answer,
            _ = self.interrupt.recv() => return Ok(self.host.cancel(&self.session, None).await.map(|()| true)?),
        };
        let Some(answer) = answer else { return Ok(false) };
        match self.host.answer(&self.session, elicitation.id.clone(), answer).await {
            Err(Error::Rejected(why)) => note(why),
            answered => drop(answered?),
        }
        Ok(true)
    }

    fn explain_pause(&self, waiting: &[Elicitation]) {
        note("The run is paused safely, and nothing more runs until someone answers:");
        for Elicitation { id, ask, .. } in waiting {
            let content = if ask.kind == ElicitationKind::Approval { "" } else { " --content JSON" };
            note(format_args!(
                "  {}\n    tidewell answer {id} accept{content}{}    (or decline)",
                ask.message,
                self.global.flags()
            ));
        }
    }
}
