//! A model's key. It is read when a call needs it, and goes nowhere but into that call's header.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::config::CommandLine;

const COMMAND_TIME: Duration = Duration::from_secs(30);
/// Keys from commands are often short-lived tokens.
const COMMAND_REUSE: Duration = Duration::from_mins(5);

pub(crate) enum Credential {
    Variable(String),
    File(PathBuf),
    Command { line: CommandLine, dir: PathBuf, last: Mutex<Option<(Instant, String)>> },
}

impl Credential {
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

async fn run(line: &CommandLine, dir: &PathBuf) -> std::io::Result<String> {
    let words = match line {
        CommandLine::Shell(line) => vec!["sh", "-c", line],
        CommandLine::Words(words) => words.iter().map(String::as_str).collect(),
    };
    let (program, arguments) = words.split_first().ok_or(std::io::Error::other("it is empty"))?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).current_dir(dir).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIME, command.output()).await??;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(std::io::Error::other(format!("{}. Run it by hand to see why.", output.status))),
    }
}

impl std::fmt::Display for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "the variable {name}"),
            Self::File(path) => write!(f, "the key file {}", path.display()),
            Self::Command { .. } => f.write_str("api_key_command"),
        }
    }
}
