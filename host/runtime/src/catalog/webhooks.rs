//! The config's webhooks, which sign as the Standard Webhooks specification says.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tidewell_core::Topic;
use toml::Spanned;

use crate::config::{self, Config, ConfigError, Credential};

const MAX_NAME_BYTES: usize = 32;

/// A `[webhooks.NAME]` table.
pub(crate) struct Webhook {
    pub(crate) url: String,
    pub(crate) topics: Vec<Topic>,
    pub(crate) secret: Credential,
}

impl Webhook {
    pub(crate) fn resolve(
        name: &Spanned<String>,
        table: &config::Webhook,
        config: &Config,
    ) -> Result<Self, ConfigError> {
        let refuse = |why| config.source.error(name.span(), why);
        if !config::is_plain_name(name.get_ref(), MAX_NAME_BYTES) {
            return Err(refuse("a webhook's name has up to 32 letters, digits, `-` and `_`"));
        }
        let secret =
            Credential::resolve("secret", &table.secret_env, &table.secret_file, &table.secret_command, config)?;
        Ok(Self {
            url: table.url.0.to_string(),
            topics: table.events.clone().unwrap_or(Topic::ALL.into()),
            secret: secret
                .ok_or_else(|| refuse("a webhook is signed. Give it secret_env, secret_file or secret_command."))?,
        })
    }

    pub(crate) async fn sign(&self, content: &str) -> Result<String, String> {
        let secret = self.secret.key().await?;
        let key = secret.strip_prefix("whsec_").map_or(Ok(secret.as_bytes().into()), |key| BASE64_STANDARD.decode(key));
        let key = key.map_err(|_| format!("{} begins with whsec_, but the rest is not base64", self.secret))?;
        let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
        Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(content).finalize().into_bytes())))
    }
}
