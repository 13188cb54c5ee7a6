//! `tidewell session`: looks at what is stored. Nothing here runs a turn.

use std::path::PathBuf;
use std::pin::pin;

use clap::Subcommand;
use futures_util::TryStreamExt;
use tidewell_core::{EventBody, SessionId, TurnId};
use tidewell_runtime::{Divergence, ExportFormat, Host, NewFork, Scope, SessionFilter, Snapshot, TurnReplay};

use crate::args::Global;
use crate::terminal::{glimpse, inert, inert_json, note, print, print_json, write_out};
use crate::{Exit, plugin};

const PAGE: usize = 500;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List sessions, newest first
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print a session's conversation
    Show {
        session: String,
        /// Its stored events, one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print a session's whole log as a document
    Export {
        session: String,
        #[arg(long, default_value = "markdown", value_parser = ["markdown", "md", "json"])]
        format: String,
        /// The same as --format json
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
    /// Make a session that goes on from where a turn ended, and print its id
    Fork {
        session: String,
        /// The last turn to keep [default: the latest that has ended]
        #[arg(long, value_name = "ID")]
        turn: Option<String>,
        /// What to call it
        #[arg(long)]
        title: Option<String>,
    },
    /// Run a build of a harness against a session's stored turns, offline, and show where it first diverges
    Replay {
        session: String,
        /// Only this turn
        #[arg(long, value_name = "ID")]
        turn: Option<String>,
        /// A .wasm, or a plugin's directory [default: the harness that the session's agent has now]
        #[arg(long, value_name = "PLUGIN")]
        harness: Option<PathBuf>,
    },
    /// Delete a session, with its descendants
    Delete { session: String },
}

pub(crate) async fn session(global: Global, command: Command) -> anyhow::Result<Exit> {
    let options = match command {
        Command::Replay { .. } => global.options(Scope::Nothing)?,
        _ => global.options_without_config()?,
    };
    let host = Host::open(options).await?;
    let run = async {
        match command {
            Command::List { json } => list(&host, json).await?,
            Command::Show { session, json } => show(&host, &session.into(), json).await?,
            Command::Export { session, format, json } => {
                export(&host, &session.into(), json || format == "json").await?
            }
            Command::Fork { session, turn, title } => {
                print(host.fork(&session.into(), NewFork { turn: turn.map(TurnId::from), title }).await?.id)?
            }
            Command::Delete { session } => host.delete_session(&session.into()).await?,
            Command::Replay { session, turn, harness } => {
                let build = harness.map(|target| plugin::component(&global, &target)).transpose()?;
                return report(&host.replay(&session.into(), turn.map(TurnId::from), build).await?);
            }
        }
        Ok(Exit::Completed)
    };
    let result = run.await;
    host.shut_down().await;
    result
}

async fn list(host: &Host, json: bool) -> anyhow::Result<()> {
    let mut after = None;
    loop {
        let page = host.sessions(SessionFilter { after, ..SessionFilter::default() }, PAGE).await?;
        for session @ Snapshot { id, created, agent, status, title, tree_usage, .. } in &page.data {
            let (status, title) = (status.to_string(), glimpse(title.as_deref().unwrap_or_default(), 60));
            let cost = tree_usage.cost_usd.map_or_default(|usd| format!("${usd:.2}"));
            let row = format!("{id}  {created:.0}  {status:<7}  {cost:>7}  {agent}  {title}");
            if json { print_json(session) } else { print(row.trim_end()) }?;
        }
        let Some(next) = page.next else { return Ok(()) };
        after = Some(next);
    }
}

async fn show(host: &Host, session: &SessionId, json: bool) -> anyhow::Result<()> {
    let mut after = Some(0);
    while let Some(cursor) = after {
        let page = host.events(session, cursor, PAGE).await?;
        for event in &page.data {
            match &event.body {
                _ if json => print_json(event)?,
                EventBody::MessageAccepted { message } => {
                    print(format_args!("\n> {}", tidewell_core::Message::from(message.content.clone()).text()))?
                }
                EventBody::TurnStarted { .. } => {
                    event.turn.iter().try_for_each(|turn| print(format_args!("[{turn}]")))?
                }
                EventBody::TextCompleted { text } => print(text)?,
                EventBody::ToolStarted { name, arguments, .. } => {
                    print(format_args!("  {name} {}", glimpse(&arguments.to_string(), 100)))?
                }
                EventBody::ElicitationRequested { elicitation } => {
                    print(format_args!("  [{}] {}", elicitation.id, glimpse(&elicitation.ask.message, 200)))?
                }
                EventBody::ElicitationResolved { elicitation, outcome, by } => {
                    let by = by.as_ref().map_or_default(|user| format!(" by {user}"));
                    print(format_args!("  [{elicitation}] {outcome}{by}"))?
                }
                EventBody::TurnFailed { error, .. } => print(format_args!("[failed] {error}"))?,
                EventBody::TurnCancelled { .. } => print("[cancelled]")?,
                _ => {}
            }
        }
        after = page.next;
    }
    Ok(())
}

async fn export(host: &Host, session: &SessionId, json: bool) -> anyhow::Result<()> {
    let mut pieces = pin!(host.export(session, if json { ExportFormat::Json } else { ExportFormat::Markdown }).await?);
    while let Some(piece) = pieces.try_next().await? {
        write_out(&if json { inert_json(&piece) } else { inert(&piece).into() })?;
    }
    Ok(())
}

fn report(replays: &[TurnReplay]) -> anyhow::Result<Exit> {
    if replays.is_empty() {
        note(
            "Nothing was replayed: the session has run no turn of its own. For a fork's earlier turns, replay its source.",
        );
    }
    for TurnReplay { turn, steps, is_whole, divergence } in replays {
        let Some(Divergence { stored, now }) = divergence else {
            let extent = if *is_whole { "" } else { ", which is as far as the turn got" };
            print(format_args!("{turn}: the same for all {steps} steps{extent}"))?;
            continue;
        };
        print(format_args!("{turn}: diverges at step {}\n  stored:      {stored}\n  this build:  {now}", steps + 1))?;
        if stored == now {
            print("  They differ in a part that is not shown: a schema, a timeout, or the rest of a long text.")?;
        }
    }
    Ok(if replays.iter().any(|replay| replay.divergence.is_some()) { Exit::Failed } else { Exit::Completed })
}
