use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tidewell_runtime::config::{self, Config};
use tidewell_runtime::{Error, Location, Options, Scope, Storage};
use tracing::level_filters::LevelFilter;

use crate::{Usage, acp, answer, ops, plugin, run, serve, session, token};

/// A host for AI agents, with durable turns and sandboxed plugins.
#[derive(Parser)]
#[command(
    name = "tidewell",
    version,
    after_help = "Try it without a key:  tidewell run --agent demo \"Write up the tides\""
)]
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
    /// Give users tokens, and take them away
    #[command(subcommand)]
    Token(token::Command),
    /// Write a first config
    Init,
    /// Check the config, plugins, store, confinement and models, and say how to mend what is wrong
    Doctor {
        /// Call no model, and start no MCP server
        #[arg(long)]
        offline: bool,
    },
    /// Write everything that is stored to a new file, while servers go on
    Backup { file: PathBuf },
    /// Fill an empty store from a backup, with its unfinished sessions paused
    Restore { file: PathBuf },
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The config file [default: ~/.config/tidewell/config.toml]
    #[arg(long, global = true, env = "TIDEWELL_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Where sessions are kept [default: ~/.local/share/tidewell]
    #[arg(long, global = true, env = "TIDEWELL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep sessions in this PostgreSQL database, and not in the data directory
    #[arg(long, global = true, env = "TIDEWELL_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// off, error, warn, info (which shows what plugins print) or debug [default: info for serve and replay, else warn]
    #[arg(long, global = true, env = "TIDEWELL_LOG", value_name = "LEVEL")]
    pub(crate) log: Option<LevelFilter>,
    /// With json, each line of the log is an object
    #[arg(long, global = true, env = "TIDEWELL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,
}

impl Global {
    pub(crate) fn options(&self, scope: Scope) -> anyhow::Result<Options> {
        Ok(Options { scope, ..Options::new(self.load_config()?, self.location()?) })
    }

    /// For work that runs no turn: a fault in the config must not stand between people and their sessions.
    pub(crate) fn options_without_config(&self) -> anyhow::Result<Options> {
        Ok(Options { scope: Scope::Nothing, ..Options::new(Config::from_toml("")?, self.location()?) })
    }

    pub(crate) fn load_config(&self) -> Result<Config, Error> {
        Ok(Config::load(self.config.as_deref())?)
    }

    /// The URL is parsed here because clap's error would repeat it, password and all.
    pub(crate) fn location(&self) -> Result<Location, Usage> {
        let no_home = || Usage("there is no home directory to keep data in. Name a directory with --data.".into());
        let url = self.database_url.as_deref().filter(|url| !url.is_empty()).map(str::parse).transpose();
        Ok(Location {
            data_dir: self.data.clone().or_else(config::default_data_dir).ok_or_else(no_home)?,
            database_url: url.map_err(|why| Usage(format!("--database-url cannot be used: {why}.")))?,
        })
    }

    /// For messages. The URL may hold a password.
    pub(crate) fn store_name(&self) -> Result<String, Usage> {
        let Location { data_dir, database_url } = self.location()?;
        Ok(database_url.map_or(data_dir.display().to_string(), |_| "this PostgreSQL database".into()))
    }

    /// For commands that must not take a new, empty store for the one that was meant.
    pub(crate) fn check_has_store(&self) -> Result<(), Usage> {
        let missing = Usage(format!("{} has no store. Check --data and --database-url.", self.store_name()?));
        self.location()?.has_store().ok_or(missing)
    }

    /// Opens the store for some work that runs no agent.
    pub(crate) async fn with_storage<T>(
        &self,
        work: impl AsyncFnOnce(&Storage) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let storage = Storage::open(self.location()?).await?;
        let result = work(&storage).await;
        storage.close().await;
        result
    }

    /// The options that another command needs to find the same sessions, ready to paste into a shell.
    pub(crate) fn flags(&self) -> String {
        let flag = |(name, path): (&str, &Option<PathBuf>)| {
            let path = std::path::absolute(path.as_ref()?).ok()?;
            Some(format!(" {name} {}", shlex::try_quote(path.to_str()?).ok()?))
        };
        let is_typed = self.database_url.is_some() && std::env::var("TIDEWELL_DATABASE_URL").ok() != self.database_url;
        let paths = [("--config", &self.config), ("--data", &self.data)].into_iter().filter_map(flag);
        paths.chain(is_typed.then(|| " --database-url URL".into())).collect()
    }
}
