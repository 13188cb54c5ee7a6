use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;

use tidewell_runtime::config;

use crate::args::Global;
use crate::terminal::note;
use crate::{Exit, Usage};

pub(crate) fn init(global: &Global) -> anyhow::Result<Exit> {
    let no_home = || Usage("there is no home directory to keep a config in. Name a file with --config.".into());
    let path = std::path::absolute(global.config.clone().or_else(config::default_config_file).ok_or_else(no_home)?)?;
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?
            .write_all(config::first_config().as_bytes())
    };
    write().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Usage(format!("{} exists, and was left as it is. Edit it, or name another with --config.", path.display()))
        }
        _ => Usage(format!("cannot write {}: {error}. Name another file with --config.", path.display())),
    })?;
    let flags = global.flags();
    note(format_args!("Wrote {}. Next:\n  tidewell doctor{flags}\n  tidewell serve{flags}", path.display()));
    Ok(Exit::Completed)
}
