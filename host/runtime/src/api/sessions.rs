//! What clients ask a host to do.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidewell_core::*;
use tidewell_store::Committed;
use utoipa::ToSchema;

use super::Snapshot;
use crate::error::Result;
use crate::host::Host;
use crate::mcp::LentServer;
use crate::node::new_session_id;
use crate::subscription::Subscription;
use crate::tools::HostTool;
use crate::{config, schema};

const MAX_TITLE_BYTES: usize = 1024;
const MAX_CLIENT_TOOLS: usize = 128;
const MAX_CLIENT_TOOLS_BYTES: usize = 256 << 10;
/// These only shape the reply. Other options can name another model, a stored conversation or a vendor's own tools, all
/// under the operator's key.
const USERS_OPTIONS: [&str; 16] = [
    "frequency_penalty",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "presence_penalty",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
    "stop_sequences",
    "temperature",
    "text",
    "thinking",
    "top_k",
    "top_p",
];

/// A session to be made.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// The agent's name.
    pub agent: String,
    /// What to call it.
    pub title: Option<String>,
    /// Tools that the client runs.
    #[serde(default)]
    pub tools: Vec<ClientTool>,
    /// The directory of the terminal or editor that makes it, which is the workspace of an agent that has none.
    /// Without it, such a session gets a directory of its own. A request cannot set it.
    #[serde(skip)]
    pub cwd: Option<PathBuf>,
}

impl NewSession {
    /// A plain session with this agent.
    pub fn new(agent: impl Into<String>) -> Self {
        Self { agent: agent.into(), title: None, tools: Vec::new(), cwd: None }
    }
}

/// A tool that a client runs. A call to it becomes an elicitation, and the answer is its result.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientTool {
    /// What the model calls it.
    pub name: String,
    /// What it does.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema for its arguments.
    pub parameters: Option<Value>,
}

/// A message that is stored.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Accepted {
    /// Its id.
    pub id: MessageId,
    /// The `seq` of its `message.accepted`.
    pub seq: u64,
    /// Whether it had been sent before.
    pub repeated: bool,
}

impl Host {
    /// Makes a session.
    pub async fn create_session(&self, NewSession { agent: name, title, tools, cwd }: NewSession) -> Result<Snapshot> {
        self.check_ready()?;
        let (node, agents) = (&self.node, &self.node.catalog().agents);
        let agent = agents.get(&name).ok_or_else(|| {
            Rejection::Invalid(format!(
                "there is no agent {name:?}. {}",
                config::nearest(&name, agents.values().filter(|it| self.may_use(it)).map(|it| it.name.as_str()))
            ))
        })?;
        self.check_agent(&name)?;
        check_title(title.as_deref())?;
        let id = new_session_id();
        let workspace = node.workspace_for(agent, &id, cwd.as_ref());
        let client_tools = client_tools(tools).map_err(Rejection::Invalid)?;
        let profile = Profile { title, client_tools, cwd, ..node.profile(&name, self.user(), workspace) };
        let session = Session::new(id, profile);
        node.store().create(session.clone()).await?;
        Ok(Snapshot::new(session))
    }

    /// Stores a message, which starts a turn, steers one or waits in the queue.
    pub async fn send(&self, session: &SessionId, submission: Submission) -> Result<Accepted> {
        Ok(self.submit(session, submission).await?.0)
    }

    /// Like [`send`](Self::send), with the events from the message's own up to the end of its turn.
    pub async fn send_and_follow(&self, session: &SessionId, submission: Submission) -> Result<Subscription> {
        let mut subscription = Subscription::open(self.clone(), session.clone());
        let (Accepted { id, seq, repeated }, last_seq) = self.submit(session, submission).await?;
        subscription.follow_message(id, seq, if repeated { last_seq } else { 0 });
        Ok(subscription)
    }

    /// The events after `after`, and then those to come.
    pub async fn subscribe(&self, session: &SessionId, after: u64) -> Result<Subscription> {
        let mut subscription = Subscription::open(self.clone(), session.clone());
        subscription.resume(after).await?;
        Ok(subscription)
    }

    /// Removes, promotes, pauses or resumes what waits in the queue.
    pub async fn change_queue(&self, session: &SessionId, change: QueueChange) -> Result<()> {
        self.commit(session, Command::Queue(change)).await?;
        Ok(())
    }

    /// Stops the session's turn, if it is `turn` or none is named, with those of its descendants, and pauses the queue.
    pub async fn cancel(&self, session: &SessionId, turn: Option<TurnId>) -> Result<()> {
        self.commit(session, Command::Cancel(turn)).await?;
        Ok(())
    }

    /// Answers an elicitation of `session` or of a descendant. Returns whether the same answer had been given before.
    pub async fn answer(&self, session: &SessionId, id: ElicitationId, answer: Answer) -> Result<bool> {
        self.check_ready()?;
        let (through, asked) = (session.clone(), id.clone());
        let read = self.read(move |store| {
            let elicitation = store.elicitation(&asked)?;
            if elicitation.session == through
                || store.session(&elicitation.session)?.profile.ancestors.contains(&through)
            {
                return Ok(elicitation);
            }
            Err(Rejection::NotFound(format!("elicitation {asked}")).into())
        });
        let elicitation = read.await?;
        let schema_fault = elicitation.ask.schema.filter(|_| answer.action == Action::Accept).and_then(|schema| {
            let fault = schema::fault(&schema, answer.content.as_ref().unwrap_or(&Value::Null))?;
            Some(format!("the content does not fit its schema: {fault}"))
        });
        Ok(self
            .commit(&elicitation.session, Command::Answer { elicitation: id, answer, by: self.user(), schema_fault })
            .await?
            .applied
            .repeated)
    }

