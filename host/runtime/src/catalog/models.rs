use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};
use tidewell_core::{Failure, FailureCode, Price, Settings, to_json};
use tidewell_sandbox::{Capability, Egress, Endpoint, ProviderRequest};

use super::plugins::Plugins;
use super::{ConfiguredPlugin, look_up};
use crate::config::{self, Config, ConfigError, Credential, key_header};

const DEFAULT_RETRIES: u32 = 4;

/// A `[models.NAME]` table.
pub(crate) struct Model {
    pub(crate) name: String,
    /// The vendor's name for it.
    pub(crate) vendor_name: String,
    pub(crate) provider: Arc<ConfiguredPlugin>,
    pub(crate) price: Option<Price>,
    pub(crate) context_window: Option<u64>,
    pub(crate) max_retries: u32,
    pub(crate) fallback: Vec<String>,
    /// Marks its opaque data. A name that the operator points at another model gets another.
    pub(crate) tag: String,
    pub(super) credential: Option<Credential>,
    pub(crate) endpoint: Option<Arc<Endpoint>>,
    options: Map<String, Value>,
}

impl Model {
    pub(super) fn resolve(
        name: &str,
        table: &config::Model,
        config: &Config,
        plugins: &Plugins,
    ) -> Result<Self, ConfigError> {
        let key_header = key_header(&table.api_key_header, config)?;
        let fallback = |other: &toml::Spanned<String>| match look_up(&config.file.models, "model", other, config)? {
            _ if other.get_ref() == name => {
                Err(config.source.error(other.span(), "a model cannot be its own fallback"))
            }
            _ => Ok(other.get_ref().clone()),
        };
        let endpoint = table.base_url.as_ref().map(|url| {
            let bad =
                |why| config.source.error(url.span(), format!("the base URL of model `{name}` cannot be used: {why}."));
            let mut endpoint = Endpoint::new(url.get_ref()).map_err(bad)?;
            endpoint.key_header = key_header;
            Ok(Arc::new(endpoint))
        });
        if let Some(price) = &table.price {
            let Price { input, output, cache_read, cache_write } = *price.get_ref();
            if ![Some(input), Some(output), cache_read, cache_write]
                .iter()
                .flatten()
                .all(|usd| (0.0..1e9).contains(usd))
            {
                return Err(config.source.error(price.span(), "a price is US dollars for a million tokens, from 0 up"));
            }
        }
        Ok(Self {
            name: name.into(),
            vendor_name: table.model.clone(),
            provider: look_up(plugins, "plugin", &table.provider, config)?.clone(),
            price: table.price.as_ref().map(|price| *price.get_ref()),
            context_window: table.context_window.map(Into::into),
            max_retries: table.max_retries.unwrap_or(DEFAULT_RETRIES),
            fallback: table.fallback.iter().map(fallback).collect::<Result<_, _>>()?,
            tag: format!("{name}/{}/{}", table.provider.get_ref(), table.model),
            credential: Credential::resolve(
                "api_key",
                &table.api_key_env,
                &table.api_key_file,
                &table.api_key_command,
                config,
            )?,
            endpoint: endpoint.transpose()?,
            options: table.options.clone(),
        })
    }

    /// A provider that asks for a key talks to a server, and the operator alone says which.
    pub(super) fn check_address(&self, table: &config::Model, config: &Config) -> Result<(), ConfigError> {
        if self.provider.asks_for(Capability::is_credential) && (self.endpoint.is_none() || self.vendor_name.is_empty())
        {
            let example = r#"base_url = "https://api.openai.com/v1" and model = "gpt-5""#;
            let message = format!("model `{}` needs both a `base_url` and a `model`, such as {example}", self.name);
            return Err(config.source.error(table.provider.span(), message));
        }
        Ok(())
    }

    /// A call to it that has no instructions, messages or tools yet.
    pub(crate) async fn request(
        &self,
        message: Option<&Settings>,
        harness: Option<&str>,
    ) -> Result<ProviderRequest<'_>, Failure> {
        Ok(ProviderRequest {
            name: &self.name,
            tag: &self.tag,
            model: &self.vendor_name,
            egress: self.egress().await?,
            instructions: "",
            messages: [&[]; 3],
            tools: [&[], &[]],
            options: self.options(message, harness)?,
            settings: &self.provider.settings,
        })
    }

    /// Where a call may go, with the key as it is now.
    async fn egress(&self) -> Result<Option<Egress>, Failure> {
        let Some(endpoint) = self.endpoint.clone() else { return Ok(None) };
        let no_key = |why| Failure::new(FailureCode::ModelAuth, format!("model `{}` has no key: {why}", self.name));
        let key = match &self.credential {
            Some(credential) => Some(credential.key().await.map_err(no_key)?),
            None => None,
        };
        Ok(Some(Egress { endpoint, key, recording: None }))
    }

    /// The model's options, with the message's laid over them, and the harness's over those.
    fn options(&self, message: Option<&Settings>, harness: Option<&str>) -> Result<String, Failure> {
        let invalid =
            |error| Failure::new(FailureCode::InvalidHostCall, format!("`options` must be a JSON object: {error}"));
        let harness: Option<Map<String, Value>> = harness.map(serde_json::from_str).transpose().map_err(invalid)?;
        let layers = [Some(&self.options), message.map(|settings| &settings.options), harness.as_ref()];
        Ok(to_json(&layers.into_iter().flatten().flatten().collect::<BTreeMap<_, _>>()))
    }
}
