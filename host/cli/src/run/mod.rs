//! `tidewell run`: one prompt, or on a terminal a conversation.

mod conversation;
mod keyboard;
mod prompts;
mod report;
mod screen;

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::Context;
use clap::Args;
pub(crate) use conversation::Conversation;
use tidewell_core::{Approval, Policy, QueueChange, Requirements, Settings, Status, Submission};
use tidewell_runtime::config::ConfigError;
use tidewell_runtime::{Error, Host, NewSession, Scope, Snapshot};

use crate::args::Global;
use crate::terminal::note;
use crate::{Exit, Usage};

const MAX_PROMPT_BYTES: u64 = 16 << 20;

#[derive(Args)]
pub(crate) struct Arguments {
    /// What to ask. Without it, standard input; on a terminal, a conversation
    prompt: Option<String>,
    /// The agent [default: `default`, or the only one in the config]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Go on with this session
    #[arg(long, value_name = "ID", conflicts_with_all = ["agent", "continues"])]
    session: Option<String>,
    /// Go on with the agent's latest session in this directory
    #[arg(long = "continue", short = 'c')]
    continues: bool,
    /// Run this tool, or those that match this glob, without asking
    #[arg(long = "allow", value_name = "TOOL")]
    allowed_tools: Vec<String>,
    /// A file that must exist when the agent is done
    #[arg(long = "require-file", value_name = "PATH")]
    required_files: Vec<String>,
    /// A command that must pass when the agent is done
    #[arg(long = "require-command", value_name = "CMD")]
    required_command: Option<String>,
    /// Use this one of the config's models, in place of the agent's
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// The options of every command that sees a turn through.
#[derive(Args)]
pub(crate) struct Output {
    /// Print the outcome as one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn submission(&self, text: String) -> Submission {
        let approval = Policy(self.allowed_tools.iter().map(|glob| (glob.clone(), Approval::Allow)).collect());
        let unattended = !self.output.is_interactive();
        let settings = Settings { model: self.model.clone(), approval, unattended, ..Settings::default() };
        let require = Requirements { files: self.required_files.clone(), command: self.required_command.clone() };
        Submission { settings: Some(settings.into()), require: Some(require), ..Submission::text(text) }
    }
}

impl Output {
    /// Whether a person is there to ask.
    fn is_interactive(&self) -> bool {
        !self.json && io::stdin().is_terminal() && io::stdout().is_terminal()
    }
}

pub(crate) async fn run(global: Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let here = std::env::current_dir().context("the current directory cannot be used")?;
    let options = global.options(Scope::Attended)?;
    let agent = arguments.agent.clone().map_or_else(|| options.config.default_agent(), Ok);
    if agent.as_ref().is_ok_and(|agent| options.config.is_builtin_demo(agent)) {
        note("The demo agent is scripted: there is no model, and it works in a scratch directory.");
    }
    let is_conversation = arguments.prompt.is_none() && arguments.output.is_interactive();
    let prompt = match &arguments.prompt {
        None if !is_conversation => read_prompt()?,
        given => given.clone().unwrap_or_default(),
    };
    // With nothing new to say, a session that was interrupted is just finished.
    let prompt = Some(prompt).filter(|prompt| !prompt.trim().is_empty());
    if prompt.is_none() && !is_conversation && arguments.session.is_none() && !arguments.continues {
        return Err(Usage("there is no prompt. Give one as an argument, or on standard input.".into()).into());
    }

    let host = Host::open(options).await?;
    let talk = async {
        let session = find_session(&host, &arguments, agent, &here).await?;
        host.obstacle(&session).map_or(Ok(()), |why| Err(Usage(why)))?;
        let mut conversation = Conversation::join(&host, &session, &arguments.output, &global).await?;
        match prompt {
            Some(prompt) => conversation.send(arguments.submission(prompt)).await,
            None if is_conversation => conversation.converse(&arguments).await,
            None if session.held => {
                host.change_queue(&session.id, QueueChange::SetPaused(false)).await?;
                conversation.settle(None).await
            }
            None if session.status == Status::Idle
                && !session.children.iter().any(|child| child.busy)
                && !host.is_working(&session.id).await? =>
            {
                Err(Usage("there is no prompt, and nothing to finish.".into()).into())
            }
            None => conversation.settle(None).await,
        }
    };
    let result = talk.await;
    host.shut_down().await;
    result
}

fn read_prompt() -> anyhow::Result<String> {
    let mut prompt = String::new();
    let read = io::stdin().take(MAX_PROMPT_BYTES + 1).read_to_string(&mut prompt);
    match read.map_err(|error| Usage(format!("standard input cannot be read: {error}. Send UTF-8 text.")))? as u64 {
        ..=MAX_PROMPT_BYTES => Ok(prompt.trim_start_matches('\u{feff}').trim_end().replace("\r\n", "\n")),
        _ => Err(Usage("a prompt holds at most 16 MiB. Put large content in the workspace, as a file.".into()).into()),
    }
}

async fn find_session(
    host: &Host,
    arguments: &Arguments,
    agent: Result<String, ConfigError>,
    here: &Path,
) -> anyhow::Result<Snapshot> {
    if let Some(id) = &arguments.session {
        return Ok(host.session(&id.as_str().into()).await?);
    }
    if arguments.continues {
        let latest = host.latest_session(here, arguments.agent.as_deref()).await?;
        let none = || Usage(format!("there is no session to continue in {}. Leave out --continue.", here.display()));
        return Ok(latest.ok_or_else(none)?);
    }
    let agent = agent.map_err(Error::from)?;
    Ok(host.create_session(NewSession { cwd: Some(here.into()), ..NewSession::new(agent) }).await?)
}
