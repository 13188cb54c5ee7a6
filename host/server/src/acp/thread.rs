//! One session that an editor has open. It passes events on, puts what waits to the person, and ends each prompt once
//! nothing more will come of it.

use std::collections::{BTreeMap, HashSet};

use agent_client_protocol::v1::schema::{
    self, ContentBlock, PromptResponse, SessionInfoUpdate, SessionNotification, SessionUpdate, StopReason,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Client, Error, ErrorCode, Result};
use futures_util::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tidewell_core::{
    Answer, Elicitation, ElicitationId, ElicitationKind, Event, EventBody, Failure, FailureCode, InputContent,
    MessageId, Rejection, SessionId, Status, Submission,
};
use tidewell_runtime::{Host, Snapshot, Subscription};
use tokio::sync::mpsc;

use super::asking::{self, Asker};
use super::transcript::Transcript;
use super::{prompt, refusal};

const PAGE: usize = 1000;

pub(super) enum Order {
    Prompt(Vec<ContentBlock>, Box<Responder<PromptResponse>>),
    Cancel,
}

type Reply = (Elicitation, Result<Option<Answer>>);

pub(super) struct Thread {
    host: Host,
    session: SessionId,
    client: ConnectionTo<Client>,
    has_forms: bool,
    title: Option<String>,
    events: Subscription,
    transcript: Transcript,
    /// The editor's own messages, until their events have passed.
    sent: HashSet<MessageId>,
    prompts: Vec<Responder<PromptResponse>>,
    /// How they end, as things stand.
    ending: Result<StopReason, Failure>,
    open: BTreeMap<ElicitationId, Asked>,
    replies: FuturesUnordered<Abortable<BoxFuture<'static, Reply>>>,
}

enum Asked {
    ByRequest(AbortHandle),
    InWords(Box<Elicitation>),
    /// A stop leaves a question open, but whoever pressed it does not want to be asked again.
    Dismissed,
}

impl Thread {
    pub(super) async fn open(
        host: Host,
        session: &Snapshot,
        client: ConnectionTo<Client>,
        has_forms: bool,
    ) -> Result<Self> {
        Ok(Self {
            events: host.subscribe(&session.id, session.last_seq).await.map_err(refusal)?,
            transcript: Transcript::new(session.workspace.clone()),
            session: session.id.clone(),
            title: session.title.clone(),
            sent: HashSet::new(),
            prompts: Vec::new(),
            ending: Ok(StopReason::EndTurn),
            open: BTreeMap::new(),
            replies: FuturesUnordered::new(),
            host,
            client,
            has_forms,
        })
    }

    pub(super) fn id(&self) -> schema::SessionId {
        self.session.to_string().into()
    }

    /// Sends the conversation so far.
    pub(super) async fn replay(&mut self) -> Result<()> {
        let (mut after, end) = (0, self.events.cursor());
        while after < end {
            let page =
                self.host.events(&self.session, after, PAGE.min((end - after) as usize)).await.map_err(refusal)?;
            page.data.iter().for_each(|event| self.transcript.add(event, false));
            self.flush()?;
            after = page.next.unwrap_or(end);
        }
        Ok(())
    }

    /// Its trouble ends its own prompts, and leaves the connection and other sessions alone.
    pub(super) async fn run(mut self, orders: mpsc::Receiver<Order>) -> Result<()> {
        self.host.attend(&self.session);
        let ending = self.follow(orders).await.map(|()| PromptResponse::new(StopReason::Cancelled));
        self.prompts.into_iter().try_for_each(|prompt| prompt.respond_with_result(ending.clone()))
    }

