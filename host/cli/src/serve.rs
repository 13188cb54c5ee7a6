use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tidewell_core::UserId;
use tidewell_runtime::{Host, Scope};
use tidewell_server::{Access, ConnectionLimits};
use tokio::net::{TcpListener, TcpSocket};

use crate::args::{Global, LogFormat};
use crate::terminal::note;
use crate::{Exit, Usage, signals};

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
const BACKLOG: u32 = 4096;
/// A log is kept for longer than a terminal's screen, and is read by more people.
const LOGGED_TOKEN_LIFETIME: Duration = Duration::from_hours(1);

#[derive(Args)]
pub(crate) struct Arguments {
    /// The address to listen on
    #[arg(long, env = "TIDEWELL_LISTEN", default_value = DEFAULT_ADDRESS, value_name = "HOST:PORT")]
    listen: String,
}

pub(crate) async fn serve(global: Global, Arguments { listen }: Arguments) -> anyhow::Result<Exit> {
    let stop = signals::stop()?;
    // Each stream is a socket or two, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let options = global.options(Scope::Everything)?;
    let public_url = options.config.public_url();
    let limits = ConnectionLimits {
        count: options.config.connection_limit(),
        idle: options.config.connection_idle_timeout(),
        stall: options.config.client_stall_timeout(),
    };
    // Before the host opens, which takes up unfinished turns that a failure here would cut short again.
    let listener = bind(&listen)
        .await
        .map_err(|error| Usage(format!("cannot listen on {listen}: {error}. Choose another address with --listen.")))?;
    let token = std::env::var("TIDEWELL_TOKEN").ok().map(check_token).transpose()?;
    let host = Host::open(options).await?;
    // An operator who has made tokens knows how to make another, and must not find an admin's in the log.
    let has_token = token.is_some() || !host.storage().tokens().await?.is_empty();
    let is_logged = !io::stderr().is_terminal();
    let lifetime = is_logged.then_some(LOGGED_TOKEN_LIFETIME);
    let first =
        if has_token { None } else { Some(host.storage().create_token(UserId::operator(), true, lifetime).await?) };

    let say = |line: String| if global.log_format == LogFormat::Json { tracing::info!("{line}") } else { note(line) };
    let console = public_url.as_ref().map_or(format!("http://{}/", listener.local_addr()?), ToString::to_string);
    match first.as_ref().or(token.as_ref().filter(|_| !is_logged)) {
        Some(token) => say(format!("The console is at {console}#token={token}")),
        None => {
            say(format!("The console is at {console} (for a link that signs in: tidewell token create --user NAME)"))
        }
    }
    if let Some(token) = first {
        say(format!("The operator's token, which is not shown again, is {token}"));
        if is_logged {
            let remedy = "tidewell token create --user operator --admin";
            say(format!("It is in a log, so it works for an hour. For a lasting one: {remedy}"));
        }
    }
    say(format!("Tidewell is listening on http://{}", listener.local_addr()?));
    let stop = async {
        stop.await;
        tracing::info!("shutting down; unfinished turns continue at the next start");
    };
    tidewell_server::serve(listener, host, Access { token, public_url }, limits, stop).await;
    Ok(Exit::Completed)
}

async fn bind(listen: &str) -> io::Result<TcpListener> {
    let address = tokio::net::lookup_host(listen).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn check_token(token: String) -> anyhow::Result<String> {
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Usage(
            "the token is blank, or is not plain ASCII. Correct it, or remove it to have one made.".into(),
        )
        .into());
    }
    Ok(token.into())
}
