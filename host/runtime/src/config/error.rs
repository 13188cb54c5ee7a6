//! Config errors that point at the line.

use std::ops::Range;
use std::path::{Path, PathBuf};

/// What is wrong with a config, where, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// Where a config came from.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: Option<PathBuf>,
    /// What sessions remember of the config that they were made under.
    pub(crate) identity: String,
    pub(crate) text: String,
}

impl Source {
    pub(super) fn none() -> Self {
        Self { path: None, identity: tidewell_core::DEFAULT_CONFIG.into(), text: String::new() }
    }

    /// A path as the config means it: `~` is the home directory, and a relative one starts at the file.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path),
        }
    }

    /// An error at `span`. Values that the host supplied have an empty one.
    pub(crate) fn error(&self, span: Range<usize>, message: impl std::fmt::Display) -> ConfigError {
        let (Some(path), Some(before), false) = (&self.path, self.text.get(..span.start), span == (0..0)) else {
            return ConfigError(message.to_string());
        };
        let lead = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        let rest = self.text[span.start..].lines().next().unwrap_or_default();
        let marked = &rest[..rest.floor_char_boundary(span.len())];
        // A key may have been pasted where it does not belong, and errors end up in logs.
        let line = [lead, rest].concat();
        let shown = match line.split_once('=') {
            Some((name, value)) if name.contains("key") || value.contains('@') => format!("{name}= ..."),
            _ => line,
        };
        let (number, column) = (before.matches('\n').count() + 1, lead.chars().count());
        let (gutter, marker) = (" ".repeat(number.to_string().len()), "^".repeat(marked.chars().count().max(1)));
        ConfigError(format!(
            "{message}\n{gutter}--> {}:{number}:{}\n{number} | {shown}\n{gutter} | {}{marker}",
            path.display(),
            column + 1,
            " ".repeat(column)
        ))
    }

    pub(super) fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let (message, span) = (error.message(), error.span().unwrap_or_default());
        // Serde words it as: unknown field `x`, expected one of `a`, `b`.
        let mut names = message.split('`').skip(1).step_by(2);
        match (message.starts_with("unknown field"), names.next()) {
            (true, Some(key)) => self.error(span, format!("unknown key `{key}`. {}", nearest(key, names))),
            _ => self.error(span, message),
        }
    }
}

/// A sentence that offers the name most like `name`, and lists them all.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &str| strsim::jaro_winkler(name, other);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "There are none.".into(),
        Some(only) if known.len() == 1 => format!("Did you mean `{only}`?"),
        Some(best) => format!("Did you mean `{best}`? The choices are: {}.", known.join(", ")),
    }
}
