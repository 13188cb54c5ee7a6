//! The MCP client. `docs/mcp.md` says what it supports.
//!
//! Each session has its own connection to a server. So no server state passes between sessions, and a server's question
//! can only reach the session whose call it belongs to: the protocol itself does not say which that is.

mod client;
mod connection;
mod pool;
mod process;
mod tools;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use client::{Caller, Form};
pub(crate) use connection::Fault;
use http::{HeaderName, HeaderValue};
pub(crate) use pool::Pool;
use tidewell_core::Fingerprint;

use crate::credential::Credential;

/// Between a server's name and its tool's.
pub(crate) const SEPARATOR: &str = "__";

/// An `[mcp.NAME]` table.
pub(crate) struct Server {
    pub(crate) name: String,
    /// Connections outlive a change to the config, unless it changes this.
    pub(crate) identity: Fingerprint,
    pub(crate) address: Address,
    pub(crate) timeout: Duration,
    pub(crate) start_timeout: Duration,
}

pub(crate) enum Address {
    Program(Program),
    Web(Web),
}

pub(crate) struct Program {
    pub(crate) words: Vec<String>,
    pub(crate) dir: PathBuf,
    pub(crate) env: Vec<(String, String)>,
    /// The values among those that were passed on by name.
    pub(crate) secrets: Vec<String>,
}

pub(crate) struct Web {
    pub(crate) url: String,
    pub(crate) headers: HashMap<HeaderName, HeaderValue>,
    pub(crate) credential: Option<Credential>,
    /// By default the key is a bearer token.
    pub(crate) key_header: Option<HeaderName>,
}
