//! The `tidewell` command. `docs/cli.md` describes it.

mod acp;
mod allocator;
mod answer;
mod args;
mod backup;
mod doctor;
mod init;
mod ops;
mod plugin;
mod run;
mod serve;
mod session;
mod signals;
mod terminal;
mod token;

use std::process::ExitCode;

use args::{Cli, Command, LogFormat};
use clap::{CommandFactory, Parser};
use tidewell_core::Rejection;
use tidewell_runtime::Error;
use tracing::level_filters::LevelFilter;

/// The exit statuses.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Completed = 0,
    Failed = 1,
    Usage = 2,
    Paused = 3,
    Gated = 4,
    Cancelled = 130,
}

/// An error in how the command was called.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    tidewell_runtime::run_exec_helper_if_asked();
    let Cli { global, command } = Cli::parse();
    let default_level = match command {
        Command::Serve(_) | Command::Session(session::Command::Replay { .. }) => LevelFilter::INFO,
        _ => LevelFilter::WARN,
    };
    let logs = tracing_subscriber::fmt().with_max_level(global.log.unwrap_or(default_level)).with_target(false);
    let logs = logs.with_writer(std::io::stderr).log_internal_errors(false);
    match global.log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().on_thread_park(allocator::give_back).build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(async {
            match command {
                Command::Serve(args) => serve::serve(global, args).await,
                Command::Run(args) => run::run(global, args).await,
                Command::Acp(args) => acp::acp(global, args).await,
                Command::Answer(args) => answer::answer(global, args).await,
                Command::Session(command) => session::session(global, command).await,
                Command::Plugin(command) => {
                    tokio::task::spawn_blocking(move || plugin::plugin(&global, command)).await?
                }
                Command::Ops(command) => ops::ops(global, command).await,
                Command::Token(command) => token::token(global, command).await,
                Command::Init => init::init(&global),
                Command::Doctor { offline } => doctor::doctor(global, offline).await,
                Command::Backup { file } => backup::back_up(global, &file).await,
                Command::Restore { file } => backup::restore(global, &file).await,
                Command::Completions { shell } => {
                    let mut script = Vec::new();
                    clap_complete::generate(shell, &mut Cli::command(), "tidewell", &mut script);
                    Ok(terminal::write_out(&String::from_utf8(script)?).map(|()| Exit::Completed)?)
                }
            }
        });
        // A read of standard input may still be blocked, and would hold up the exit.
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|error| {
        terminal::note(format_args!("error: {error:#}"));
        let is_users = matches!(
            error.downcast_ref(),
            Some(
                Error::Config(_)
                    | Error::Rejected(Rejection::NotFound(_) | Rejection::Invalid(_) | Rejection::Conflict(_))
            )
        );
        if is_users || error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}
