//! Sends events to webhooks, signed as the Standard Webhooks specification says.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::Sha256;
use tidewell_core::*;
use tokio::sync::{OnceCell, Semaphore, watch};
use toml::Spanned;

use crate::config::{self, Config, ConfigError};
use crate::credential::Credential;
use crate::dispatch::{Inbox, Shutdown};
use crate::host::Shared;

const MAX_NAME_BYTES: usize = 32;
const REQUESTS_AT_ONCE: usize = 64;
const REPLY_TIME: Duration = Duration::from_secs(15);

/// A `[webhooks.NAME]` table.
pub(crate) struct Webhook {
    url: String,
    pub(crate) topics: Vec<Topic>,
    pub(crate) secret: Credential,
}

pub(crate) struct Courier {
    /// Making it reads the system's certificates, which waits for the first delivery.
    client: OnceCell<reqwest::Client>,
    requests: Semaphore,
}

#[derive(Serialize)]
struct Payload<'a> {
    #[serde(flatten)]
    event: &'a Event,
    agent: &'a str,
    title: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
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

impl Default for Courier {
    fn default() -> Self {
        Self { client: OnceCell::new(), requests: Semaphore::new(REQUESTS_AT_ONCE) }
    }
}

impl Courier {
    async fn client(&self) -> reqwest::Result<&reqwest::Client> {
        let builder = || reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REPLY_TIME);
        self.client.get_or_try_init(async || builder().user_agent("tidewell").build()).await
    }
}

impl Shared {
    /// Does the work of a leased [`Work::Deliver`].
    pub(crate) async fn deliver(
        self: Arc<Self>,
        session: &Session,
        (webhook, seq): (String, u64),
        lease: Lease,
        mut inbox: watch::Receiver<Inbox>,
    ) {
        let stopped =
            async { drop(inbox.wait_for(|it| it.lease_lost || it.shutdown == Some(Shutdown::Halting)).await) };
        let error = tokio::select! {
            sent = self.send_event(session, &webhook, seq) => match sent {
                Ok(()) => return self.conclude(session.id.clone(), lease.clone(), Command::Complete(lease)).await,
                Err(why) => Some(format!("the webhook `{webhook}` did not take the event: {why}")),
            },
            () = stopped => None,
        };
        self.release(&session.id, lease, error).await;
    }

    /// Nothing is owed to a webhook that has left the config.
    async fn send_event(&self, session: &Session, name: &str, seq: u64) -> Result<(), String> {
        let _place = self.courier.requests.acquire().await;
        let (catalog, id) = (self.catalog(), session.id.clone());
        let Some(webhook) = catalog.webhooks.get(name) else { return Ok(()) };
        let events = self.store.read(move |store| store.events(&id, seq - 1, 1)).await.map_err(|it| it.to_string())?;
        let event = events.first().ok_or("the log lacks it")?;
        let body = to_json(&Payload {
            event,
            agent: &session.profile.agent,
            title: session.profile.title.as_deref(),
            url: catalog
                .public_url
                .as_ref()
                .map(|url| format!("{}/#/sessions/{}", url.trim_end_matches('/'), session.id)),
        });
        // After a restore, a seq may be used a second time.
        let stored = event.time.unwrap_or_default().as_millisecond();
        let (id, time) = (format!("{}_{seq}_{stored}", session.id), self.now().as_second());
        let signature = webhook.sign(&format!("{id}.{time}.{body}")).await?;
        let send = async {
            let request = self.courier.client().await?.post(&webhook.url).header("content-type", "application/json");
            let request = request.header("webhook-id", id).header("webhook-timestamp", time);
            request.header("webhook-signature", signature).body(body).send().await
        };
        // Many services put a secret in the URL, which the outer errors repeat.
        let status = send.await.map_err(|error| crate::error::root_cause(&error.without_url()))?.status();
        status.is_success().then_some(()).ok_or(format!("it answered {status}"))
    }
}
