//! Finds and reads the config file.

mod builtin;
mod credential;
mod error;
mod tables;
mod watched;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use builtin::first_config;
pub(crate) use credential::{Credential, key_header};
pub use error::ConfigError;
pub(crate) use error::{Source, nearest};
use etcetera::BaseStrategy;
pub(crate) use tables::*;
pub(crate) use watched::Watched;

pub(crate) const DEMO_AGENT: &str = "demo";
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A config that has been read, but whose names have not been looked up yet.
#[derive(Debug)]
pub struct Config {
    pub(crate) source: Source,
    pub(crate) file: File,
    /// Whether the `demo` agent is the built-in one.
    pub(crate) has_builtin_demo: bool,
    pub(crate) watched: Watched,
}

/// Reads any TOML with errors like a config's: at the line, and with the nearest valid key.
pub fn parse_toml<T: serde::de::DeserializeOwned>(path: &Path, text: &str) -> Result<T, ConfigError> {
    let source = || Source { path: Some(path.into()), text: text.into(), ..Source::none() };
    toml::from_str(text).map_err(|error| source().syntax_error(&error))
}

/// Whether a name is fit for ids and for models' tool names.
pub(crate) fn is_plain_name(name: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The user's own config.
pub fn default_config_file() -> Option<PathBuf> {
    Some(default_config_dir()?.join("config.toml"))
}

pub(crate) fn default_config_dir() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("tidewell"))
}

/// The user's own directory for Tidewell's data.
pub fn default_data_dir() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.data_dir().join("tidewell"))
}

impl Config {
    /// Reads the file at `path`, or else the user's own config if there is one. A file in the current directory is
    /// never read unasked, since a config can start programs and redirect keys.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let own = default_config_file();
        let mut watched = Watched::default();
        path.or(own.as_deref()).inspect(|path| watched.add(&std::path::absolute(path).unwrap_or(path.into())));
        let Some(path) = path.or(own.as_deref().filter(|own| own.exists())) else {
            return Ok(Self::complete(Source::none(), File::default(), watched));
        };
        let unreadable = |error| ConfigError(format!("cannot read the config {}: {error}", path.display()));
        if path.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
            return Err(unreadable(std::io::Error::other("it is larger than 4 MiB, so it is hardly a config")));
        }
        let text = std::fs::read_to_string(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => unreadable(std::io::Error::other("it is not UTF-8. Save it as UTF-8.")),
            _ => unreadable(error),
        })?;
        let canonical = path.canonicalize().map_err(unreadable)?;
        let is_own = own.as_ref().and_then(|own| own.canonicalize().ok()).is_some_and(|own| own == canonical);
        // Sessions that were made before the user's own config was written go on under it.
        let path = std::path::absolute(path).map_err(unreadable)?;
        // The file itself may be a link that each deployment points elsewhere, as Kubernetes and Nix do.
        let place = path.parent().unwrap_or(&path).canonicalize().map_err(unreadable)?;
        let place = place.join(path.file_name().unwrap_or_default()).display().to_string();
        let identity = if is_own { Source::none().identity } else { place };
        Self::parse(Source { path: Some(path), identity, text }, watched)
    }

    /// A config that a program supplies. Its relative paths start at the current directory.
    pub fn from_toml(text: impl Into<String>) -> Result<Self, ConfigError> {
        Self::parse(Source { text: text.into(), ..Source::none() }, Watched::default())
    }

    fn parse(source: Source, watched: Watched) -> Result<Self, ConfigError> {
        let file = toml::from_str(&source.text).map_err(|error| source.syntax_error(&error))?;
        Ok(Self::complete(source, file, watched))
    }

    fn complete(mut source: Source, mut file: File, watched: Watched) -> Self {
        source.identity = file.server.config_id.clone().unwrap_or(source.identity);
        if file.agents.is_empty() {
            builtin::add_default_agent(&mut file);
        }
        let has_builtin_demo = !file.agents.contains_key(DEMO_AGENT);
        if has_builtin_demo {
            builtin::add_demo_agent(&mut file);
        }
        let mut config = Self { source, file, has_builtin_demo, watched };
        config.plugin_files().iter().for_each(|path| config.watched.add(path));
        config
    }

    /// The same config, as it now stands.
    pub(crate) fn reload(&self) -> Result<Self, ConfigError> {
        let mut config = match &self.source.path {
            None if !self.source.text.is_empty() => Self::from_toml(&self.source.text),
            path => Self::load(path.as_deref()),
        }?;
        config.source.identity.clone_from(&self.source.identity);
        Ok(config)
    }

    pub(crate) fn plugin_files(&self) -> Vec<PathBuf> {
        let written = self.file.plugins.values().filter_map(|plugin| plugin.path.as_ref());
        written.map(|path| self.source.resolve(path.get_ref())).collect()
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.source.path.as_deref()
    }

    /// The address at which clients reach the server through a proxy.
    pub fn public_url(&self) -> Option<http::Uri> {
        self.file.server.public_url.clone().map(|url| url.0)
    }

    /// How long a connection may go without a request.
    pub fn connection_idle_timeout(&self) -> Duration {
        self.file.timeouts.connection_idle
    }

    /// How many connections clients may hold.
    pub fn connection_limit(&self) -> usize {
        self.file.limits.connections.get() as usize
    }

    /// How long a client may read nothing of what is sent to it.
    pub fn client_stall_timeout(&self) -> Duration {
        self.file.timeouts.client_stall
    }

    /// The agent to use when none is named: `default`, or else the only one that the config has.
    pub fn default_agent(&self) -> Result<String, ConfigError> {
        let own: Vec<_> =
            self.file.agents.keys().map(String::as_str).filter(|name| !self.is_builtin_demo(name)).collect();
        match own[..] {
            [] => Err(ConfigError(
                "no agent is set up. Set OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENAI_BASE_URL, \
                 name a config with --config, or try --agent demo."
                    .into(),
            )),
            [only] => Ok(only.into()),
            _ if own.contains(&"default") => Ok("default".into()),
            _ => Err(ConfigError(format!("there is no agent `default`. Choose one with --agent: {}.", own.join(", ")))),
        }
    }

    /// Whether this agent is the built-in demo, whose replies are scripted.
    pub fn is_builtin_demo(&self, agent: &str) -> bool {
        self.has_builtin_demo && agent == DEMO_AGENT
    }
}
