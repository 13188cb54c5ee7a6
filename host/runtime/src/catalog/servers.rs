//! The config's MCP servers.

use std::path::Path;

use http::{HeaderName, HeaderValue};
use toml::Spanned;

use crate::config::{self, Config, ConfigError, Credential, key_header};
use crate::mcp::{Address, MAX_NAME_BYTES, Program, SEPARATOR, Server, Web};

pub(super) fn resolve(name: &Spanned<String>, table: &config::Mcp, config: &Config) -> Result<Server, ConfigError> {
    let (span, name) = (name.span(), name.get_ref().clone());
    if !config::is_plain_name(&name, MAX_NAME_BYTES) || name.contains(SEPARATOR) || name.ends_with('_') {
        let rule =
            "a server's name has up to 32 letters, digits, `-` and single `_`, because its tools' names begin with it";
        return Err(config.source.error(span, rule));
    }
    let credential =
        Credential::resolve("api_key", &table.api_key_env, &table.api_key_file, &table.api_key_command, config)?;
    let is_for_web = credential.is_some() || !table.headers.is_empty() || table.api_key_header.is_some();
    let is_for_program = !table.env.is_empty() || !table.pass_env.is_empty() || table.cwd.is_some();
    let address = match (&table.command, &table.url) {
        (Some(command), None) if !is_for_web => Address::Program(program(command, table, config)?),
        (None, Some(url)) if !is_for_program => Address::Web(web(url, credential, table, config)?),
        _ => {
            let rule = "a server has either a `command`, with `env`, `pass_env` and `cwd`, or a `url`, with `headers` and a key";
            return Err(config.source.error(span, rule));
        }
    };
    let server = Server::new(name, address);
    Ok(Server {
        timeout: table.timeout.unwrap_or(server.timeout),
        start_timeout: table.start_timeout.unwrap_or(server.start_timeout),
        ..server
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
    let dir = config.source.resolve(table.cwd.as_deref().unwrap_or(Path::new(".")));
    Ok(Program::new(words, dir, table.env.clone(), &table.pass_env))
}

fn web(
    url: &config::WebUrl,
    credential: Option<Credential>,
    table: &config::Mcp,
    config: &Config,
) -> Result<Web, ConfigError> {
    let header = |(name, value): (&Spanned<String>, &String)| {
        let parsed = HeaderName::try_from(name.get_ref()).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| config.source.error(name.span(), "a header is a plain name with one line of text"))
    };
    let headers = table.headers.iter().map(header).collect::<Result<_, _>>()?;
    Ok(Web { url: url.0.to_string(), headers, credential, key_header: key_header(&table.api_key_header, config)? })
}
