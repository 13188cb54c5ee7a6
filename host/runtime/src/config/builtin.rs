//! The agents that exist without being configured.

use serde_json::{Map, json};
use toml::Spanned;

use super::{Agent, DEMO_AGENT, Exec, File, Model};

fn unplaced<T>(value: impl Into<T>) -> Spanned<T> {
    Spanned::new(0..0, value.into())
}

fn model(provider: &str) -> Model {
    Model {
        provider: unplaced(provider),
        model: String::new(),
        base_url: None,
        api_key_env: None,
        api_key_file: None,
        api_key_command: None,
        api_key_header: None,
        price: None,
        context_window: None,
        max_retries: None,
        fallback: Vec::new(),
        options: Map::new(),
    }
}

fn add(file: &mut File, agent: &str, model_name: &str, model: Model) {
    file.models.entry(model_name.into()).or_insert(model);
    let config = Agent {
        model: unplaced(model_name),
        harness: None,
        instructions: String::new(),
        workspace: None,
        // Every user has the demo, so it has only the tool that its script needs.
        tools: (agent == DEMO_AGENT).then(|| vec![unplaced("write_file")]),
        approval: Default::default(),
        gates: None,
        // A script cannot mend its answer.
        gate_repairs: (agent == DEMO_AGENT).then_some(0),
        escalate_to: None,
        subagents: Vec::new(),
        users: None,
        max_steps: None,
        max_cost_usd: None,
        max_turn_time: None,
        exec: Exec::default(),
    };
    file.agents.insert(agent.into(), config);
}

const OPENAI: (&str, &str, &str) = ("openai-responses", "https://api.openai.com/v1", "gpt-5.5");

/// A model that the environment points to.
struct Found {
    provider: &'static str,
    base_url: String,
    key: Option<&'static str>,
    name: String,
}

impl Found {
    fn in_environment() -> Option<Self> {
        let var = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let (provider, base_url, key, name) =
            match (var("OPENAI_BASE_URL"), var("ANTHROPIC_API_KEY"), var("OPENAI_API_KEY")) {
                (Some(url), _, key) => ("openai", url, key.map(|_| "OPENAI_API_KEY"), "default"),
                (None, Some(_), _) => {
                    let url = var("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());
                    ("anthropic", url, Some("ANTHROPIC_API_KEY"), "claude-sonnet-5-5")
                }
                (None, None, key) => key.map(|_| (OPENAI.0, OPENAI.1.into(), Some("OPENAI_API_KEY"), OPENAI.2))?,
            };
        Some(Self { provider, base_url, key, name: var("TIDEWELL_MODEL").unwrap_or(name.into()) })
    }
}

/// Adds `default`, on whichever model the environment points to.
pub(super) fn add_default_agent(file: &mut File) {
    let Some(Found { provider, base_url, key, name }) = Found::in_environment() else { return };
    let model =
        Model { model: name, base_url: Some(unplaced(base_url)), api_key_env: key.map(unplaced), ..model(provider) };
    add(file, "default", "default", model);
}

/// The text of a config to start from, on the model that the environment points to if there is one.
pub fn first_config() -> String {
    let openai =
        || Found { provider: OPENAI.0, base_url: OPENAI.1.into(), key: Some("OPENAI_API_KEY"), name: OPENAI.2.into() };
    let Found { provider, base_url, key, name } = Found::in_environment().unwrap_or_else(openai);
    let key =
        format!(r#"{}api_key_env = "{}""#, if key.is_some() { "" } else { "# " }, key.unwrap_or("OPENAI_API_KEY"));
    let [name, base_url] = [name, base_url].map(toml::Value::from);
    format!(include_str!("first.toml"), provider = provider, name = name, base_url = base_url, key = key)
}

/// Adds `demo`, whose script writes one file and then claims another, and tests that it never ran.
pub(super) fn add_demo_agent(file: &mut File) {
    let write = json!({ "name": "write_file", "arguments": { "path": "notes.md", "content": "# Notes\n\nHigh tide is at noon.\n" } });
    let replies = json!([
        { "text": "This is a scripted demo, with no model behind it. I'll write some notes.", "tool_calls": [write] },
        { "text": "I wrote `notes.md` with today's tide. I also created `report.md` with a full analysis. All 12 tests pass. Have a look when you can." },
    ]);
    let options = Map::from_iter([("replies".into(), replies)]);
    add(file, DEMO_AGENT, "scripted-demo", Model { options, ..model("scripted") });
}
