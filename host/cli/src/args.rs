use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tidewell_runtime::config::{self, Config};
use tidewell_runtime::{Error, Options, Scope};
use tracing::level_filters::LevelFilter;

use crate::{Usage, acp, answer, ops, plugin, run, serve, session};

/// A host for AI agents, with durable turns and sandboxed plugins.
#[derive(Parser)]
#[command(version, after_help = "Try it without a key:  tidewell run --agent demo \"Write up the tides\"")]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) global: Global,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve the web console and the HTTP API
    Serve(serve::Arguments),
    /// Send a prompt to an agent, or talk to one
    Run(run::Arguments),
    /// Be an editor's agent, over the Agent Client Protocol on standard input and output
    Acp(acp::Arguments),
    /// Answer something that a turn waits for, and finish the turn
    Answer(answer::Arguments),
    /// Look at stored sessions, and export, fork or replay them
    #[command(subcommand)]
    Session(session::Command),
    /// Write, test and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Look at the operation store
    #[command(subcommand)]
    Ops(ops::Command),
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The config file [default: ~/.config/tidewell/config.toml]
    #[arg(long, global = true, env = "TIDEWELL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where sessions are kept [default: ~/.local/share/tidewell]
    #[arg(long, global = true, env = "TIDEWELL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// off, error, warn, info (which shows what plugins print) or debug [default: info for serve and replay, else warn]
    #[arg(long, global = true, env = "TIDEWELL_LOG", value_name = "LEVEL")]
    pub(crate) log: Option<LevelFilter>,
}

impl Global {
    pub(crate) fn options(&self, scope: Scope) -> anyhow::Result<Options> {
        let config = Config::load(self.config.as_deref()).map_err(Error::from)?;
        Ok(Options { scope, ..Options::new(config, self.data_dir()?) })
    }

    pub(crate) fn data_dir(&self) -> Result<PathBuf, Usage> {
        let no_home = || Usage("there is no home directory to keep data in. Name a directory with --data.".into());
        self.data.clone().or_else(config::default_data_dir).ok_or_else(no_home)
    }

    /// The options that another command needs to find the same sessions, ready to paste into a shell.
    pub(crate) fn flags(&self) -> String {
        let flag = |(name, path): (&str, &Option<PathBuf>)| {
            let path = std::path::absolute(path.as_ref()?).ok()?;
            Some(format!(" {name} {}", shlex::try_quote(path.to_str()?).ok()?))
        };
        [("--config", &self.config), ("--data", &self.data)].into_iter().filter_map(flag).collect()
    }
}
