//! The plugins that a config can name: those with a `path`, the installed ones and the bundled ones, in that order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::future::try_join_all;
use serde_json::Value;
use tidewell_core::{Failure, FailureCode, to_json};
use tidewell_sandbox::{Capability, DEFAULT_MEMORY, Kind, LoadError, Module, Plugin, Sandbox, read_component};
use tokio::sync::OnceCell;
use toml::Spanned;

use super::look_up;
use crate::config::{Config, ConfigError};
use crate::schema;
use crate::storage::Library;

pub(super) type Plugins = BTreeMap<String, Arc<ConfiguredPlugin>>;

/// A plugin's file and settings. It is compiled when the config or a turn first needs it.
pub(crate) struct ConfiguredPlugin {
    pub(crate) name: Arc<str>,
    pub(crate) wasm: Bytes,
    pub(crate) settings: String,
    granted_models: Vec<Spanned<String>>,
    memory: u64,
    compute: Duration,
    loaded: OnceCell<Plugin>,
}

impl ConfiguredPlugin {
    pub(crate) async fn get(&self, sandbox: &Sandbox) -> Result<&Plugin, Failure> {
        let unavailable =
            |error| Failure::new(FailureCode::PluginUnavailable, format!("plugin `{}`: {error}", self.name));
        self.load(sandbox).await.map_err(unavailable)
    }

    pub(crate) fn if_loaded(&self) -> Option<&Plugin> {
        self.loaded.get()
    }

    /// Another build, under this plugin's name and limits.
    pub(crate) fn with_module(&self, module: Module) -> Plugin {
        Plugin { name: self.name.clone(), module: Arc::new(module), memory: self.memory, compute: self.compute }
    }

    /// The models that it both asks for and is granted.
    pub(crate) fn models(&self) -> impl Iterator<Item = &str> {
        self.granted_models
            .iter()
            .map(|model| model.get_ref().as_str())
            .filter(|_| self.asks_for(|it| *it == Capability::Models))
    }

    pub(crate) fn model_denied(&self, model: &str) -> Failure {
        let message = format!(
            "plugin `{0}` may not call the model {model:?}. It must declare the `models` capability, \
             and have `grant = {{ models = [{model:?}] }}` under [plugins.{0}].",
            self.name
        );
        Failure::new(FailureCode::CapabilityDenied, message)
    }

    pub(crate) fn asks_for(&self, wanted: impl Fn(&Capability) -> bool) -> bool {
        self.if_loaded().is_some_and(|plugin| plugin.module.manifest.capabilities.iter().any(wanted))
    }

    async fn load(&self, sandbox: &Sandbox) -> Result<&Plugin, LoadError> {
        if let Some(plugin) = self.loaded.get() {
            return Ok(plugin);
        }
        let load = async || Ok(self.with_module(sandbox.load(&self.name, self.wasm.clone()).await?));
        Box::pin(self.loaded.get_or_try_init(load)).await
    }

    /// What stands between it and running, beyond its kind.
    fn fault(&self, plugin: &Plugin) -> Option<String> {
        let (name, manifest) = (&self.name, &plugin.module.manifest);
        for capability in &manifest.capabilities {
            let grant = match capability {
                Capability::Memory(bytes) if *bytes > self.memory => {
                    format!(r#"memory = "{}MiB""#, bytes.div_ceil(ByteSize::mib(1).0))
                }
                Capability::Models if self.granted_models.is_empty() => r#"models = ["MODEL"]"#.into(),
                _ => continue,
            };
            return Some(format!(
                "it asks for more than it is granted. To allow it, put `grant = {{ {grant} }}` under [plugins.{name}]."
            ));
        }
        // The bundled plugins' schemas require nothing, and checking a schema takes a good part of start-up.
        let schema = manifest
            .settings_schema
            .as_deref()
            .filter(|schema| self.settings != "{}" || schema.contains("required"))?;
        let parse = |json| serde_json::from_str::<Value>(json);
        match (parse(schema), parse(&self.settings)) {
            (Ok(schema), Ok(settings)) => {
                let remedy = format!("Set them as `settings` under [plugins.{name}].");
                schema::fault(&schema, &settings)
                    .map(|fault| format!("its settings do not fit its schema: {fault}. {remedy}"))
            }
            _ => Some("its settings schema is not JSON. Mend the plugin, and build it again.".into()),
        }
    }
}

impl Config {
    /// Each mention of a plugin, with the kind that it must be there. Those of the demo are left out.
    fn plugin_uses(&self) -> Vec<(Spanned<String>, Option<Kind>)> {
        let mut uses: Vec<_> = self.file.plugins.keys().map(|name| (name.clone(), None)).collect();
        for (_, agent) in self.file.agents.iter().filter(|(name, _)| !self.is_builtin_demo(name)) {
            uses.push((agent.harness(), Some(Kind::Harness)));
            uses.extend(agent.gates().into_iter().map(|gate| (gate, Some(Kind::Gate))));
        }
        let is_needed = |model: &&crate::config::Model| model.provider.span() != (0..0) || model.base_url.is_some();
        let models = self.file.models.values().filter(is_needed);
        uses.extend(models.map(|model| (model.provider.clone(), Some(Kind::Provider))));
        uses
    }

