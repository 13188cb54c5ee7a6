//! The MCP client. `docs/mcp.md` says what it supports.
//!
//! Each session has its own connection to a server. So no server state passes between sessions, and a server's question
//! can only reach the session whose call it belongs to: the protocol itself does not say which that is.

mod client;
mod connection;
mod lent;
mod pool;
mod process;
mod tools;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use client::{Caller, Form};
pub(crate) use connection::Fault;
use http::{HeaderName, HeaderValue};
pub use lent::{LentServer, Transport};
pub(crate) use pool::Pool;
use tidewell_core::{Fingerprint, matches_glob};

use crate::config::Credential;
use crate::environment::{inheritable_variables, is_harmless_variable};

/// Between a server's name and its tool's.
pub(crate) const SEPARATOR: &str = "__";
pub(crate) const MAX_NAME_BYTES: usize = 32;
/// What launchers such as `npx` and `uvx` need to reach their registries.
const NETWORK_VARIABLES: [&str; 10] = [
    "*_proxy",
    "TMPDIR",
    "XDG_*_HOME",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "npm_config_registry",
    "PIP_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
];

/// An `[mcp.NAME]` table, or a server that an editor lends.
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

impl Server {
    pub(crate) fn new(name: String, address: Address) -> Self {
        let written = match &address {
            Address::Program(Program { words, dir, env, .. }) => format!("{:?}", (words, dir, env)),
            Address::Web(Web { url, headers, credential, key_header }) => {
                let headers: BTreeMap<_, _> = headers.iter().map(|(name, value)| (name.as_str(), value)).collect();
                format!("{:?}", (url, headers, credential.as_ref().map(ToString::to_string), key_header))
            }
        };
        let (timeout, start_timeout) = (Duration::from_mins(5), Duration::from_mins(1));
        Self { identity: Fingerprint::of(&(&name, written)), name, address, timeout, start_timeout }
    }
}

impl Program {
    /// `passed` names the variables of the host's that it gets beyond the usual ones.
    pub(crate) fn new(words: Vec<String>, dir: PathBuf, set: BTreeMap<String, String>, passed: &[String]) -> Self {
        let is_usual = |name: &str| {
            is_harmless_variable(name)
                || NETWORK_VARIABLES.iter().any(|glob| matches_glob(&glob.to_lowercase(), &name.to_lowercase()))
        };
        let (mut env, mut secrets) = (Vec::new(), Vec::new());
        for (name, value) in inheritable_variables().filter(|(name, _)| is_usual(name) || passed.contains(name)) {
            secrets.extend((!is_usual(&name)).then(|| value.clone()));
            env.push((name, value));
        }
        env.extend(set);
        Self { words, dir, env, secrets }
    }
}
