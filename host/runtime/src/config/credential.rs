//! The key of a model, an MCP server or a webhook. It is read when a call needs it, and serves only that call.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use toml::Spanned;

use super::{CommandLine, Config, ConfigError};

const COMMAND_TIME: Duration = Duration::from_secs(30);
/// Keys from commands are often short-lived tokens.
const COMMAND_REUSE: Duration = Duration::from_mins(5);

pub(crate) enum Credential {
    Variable(String),
    File(PathBuf),
    Command { line: CommandLine, dir: PathBuf, last: Mutex<Option<(Instant, String)>> },
}

impl Credential {
    /// From the keys `KEY_env`, `KEY_file` and `KEY_command`.
    pub(crate) fn resolve(
        key: &str,
        variable: &Option<Spanned<String>>,
        file: &Option<Spanned<PathBuf>>,
        command: &Option<Spanned<CommandLine>>,
        config: &Config,
    ) -> Result<Option<Self>, ConfigError> {
        let source = &config.source;
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        Ok(Some(match (variable, file, command) {
            (None, None, None) => return Ok(None),
            (Some(name), None, None) if is_name(name.get_ref()) => Self::Variable(name.get_ref().clone()),
            (Some(name), None, None) => {
                return Err(
                    source.error(name.span(), format!("{key}_env takes the name of a variable, not the key itself"))
                );
            }
            (None, Some(path), None) => Self::File(source.resolve(path.get_ref())),
            (None, None, Some(line)) => Self::Command {
                line: line.get_ref().clone(),
                dir: source.resolve(Path::new(".")),
                last: Default::default(),
            },
            (_, file, command) => {
                let span = command
                    .as_ref()
                    .map(|line| line.span())
                    .or(file.as_ref().map(|path| path.span()))
                    .unwrap_or_default();
                return Err(source.error(
                    span,
                    format!("there can be only one key. Keep one of {key}_env, {key}_file and {key}_command."),
                ));
            }
        }))
    }

    /// The error names the source and the remedy, and never quotes what was read.
    pub(crate) async fn key(&self) -> Result<Arc<str>, String> {
        let text = match self {
            Self::Variable(name) => {
                std::env::var(name).map_err(|_| format!("{self} is not set. Set it, and start Tidewell again."))
            }
            Self::File(path) => {
                tokio::fs::read_to_string(path).await.map_err(|error| format!("{self} cannot be read: {error}"))
            }
            Self::Command { line, dir, last } => match &mut *last.lock().await {
                Some((since, key)) if since.elapsed() < COMMAND_REUSE => Ok(key.clone()),
                last => {
                    let key = Box::pin(run(line, dir)).await.map_err(|error| format!("{self} failed: {error}"))?;
                    Ok(last.insert((Instant::now(), key)).1.clone())
                }
            },
        }?;
        let key = text.trim_start_matches('\u{feff}').trim();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(format!("{self} does not give a key. It must give one line of plain text."));
        }
        Ok(key.into())
    }
}

/// From `api_key_header`.
pub(crate) fn key_header(
    name: &Option<Spanned<String>>,
    config: &Config,
) -> Result<Option<http::HeaderName>, ConfigError> {
    let parse = |name: &Spanned<String>| {
        name.get_ref()
            .parse()
            .map_err(|_| config.source.error(name.span(), "expected a header's name, such as api-key"))
    };
    name.as_ref().map(parse).transpose()
}

async fn run(line: &CommandLine, dir: &PathBuf) -> std::io::Result<String> {
    let words = line.words();
    let (program, arguments) = words.split_first().ok_or(std::io::Error::other("it is empty"))?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).current_dir(dir).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIME, command.output()).await??;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy_owned(output.stdout)),
        false => Err(std::io::Error::other(format!("{}. Run it by hand to see why.", output.status))),
    }
}

impl std::fmt::Display for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "the variable {name}"),
            Self::File(path) => write!(f, "the key file {}", path.display()),
            Self::Command { .. } => f.write_str("the key's command"),
        }
    }
}
