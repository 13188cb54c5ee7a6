//! What the world does in a test. `docs/scenarios.md` describes the file format.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use tidewell_core::{Action, ToolStatus};
use tidewell_sandbox::Recorded;

use crate::{Error, Expect};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Messages for an agent, what its models, tools and people reply, and what should come of it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// Each is sent once the one before has been dealt with.
    #[serde(deserialize_with = "one_or_more")]
    pub input: Vec<String>,
    /// The plugin's settings.
    pub settings: Map<String, Value>,
    /// What the workspace holds at first, by path.
    pub files: BTreeMap<String, String>,
    /// How the agent differs from the default.
    pub agent: Agent,
    /// The models that the plugin is granted, by default `other`. The agent's own is `main`.
    pub models: Vec<String>,
    /// For a provider, its model's config.
    pub provider: Provider,
    /// The replies to model calls, in order.
    pub model: Vec<Reply>,
    /// For a provider, the responses to its requests, in order.
    pub http: Vec<Http>,
    /// The results of commands, and of file tools that are not to run.
    pub tools: Vec<Tool>,
    /// The answers to approvals, questions and forms, in the order that they are asked.
    pub answers: Vec<Answer>,
    /// Messages that steer the turn.
    pub steering: Vec<Steering>,
    /// When the turn is cancelled, from the start of the scenario.
    #[serde(with = "humantime_serde")]
    pub cancel_after: Option<Duration>,
    /// That of the agent's model.
    pub context_window: Option<u64>,
    /// What should come of it.
    pub expect: Expect,
}

/// The keys of `[agents.NAME]` that a scenario can set.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Agent {
    pub instructions: Option<String>,
    pub tools: Option<Vec<String>>,
    pub approval: BTreeMap<String, String>,
    pub gates: Option<Vec<String>>,
    pub gate_repairs: Option<u32>,
    pub escalate_to: Option<String>,
    pub max_steps: Option<u32>,
}

/// The keys of `[models.NAME]` that a scenario can set.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Provider {
    pub model: String,
    pub base_url: String,
    pub options: Map<String, Value>,
}

/// A model's reply.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    /// What it says.
    pub text: String,
    /// What it thinks first.
    pub reasoning: String,
    /// The tools that it calls.
    pub tool_calls: Vec<Call>,
    /// The tokens that it reports.
    pub usage: Tokens,
    /// How it fails, after any text.
    pub error: Option<ModelError>,
    /// How long it takes to begin.
    #[serde(with = "humantime_serde")]
    pub after: Duration,
    /// The model that the call must be to.
    pub name: Option<String>,
    /// Text that the call's instructions or messages must hold.
    #[serde(deserialize_with = "one_or_more")]
    pub sees: Vec<String>,
}

/// A model's call to a tool.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The tool.
    pub name: String,
    /// An object, or a string that is passed on as it is.
    pub arguments: Option<Value>,
}

/// What a model reports.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

/// The kinds of error in `wit/provider.wit`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum ModelError {
    Unavailable,
    RateLimited,
    QuotaExhausted,
    Auth,
    ContextLength,
    InvalidRequest,
    InvalidResponse,
}

/// A recorded response.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// By default 200.
    pub status: Option<u16>,
    /// Its headers.
    pub headers: BTreeMap<String, String>,
    /// Its body.
    #[serde(deserialize_with = "text_as_bytes")]
    pub body: Vec<u8>,
    /// A file that holds the body, beside the scenario's own.
    file: Option<PathBuf>,
    /// Text that the request must hold, in its first line, headers or body.
    #[serde(deserialize_with = "one_or_more")]
    pub sees: Vec<String>,
}

/// A tool's result. A call takes the first unused one that fits, or else the last that fits.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// `exec`, or a file tool.
    pub name: String,
    /// Text that the command must hold, for this to fit.
    pub command: Option<String>,
    /// What it prints or returns.
    #[serde(default)]
    pub output: String,
    /// That of a command.
    #[serde(default)]
    pub exit_code: i32,
    /// By default `ok`, or `error` for an exit code other than 0.
    pub status: Option<ToolStatus>,
    /// How long it takes.
    #[serde(default, with = "humantime_serde")]
    pub after: Duration,
}

/// A person's answer.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// None leaves it unanswered.
    pub action: Option<Action>,
    /// A form's values, or `{answer}` for a question.
    pub content: Option<Value>,
    /// With a decline, the follow-up.
    pub message: Option<String>,
    /// How long after it was asked.
    #[serde(default, with = "humantime_serde")]
    pub after: Duration,
}

/// A message that is sent while the turn runs.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Steering {
    /// What it says.
    pub text: String,
    /// When, from the start of the scenario.
    #[serde(default, with = "humantime_serde")]
    pub after: Duration,
}

