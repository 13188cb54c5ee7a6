use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::Context;
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tidewell_runtime::{Host, Scope};
use tidewell_server::Access;
use tokio::net::{TcpListener, TcpSocket};

use crate::args::Global;
use crate::terminal::note;
use crate::{Exit, Usage, signals};

const BACKLOG: u32 = 4096;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The address to listen on
    #[arg(long, env = "TIDEWELL_LISTEN", default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    listen: String,
}

pub(crate) async fn serve(global: Global, Arguments { listen }: Arguments) -> anyhow::Result<Exit> {
    let stop = signals::stop()?;
    // Each stream is a socket or two, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let options = global.options(Scope::Everything)?;
    let (public_url, data_dir) = (options.config.public_url(), options.data_dir.clone());
    let stalled_client = options.config.stalled_client_timeout();
    // Before the host opens, which takes up unfinished turns that a failure here would cut short again.
    let listener = bind(&listen)
        .await
        .map_err(|error| Usage(format!("cannot listen on {listen}: {error}. Choose another address with --listen.")))?;
    let given = std::env::var("TIDEWELL_TOKEN").ok().map(check_token).transpose()?;
    let host = Host::open(options).await?;
    let is_first = given.is_none() && !data_dir.join("token").exists();
    let token = given.map_or_else(|| stored_token(&data_dir.join("token")), Ok)?;

    let console = public_url.as_ref().map_or(format!("http://{}/", listener.local_addr()?), ToString::to_string);
    // A log is read by more people than a terminal is.
    let key = if is_first || io::stderr().is_terminal() { format!("#token={token}") } else { String::new() };
    note(format_args!("The console is at {console}{key}"));
    note(format_args!("Tidewell is listening on http://{}", listener.local_addr()?));
    let stop = async {
        stop.await;
        tracing::info!("shutting down; unfinished turns continue at the next start");
    };
    tidewell_server::serve(listener, host, Access { token, public_url, stalled_client }, stop).await?;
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

/// The first start makes one.
fn stored_token(path: &Path) -> anyhow::Result<String> {
    if !path.exists() {
        let token = format!("tw_{}", hex::encode(rand::random::<[u8; 24]>()));
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file, "{token}")?;
        file.as_file().sync_all()?;
        // Of two first starts at once, one wins and both use its token.
        if file.persist_noclobber(path).is_ok() {
            note(format_args!("The token for this server is {token}"));
        }
    }
    note(format_args!("Clients need the token in {}", path.display()));
    check_token(std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?)
}
