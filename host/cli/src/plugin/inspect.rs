//! Says what a plugin is, and what it asks of the host. All of it is the plugin's own text, so each part stays on its line.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use tidewell_sandbox::{Capability, Kind, Module};

use crate::args::Global;
use crate::terminal::{glimpse, print, print_json};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The plugin's .wasm, its directory, or its name
    #[arg(value_name = "FILE")]
    target: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn inspect(global: &Global, Arguments { target, json }: Arguments) -> anyhow::Result<()> {
    let wasm = super::component(global, &target)?;
    let (bytes, plugin) = (wasm.len(), super::load(global, wasm)?);
    let (module, manifest) = (plugin.module(), &plugin.module().manifest);
    if !json {
        return Ok(print(describe(module, bytes))?);
    }
    Ok(print_json(&json!({
        "name": manifest.name, "version": manifest.version, "description": manifest.description,
        "kind": module.kind().to_string(), "sha256": module.digest, "bytes": bytes,
        "capabilities": manifest.capabilities.iter().map(|it| wish(it).0).collect::<Vec<_>>(),
        "settings_schema": schema(module),
    }))?)
}

pub(super) fn describe(module: &Module, bytes: usize) -> String {
    let manifest = &module.manifest;
    let (name, version) = (glimpse(&manifest.name, 64), glimpse(&manifest.version, 32));
    let mut text = format!("{name} {version}, a {}: {}\n", module.kind(), glimpse(&manifest.description, 200));
    text += &format!("  sha256    {}\n  size      {} KiB\n", module.digest, bytes.div_ceil(1024));
    text += match module.kind() {
        Kind::Provider => "  can       see all that goes to its model, and reach that model's origin alone",
        Kind::Harness => "  can       see its sessions, and call the agent's model and tools under the agent's policy",
        Kind::Gate => "  can       see and change its agents' messages, and see their receipts",
    };
    for (wish, meaning) in manifest.capabilities.iter().map(wish) {
        text += &format!("\n  asks for  {}: {meaning}", glimpse(&wish, 100));
    }
    let schema = schema(module);
    let is_required = |key: &str| schema["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    for (key, shape) in schema["properties"].as_object().into_iter().flatten() {
        let need = if is_required(key) { " (required)" } else { "" };
        text += &format!("\n  setting   {}{need}: {}", glimpse(key, 64), glimpse(&shape.to_string(), 200));
    }
    text
}

pub(super) fn schema(module: &Module) -> Value {
    module.manifest.settings_schema.as_deref().and_then(|schema| serde_json::from_str(schema).ok()).unwrap_or_default()
}

/// Its name in the WIT, and what it means for the operator.
fn wish(capability: &Capability) -> (String, &'static str) {
    let key = "the host adds the model's key to its requests; it never sees the key";
    match capability {
        Capability::BearerCredential => ("bearer-credential".into(), key),
        Capability::HeaderCredential(name) => (format!("header-credential({name})"), key),
        Capability::Models => ("models".into(), "it calls the models in grant.models"),
        Capability::Memory(bytes) => (format!("memory({bytes})"), "past 128 MiB, that needs grant.memory"),
        Capability::Screening => ("screening".into(), "text streams through it before the verdict"),
        Capability::UngatedReasoning => ("ungated-reasoning".into(), "a model's reasoning streams past it"),
        Capability::EmptyEnvironment => ("empty-environment".into(), "it looks for files or variables, and finds none"),
    }
}
