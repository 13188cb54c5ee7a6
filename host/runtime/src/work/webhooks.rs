//! Sends events to webhooks.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tidewell_core::*;
use tokio::sync::{OnceCell, Semaphore, watch};

use crate::leases::{Inbox, halted};
use crate::node::Node;

const REQUESTS_AT_ONCE: usize = 64;
const REPLY_TIME: Duration = Duration::from_secs(15);

pub(super) struct Courier {
    /// Making it reads the system's certificates, which waits for the first delivery.
    client: OnceCell<reqwest::Client>,
    requests: Semaphore,
}

#[derive(Serialize)]
struct Payload<'a> {
    #[serde(flatten)]
    event: &'a Event,
    agent: &'a str,
    owner: &'a UserId,
    title: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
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

    /// Does the work of a leased [`Work::Deliver`].
    pub(super) async fn deliver(
        &self,
        node: Arc<Node>,
        session: &Session,
        (webhook, seq): (String, u64),
        lease: Lease,
        inbox: watch::Receiver<Inbox>,
    ) {
        let error = tokio::select! {
            sent = self.send_event(&node, session, &webhook, seq) => match sent {
                Ok(()) => return node.conclude(session.id.clone(), lease.clone(), Command::Complete(lease)).await,
                Err(why) => Some(format!("the webhook `{webhook}` did not take the event: {why}")),
            },
            () = halted(inbox) => None,
        };
        node.release(&session.id, lease, error).await;
    }

    /// Nothing is owed to a webhook that has left the config.
    async fn send_event(&self, node: &Node, session: &Session, name: &str, seq: u64) -> Result<(), String> {
        let _place = self.requests.acquire().await;
        let (catalog, id) = (node.catalog(), session.id.clone());
        let Some(webhook) = catalog.webhooks.get(name) else { return Ok(()) };
        let events =
            node.store().read(move |store| store.events(&id, seq - 1, 1)).await.map_err(|it| it.to_string())?;
        let event = events.first().ok_or("the log lacks it")?;
        let body = to_json(&Payload {
            event,
            agent: &session.profile.agent,
            owner: &session.profile.owner,
            title: session.profile.title.as_deref(),
            url: catalog
                .public_url
                .as_ref()
                .map(|url| format!("{}/#/sessions/{}", url.trim_end_matches('/'), session.id)),
        });
        // After a restore, a seq may be used a second time.
        let stored = event.time.unwrap_or_default().as_millisecond();
        let (id, time) = (format!("{}_{seq}_{stored}", session.id), node.now().as_second());
        let signature = webhook.sign(&format!("{id}.{time}.{body}")).await?;
        let send = async {
            let request = self.client().await?.post(&webhook.url).header("content-type", "application/json");
            let request = request.header("webhook-id", id).header("webhook-timestamp", time);
            request.header("webhook-signature", signature).body(body).send().await
        };
        // Many services put a secret in the URL, which the outer errors repeat.
        let status = send.await.map_err(|error| root_cause(&error.without_url()))?.status();
        status.is_success().ok_or(format!("it answered {status}"))
    }
}
