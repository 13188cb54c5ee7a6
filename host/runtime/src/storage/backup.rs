//! A backup is a tar file: `manifest.json`, the store as a SQLite database, the installed plugins, and the workspaces that
//! this machine made. So one from either database restores to either.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tidewell_core::*;
use tidewell_store::{FILE_NAME, Request};

use super::{Location, Storage, WORKSPACES_DIR, blocking, copy_workspace};
use crate::config::Config;
use crate::error::{Error, Result};

const MANIFEST: &str = "manifest.json";
const PAGE: usize = 256;

/// What the backup's sessions call the place that they were in.
#[derive(Serialize, Deserialize)]
struct Manifest {
    config: String,
    workspaces: PathBuf,
}

/// What came out of a backup.
#[derive(Clone, Debug, Default)]
pub struct Restored {
    /// How many sessions.
    pub sessions: usize,
    /// Those that were unfinished, and wait to be resumed.
    pub held: Vec<SessionId>,
    /// How many tokens. All of them wait to be resumed.
    pub tokens: usize,
}

type Archive<'a> = tar::Builder<BufWriter<&'a File>>;

impl Storage {
    /// Writes a backup to a new file, which only this user can read. Servers go on meanwhile.
    pub async fn back_up(&self, config: &Config, file: &Path) -> Result<()> {
        let file = std::path::absolute(file)?;
        let unwritable =
            |why: &dyn std::fmt::Display| Rejection::Invalid(format!("cannot write {}: {why}.", file.display()));
        if file.symlink_metadata().is_ok() {
            return Err(unwritable(&"it exists. Choose a new name").into());
        }
        let stage = private_dir(file.parent().unwrap_or(&file)).map_err(|error| unwritable(&error))?;
        self.store.copy_to(stage.path().join(FILE_NAME)).await?;
        let (manifest, library) = (self.manifest(config), self.location.library());
        blocking(move || {
            fs::write(stage.path().join(MANIFEST), to_json(&manifest))?;
            let copy = Location::new(stage.path()).library();
            for plugin in library.list()? {
                library.read(&plugin.name)?.iter().try_for_each(|wasm| copy.add(&plugin, wasm))?;
            }
            let output = tempfile::NamedTempFile::new_in(&stage)?;
            let mut archive = tar::Builder::new(BufWriter::new(output.as_file()));
            for name in [MANIFEST, FILE_NAME] {
                archive.append_path_with_name(stage.path().join(name), name)?;
            }
            for (name, dir) in
                [("plugins", copy.dir()), (WORKSPACES_DIR, &manifest.workspaces)].into_iter().filter(|it| it.1.exists())
            {
                append_tree(&mut archive, &Dir::open_ambient_dir(dir, cap_std::ambient_authority())?, Path::new(name))?;
            }
            archive.into_inner()?.into_inner().map_err(io::Error::from)?.sync_all()?;
            output.persist_noclobber(&file).map_err(io::Error::from)?;
            Ok(File::open(file.parent().unwrap_or(&file))?.sync_all()?)
        })
        .await
    }

    /// Fills a store that has no sessions. Those that were made under the backup's config become this one's.
    pub async fn restore(&self, config: &Config, file: &Path) -> Result<Restored> {
        if !self.store.read(|store| store.session_ids(None, 1)).await?.is_empty() {
            let why = "the store has sessions already. Restore to a new --data directory, or to an empty database.";
            return Err(Rejection::Conflict(why.into()).into());
        }
        let stage = private_dir(&self.location.data_dir)?;
        let (from, to) = (file.to_owned(), stage.path().to_owned());
        let unfit =
            |why| Rejection::Invalid(format!("{} is not a whole backup: {why}. Nothing was restored.", file.display()));
        let was = blocking(move || Ok(unpack(&from, &to))).await?.map_err(unfit)?;

        // All is made ready in the copy, so that no server can ever see a session before it is held.
        let (copy, is) = (Storage::open(Location::new(stage.path())).await?, self.manifest(config));
        let machine = self.store.machine().clone();
        let restoration = Restoration {
            config: (was.config, is.config),
            workspaces: (was.workspaces, is.workspaces.clone()),
            machine,
        };
        let restored = copy.adapt(restoration).await;
        copy.close().await;
        let (restored, library) = (restored?, copy.location.library());

        for plugin in library.list()? {
            let wasm = library.read(&plugin.name)?;
            self.set_plugin(&plugin.name.clone(), wasm.map(|wasm| (plugin, wasm))).await?;
        }
        fs::create_dir_all(&is.workspaces)?;
        for workspace in fs::read_dir(stage.path().join(WORKSPACES_DIR)).into_iter().flatten() {
            let (from, to) = workspace.map(|it| (it.path(), is.workspaces.join(it.file_name())))?;
            // One that is there already is at least as new. Shared workspaces are on a file system of their own.
            if !to.exists() && fs::rename(&from, &to).is_err() {
                copy_workspace(&from, &to).await?;
            }
        }
        self.store.fill_from(stage.path().join(FILE_NAME)).await?;
        Ok(restored)
    }

