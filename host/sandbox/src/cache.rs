//! Keeps compiled components on disk, by their digest and the engine's settings.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tidewell_core::Digest;
use wasmtime::Engine;
use wasmtime::component::Component;

/// Every build of a Python plugin adds some 50 MB. Past this, the oldest files go.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Cache {
    dir: PathBuf,
    engine: Engine,
    engine_hash: u64,
}

impl Cache {
    pub(crate) fn new(dir: &Path, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { dir: dir.into(), engine: engine.clone(), engine_hash: hasher.finish() }
    }

    /// Blocks for as long as it compiles.
    pub(crate) fn load(&self, digest: &Digest, wasm: &[u8]) -> wasmtime::Result<Component> {
        let path = self.dir.join(format!("{digest}-{:016x}.cwasm", self.engine_hash));
        // SAFETY: the file is native code, which is trusted because only `store` writes to this private directory.
        // It arrives whole, by rename, and is never changed afterwards.
        if let Ok(component) = unsafe { Component::deserialize_file(&self.engine, &path) } {
            return Ok(component);
        }
        // Threads of its own that give way to all others, so that a large plugin stalls no running turn.
        let compilers = rayon::ThreadPoolBuilder::new().start_handler(|_| lower_priority()).build()?;
        let component = compilers.install(|| Component::from_binary(&self.engine, wasm))?;
        if let Err(error) = self.store(&path, &component) {
            tracing::warn!("could not cache a compiled plugin in {}: {error:#}", self.dir.display());
        }
        Ok(component)
    }

    fn store(&self, path: &Path, component: &Component) -> wasmtime::Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(&component.serialize()?)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(self.prune()?)
    }

    /// A file that is in use stays mapped after it is removed.
    fn prune(&self) -> std::io::Result<()> {
        let stat = |entry: std::fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        };
        let mut files: Vec<_> = std::fs::read_dir(&self.dir)?.flatten().filter_map(stat).collect();
        files.sort();
        let mut total = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            total += bytes;
            if total > MAX_BYTES {
                let _ = std::fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Only on Linux does this apply to the one thread.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}
