//! Builds a plugin with its language's own toolchain.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, bail};
use serde_json::Value;

use super::new::Language;
use super::vendor;
use crate::Usage;
use crate::terminal::note;

struct Project {
    dir: PathBuf,
    language: Language,
    kind: String,
}

/// Returns the path of the component.
pub(super) fn build(dir: &Path) -> anyhow::Result<PathBuf> {
    let manifests =
        [("Cargo.toml", Language::Rust), ("pyproject.toml", Language::Python), ("package.json", Language::Js)];
    let Some((manifest, language)) = manifests.into_iter().find(|(name, _)| dir.join(name).is_file()) else {
        let what = "no Cargo.toml, pyproject.toml or package.json. Make a plugin with `tidewell plugin new`.";
        return Err(Usage(format!("{} holds {what}", dir.display())).into());
    };
    let dir = dir.canonicalize()?;
    let text = fs::read_to_string(dir.join(manifest)).with_context(|| format!("cannot read {manifest}"))?;
    if !dir.join("vendor").exists() && (language != Language::Rust || text.contains("vendor/sdk")) {
        vendor::write(&dir, language).context("cannot write vendor/")?;
    }
    let (settings, kind, line): (Value, _, _) = match language {
        Language::Rust => return Ok(tidewell_testkit::cargo_build(&dir)?),
        Language::Python => (
            toml::from_str(&text).context(manifest)?,
            "/tool/tidewell/kind",
            r#"kind = "harness" under [tool.tidewell]"#,
        ),
        Language::Js => {
            let json = serde_json::from_str(text.trim_start_matches('\u{feff}')).context(manifest)?;
            (json, "/tidewell/kind", r#""tidewell": {"kind": "harness"}"#)
        }
    };
    let kind =
        settings.pointer(kind).and_then(Value::as_str).filter(|kind| ["provider", "harness", "gate"].contains(kind));
    let kind = kind.ok_or_else(|| {
        Usage(format!("{manifest} does not say which kind of plugin this is. Add {line}, or `provider` or `gate`."))
    })?;
    Project { dir, language, kind: kind.into() }.build()
}

impl Project {
    fn build(&self) -> anyhow::Result<PathBuf> {
        let component = self.dir.join("build/plugin.wasm");
        // These toolchains give other bytes each time, and the build that is installed should be the one that was tested.
        let built = component.metadata().and_then(|file| file.modified()).ok();
        if built > self.last_edit() {
            return Ok(component);
        }
        let (started, bindings, fresh) = (SystemTime::now(), "build/bindings", "build/unfinished.wasm");
        let _ = fs::remove_dir_all(self.dir.join(bindings));
        fs::create_dir_all(self.dir.join("build"))?;
        let (kind, is_provider) = (&self.kind, self.kind == "provider");
        if self.language == Language::Python {
            let world = if is_provider {
                "--quiet -d vendor/wit -d vendor/sdk/python/wit -w tidewell:python/provider"
            } else {
                &format!("--quiet -d vendor/wit -w tidewell:plugin/{kind}")
            };
            self.run(&format!("{world} bindings {bindings}"))?;
            self.run(&format!("{world} componentize -p . -p vendor/sdk/python plugin -o {fresh}"))?;
        } else {
            let unused = if is_provider { "fetch-event" } else { "fetch-event http" };
            self.run(&format!("guest-types vendor/wit --world-name {kind} --quiet --out-dir {bindings}"))?;
            let entry = format!(
                "import {{ reportingExceptions }} from '../vendor/sdk/js/exceptions.js';\n\
                 import * as plugin from '../plugin.js';\n\
                 export const {kind}Guest = reportingExceptions(plugin.{kind}Guest);\n"
            );
            fs::write(self.dir.join("build/entry.js"), entry)?;
            fs::write(self.dir.join("build/bundle.mjs"), "export default { external: [/^(tidewell|wasi):/] };\n")?;
            self.run(&format!(
                "componentize build/entry.js --bundle --bundle-config build/bundle.mjs \
                 --wit vendor/wit --world-name {kind} --disable {unused} --out {fresh}"
            ))?;
        }
        // An edit that was made during the build is newer than this.
        fs::File::open(self.dir.join(fresh))?.set_modified(started)?;
        fs::rename(self.dir.join(fresh), &component)?;
        Ok(component)
    }

    fn last_edit(&self) -> Option<SystemTime> {
        let is_source = |entry: &ignore::DirEntry| {
            !["build", "node_modules", "scenarios", "__pycache__"].iter().any(|name| entry.file_name() == *name)
        };
        let entries =
            ignore::WalkBuilder::new(&self.dir).standard_filters(false).hidden(true).filter_entry(is_source).build();
        let files = entries.flatten().filter_map(|entry| entry.path().metadata().ok()).filter(fs::Metadata::is_file);
        files.filter_map(|file| file.modified().ok()).max()
    }

    /// Runs the toolchain that is installed in or above the plugin's directory, or else the one on the `PATH`.
    fn run(&self, arguments: &str) -> anyhow::Result<()> {
        let is_python = self.language == Language::Python;
        let (tool, bin) = if is_python { ("componentize-py", ".venv/bin") } else { ("jco", "node_modules/.bin") };
        let local = self.dir.ancestors().map(|dir| dir.join(bin).join(tool)).find(|path| path.exists());
        let mut command = Command::new(local.as_deref().unwrap_or(tool.as_ref()));
        // componentize-py finds the plugin's dependencies through this.
        command.envs(
            local.as_ref().filter(|_| is_python).and_then(|tool| Some(("VIRTUAL_ENV", tool.parent()?.parent()?))),
        );
        let output = match command.args(arguments.split_whitespace()).current_dir(&self.dir).output() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let runtime = if is_python { "Python 3.10" } else { "Node.js 26" };
                let (dir, setup) = (self.dir.display(), self.language.setup().unwrap_or_default());
                bail!("{tool} is not installed. With {runtime} or later, run this in {dir}:\n  {setup}");
            }
            output => output.with_context(|| format!("cannot run {tool}"))?,
        };
        if !output.status.success() {
            let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
            note(printed.trim_end());
            if printed.contains("during Wizer initialization") || printed.contains("called trapping stub") {
                bail!(
                    "the plugin calls the host at the top level of a file, which runs during the build. Move the call into a function."
                );
            }
            bail!("the plugin did not build. Mend the errors above.");
        }
        Ok(())
    }
}
