//! Decides what a path names, and whether a tool may touch it.
//!
//! A path is first resolved to one without symbolic links, which is what gets checked. It is then opened a part at a
//! time without following any, so a link that appears in between is an error and not a way out.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

use crate::storage::is_made_by_host;

const MAX_LINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Tidewell's own data, config, plugins and keys.
pub(crate) struct Protected {
    pub(super) dirs: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
    /// Those that hold keys.
    pub(super) variables: Vec<String>,
    /// Those that the config names. Each is only for the agents that have it.
    pub(super) workspaces: Vec<PathBuf>,
}

pub(super) struct Workspace<'a> {
    pub(super) root: PathBuf,
    dir: Dir,
    protected: &'a Protected,
    is_own: bool,
    /// The devices and inodes of the protected files, which a hard link shares.
    identities: Vec<(u64, u64)>,
}

/// A path within the workspace, with no symbolic link in it.
pub(super) struct Inside(pub(super) PathBuf);

impl Protected {
    pub(crate) fn new(
        dirs: impl Iterator<Item = PathBuf>,
        files: Vec<PathBuf>,
        variables: Vec<String>,
        workspaces: Vec<PathBuf>,
    ) -> Self {
        // Both the name that was given and what it leads to: replacing either would change what is loaded.
        let forms = |path: PathBuf| {
            let name = path
                .parent()
                .and_then(|parent| resolve(parent).ok())
                .zip(path.file_name())
                .map(|(dir, name)| dir.join(name));
            [resolve(&path).ok(), name].into_iter().flatten()
        };
        let distinct =
            |paths: Vec<PathBuf>| paths.into_iter().flat_map(forms).collect::<std::collections::BTreeSet<_>>();
        let (dirs, files) = (distinct(dirs.collect()), distinct(files));
        Self { dirs: dirs.into_iter().collect(), files: files.into_iter().collect(), variables, workspaces }
    }
}

/// Like `canonicalize`, for a path whose end need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), std::path::absolute(path)?, 0);
    'restart: loop {
        let mut parts = rest.components();
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            if let Ok(target) = resolved.read_link() {
                links += 1;
                if links > MAX_LINKS {
                    return Err(io::Error::other("its symbolic links go round in a circle"));
                }
                resolved.pop();
                rest = target.join(parts.as_path());
                continue 'restart;
            }
        }
        return Ok(resolved.components().collect());
    }
}

impl<'a> Workspace<'a> {
    pub(super) fn open(root: &Path, protected: &'a Protected) -> Result<Self, String> {
        let unusable = |error| format!("The workspace {} cannot be used: {error}", root.display());
        let is_own = is_made_by_host(root);
        if is_own {
            std::fs::create_dir_all(root).map_err(unusable)?;
        }
        let identities = protected
            .files
            .iter()
            .filter_map(|file| file.metadata().ok())
            .map(|file| (file.dev(), file.ino()))
            .collect();
        let root = root.canonicalize().map_err(unusable)?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map_err(unusable)?;
        let workspace = Self { root, dir, protected, is_own, identities };
        match workspace.is_protected(&workspace.root) {
            true => Err(unusable(io::Error::other("it lies in Tidewell's own data or config directory"))),
            false => Ok(workspace),
        }
    }

    pub(super) fn is_protected(&self, path: &Path) -> bool {
        let Protected { dirs, files, .. } = self.protected;
        files.iter().any(|file| path == file) || (!self.is_own && dirs.iter().any(|dir| path.starts_with(dir)))
    }

    pub(super) fn locate(&self, path: &str) -> Result<Inside, String> {
        if path.len() > MAX_PATH_BYTES {
            return Err(format!("A path has at most {MAX_PATH_BYTES} bytes."));
        }
        let resolved = resolve(&self.root.join(path)).map_err(|error| format!("{path}: {error}"))?;
        match resolved.strip_prefix(&self.root) {
            Err(_) => Err(format!("{path} is outside the workspace. Use a path within it.")),
            Ok(_) if self.is_protected(&resolved) => {
                Err(format!("{path} is Tidewell's own, and no tool may touch it."))
            }
            Ok(inside) => Ok(Inside(inside.into())),
        }
    }

    /// Git runs what its hooks and config name, outside any confinement, and no diff shows a change to them.
    pub(super) fn locate_to_write(&self, path: &str) -> Result<Inside, String> {
        let inside = self.locate(path)?;
        match inside.0.iter().chain(Path::new(path)).any(|part| part.eq_ignore_ascii_case(".git")) {
            true => Err(format!("{path} is git's own, and no file tool may change it. Use a git command.")),
            false => Ok(inside),
        }
    }

    /// The directory that holds `path`, and its name there.
    pub(super) fn parent<'p>(&self, path: &'p Inside, create: bool) -> io::Result<(Dir, &'p Path)> {
        let name = path.0.file_name().ok_or(io::ErrorKind::IsADirectory)?;
        let mut dir = self.dir.try_clone()?;
        for part in path.0.parent().into_iter().flatten() {
            if create && !dir.exists(part) {
                dir.create_dir_all(part)?;
            }
            dir = dir.open_dir_nofollow(part)?;
        }
        Ok((dir, Path::new(name)))
    }

    pub(super) fn open_file(&self, path: &Inside) -> io::Result<std::fs::File> {
        let (dir, name) = self.parent(path, false)?;
        self.open_in(&dir, name)
    }

    /// `dir` must have come from [`parent`](Self::parent).
    pub(super) fn open_in(&self, dir: &Dir, name: &Path) -> io::Result<std::fs::File> {
        // Without `nonblock`, opening a named pipe would wait for ever.
        let file =
            dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std();
        match file.metadata()? {
            found if found.is_dir() => Err(io::Error::other("it is a directory. Use list_files")),
            found if !found.is_file() => Err(io::Error::other("it is not a regular file")),
            found if self.identities.contains(&(found.dev(), found.ino())) => {
                Err(io::Error::other("it is Tidewell's own"))
            }
            _ => Ok(file),
        }
    }
}

impl std::fmt::Display for Inside {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}
