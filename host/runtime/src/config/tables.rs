//! The config's tables, as they are written. `docs/config.md` describes each key.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Map, Value};
use tidewell_core::{Approval, Price, Topic, UserId};
use toml::Spanned;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    pub(crate) models: BTreeMap<String, Model>,
    pub(crate) agents: BTreeMap<String, Agent>,
    pub(crate) plugins: BTreeMap<Spanned<String>, Plugin>,
    pub(crate) mcp: BTreeMap<Spanned<String>, Mcp>,
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) webhooks: BTreeMap<Spanned<String>, Webhook>,
    pub(crate) server: Server,
    pub(crate) limits: Limits,
    pub(crate) telemetry: Telemetry,
    pub(crate) timeouts: Timeouts,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    pub(crate) provider: Spanned<String>,
    #[serde(default)]
    pub(crate) model: String,
    pub(crate) base_url: Option<Spanned<String>>,
    pub(crate) api_key_env: Option<Spanned<String>>,
    pub(crate) api_key_file: Option<Spanned<PathBuf>>,
    pub(crate) api_key_command: Option<Spanned<CommandLine>>,
    pub(crate) api_key_header: Option<Spanned<String>>,
    pub(crate) price: Option<Spanned<Price>>,
    pub(crate) context_window: Option<NonZeroU64>,
    pub(crate) max_retries: Option<u32>,
    #[serde(default)]
    pub(crate) fallback: Vec<Spanned<String>>,
    #[serde(default)]
    pub(crate) options: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a shell line, or a list of a program and its arguments")]
pub(crate) enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Agent {
    pub(crate) model: Spanned<String>,
    pub(crate) harness: Option<Spanned<String>>,
    #[serde(default)]
    pub(crate) instructions: String,
    pub(crate) workspace: Option<Spanned<PathBuf>>,
    pub(crate) tools: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    pub(crate) approval: BTreeMap<Spanned<String>, Approval>,
    pub(crate) gates: Option<Vec<Spanned<String>>>,
    pub(crate) gate_repairs: Option<u32>,
    pub(crate) escalate_to: Option<Spanned<String>>,
    #[serde(default)]
    pub(crate) subagents: Vec<Spanned<String>>,
    pub(crate) users: Option<Vec<UserId>>,
    pub(crate) max_steps: Option<NonZeroU32>,
    pub(crate) max_cost_usd: Option<Spanned<f64>>,
    #[serde(default, deserialize_with = "some_period")]
    pub(crate) max_turn_time: Option<Duration>,
    #[serde(default)]
    pub(crate) exec: Exec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Exec {
    pub(crate) confine: bool,
    pub(crate) network: bool,
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) pass_env: Vec<String>,
    #[serde(deserialize_with = "period")]
    pub(crate) timeout: Duration,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Plugin {
    pub(crate) path: Option<Spanned<PathBuf>>,
    pub(crate) settings: Option<Spanned<Map<String, Value>>>,
    pub(crate) grant: Grant,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Grant {
    pub(crate) models: Vec<Spanned<String>>,
    pub(crate) memory: Option<ByteSize>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Mcp {
    pub(crate) command: Option<Spanned<CommandLine>>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) url: Option<WebUrl>,
    pub(crate) headers: BTreeMap<Spanned<String>, String>,
    pub(crate) api_key_env: Option<Spanned<String>>,
    pub(crate) api_key_file: Option<Spanned<PathBuf>>,
    pub(crate) api_key_command: Option<Spanned<CommandLine>>,
    pub(crate) api_key_header: Option<Spanned<String>>,
    #[serde(deserialize_with = "some_period")]
    pub(crate) timeout: Option<Duration>,
    #[serde(deserialize_with = "some_period")]
    pub(crate) start_timeout: Option<Duration>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Schedule {
    pub(crate) agent: Spanned<String>,
    pub(crate) prompt: Spanned<String>,
    pub(crate) user: Option<UserId>,
    pub(crate) cron: Option<Spanned<String>>,
    pub(crate) timezone: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "some_period")]
    pub(crate) every: Option<Duration>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhook {
    pub(crate) url: WebUrl,
    pub(crate) events: Option<Vec<Topic>>,
    pub(crate) secret_env: Option<Spanned<String>>,
    pub(crate) secret_file: Option<Spanned<PathBuf>>,
    pub(crate) secret_command: Option<Spanned<CommandLine>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct WebUrl(pub(crate) http::Uri);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Server {
    pub(super) public_url: Option<WebUrl>,
    pub(crate) shared_workspaces: bool,
    pub(crate) config_id: Option<String>,
    #[serde(deserialize_with = "retention")]
    pub(crate) retention: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) connections: NonZeroU32,
    pub(crate) running_turns: NonZeroU32,
    pub(crate) user_running_turns: NonZeroU32,
    pub(crate) user_requests_per_second: NonZeroU32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Telemetry {
    pub(crate) otlp_endpoint: Option<WebUrl>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
    #[serde(deserialize_with = "period")]
    pub(crate) heartbeat: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) turn_idle: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) model_call: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) model_stall: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) retry_delay: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) retry_cap: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) mcp_form: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) mcp_idle: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) plugin_compute: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) lease: Duration,
    #[serde(deserialize_with = "delay")]
    pub(crate) question_foreground: Duration,
    #[serde(deserialize_with = "delay")]
    pub(crate) question_background: Duration,
    #[serde(deserialize_with = "delay")]
    pub(crate) child_block_grace: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) client_stall: Duration,
    #[serde(deserialize_with = "period")]
    pub(crate) connection_idle: Duration,
    #[serde(deserialize_with = "delay")]
    pub(crate) drain: Duration,
}

