use clap::Args;
use futures_util::FutureExt;
use tidewell_runtime::{Error, Host, Scope};

use crate::args::Global;
use crate::{Exit, signals};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The agent of new sessions [default: `default`, or the only one in the config]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub(crate) async fn acp(global: Global, Arguments { agent }: Arguments) -> anyhow::Result<Exit> {
    let (stop, options) = (signals::stop()?, global.options(Scope::Attended)?);
    let agent = agent.map_or_else(|| options.config.default_agent().map_err(Error::from), Ok);
    let opening = tokio::spawn(Host::open(options));
    let host = opening.map(|opened| opened.map_err(|error| Error::Unavailable(error.to_string()))?).boxed().shared();
    let served = tokio::select! {
        served = tidewell_server::acp::serve(host.clone(), agent) => served,
        () = stop => Ok(()),
    };
    host.await?.shut_down().await;
    Ok(served.map(|()| Exit::Completed)?)
}
