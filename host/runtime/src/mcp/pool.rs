//! The connections that are open, and what each server last listed.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value};
use tidewell_core::{Fingerprint, SessionId};
use tokio::time::Instant;

use super::connection::Connection;
use super::tools::{self, Offered};
use super::{Caller, Fault, SEPARATOR, Server};

/// Past this many, the one that has been idle longest is closed.
const KEPT_CONNECTIONS: usize = 64;
/// Not every server says when its tools change.
const LISTING_TIME: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(crate) struct Pool {
    slots: Mutex<HashMap<(Fingerprint, SessionId), Arc<Slot>>>,
    listings: Mutex<HashMap<Fingerprint, Arc<Listing>>>,
}

/// It is in use while anyone but the pool holds it.
struct Slot {
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    last_used: Mutex<Instant>,
}

type Tools = Result<Arc<[Offered]>, String>;

#[derive(Default)]
struct Listing {
    /// With the time until which it stands.
    latest: tokio::sync::Mutex<Option<(Tools, Instant)>>,
    is_stale: Arc<AtomicBool>,
}

impl Pool {
    /// Most turns get these without a connection. The error completes "The server …".
    pub(crate) async fn tools(&self, server: &Server, session: &SessionId) -> Tools {
        let listing = self.listing(server);
        let mut latest = listing.latest.lock().await;
        let (started, is_stale) = (Instant::now(), listing.is_stale.swap(false, Ordering::Relaxed));
        if let Some((tools, _)) = latest.as_ref().filter(|(_, until)| !is_stale && started < *until) {
            return tools.clone();
        }
        let slot = self.slot(server, session);
        let list = async { tools::offered(&server.name, slot.connect(server, &listing).await?.tools(server).await?) };
        let listed = Box::pin(list).await.map(Arc::from);
        slot.release().await;
        // A server that hangs is left alone for as long again, or each turn that waited here would wait for it in turn.
        let until = Instant::now() + if listed.is_ok() { LISTING_TIME } else { started.elapsed() };
        // Old tools are better than none: a call to one says what is wrong.
        let known = latest.take().and_then(|(tools, _)| tools.ok());
        latest.insert((listed.or_else(|why| known.ok_or(why)), until)).0.clone()
    }

    /// Returns the result's text, and whether it is an error.
    pub(crate) async fn call(
        &self,
        server: &Server,
        session: &SessionId,
        caller: Caller,
        arguments: Map<String, Value>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<(String, bool), Fault> {
        let (slot, mut cancelled) = (self.slot(server, session), pin!(cancelled));
        let prepare = async {
            let tools = self.tools(server, session).await?;
            let known = tools.iter().find(|it| it.tool.name == caller.call.name).map(|it| it.own_name.clone());
            let name = known.unwrap_or_else(|| caller.call.name[server.name.len() + SEPARATOR.len()..].into());
            Ok((slot.connect(server, &self.listing(server)).await?, name))
        };
        let (connection, name) = tokio::select! {
            prepared = prepare => prepared.map_err(Fault::Refused)?,
            () = &mut cancelled => return Err(Fault::Cancelled),
        };
        let request = CallToolRequestParams::new(name).with_arguments(arguments);
        let result = connection.call(server, request, caller, cancelled).await;
        slot.release().await;
        result
            .map(|result| (result.is_error == Some(true), result))
            .map(|(is_error, it)| (connection.blank(tools::text(it)), is_error))
    }

    /// Closes the connections that are not in use, of the sessions and idle times that `is_over` picks.
    pub(crate) async fn close(&self, is_over: impl Fn(&SessionId, Duration) -> bool) {
        let is_done = |(_, session): &(_, _), slot: &mut Arc<Slot>| {
            Arc::strong_count(slot) == 1 && is_over(session, slot.last_used.lock().elapsed())
        };
        let closing: Vec<_> = self.slots.lock().extract_if(is_done).map(|(_, slot)| slot.close()).collect();
        join_all(closing).await;
    }

    fn listing(&self, server: &Server) -> Arc<Listing> {
        self.listings.lock().entry(server.identity).or_default().clone()
    }

    fn slot(&self, server: &Server, session: &SessionId) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        let new = || Arc::new(Slot { connection: Default::default(), last_used: Mutex::new(Instant::now()) });
        let slot = slots.entry((server.identity, session.clone())).or_insert_with(new).clone();
        if slots.len() > KEPT_CONNECTIONS {
            let idle = slots.iter().filter(|(_, slot)| Arc::strong_count(slot) == 1);
            let oldest = idle.min_by_key(|(_, slot)| *slot.last_used.lock()).map(|(key, _)| key.clone());
            oldest.and_then(|key| slots.remove(&key)).map(|slot| tokio::spawn(slot.close()));
        }
        slot
    }
}

impl Slot {
    /// A server that has died is started again here.
    async fn connect(&self, server: &Server, listing: &Listing) -> Result<Arc<Connection>, String> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = connection.take().filter(|connection| connection.is_open()) {
            return Ok(connection.insert(open).clone());
        }
        Ok(connection.insert(Arc::new(Box::pin(Connection::open(server, &listing.is_stale)).await?)).clone())
    }

    async fn release(&self) {
        *self.last_used.lock() = Instant::now();
        self.connection.lock().await.take_if(|connection| !connection.is_open());
    }

    async fn close(self: Arc<Self>) {
        if let Some(connection) = self.connection.lock().await.take().and_then(Arc::into_inner) {
            connection.close().await;
        }
    }
}
