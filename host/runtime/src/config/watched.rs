//! Tells when the files that a config was read from have changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each file as it was just before it was read.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Watched(Vec<(PathBuf, Option<Stamp>)>);

/// The inode, the size and the change time.
type Stamp = (u64, u64, i64, i64);

impl Watched {
    pub(crate) fn add(&mut self, path: &Path) {
        let stamp = path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        self.0.push((path.into(), stamp));
    }

    /// The same files, as they are now.
    pub(crate) fn again(&self) -> Self {
        let mut now = Self::default();
        self.0.iter().for_each(|(path, _)| now.add(path));
        now
    }
}
