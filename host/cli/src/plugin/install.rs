//! Installs, lists and removes plugins.

use std::path::Path;

use clap::Args;
use tidewell_core::Digest;
use tidewell_runtime::{InstalledPlugin, Library, Scope};
use tidewell_sandbox::{Capability, DEFAULT_MEMORY, Kind, Module};

use super::{fetch, inspect};
use crate::Usage;
use crate::args::Global;
use crate::terminal::{glimpse, note, print, print_json};

#[derive(Args)]
pub(crate) struct Arguments {
    /// A .wasm, a plugin's directory, an https URL, or an OCI reference such as registry.example/team/gate:1.0
    #[arg(value_name = "FILE|URL|OCI-REF")]
    source: String,
    /// Refuse it unless it has this digest
    #[arg(long, value_name = "HEX", value_parser = parse_digest)]
    sha256: Option<String>,
    /// What configs are to call it [default: its own name]
    #[arg(long)]
    name: Option<String>,
}

fn parse_digest(text: &str) -> Result<String, &'static str> {
    let bytes = hex::decode(text.trim().trim_start_matches("sha256:")).ok().filter(|bytes| bytes.len() == 32);
    bytes.map(hex::encode).ok_or("expected 64 hex digits, as sha256sum prints them")
}

pub(super) fn install(global: &Global, Arguments { source, sha256, name }: Arguments) -> anyhow::Result<()> {
    let (wasm, source) = match Path::new(&source).canonicalize() {
        Ok(path) => (super::component(global, &path)?, path.display().to_string()),
        Err(_) => fetch::fetch(&source)?,
    };
    let digest = Digest::of(&wasm);
    if let Some(wanted) = sha256.filter(|wanted| wanted != digest.as_str()) {
        anyhow::bail!(
            "it was not installed, because its digest is {digest} and not {wanted}. Check where it came from."
        );
    }
    let plugin = super::load(global, wasm.clone())?;
    let (module, library) = (plugin.module(), super::library(global)?);
    print(inspect::describe(module, wasm.len()))?;

    let (is_chosen, name) = (name.is_some(), name.unwrap_or(module.manifest.name.clone()));
    let (kind, earlier) = (module.kind().to_string(), library.find(&name).ok().flatten());
    // A plugin chooses its own name, and must not thereby inherit another's place, settings and grants.
    let holder = match &earlier {
        Some(earlier) => {
            (home(&earlier.source) != home(&source)).then(|| format!("the plugin from {}", earlier.source))
        }
        None => Library::bundled().iter().any(|(bundled, _)| *bundled == name).then(|| "a bundled plugin".into()),
    };
    if !Library::is_name(&name) {
        return Err(Usage(format!("{name:?} cannot name a plugin. Give --name with a-z, 0-9, `-` and `_`.")).into());
    } else if let Some(holder) = holder.filter(|_| !is_chosen && earlier.as_ref().is_none_or(|it| it.sha256 != digest))
    {
        return Err(Usage(format!(
            "`{name}` is the name of {holder}. To replace that, add --name {name}; else give another."
        ))
        .into());
    }
    if let Ok(options) = global.options(Scope::Nothing) {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, &wasm)?;
        let check = options.config.check_upgrade(&name, file.path(), &options.location);
        super::block_on(check).map_err(|fault| {
            Usage(format!("it was not installed, because the config would no longer load. Change that first.\n{fault}"))
        })?;
    }
    let installed =
        InstalledPlugin { name, kind, version: glimpse(&module.manifest.version, 32), sha256: digest, source };
    super::set_plugin(global, &installed.name, Some((installed.clone(), wasm)))?;
    match earlier {
        Some(earlier) => print(format_args!(
            "\nInstalled `{}`, in place of {} ({:.12}).",
            installed.name,
            earlier.version,
            earlier.sha256.as_str()
        ))?,
        None => print(format_args!(
            "\nInstalled `{}`. To use it, put this in your config:\n\n{}",
            installed.name,
            usage(&installed.name, module)
        ))?,
    }
    Ok(())
}