    fn manifest(&self, config: &Config) -> Manifest {
        Manifest { config: self.location.identity(config), workspaces: self.location.data_dir.join(WORKSPACES_DIR) }
    }

    async fn adapt(&self, restoration: Restoration) -> Result<Restored> {
        self.store.verify().await?;
        let tokens = self.tokens().await?;
        let mut restored = Restored { tokens: tokens.len(), ..Restored::default() };
        self.store.set_tokens_held(tokens, true).await?;
        let worker = Arc::new(Worker::bystander(self.store.worker().clone(), restoration.machine.clone()));
        let (command, mut after) = (Arc::new(Command::Restore(restoration.into())), None);
        loop {
            let ids = self.store.read(move |store| store.session_ids(after.as_ref(), PAGE)).await?;
            let request = |id: &SessionId| Request {
                session: id.clone(),
                command: command.clone(),
                worker: worker.clone(),
                now: Timestamp::now(),
                quota: None,
            };
            for outcome in join_all(ids.iter().map(|id| self.store.commit(request(id)))).await {
                match outcome.as_ref().map(|committed| &committed.applied.session) {
                    Ok(session) => {
                        restored.sessions += usize::from(session.timetable.is_none());
                        restored.held.extend(session.held.then(|| session.id.clone()));
                    }
                    // It could not run where it was, and cannot here.
                    Err(error @ tidewell_store::Error::BadRecord(_)) => tracing::warn!("{error}"),
                    Err(error) => return Err(Error::from(error.clone())),
                }
            }
            let Some(last) = ids.last() else { return Ok(restored) };
            after = Some(last.clone());
        }
    }
}

fn private_dir(within: &Path) -> io::Result<tempfile::TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix(".tidewell-").permissions(private).tempdir_in(within)
}

fn unpack(file: &Path, to: &Path) -> io::Result<Manifest> {
    let mut archive = tar::Archive::new(BufReader::new(File::open(file)?));
    archive.unpack(to).map_err(|error| io::Error::other(root_cause(&error)))?;
    // The reader takes a file that breaks off between two entries for a whole one. A whole one has a last block left.
    archive.into_inner().read_exact(&mut [0; 512]).map_err(|_| io::Error::other("it breaks off"))?;
    if !to.join(FILE_NAME).symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        return Err(io::Error::other("it has no database"));
    }
    Ok(serde_json::from_slice(&fs::read(to.join(MANIFEST))?)?)
}

/// Agents are at work in it meanwhile. No link is followed, and what goes away before it is opened is left out.
fn append_tree(archive: &mut Archive, dir: &Dir, path: &Path) -> io::Result<()> {
    for entry in dir.entries()? {
        let name = entry?.file_name();
        match append_entry(archive, dir, Path::new(&name), &path.join(&name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(io::Error::other(format!("{}: {error}", Path::new(&name).display())));
            }
            _ => {}
        }
    }
    Ok(())
}

fn append_entry(archive: &mut Archive, dir: &Dir, name: &Path, path: &Path) -> io::Result<()> {
    let (kind, mut header) = (dir.symlink_metadata(name)?.file_type(), tar::Header::new_gnu());
    if kind.is_symlink() {
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        archive.append_link(&mut header, path, dir.read_link_contents(name)?)
    } else if kind.is_dir() {
        let inner = dir.open_dir_nofollow(name)?;
        header.set_metadata(&inner.try_clone()?.into_std_file().metadata()?);
        archive.append_data(&mut header, path, io::empty())?;
        append_tree(archive, &inner, path)
    } else if kind.is_file() {
        let file =
            dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std();
        header.set_metadata(&file.metadata()?);
        // It must be as long as its header says, even if it grows or shrinks.
        let size = header.size()?;
        archive.append_data(&mut header, path, file.chain(io::repeat(0)).take(size))
    } else {
        Ok(())
    }
}
