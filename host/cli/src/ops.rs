use clap::Subcommand;
use tidewell_core::{Operation, OperationId, OperationStatus};
use tidewell_runtime::{Host, OperationFilter};

use crate::Exit;
use crate::args::Global;
use crate::terminal::{glimpse, note, print, print_json};

const PAGE: usize = 500;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the operations that are waiting, running or set aside
    List {
        /// Completed ones too
        #[arg(long)]
        all: bool,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Make an operation that was put off or set aside due now
    Retry {
        /// Its id, from `ops list`
        operation: String,
    },
}

pub(crate) async fn ops(global: Global, command: Command) -> anyhow::Result<Exit> {
    let host = Host::open(global.options_without_config()?).await?;
    let result = match command {
        Command::List { all, json } => list(&host, all, json).await,
        Command::Retry { operation } => retry(&host, operation.into(), &global).await,
    };
    host.shut_down().await;
    result.map(|()| Exit::Completed)
}

async fn list(host: &Host, all: bool, json: bool) -> anyhow::Result<()> {
    use OperationStatus::*;
    let mut count = 0;
    for status in [Prepared, Leased, Held, Failed].into_iter().chain(all.then_some(Completed)) {
        let mut filter = OperationFilter { status: Some(status), after: None };
        loop {
            let page = host.operations(filter.clone(), PAGE).await?;
            count += page.data.len();
            page.data
                .iter()
                .try_for_each(|operation| if json { print_json(operation) } else { print(row(operation)) })?;
            let Some(next) = page.next else { break };
            filter.after = Some(next);
        }
    }
    if count == 0 {
        note("No operation is waiting, running or set aside.");
    }
    Ok(())
}

fn row(Operation { id, status, due, attempts, error, .. }: &Operation) -> String {
    let error = error.as_deref().map_or_default(|error| format!("\n          {}", glimpse(error, 300)));
    format!("{:<9} {id}  due {due:.0}  attempts {attempts}{error}", status.to_string())
}

async fn retry(host: &Host, operation: OperationId, global: &Global) -> anyhow::Result<()> {
    host.retry_operation(operation.clone()).await?;
    let session = operation.session().map_or_default(|session| session.to_string());
    note(format_args!(
        "It is due now. A server takes it up, or else: tidewell run --session {session}{}",
        global.flags()
    ));
    Ok(())
}
