use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tidewell_core::{Action, Answer, ElicitationId};
use tidewell_runtime::{Host, Scope};

use crate::args::Global;
use crate::run::{Conversation, Output};
use crate::terminal::note;
use crate::{Exit, Usage};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Its id, as `run` printed it
    elicitation: String,
    /// The answer
    action: Choice,
    /// With accept: the answer to a question
    #[arg(conflicts_with_all = ["content", "for_session"])]
    text: Option<String>,
    /// With accept: a form's values or a tool's result, as JSON
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    content: Option<Value>,
    /// With accept: allow the tool for the rest of the session
    #[arg(long, conflicts_with = "content")]
    for_session: bool,
    /// With decline: end the turn, and send this as the next message
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    #[value(aliases = ["allow", "approve", "yes"])]
    Accept,
    #[value(aliases = ["deny", "no"])]
    Decline,
    Cancel,
}

pub(crate) async fn answer(global: Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { elicitation, action, text, content, for_session, message, output } = arguments;
    let action = match action {
        Choice::Accept => Action::Accept,
        Choice::Decline => Action::Decline,
        Choice::Cancel => Action::Cancel,
    };
    let is_text = text.is_some();
    let content = text.map(|text| json!({ "answer": text })).or(content);
    let answer = Answer { action, content: for_session.then(|| json!({ "scope": "session" })).or(content), message };
    let id = ElicitationId::from(elicitation);

    let host = Host::open(global.options(Scope::Attended)?).await?;
    let finish = async {
        let asked = host.elicitation(&id).await?;
        if let Some(schema) = asked.ask.schema.filter(|_| is_text) {
            return Err(Usage(format!("this is a form. Give --content with JSON that fits {schema}")).into());
        }
        // What a child's answer leads to is the root's to tell.
        let mut session = host.session(&asked.session).await?;
        while let Some(parent) = &session.parent {
            session = host.session(parent).await?;
        }
        host.obstacle(&session).map_or(Ok(()), |why| Err(Usage(why)))?;
        let mut conversation = Conversation::join(&host, &session, &output, &global).await?;
        if host.answer(&session.id, id, answer).await? {
            note("That answer had been given already.");
        }
        conversation.settle(None).await
    };
    let result = finish.await;
    host.shut_down().await;
    result
}
