//! The servers that an editor lends to one session. They often come with keys, so they are never stored.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tidewell_core::Rejection;

use super::{Address, MAX_NAME_BYTES, Program, SEPARATOR, Server, Web};
use crate::config::WebUrl;

const MAX_SERVERS: usize = 64;
/// An editor does not say which of the variables that it sets are secret.
const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL"];

/// An MCP server that is not in the config.
#[derive(Clone, Debug)]
pub struct LentServer {
    /// What its tools' names begin with, once it is made fit for that.
    pub name: String,
    /// How to reach it.
    pub transport: Transport,
}

/// How to reach an MCP server.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub enum Transport {
    Stdio { program: String, arguments: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: Vec<(String, String)> },
}

impl LentServer {
    /// Makes servers of them, to run in `dir`, under names that differ from those that are `taken`.
    pub(crate) fn resolve_all(lent: Vec<Self>, dir: &Path, taken: &[&str]) -> Result<Vec<Arc<Server>>, Rejection> {
        if lent.len() > MAX_SERVERS {
            return Err(Rejection::Invalid(format!("a session takes at most {MAX_SERVERS} MCP servers.")));
        }
        let mut servers = Vec::<Arc<Server>>::new();
        for Self { name, transport } in lent {
            let address = transport.address(dir).map_err(|why| {
                Rejection::Invalid(format!("the MCP server {name:?} cannot be used: {why}. Correct it in the editor."))
            })?;
            let name = free_name(&name, |name| taken.contains(&name) || servers.iter().any(|it| it.name == name));
            servers.push(Arc::new(Server::new(name, address)));
        }
        Ok(servers)
    }
}

impl Transport {
    fn address(self, dir: &Path) -> Result<Address, String> {
        Ok(match self {
            Self::Stdio { program, arguments, env } => {
                let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
                let secrets = env.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()).collect();
                Address::Program(Program {
                    secrets,
                    ..Program::new([vec![program], arguments].concat(), dir.into(), env, &[])
                })
            }
            Self::Http { url, headers } => {
                let header = |(name, value): (String, String)| {
                    name.parse().ok().zip(value.parse().ok()).ok_or(format!("its header {name:?} is not valid"))
                };
                let (url, headers) = (WebUrl::try_from(url)?.0.to_string(), headers.into_iter().map(header));
                let headers = headers.collect::<Result<_, _>>()?;
                Address::Web(Web { url, headers, credential: None, key_header: None })
            }
        })
    }
}

fn free_name(given: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let plain: String = given.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).collect();
    let plain = format!("{:.*}", MAX_NAME_BYTES - 4, plain.replace(SEPARATOR, "-"));
    let plain = Some(plain.trim_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("server");
    let mut names = [plain.to_owned()].into_iter().chain((2..).map(|number| format!("{plain}-{number}")));
    names.find(|name| !is_taken(name)).expect("numbers do not run out")
}
