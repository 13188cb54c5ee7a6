//! Writes a plugin from the templates. `sdk/templates/KIND/LANGUAGE` holds them, with `all` for what is shared.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};
use include_dir::{Dir, include_dir};
use tidewell_runtime::Library;

use super::vendor;
use crate::Usage;
use crate::terminal::note;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/templates");

#[derive(Args)]
pub(crate) struct Arguments {
    kind: Kind,
    /// Where to write it. The last part is the plugin's name
    dir: PathBuf,
    /// Its language
    #[arg(long, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Talks to a model
    Provider,
    /// The agent loop
    Harness,
    /// Checks each message before anyone sees it
    Gate,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    /// The command that installs the toolchain in a plugin's directory.
    pub(super) fn setup(self) -> Option<&'static str> {
        match self {
            Self::Rust => None,
            Self::Python => Some("python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"),
            Self::Js => Some("npm install"),
        }
    }
}

pub(super) fn new(Arguments { kind, dir, lang }: Arguments) -> anyhow::Result<()> {
    let whole = std::path::absolute(&dir)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    if !Library::is_name(&name) {
        let rule = "Begin with a letter, and use at most 64 of a-z, 0-9, `-` and `_`.";
        return Err(Usage(format!("{name:?} cannot name a plugin. {rule}")).into());
    } else if Library::bundled().iter().any(|(bundled, _)| *bundled == name) {
        return Err(Usage(format!("`{name}` is the name of a bundled plugin. Choose another.")).into());
    } else if dir.is_file() || dir.read_dir().into_iter().flatten().flatten().any(|entry| entry.file_name() != ".git") {
        return Err(Usage(format!("{} is not empty. Name a new directory.", dir.display())).into());
    }

    let description = match kind {
        Kind::Provider => "Talks to Ollama's chat API",
        Kind::Harness => "A tool loop that stops when it repeats itself",
        Kind::Gate => "Blanks API keys",
    };
    let (kind, language) = (word(kind), word(lang));
    let unwritable = || format!("cannot write to {}", dir.display());
    for part in ["all/all".into(), format!("all/{language}"), format!("{kind}/all"), format!("{kind}/{language}")] {
        for file in TEMPLATES.get_dir(&part).into_iter().flat_map(vendor::files) {
            let path = file.path().strip_prefix(&part)?.to_string_lossy();
            let text = String::from_utf8_lossy(file.contents())
                .replace("my-kind", &kind)
                .replace("my-description", description);
            vendor::put(&dir.join(path.trim_end_matches(".template")), text.replace("my-plugin", &name).as_bytes())
                .with_context(unwritable)?;
        }
    }
    vendor::write(&dir, lang).with_context(unwritable)?;

    let place = shlex::try_quote(&dir.to_string_lossy())?.into_owned();
    let setup = lang.setup().map_or_default(|line| format!("\n  {line}"));
    note(format_args!(
        "Wrote the {kind} `{name}`. Next:\n  cd {place}{setup}\n  tidewell plugin test\n  tidewell plugin install ."
    ));
    Ok(())
}

fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().map_or_default(|value| value.get_name().into())
}
