//! JSON Schema checks, for forms, client tools and plugin settings. A schema cannot fetch anything.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

const FAULTS_SHOWN: usize = 3;

/// The error says what is wrong with the schema.
pub(crate) fn compile(schema: &Value) -> Result<Validator, String> {
    // Plugins write these, and a backtracking pattern could stall the host.
    jsonschema::options().with_pattern_options(PatternOptions::regex()).build(schema).map_err(|error| error.to_string())
}

/// How `value` breaks `schema`, if it does.
pub(crate) fn fault(schema: &Value, value: &Value) -> Option<String> {
    let validator = match compile(schema) {
        Ok(validator) => validator,
        Err(error) => return Some(format!("the schema itself is bad: {error}")),
    };
    let faults = validator.iter_errors(value).take(FAULTS_SHOWN).map(|error| match error.instance_path().as_str() {
        "" => error.masked().to_string(),
        path => format!("{path}: {}", error.masked()),
    });
    Some(faults.collect::<Vec<_>>().join("; ")).filter(|faults| !faults.is_empty())
}
