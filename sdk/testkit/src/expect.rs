//! Compares what happened with what a scenario expects.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use similar::TextDiff;

use crate::scenario::one_or_more;
use crate::{Played, Status};

/// What should come of a scenario. Whatever is left out is not checked.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// How the last turn ends. By default `completed`, or `failed` if there is an `error`.
    pub status: Option<Status>,
    /// The last turn's whole answer.
    pub answer: Option<String>,
    /// Text that the answer holds.
    #[serde(deserialize_with = "one_or_more")]
    pub contains: Vec<String>,
    /// Text that no message, streamed or stored, holds.
    #[serde(deserialize_with = "one_or_more")]
    pub absent: Vec<String>,
    /// The code that the last turn fails with.
    pub error: Option<String>,
    /// What files hold at the end.
    pub files: BTreeMap<String, String>,
    /// Events that occur in this order, among others. Only the fields given are compared.
    pub events: Vec<Value>,
    /// Text that the plugin prints.
    #[serde(deserialize_with = "one_or_more")]
    pub logs: Vec<String>,
}

impl Expect {
    /// Each way in which `played` falls short.
    pub(crate) fn misses(&self, played: &Played) -> Vec<String> {
        let mut misses = Vec::new();
        let status = self.status.unwrap_or(if self.error.is_some() { Status::Failed } else { Status::Completed });
        if played.status() != status || self.error.as_deref().is_some_and(|code| Some(code) != played.error()) {
            let code = self.error.as_ref().map_or_default(|code| format!(" with {code}"));
            return vec![format!("The turn should be {status}{code}, but {}", played.ending())];
        }
        let answer = played.answer();
        misses.extend(self.answer.as_ref().filter(|it| *it != answer).map(|it| diff("The answer differs", it, answer)));
        let lacking = self.contains.iter().filter(|text| !answer.contains(*text));
        misses.extend(lacking.map(|text| format!("The answer should hold {text:?}, but is {answer:?}.")));
        let shown = played.shown_text();
        misses
            .extend(self.absent.iter().filter(|text| shown.contains(*text)).map(|text| format!("{text:?} was shown.")));
        let unlogged = self.logs.iter().filter(|text| !played.logs().iter().any(|line| line.contains(*text)));
        misses.extend(unlogged.map(|text| format!("The plugin did not print {text:?}.")));
        for (path, content) in &self.files {
            match played.file(path) {
                None => misses.push(format!("The file {path} does not exist.")),
                Some(actual) if actual != content => misses.push(diff(&format!("{path} differs"), content, actual)),
                Some(_) => {}
            }
        }
        misses.extend(self.missing_event(played.events()));
        misses
    }

    fn missing_event(&self, mut rest: &[Value]) -> Option<String> {
        for (number, expected) in (1..).zip(&self.events) {
            let Some(at) = rest.iter().position(|event| part_of(event, expected) == *expected) else {
                let title = format!("Event {number} of expect.events did not occur in its place");
                let nearest = rest.iter().find(|event| event["type"] == expected["type"]);
                let mut types: Vec<_> = rest.iter().filter_map(|event| event["type"].as_str()).collect();
                types.dedup();
                let absent = format!("{title}: {expected}\nThe events from there on are: {}", types.join(", "));
                return Some(nearest.map_or(absent, |event| {
                    diff(&title, &format!("{expected:#}"), &format!("{:#}", part_of(event, expected)))
                }));
            };
            rest = &rest[at + 1..];
        }
        None
    }
}

/// `actual` with only the fields that `shape` has.
fn part_of(actual: &Value, shape: &Value) -> Value {
    match (actual, shape) {
        (Value::Object(actual), Value::Object(shape)) => {
            shape.iter().filter_map(|(key, shape)| Some((key.clone(), part_of(actual.get(key)?, shape)))).collect()
        }
        (Value::Array(actual), Value::Array(shape)) if actual.len() == shape.len() => {
            actual.iter().zip(shape).map(|(actual, shape)| part_of(actual, shape)).collect()
        }
        _ => actual.clone(),
    }
}

pub(crate) fn diff(title: &str, expected: &str, actual: &str) -> String {
    let (expected, actual) = (format!("{expected}\n"), format!("{actual}\n"));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&expected, &actual);
    let hunks = diff.unified_diff().to_string();
    let lines = hunks.lines().skip(1).map(|line| if line.starts_with("@@") { " …" } else { line });
    format!("{title} (-expected +actual):\n{}", lines.collect::<Vec<_>>().join("\n"))
}