impl Scenario {
    /// One message, in a world where nothing is scripted yet.
    pub fn new(input: impl Into<String>) -> Self {
        Self { input: vec![input.into()], ..Self::default() }
    }

    /// Reads a scenario file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = String::from_utf8(read(path)?);
        let text = text.map_err(|_| Error(format!("{} is not UTF-8. Save it as UTF-8.", path.display())))?;
        // A line end inside a string must not depend on the machine that saved the file.
        let mut scenario: Self = tidewell_runtime::config::parse_toml(path, &text.replace("\r\n", "\n"))?;
        for http in &mut scenario.http {
            if let Some(file) = http.file.take() {
                http.body = read(&path.with_file_name("").join(file))?;
            }
        }
        scenario.validate().map_err(|why| Error(format!("{}: {why}", path.display())))?;
        Ok(scenario)
    }

    /// Adds a message, for a later turn.
    pub fn then(mut self, input: impl Into<String>) -> Self {
        self.input.push(input.into());
        self
    }

    /// Sets one of the plugin's settings.
    pub fn setting(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Puts a file in the workspace.
    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    /// Adds a model's reply.
    pub fn reply(mut self, reply: Reply) -> Self {
        self.model.push(reply);
        self
    }

    /// Adds a recorded response with the status 200.
    pub fn http(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.http.push(Http::new(200, body));
        self
    }

    /// Adds the result of a command that holds this text.
    pub fn exec(mut self, command: &str, exit_code: i32, output: &str) -> Self {
        let (name, command, output) = ("exec".into(), Some(command.into()), output.into());
        self.tools.push(Tool { name, command, output, exit_code, status: None, after: Duration::ZERO });
        self
    }

    /// Adds a person's answer, given this long after it was asked for.
    pub fn answer(mut self, after: Duration, action: Action, content: impl Into<Option<Value>>) -> Self {
        self.answers.push(Answer { action: Some(action), content: content.into(), message: None, after });
        self
    }

    /// Steers the turn this long after the start.
    pub fn steer(mut self, after: Duration, text: &str) -> Self {
        self.steering.push(Steering { text: text.into(), after });
        self
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let is_inside = |path: &&String| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        let delays = (self.answers.iter().map(|it| it.after))
            .chain(self.steering.iter().map(|it| it.after))
            .chain(self.model.iter().map(|it| it.after))
            .chain(self.tools.iter().map(|it| it.after))
            .chain(self.cancel_after);
        if self.input.is_empty() {
            Err(r#"there is no input. Begin the file with a line such as input = "Hello"."#.into())
        } else if let Some(path) = self.files.keys().find(|path| !is_inside(path)) {
            Err(format!("the file {path:?} is not inside the workspace. Give a relative path without `..`."))
        } else if delays.max() > Some(crate::stage::LONGEST_SCENARIO) {
            Err("a scenario lasts at most 30 days. Shorten its delays.".into())
        } else {
            self.http.iter().try_for_each(|http| http.head().map(drop))
        }
    }
}

impl Reply {
    /// One that says this.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// One that calls this tool.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self { tool_calls: vec![Call { name: name.into(), arguments: Some(arguments) }], ..Self::default() }
    }

    /// One that fails.
    pub fn error(error: ModelError) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    /// Fails the test unless the model was shown this text.
    pub fn sees(mut self, text: &str) -> Self {
        self.sees.push(text.into());
        self
    }

    /// Makes the model take this long to begin.
    pub fn after(self, after: Duration) -> Self {
        Self { after, ..self }
    }
}

impl Http {
    /// A response with no headers.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status: Some(status), body: body.into(), ..Self::default() }
    }

    /// In one piece.
    pub(crate) fn response(&self) -> Option<http::Response<Recorded>> {
        Some(self.head().ok()?.map(|()| Recorded { pieces: vec![self.body.clone().into()], breaks: false }))
    }

    pub(crate) fn head(&self) -> Result<http::Response<()>, String> {
        let head = http::Response::builder().status(self.status.unwrap_or(200));
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        head.body(()).map_err(|error| format!("an [[http]] response cannot be sent: {error}. Correct it."))
    }
}

impl Default for Provider {
    fn default() -> Self {
        Self { model: "test-model".into(), base_url: "https://model.test".into(), options: Map::new() }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |error| Error(format!("cannot read {}: {error}", path.display()));
    if path.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
        return Err(Error(format!("{} is larger than 16 MiB, the limit for a scenario. Shorten it.", path.display())));
    }
    std::fs::read(path).map_err(unreadable)
}

pub(crate) fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, or a list of strings")]
    enum Texts {
        One(String),
        More(Vec<String>),
    }
    Ok(match Texts::deserialize(deserializer)? {
        Texts::One(text) => vec![text],
        Texts::More(texts) => texts,
    })
}

fn text_as_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    String::deserialize(deserializer).map(Into::into)
}
