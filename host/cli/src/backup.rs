use std::path::Path;

use tidewell_runtime::Restored;

use crate::Exit;
use crate::args::Global;
use crate::terminal::{note, print};

pub(crate) async fn back_up(global: Global, file: &Path) -> anyhow::Result<Exit> {
    let config = global.load_config()?;
    global.check_has_store()?;
    global.with_storage(async |storage| Ok(storage.back_up(&config, file).await?)).await?;
    note(format_args!("Wrote {}. The config and its keys are not in it.", file.display()));
    if global.location()?.database_url.is_some() {
        note("Nor are the workspaces that only other machines have. Copy `workspaces` from each one's data directory.");
    }
    Ok(Exit::Completed)
}

pub(crate) async fn restore(global: Global, file: &Path) -> anyhow::Result<Exit> {
    let config = global.load_config()?;
    let Restored { sessions, held, tokens } =
        global.with_storage(async |storage| Ok(storage.restore(&config, file).await?)).await?;
    note(format_args!("Sessions restored: {sessions}."));
    if tokens > 0 {
        note(format_args!(
            "Tokens held: {tokens}. Any of them may have been revoked since the backup. Check `tidewell token list`, revoke those \
             again, and let the rest work:\n  tidewell token resume --all{}",
            global.flags()
        ));
    }
    if let Some(first) = held.first() {
        note(format_args!(
            "Unfinished, and so paused: {}. Their next steps may already have run once. To let one go on, answer it, \
             resume it in the console, or run:\n  tidewell run --session {first}{}",
            held.len(),
            global.flags()
        ));
    }
    held.iter().try_for_each(print)?;
    Ok(Exit::Completed)
}
