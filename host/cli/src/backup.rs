use std::path::Path;

use tidewell_runtime::Restored;

use crate::args::Global;
use crate::terminal::{note, print};
use crate::{Exit, Usage};

pub(crate) async fn back_up(global: Global, file: &Path) -> anyhow::Result<Exit> {
    let (config, location) = (global.load_config()?, global.location()?);
    if !location.has_store() {
        let dir = location.data_dir.display();
        return Err(Usage(format!("{dir} has no store to back up. Check --data and --database-url.")).into());
    }
    global.with_storage(async |storage| Ok(storage.back_up(&config, file).await?)).await?;
    note(format_args!("Wrote {}. The config and its keys are not in it.", file.display()));
    Ok(Exit::Completed)
}

pub(crate) async fn restore(global: Global, file: &Path) -> anyhow::Result<Exit> {
    let config = global.load_config()?;
    let Restored { sessions, held } =
        global.with_storage(async |storage| Ok(storage.restore(&config, file).await?)).await?;
    note(format_args!(
        "Sessions restored: {sessions}. Tokens are as they were then, so revoke again any that you have since."
    ));
    if let Some(first) = held.first() {
        note(format_args!(
            "{} were unfinished, and are paused: their next steps may already have run once. To let one go on, answer it, \
             resume it in the console, or run:\n  tidewell run --session {first}{}",
            held.len(),
            global.flags()
        ));
    }
    held.iter().try_for_each(print)?;
    Ok(Exit::Completed)
}
