//! Follows a session until it and its descendants are idle or need a person.

use std::io::{self, IsTerminal};
use std::time::Duration;

use tidewell_core::*;
use tidewell_runtime::{Error, Host, Snapshot, Subscription};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::keyboard::{self, Editor};
use super::report::{Ending, Report};
use super::screen::{Screen, Style};
use super::{Arguments, Output, prompts};
use crate::Exit;
use crate::args::Global;
use crate::terminal::{print, print_json};

/// The spinner's pace. A descendant can also come to rest with no event here to say so.
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Conversation<'a> {
    host: &'a Host,
    output: &'a Output,
    global: &'a Global,
    session: SessionId,
    events: Subscription,
    screen: Screen,
    interrupt: Signal,
    /// What the prompt on the screen is for.
    asking: Option<Elicitation>,
    dismissed: Vec<ElicitationId>,
    /// False once there is nobody to ask.
    can_ask: bool,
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
            interrupt: signal(SignalKind::interrupt())?,
            asking: None,
            dismissed: Vec::new(),
            can_ask: output.is_interactive(),
        })
    }

    pub(super) async fn converse(&mut self, arguments: &Arguments) -> anyhow::Result<Exit> {
        self.recall().await?;
        self.screen.line(Style::Quiet, "Ctrl-C stops a turn, and Ctrl-D leaves.");
        let (mut editor, mut exit) = (Editor::new()?, self.settle(None).await?);
        while exit != Exit::Paused
            && let Some(text) = editor.message()?
        {
            exit = self.send(arguments.submission(text)).await?;
        }
        let again = format!("To go on later: tidewell run --session {}{}", self.session, self.global.flags());
        self.screen.line(Style::Quiet, &again);
        Ok(if exit == Exit::Paused { exit } else { Exit::Completed })
    }

    pub(super) async fn send(&mut self, message: Submission) -> anyhow::Result<Exit> {
        let sent = self.host.send(&self.session, message).await?;
        self.settle(Some(sent.id)).await
    }

    /// Follows the session until nothing more happens by itself, and prints the outcome.
    pub(crate) async fn settle(&mut self, sent: Option<MessageId>) -> anyhow::Result<Exit> {
        let mut report = Report::new(self.session.clone(), sent);
        let waiting = self.follow(&mut report).await;
        self.screen.clear();
        report.elicitations = waiting?;
        if !report.elicitations.is_empty() {
            (report.status, report.answer) = (Ending::Paused, None);
            self.explain_pause(&report.elicitations);
        }
        if self.output.json {
            print_json(&report)?;
        } else if let Some(answer) = report.answer.as_ref().filter(|_| !io::stdout().is_terminal()) {
            print(answer)?;
        }
        Ok(report.exit())
    }

    /// Shows where an earlier conversation left off.
    async fn recall(&mut self) -> anyhow::Result<()> {
        let latest = self.host.events(&self.session, self.events.cursor().saturating_sub(20), 20).await?.data;
        if let Some(EventBody::TextCompleted { text }) =
            latest.iter().map(|event| &event.body).rfind(|body| matches!(body, EventBody::TextCompleted { .. }))
        {
            self.screen.line(Style::Quiet, text);
        }
        Ok(())
    }

    /// Returns what is left waiting for a person.
    async fn follow(&mut self, report: &mut Report) -> anyhow::Result<Vec<Elicitation>> {
        let mut is_quiet = false;
        loop {
            // In this order: whatever a descendant's last commit led to is then in the snapshot.
            let is_working = self.host.is_working(&self.session).await?;
            let session = self.host.session(&self.session).await?;
            let mut waiting = session.elicitations.unwrap_or_default();
            waiting.retain(|open| !self.dismissed.contains(&open.id));
            if session.last_seq <= self.events.cursor() {
                // A stop leaves questions open, but whoever pressed Ctrl-C does not want to be asked them again.
                if report.status == Ending::Cancelled && !is_working {
                    self.dismissed.extend(waiting.into_iter().map(|open| open.id));
                    self.asking = None;
                    return Ok(Vec::new());
                }
                // While events are still coming, a prompt would only be pushed aside.
                if !is_working || is_quiet || waiting.is_empty() {
                    self.ask(waiting.first().filter(|_| self.can_ask && report.status != Ending::Cancelled)).await?;
                }
                if !is_working && session.status != Status::Running && self.asking.is_none() {
                    return Ok(waiting);
                }
            }
            let seen = (self.events.cursor(), self.asking.is_some());
            self.attend(report).await?;
            is_quiet = seen == (self.events.cursor(), self.asking.is_some());
        }
    }

    /// Shows what happens, until the session's state may have changed.
    async fn attend(&mut self, report: &mut Report) -> anyhow::Result<()> {
        loop {
            let events = tokio::select! {
                events = self.events.next() => events?.ok_or_else(|| anyhow::anyhow!("the session was deleted"))?,
                line = keyboard::reply(), if self.asking.is_some() => return self.hear(line).await,
                _ = self.interrupt.recv() => return self.stop(report).await,
                () = tokio::time::sleep(TICK) => {
                    self.screen.spin();
                    return Ok(());
                }
            };
            for event in &events {
                self.screen.show(&event.body);
                report.note(&event.body);
            }
            if events.iter().any(|event| event.seq.is_some()) {
                return Ok(());
            }
        }
    }

    /// Puts an elicitation on the screen, or puts it there again if other text has come since.
    async fn ask(&mut self, next: Option<&Elicitation>) -> anyhow::Result<()> {
        let is_new = self.asking.as_ref().map(|open| &open.id) != next.map(|open| &open.id);
        self.asking = next.cloned();
        let Some(Elicitation { session, ask, .. }) = next else {
            if self.screen.is_at_prompt() {
                self.screen.clear();
            }
            return Ok(());
        };
        if is_new {
            keyboard::discard_typing();
        }
        if is_new || !(self.screen.is_at_prompt() || self.screen.is_in_message()) {
            let asker = self.host.session(session).await?;
            let label = asker
                .parent
                .and(asker.title)
                .filter(|_| *session != self.session)
                .map(|title| format!("{}/{title}", asker.agent));
            prompts::present(ask, label.as_deref(), &mut self.screen);
        }
        Ok(())
    }

    async fn hear(&mut self, line: Option<String>) -> anyhow::Result<()> {
        let (Some(elicitation), Some(line)) = (self.asking.take(), line) else {
            self.can_ask = false;
            return Ok(());
        };
        self.screen.leave_prompt();
        match elicitation.ask.understand(&line) {
            Some(answer) => self.answer(&elicitation, answer).await,
            None => Ok(()),
        }
    }

    async fn answer(&mut self, elicitation: &Elicitation, answer: Answer) -> anyhow::Result<()> {
        match self.host.answer(&self.session, elicitation.id.clone(), answer).await {
            Err(Error::Rejected(why)) => self.screen.line(Style::Trouble, &why.to_string()),
            answered => answered.map(drop)?,
        }
        Ok(())
    }

    async fn stop(&mut self, report: &mut Report) -> anyhow::Result<()> {
        self.host.cancel(&self.session, None).await?;
        // It may have been only descendants that were at work, and their turns end in their own logs.
        report.status = Ending::Cancelled;
        Ok(())
    }

    fn explain_pause(&mut self, waiting: &[Elicitation]) {
        self.screen.line(Style::Warning, "The run is paused safely, and nothing more runs until someone answers:");
        for Elicitation { id, ask, .. } in waiting {
            let content = match ask.kind {
                ElicitationKind::Approval => "",
                ElicitationKind::Question => " TEXT",
                ElicitationKind::Form | ElicitationKind::Tool => " --content JSON",
            };
            let how = format!(
                "  {}\n    tidewell answer {id} accept{content}{}    (or decline)",
                ask.message,
                self.global.flags()
            );
            self.screen.line(Style::Plain, &how);
            if let Some(schema) = &ask.schema {
                self.screen.line(Style::Quiet, &format!("    The JSON must fit {schema}"));
            }
        }
    }
}
