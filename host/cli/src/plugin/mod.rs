//! `tidewell plugin`: from nothing to a tested, installed plugin.

mod build;
mod fetch;
mod inspect;
mod install;
mod new;
mod test;
mod vendor;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use clap::Subcommand;
use tidewell_runtime::{InstalledPlugin, Library};
use tidewell_sandbox::read_component;
use tidewell_testkit::Plugin;

use crate::args::Global;
use crate::terminal::print;
use crate::{Exit, Usage};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a small working plugin, with a test, to start from
    New(new::Arguments),
    /// Build a plugin, and print the path of its .wasm
    Build {
        /// The plugin's directory
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Build a plugin, play its scenarios and run the conformance checks
    Test(test::Arguments),
    /// Show what a plugin is, and what it asks for
    Inspect(inspect::Arguments),
    /// Install a plugin, so that configs can name it
    Install(install::Arguments),
    /// List the installed and bundled plugins
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Remove an installed plugin
    Remove {
        /// Its name, from `plugin list`
        name: String,
    },
}

/// It blocks: builds and tests have runtimes of their own.
pub(crate) fn plugin(global: &Global, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Test(arguments) => return test::test(global, arguments),
        Command::New(arguments) => new::new(arguments)?,
        Command::Build { dir } => print(build::build(&dir)?.display())?,
        Command::Inspect(arguments) => inspect::inspect(global, arguments)?,
        Command::Install(arguments) => install::install(global, arguments)?,
        Command::List { json } => install::list(global, json)?,
        Command::Remove { name } => install::remove(global, &name)?,
    }
    Ok(Exit::Completed)
}

/// The component that a directory builds, or that a file holds, or that goes by this name.
pub(crate) fn component(global: &Global, target: &Path) -> anyhow::Result<Bytes> {
    if target.exists() {
        let file = if target.is_dir() { build::build(target)? } else { target.into() };
        return Ok(read_component(&file).map_err(|error| Usage(format!("cannot read {}: {error}", file.display())))?);
    }
    let name = target.to_string_lossy();
    let bundled = || Library::bundled().iter().find(|(bundled, _)| *bundled == name).map(|(_, wasm)| (*wasm).into());
    let missing = || {
        Usage(format!(
            "there is no file, directory or plugin named {name}. Check the path, or see `tidewell plugin list`."
        ))
    };
    Ok(library(global)?.read(&name)?.or_else(bundled).ok_or_else(missing)?)
}

fn load(global: &Global, wasm: Bytes) -> anyhow::Result<Plugin> {
    Ok(Plugin::load(wasm, &global.location()?.cache_dir()).map_err(|error| Usage(error.to_string()))?)
}

/// With PostgreSQL, opening the store brings this machine's copy up to date.
fn library(global: &Global) -> anyhow::Result<Library> {
    let location = global.location()?;
    if location.database_url.is_some() {
        block_on(global.with_storage(async |_| Ok(())))?;
    }
    Ok(location.library())
}

fn set_plugin(global: &Global, name: &str, plugin: Option<(InstalledPlugin, Bytes)>) -> anyhow::Result<()> {
    block_on(global.with_storage(async |storage| Ok(storage.set_plugin(name, plugin).await?)))
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}