    async fn follow(&mut self, mut orders: mpsc::Receiver<Order>) -> Result<()> {
        self.take_stock().await?;
        loop {
            let has_changed = tokio::select! {
                order = orders.recv() => match order {
                    Some(Order::Prompt(blocks, responder)) => self.prompt(blocks, *responder).await.map(|()| true)?,
                    Some(Order::Cancel) => self.cancel().await.map(|()| true)?,
                    None => return Ok(()),
                },
                events = self.events.next() => {
                    let Some(events) = events.map_err(refusal)? else { return Ok(()) };
                    events.iter().for_each(|event| self.note(event));
                    events.iter().any(|event| event.seq.is_some() || matches!(event.body, EventBody::Heartbeat { .. }))
                }
                Some(Ok(reply)) = self.replies.next() => self.hear(reply).await.map(|()| true)?,
            };
            self.flush()?;
            if has_changed {
                self.take_stock().await?;
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        let id = self.id();
        let mut updates = self.transcript.updates.drain(..);
        updates.try_for_each(|update| self.client.send_notification(SessionNotification::new(id.clone(), update)))
    }

    fn note(&mut self, event: &Event) {
        let is_own = matches!(&event.body, EventBody::MessageAccepted { message } if self.sent.remove(&message.id));
        self.transcript.add(event, is_own);
        self.ending = match &event.body {
            _ if self.ending == Ok(StopReason::Cancelled) => return,
            EventBody::TurnFailed { error, .. } if self.prompts.is_empty() => {
                return self.transcript.remark(&format!("*The turn failed: {error}*"));
            }
            EventBody::TurnFailed { error, .. } if error.code == FailureCode::StepLimit => {
                Ok(StopReason::MaxTurnRequests)
            }
            EventBody::TurnFailed { error, .. } => Err(error.clone()),
            EventBody::TurnCancelled { .. } => Ok(StopReason::Cancelled),
            EventBody::TurnCompleted { .. } => Ok(StopReason::EndTurn),
            _ => return,
        };
    }

    async fn prompt(&mut self, blocks: Vec<ContentBlock>, responder: Responder<PromptResponse>) -> Result<()> {
        let awaited =
            self.open.values().find_map(|asked| if let Asked::InWords(it) = asked { Some(*it.clone()) } else { None });
        let sent = match (prompt::content(blocks), awaited) {
            (Ok(InputContent::Text(text)), Some(awaited)) => {
                let answer = asking::from_text(&awaited.ask, &text);
                self.answer(awaited, answer).await
            }
            (Ok(content), _) => {
                let accepted = self.host.send(&self.session, Submission { content, ..Submission::text("") }).await;
                accepted.map(|accepted| _ = self.sent.insert(accepted.id)).map_err(refusal)
            }
            (Err(error), _) => Err(error),
        };
        match sent {
            Ok(()) => self.prompts.push(responder),
            Err(error) => return responder.respond_with_error(error),
        }
        self.ending = Ok(StopReason::EndTurn);
        Ok(())
    }

    async fn cancel(&mut self) -> Result<()> {
        self.host.cancel(&self.session, None).await.map_err(refusal)?;
        self.ending = Ok(StopReason::Cancelled);
        self.open.values_mut().for_each(|asked| *asked = Asked::Dismissed);
        Ok(())
    }

    /// Brings the editor's requests into line with what waits, and ends the prompts if it is time.
    async fn take_stock(&mut self) -> Result<()> {
        let (session, waiting) = self.host.outline(&self.session).await.map_err(refusal)?;
        if session.last_seq > self.events.cursor() {
            return Ok(());
        }
        if self.title != session.title {
            self.title = session.title;
            self.transcript
                .updates
                .push(SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new().title(self.title.clone())));
        }
        let still_open: HashSet<_> = waiting.iter().collect();
        self.open.retain(|id, _| still_open.contains(id));
        for id in &waiting {
            if !self.open.contains_key(id) {
                match self.host.elicitation(id).await {
                    // A sub-agent that is gone has taken its elicitations with it.
                    Err(tidewell_runtime::Error::Rejected(_)) => {}
                    read => self.ask(read.map_err(refusal)?, None).await?,
                }
            }
        }
        self.flush()?;

        let needs_words = self.open.values().any(|asked| matches!(asked, Asked::InWords(_)));
        let is_at_rest = session.status == Status::Idle && !session.children.iter().any(|child| child.busy);
        if is_at_rest || needs_words {
            let ending = std::mem::replace(&mut self.ending, Ok(StopReason::EndTurn)).map(PromptResponse::new);
            let ending =
                ending.map_err(|it| Error::new(ErrorCode::INTERNAL_ERROR, &it.message).data(serde_json::json!(it)));
            self.prompts.drain(..).try_for_each(|prompt| prompt.respond_with_result(ending.clone()))?;
        }
        Ok(())
    }

    async fn ask(&mut self, elicitation: Elicitation, fault: Option<String>) -> Result<()> {
        if !self.has_forms && elicitation.ask.kind != ElicitationKind::Approval {
            self.ask_in_words(elicitation, fault.as_deref());
            return Ok(());
        }
        let Ok((session, _)) = self.host.outline(&elicitation.session).await else { return Ok(()) };
        let (id, asker) = (elicitation.id.clone(), Asker { client: self.client.clone(), thread: self.id(), session });
        let (reply, handle) =
            abortable(asker.ask(elicitation.clone(), fault).map(|reply| (elicitation, reply)).boxed());
        self.replies.push(reply);
        self.open.insert(id, Asked::ByRequest(handle));
        Ok(())
    }

    fn ask_in_words(&mut self, elicitation: Elicitation, fault: Option<&str>) {
        self.transcript.remark(&asking::in_words(&elicitation.ask, fault));
        self.open.insert(elicitation.id.clone(), Asked::InWords(Box::new(elicitation)));
    }

    async fn hear(&mut self, (elicitation, reply): Reply) -> Result<()> {
        match reply {
            Ok(Some(answer)) => self.answer(elicitation, answer).await,
            Ok(None) => self.cancel().await,
            // An editor that cannot ask, or has gone, has not answered.
            Err(_) => {
                self.ask_in_words(elicitation, None);
                Ok(())
            }
        }
    }

    async fn answer(&mut self, elicitation: Elicitation, answer: Answer) -> Result<()> {
        match self.host.answer(&self.session, elicitation.id.clone(), answer).await {
            Err(tidewell_runtime::Error::Rejected(Rejection::Invalid(fault))) => {
                self.ask(elicitation, Some(fault)).await
            }
            Err(tidewell_runtime::Error::Rejected(why)) => {
                self.transcript.remark(&format!("*That answer came too late: {why}*"));
                Ok(())
            }
            answered => answered.map(drop).map_err(refusal),
        }
    }
}

/// One that is answered elsewhere, or expires, leaves the editor's screen.
impl Drop for Asked {
    fn drop(&mut self) {
        if let Self::ByRequest(request) = self {
            request.abort();
        }
    }
}
