//! Blanks whatever looks like an API key, before anyone sees the message.

use serde::Deserialize;
use tidewell_sdk::gate::{self, Draft, Gate, Removal, Verdict};

/// A shorter word, such as `sk-learn`, is no key.
const SHORTEST_KEY: usize = 20;

#[derive(Deserialize)]
struct Settings {
    /// How keys begin.
    prefixes: Option<Vec<String>>,
}

#[derive(Default)]
struct Plugin;

impl Gate for Plugin {
    const SETTINGS_SCHEMA: Option<&str> = Some(
        r#"{"additionalProperties": false, "properties": {"prefixes": {"type": "array", "items": {"type": "string"}}}}"#,
    );

    fn judge(&mut self, draft: &Draft) -> Result<Verdict, String> {
        let prefixes = gate::settings::<Settings>()?
            .prefixes
            .unwrap_or(["sk-", "ghp_", "AKIA"].map(Into::into).into());
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';

        let mut text = String::new();
        for piece in draft.text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            let is_key = word.len() >= SHORTEST_KEY
                && prefixes.iter().any(|prefix| word.starts_with(prefix));
            text += if is_key { "[redacted]" } else { word };
            text += &piece[word.len()..];
        }
        if text == draft.text {
            return Ok(Verdict::release());
        }
        // Clients see the reason, so it must not repeat what was removed.
        Ok(Verdict::replace(
            text,
            vec![Removal {
                kind: "secret".into(),
                reason: "it looked like a key".into(),
            }],
        ))
    }
}

tidewell_sdk::export_gate!(Plugin);
