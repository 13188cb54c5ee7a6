//! The plugins that are installed in a data directory. `NAME.json` pins a name to a digest, and `DIGEST.wasm` is that
//! build. Each arrives whole, by rename, so a server never sees half of an install.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidewell_core::{Digest, to_json};
use tidewell_sandbox::read_component;

/// A data directory's installed plugins.
pub struct Library(PathBuf);

/// What is known of an installed plugin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstalledPlugin {
    /// What configs call it.
    pub name: String,
    /// `provider`, `harness` or `gate`.
    pub kind: String,
    /// The version that it declares.
    pub version: String,
    /// The build that the name is pinned to.
    pub sha256: Digest,
    /// Where it came from.
    pub source: String,
}

impl Library {
    pub(crate) fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// Whether a plugin can go by this name, in a config and as a file.
    pub fn is_name(name: &str) -> bool {
        name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    }

    /// The plugins that come with Tidewell, by name.
    pub fn bundled() -> &'static [(&'static str, &'static [u8])] {
        &tidewell_bundle::PLUGINS
    }

    /// All of them, by name.
    pub fn list(&self) -> io::Result<Vec<InstalledPlugin>> {
        let mut names: Vec<_> =
            self.files("json")?.iter().filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
        names.sort();
        names.iter().filter_map(|name| self.find(name).transpose()).collect()
    }

    /// The one of this name.
    pub fn find(&self, name: &str) -> io::Result<Option<InstalledPlugin>> {
        let path = self.0.join(name).with_extension("json");
        if !Self::is_name(name) || !path.exists() {
            return Ok(None);
        }
        serde_json::from_slice(&fs::read(path)?).map_err(|error| damaged(name, error))
    }

    /// The build that a name is pinned to.
    pub fn read(&self, name: &str) -> io::Result<Option<Bytes>> {
        let Some(InstalledPlugin { sha256, .. }) = self.find(name)? else { return Ok(None) };
        match read_component(&self.0.join(format!("{sha256}.wasm"))) {
            Ok(wasm) if Digest::of(&wasm) == sha256 => Ok(Some(wasm)),
            Ok(_) => Err(damaged(name, "its file no longer has the digest that it was installed with")),
            Err(error) => Err(damaged(name, error)),
        }
    }

    /// Installs a build, in place of any of the same name.
    pub(crate) fn add(&self, plugin: &InstalledPlugin, wasm: &[u8]) -> io::Result<()> {
        let _turn = self.lock()?;
        self.write(&format!("{}.wasm", plugin.sha256), wasm)?;
        self.write(&format!("{}.json", plugin.name), to_json(plugin).as_bytes())?;
        self.sweep()
    }

    /// A parked turn keeps its own copy of its harness.
    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        let (_turn, path) = (self.lock()?, self.0.join(name).with_extension("json"));
        if Self::is_name(name) && path.exists() {
            fs::remove_file(path)?;
        }
        self.sweep()
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.0
    }

    /// Without it, one process's sweep could take the build that another is adding.
    fn lock(&self) -> io::Result<fs::File> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let dir = fs::File::open(&self.0)?;
        dir.lock().map(|()| dir)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(self.0.join(name))?;
        fs::File::open(&self.0)?.sync_all()
    }

    /// Removes the builds that no name is pinned to.
    fn sweep(&self) -> io::Result<()> {
        let Ok(installed) = self.list() else { return Ok(()) };
        let is_unused =
            |path: &PathBuf| !installed.iter().any(|it| path.file_stem() == Some(it.sha256.as_str().as_ref()));
        self.files("wasm")?.into_iter().filter(is_unused).try_for_each(fs::remove_file)
    }

    fn files(&self, extension: &str) -> io::Result<Vec<PathBuf>> {
        let entries = if self.0.exists() { fs::read_dir(&self.0)?.collect::<io::Result<_>>()? } else { Vec::new() };
        Ok(entries.iter().map(fs::DirEntry::path).filter(|path| path.extension() == Some(extension.as_ref())).collect())
    }
}

fn damaged(name: &str, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the installed plugin `{name}` is damaged: {cause}. Install it again."))
}