    /// Whether it names this plugin, and gives it no `path`.
    pub fn relies_on(&self, plugin: &str) -> bool {
        self.file.plugins.get(plugin).is_none_or(|table| table.path.is_none())
            && self.plugin_uses().iter().any(|(name, _)| name.get_ref() == plugin)
    }
}

pub(super) fn configure(config: &Config, library: &Library) -> Result<Plugins, ConfigError> {
    let mut files: BTreeMap<String, Bytes> =
        tidewell_bundle::PLUGINS.iter().map(|&(name, wasm)| (name.into(), wasm.into())).collect();
    for name in BTreeSet::from_iter(config.plugin_uses().into_iter().map(|(name, _)| name)) {
        let has_path = config.file.plugins.get(name.get_ref().as_str()).is_some_and(|table| table.path.is_some());
        if !has_path
            && let Some(wasm) = library.read(name.get_ref()).map_err(|error| config.source.error(name.span(), error))?
        {
            files.insert(name.into_inner(), wasm);
        }
    }
    for (name, plugin) in &config.file.plugins {
        if let Some(written) = &plugin.path {
            let path = config.source.resolve(written.get_ref());
            let wasm = read_component(&path).map_err(|error| {
                config.source.error(written.span(), format!("cannot read {}: {error}", path.display()))
            })?;
            files.insert(name.get_ref().clone(), wasm);
        } else if !files.contains_key(name.get_ref()) {
            return Err(config.source.error(
                name.span(),
                format!(
                    r#"plugin `{0}` needs its file: add path = "{0}.wasm", or use `tidewell plugin install`"#,
                    name.get_ref()
                ),
            ));
        }
        for model in &plugin.grant.models {
            look_up(&config.file.models, "model", model, config)?;
        }
    }
    let configured = |(name, wasm): (String, _)| {
        let table = config.file.plugins.get(name.as_str());
        let plugin = ConfiguredPlugin {
            name: name.as_str().into(),
            wasm,
            settings: table
                .and_then(|table| table.settings.as_ref())
                .map_or("{}".into(), |settings| to_json(settings.get_ref())),
            granted_models: table.map_or_default(|table| table.grant.models.clone()),
            memory: table.and_then(|table| table.grant.memory).map_or(DEFAULT_MEMORY, |memory| memory.0),
            compute: config.file.timeouts.plugin_compute,
            loaded: OnceCell::new(),
        };
        (name, Arc::new(plugin))
    };
    Ok(files.into_iter().map(configured).collect())
}

/// Loads every plugin that the config mentions, and checks each against its use. Those of the demo can wait.
pub(super) async fn load_all(config: &Config, plugins: &Plugins, sandbox: &Sandbox) -> Result<(), ConfigError> {
    let check = async |(name, kind): (Spanned<String>, Option<Kind>)| {
        let configured = look_up(plugins, "plugin", &name, config)?;
        let refuse =
            |span, why: String| config.source.error(span, format!("plugin `{}` cannot be used: {why}", name.get_ref()));
        let table = config.file.plugins.get(name.get_ref().as_str());
        let path = table.and_then(|table| table.path.as_ref()).map_or(name.span(), Spanned::span);
        let plugin = configured.load(sandbox).await.map_err(|error| refuse(path.clone(), error.to_string()))?;
        match kind {
            Some(kind) if kind != plugin.module.kind() => Err(refuse(
                name.span(),
                format!("it is a {}, but is used as a {kind}. Name a {kind} here.", plugin.module.kind()),
            )),
            _ => {
                let settings = table.and_then(|table| table.settings.as_ref()).map_or(path, Spanned::span);
                configured.fault(plugin).map_or(Ok(()), |fault| Err(refuse(settings, fault)))
            }
        }
    };
    try_join_all(config.plugin_uses().into_iter().map(check)).await.map(drop)
}