    /// Gives a session's turns in this process the tools of these servers, in place of any that were lent before. A
    /// server can do all that the user can, so these must come from the user.
    pub async fn lend_servers(&self, session: &Snapshot, lent: Vec<LentServer>) -> Result<()> {
        let (dir, catalog) = (session.cwd.as_ref().unwrap_or(&session.workspace), self.node.catalog());
        let own = catalog.agents.get(&session.agent).into_iter().flat_map(|agent| &agent.servers);
        let servers = LentServer::resolve_all(lent, dir, &Vec::from_iter(own.map(|(server, _)| &*server.name)))?;
        let replaced = match servers.is_empty() {
            true => self.node.lent_servers.lock().remove(&session.id),
            false => self.node.lent_servers.lock().insert(session.id.clone(), servers),
        };
        if replaced.is_some() {
            self.node.servers.close(|id, _| *id == session.id).await;
        }
        Ok(())
    }

    /// Makes an operation that was put off or set aside due now.
    pub async fn retry_operation(&self, id: OperationId) -> Result<()> {
        self.check_ready()?;
        let session = id.session().ok_or_else(|| Rejection::NotFound(format!("operation {id}")))?;
        self.commit(&session, Command::Retry(id)).await?;
        Ok(())
    }

    /// Removes a session and its descendants, with the directories that the host made for them. Their turns stop, and
    /// nothing is delivered.
    pub async fn delete_session(&self, session: &SessionId) -> Result<()> {
        self.commit(session, Command::Delete).await?;
        self.dispatcher.leftovers.clear(&self.node).await;
        Ok(())
    }

    async fn submit(&self, session: &SessionId, submission: Submission) -> Result<(Accepted, u64)> {
        self.check_ready()?;
        let _place = self.node.leases.load.admit(session, self.node.catalog().limits.running_turns.get())?;
        submission.settings.iter().try_for_each(|settings| self.check_settings(settings))?;
        let committed: Arc<Committed> = self.commit(session, Command::Submit(submission)).await?;
        let Applied { message, repeated, session, .. } = &committed.applied;
        let Queued { id, seq, .. } = message.clone().expect("a submission that is applied has a message");
        Ok((Accepted { id, seq, repeated: *repeated }, session.last_seq))
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        let catalog = self.node.catalog();
        if let Some(model) = &settings.model {
            let runs_on =
                |name: &&String| catalog.agents.values().any(|it| self.may_use(it) && it.models[0].name == **name);
            let offered: Vec<_> = catalog.models.keys().filter(|name| self.is_admin() || runs_on(name)).collect();
            if !offered.contains(&model) {
                let offer = config::nearest(model, offered.into_iter().map(String::as_str));
                return Err(Rejection::Invalid(format!("there is no model {model:?}. {offer}")).into());
            }
        }
        match settings.options.keys().find(|key| !self.is_admin() && !USERS_OPTIONS.contains(&key.as_str())) {
            Some(key) => Err(Rejection::Invalid(format!(
                "only an admin can set the option {key:?}. Ask for a model that has it, or keep to these: {}.",
                USERS_OPTIONS.join(", ")
            ))
            .into()),
            None => Ok(()),
        }
    }
}

pub(crate) fn check_title(title: Option<&str>) -> Result<()> {
    match title.map_or(0, str::len) {
        ..=MAX_TITLE_BYTES => Ok(()),
        _ => Err(Rejection::Invalid(format!("a title has at most {MAX_TITLE_BYTES} bytes. Shorten it.")).into()),
    }
}

fn client_tools(declared: Vec<ClientTool>) -> std::result::Result<Vec<Tool>, String> {
    let mut tools: Vec<Tool> = Vec::new();
    let mut bytes = 0;
    for ClientTool { name, description, parameters } in declared {
        let schema = parameters.unwrap_or_else(|| serde_json::json!({ "type": "object", "properties": {} }));
        let parameters = to_json(&schema);
        bytes += description.len() + parameters.len();
        if tools.len() == MAX_CLIENT_TOOLS || bytes > MAX_CLIENT_TOOLS_BYTES {
            return Err(format!("a session takes at most {MAX_CLIENT_TOOLS} tools, of 256 KiB in all. Declare fewer."));
        }
        if !config::is_plain_name(&name, 64) {
            return Err(format!("{name:?} cannot name a tool. Use 1 to 64 letters, digits, `_` and `-`."));
        }
        if HostTool::named(&name).is_some() || tools.iter().any(|tool| tool.name == name) {
            return Err(format!("there is already a tool named {name}. Choose another name."));
        }
        schema::compile(&schema).map_err(|error| format!("the parameters of {name} are not a JSON Schema: {error}"))?;
        tools.push(Tool { name, description, parameters });
    }
    Ok(tools)
}
