//! The directories that the host makes for sessions.

use std::path::Path;

use tidewell_core::SessionId;

use crate::error::{Error, Result};

/// Under the data directory: the workspaces of sessions whose agent has none, and each session's `/tmp`.
pub(crate) const WORKSPACES_DIR: &str = "workspaces";
pub(crate) const TMP_DIR: &str = "tmp";

/// Whether it is one session's own, in this machine's data directory or in another's that is shared.
pub(crate) fn is_made_by_host(workspace: &Path) -> bool {
    let is_session =
        workspace.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.starts_with(SessionId::PREFIX));
    is_session && workspace.parent().is_some_and(|dir| dir.ends_with(WORKSPACES_DIR))
}

pub(crate) async fn copy_workspace(from: &Path, to: &Path) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    let why = match tokio::process::Command::new("cp").arg("-a").args([from, to]).output().await {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned(),
        Err(error) => error.to_string(),
    };
    let _ = tokio::fs::remove_dir_all(to).await;
    Err(Error::Unavailable(format!("its workspace cannot be copied: {why}")))
}
