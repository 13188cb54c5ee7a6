//! MCP servers. Only the operator's config can name one.

use std::path::Path;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};
use tidewell_core::{Fingerprint, matches_glob};
use toml::Spanned;

use crate::config::{self, Config, ConfigError};
use crate::credential::{Credential, key_header};
use crate::mcp::{Address, Program, SEPARATOR, Server, Web};
use crate::tools::{inheritable_variables, is_harmless_variable};

const MAX_NAME_BYTES: usize = 32;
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

pub(super) fn resolve(name: &Spanned<String>, table: &config::Mcp, config: &Config) -> Result<Server, ConfigError> {
    let (span, name) = (name.span(), name.get_ref().clone());
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(SEPARATOR) || name.ends_with('_') {
        let rule =
            "a server's name has up to 32 letters, digits, `-` and single `_`, because its tools' names begin with it";
        return Err(config.source.error(span, rule));
    }
    let credential = Credential::resolve(&table.api_key_env, &table.api_key_file, &table.api_key_command, config)?;
    let is_for_web = credential.is_some() || !table.headers.is_empty() || table.api_key_header.is_some();
    let is_for_program = !table.env.is_empty() || !table.pass_env.is_empty() || table.cwd.is_some();
    let (address, written) = match (&table.command, &table.url) {
        (Some(command), None) if !is_for_web => {
            let program = program(command, table, config)?;
            let written = format!("{:?}", (&program.words, &program.dir, &program.env));
            (Address::Program(program), written)
        }
        (None, Some(url)) if !is_for_program => {
            let key = (credential.as_ref().map(ToString::to_string), &table.api_key_header);
            (Address::Web(web(url, credential, table, config)?), format!("{:?}", (url, &table.headers, key)))
        }
        _ => {
            let rule = "a server has either a `command`, with `env`, `pass_env` and `cwd`, or a `url`, with `headers` and a key";
            return Err(config.source.error(span, rule));
        }
    };
    Ok(Server {
        identity: Fingerprint::of(&(&name, written)),
        name,
        address,
        timeout: table.timeout.unwrap_or(Duration::from_mins(5)),
        start_timeout: table.start_timeout.unwrap_or(Duration::from_secs(60)),
    })
}

fn program(
    command: &Spanned<config::CommandLine>,
    table: &config::Mcp,
    config: &Config,
) -> Result<Program, ConfigError> {
    let mut words = command.get_ref().words();
    match words.first_mut() {
        None => return Err(config.source.error(command.span(), "the command is empty. Name a program.")),
        Some(first) if first.contains('/') => *first = config.source.resolve(Path::new(first)).display().to_string(),
        Some(_) => {}
    }
    let is_usual = |name: &str| {
        is_harmless_variable(name)
            || NETWORK_VARIABLES.iter().any(|glob| matches_glob(&glob.to_lowercase(), &name.to_lowercase()))
    };
    let (mut env, mut secrets) = (Vec::new(), Vec::new());
    for (name, value) in inheritable_variables() {
        if is_usual(&name) || table.pass_env.contains(&name) {
            secrets.extend((!is_usual(&name)).then(|| value.clone()));
            env.push((name, value));
        }
    }
    env.extend(table.env.clone());
    let dir = config.source.resolve(table.cwd.as_deref().unwrap_or(Path::new(".")));
    Ok(Program { words, dir, env, secrets })
}

fn web(
    url: &Spanned<String>,
    credential: Option<Credential>,
    table: &config::Mcp,
    config: &Config,
) -> Result<Web, ConfigError> {
    if !url.get_ref().parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
        return Err(config.source.error(url.span(), "expected a URL such as https://tools.example.com/mcp"));
    }
    let header = |(name, value): (&Spanned<String>, &String)| {
        let parsed = HeaderName::try_from(name.get_ref()).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| config.source.error(name.span(), "a header is a plain name with one line of text"))
    };
    let headers = table.headers.iter().map(header).collect::<Result<_, _>>()?;
    Ok(Web { url: url.get_ref().clone(), headers, credential, key_header: key_header(&table.api_key_header, config)? })
}