/// Who vouches for a source: a site, a repository of a registry, or this machine's user.
fn home(source: &str) -> String {
    match (reqwest::Url::parse(source), source.strip_prefix("oci://").map(str::parse::<oci_client::Reference>)) {
        (_, Some(Ok(reference))) => format!("{}/{}", reference.registry(), reference.repository()),
        // Sites that host for many tell them apart by the first part of the path.
        (Ok(url), _) => format!("{}/{}", url.authority(), url.path()[1..].split_once('/').unwrap_or_default().0),
        (Err(_), _) => String::new(),
    }
}

fn usage(name: &str, module: &Module) -> String {
    let mut text = match module.kind() {
        Kind::Provider => {
            let needs_key = module.manifest.capabilities.iter().any(Capability::is_credential);
            let key = if needs_key { "\napi_key_env = \"…\"" } else { "" };
            format!("[models.main]\nprovider = \"{name}\"\nmodel = \"…\"\nbase_url = \"…\"{key}")
        }
        Kind::Harness => format!("[agents.default]\nmodel = \"main\"\nharness = \"{name}\""),
        Kind::Gate => format!("[agents.default]\nmodel = \"main\"\ngates = [\"evidence\", \"{name}\"]"),
    };
    let grants = module.manifest.capabilities.iter().filter_map(|capability| match capability {
        Capability::Models => Some("\ngrant.models = [\"…\"]".into()),
        Capability::Memory(bytes) if *bytes > DEFAULT_MEMORY => {
            Some(format!("\ngrant.memory = \"{}MiB\"", bytes.div_ceil(1 << 20)))
        }
        _ => None,
    });
    let schema = inspect::schema(module);
    let required = schema["required"].as_array().into_iter().flatten();
    let keys: String = grants.chain(required.map(|key| format!("\nsettings.{key} = …"))).collect();
    if !keys.is_empty() {
        text += &format!("\n\n[plugins.{name}]{keys}");
    }
    text
}

pub(super) fn list(global: &Global, json: bool) -> anyhow::Result<()> {
    let mut plugins = super::library(global)?.list()?;
    for &(name, wasm) in Library::bundled() {
        if !plugins.iter().any(|installed| installed.name == name) {
            let plugin = super::load(global, wasm.into())?;
            let (module, name, source) = (plugin.module(), name.into(), "bundled".into());
            let (kind, version) = (module.kind().to_string(), module.manifest.version.clone());
            plugins.push(InstalledPlugin { name, kind, version, sha256: module.digest.clone(), source });
        }
    }
    let width = plugins.iter().map(|plugin| plugin.name.len()).max().unwrap_or(0);
    for plugin @ InstalledPlugin { name, kind, version, sha256, source } in &plugins {
        let row = format!("{name:<width$}  {kind:<8}  {version:<8}  {:.12}  {source}", sha256.as_str());
        if json { print_json(plugin) } else { print(row) }?;
    }
    Ok(())
}

pub(super) fn remove(global: &Global, name: &str) -> anyhow::Result<()> {
    let options = global.options(Scope::Nothing)?;
    let (library, is_bundled) = (super::library(global)?, Library::bundled().iter().any(|(it, _)| *it == name));
    if !is_bundled && options.config.relies_on(name) && library.find(name).is_ok_and(|it| it.is_some()) {
        return Err(Usage(format!(
            "the config uses `{name}`, and would not load without it. Take it out of the config first."
        ))
        .into());
    } else if library.find(name).is_ok_and(|it| it.is_none()) {
        let why = if is_bundled { "It is bundled, and stays" } else { "`tidewell plugin list` shows those that are" };
        return Err(Usage(format!("no plugin `{name}` is installed. {why}.")).into());
    }
    super::set_plugin(global, name, None)?;
    note(format_args!("Removed `{name}`."));
    Ok(())
}