impl CommandLine {
    /// The program and its arguments.
    pub(crate) fn words(&self) -> Vec<String> {
        match self {
            Self::Shell(line) => vec!["sh".into(), "-c".into(), line.clone()],
            Self::Words(words) => words.clone(),
        }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            heartbeat: Duration::from_secs(15),
            turn_idle: Duration::from_mins(10),
            model_call: Duration::from_mins(60),
            model_stall: Duration::from_mins(5),
            retry_delay: Duration::from_millis(500),
            retry_cap: Duration::from_mins(1),
            mcp_form: Duration::from_mins(10),
            mcp_idle: Duration::from_mins(30),
            plugin_compute: Duration::from_secs(5),
            lease: Duration::from_secs(30),
            question_foreground: Duration::from_secs(60),
            question_background: Duration::from_mins(2),
            child_block_grace: Duration::from_mins(2),
            client_stall: Duration::from_secs(60),
            connection_idle: Duration::from_secs(120),
            drain: Duration::from_secs(4),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let [connections, running_turns, user_running_turns, user_requests_per_second] =
            [20_000, 2048, 64, 200].map(|limit| NonZeroU32::new(limit).expect("it is not zero"));
        Self { connections, running_turns, user_running_turns, user_requests_per_second }
    }
}

impl Default for Exec {
    fn default() -> Self {
        Self {
            confine: true,
            network: false,
            read: vec![],
            write: vec![],
            pass_env: vec![],
            timeout: Duration::from_mins(10),
        }
    }
}

/// The longest that anything is waited for. It keeps sums of times from overflowing.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365 * 10);

fn delay<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let expected = |_| serde::de::Error::custom(r#"expected a time with its unit, such as "500ms", "30s" or "10m""#);
    Ok(humantime_serde::deserialize::<Duration, _>(deserializer).map_err(expected)?.min(LONGEST_WAIT))
}

fn period<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(delay(deserializer)?)
        .filter(|period| !period.is_zero())
        .ok_or_else(|| serde::de::Error::custom("this time must be more than zero"))
}

fn some_period<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    period(deserializer).map(Some)
}

/// Whoever writes "3m" here means months, and would lose every session to three minutes.
fn retention<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)?;
    match text.trim_end().strip_suffix('m').is_some_and(|rest| !rest.ends_with(char::is_alphabetic)) {
        true => Err(serde::de::Error::custom(r#"`m` is minutes. Write it out, as in "3months" or "3minutes""#)),
        false => some_period(serde::de::value::StringDeserializer::new(text)),
    }
}

impl TryFrom<String> for WebUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = text.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        url.map(Self).ok_or("expected a URL such as https://agents.example.com")
    }
}
