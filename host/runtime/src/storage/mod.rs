//! Where everything is kept, and what can be done to it without running an agent.

mod backup;
mod library;
mod session_dirs;
mod tokens;

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use backup::Restored;
use bytes::Bytes;
pub use library::{InstalledPlugin, Library};
pub(crate) use session_dirs::{TMP_DIR, WORKSPACES_DIR, copy_workspace, is_made_by_host};
use tidewell_core::{DEFAULT_CONFIG, Digest, to_json};
use tidewell_store::{DatabaseUrl, Observer, Store};
pub(crate) use tokens::TOKEN_PREFIX;

use crate::config::{Config, Timeouts};
use crate::error::{Error, Result};

/// A data directory, and the database that goes with it.
#[derive(Clone)]
pub struct Location {
    /// Holds workspaces and compiled plugins, and by default the database. Several processes may share one.
    pub data_dir: PathBuf,
    /// A PostgreSQL database, which several machines may share.
    pub database_url: Option<DatabaseUrl>,
}

/// A [`Location`] that is open.
#[derive(Clone)]
pub struct Storage {
    pub(crate) location: Location,
    pub(crate) store: Arc<Store>,
}

impl Location {
    /// Everything in one directory.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self { data_dir: data_dir.into(), database_url: None }
    }

    /// Whether there is a store at all, as far as can be told without opening it.
    pub fn has_store(&self) -> bool {
        self.database_url.is_some() || self.data_dir.join(tidewell_store::FILE_NAME).exists()
    }

    /// Where compiled plugins are kept.
    pub fn cache_dir(&self) -> PathBuf {
        self.data_dir.join("cache")
    }

    /// The installed plugins. With PostgreSQL this is a copy of those in the store, as of when it was last open here.
    pub fn library(&self) -> Library {
        Library::at(self.data_dir.join(if self.database_url.is_some() { "shared-plugins" } else { "plugins" }))
    }

    /// Machines keep their configs in different places, so those that share a database count as having the same one.
    pub(crate) fn identity(&self, config: &Config) -> String {
        if self.database_url.is_some() { DEFAULT_CONFIG.into() } else { config.source.identity.clone() }
    }

    /// Makes the data directory if it is new.
    pub(crate) fn prepare(self) -> Result<Self> {
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.data_dir);
        let data_dir = made.and_then(|()| self.data_dir.canonicalize()).map_err(|error| {
            let dir = self.data_dir.display();
            Error::Unavailable(format!("cannot use {dir} for data: {error}. Name another directory with --data."))
        })?;
        Ok(Self { data_dir, ..self })
    }
}

impl Storage {
    /// Opens it, or makes it.
    pub async fn open(location: Location) -> Result<Self> {
        Self::start_opening(location.prepare()?, Timeouts::default().lease, Arc::new(())).await
    }

    /// The work begins before the future is polled.
    pub(crate) fn start_opening(
        location: Location,
        lease: Duration,
        observer: Arc<dyn Observer>,
    ) -> impl Future<Output = Result<Self>> {
        let Location { data_dir, database_url } = location.clone();
        let opening = blocking(move || Ok(Store::open(&data_dir, database_url.as_ref(), lease, observer)?));
        async {
            let storage = Self { location, store: Arc::new(opening.await?) };
            storage.copy_plugins().await.map(|()| storage)
        }
    }

    /// Finishes what was asked of it.
    pub async fn close(&self) {
        self.store.close().await;
    }

    /// Installs a plugin in place of any of the same name, or with None removes that.
    pub async fn set_plugin(&self, name: &str, plugin: Option<(InstalledPlugin, Bytes)>) -> Result<()> {
        if self.store.is_shared() {
            self.store.set_plugin(name.into(), plugin.map(|(record, wasm)| (to_json(&record), wasm.to_vec()))).await?;
            return self.copy_plugins().await;
        }
        let (library, name) = (self.location.library(), name.to_owned());
        blocking(
            move || Ok(plugin.map_or_else(|| library.remove(&name), |(record, wasm)| library.add(&record, &wasm))?),
        )
        .await
    }

    /// Brings this machine's copy of a shared store's plugins up to date.
    pub(crate) async fn copy_plugins(&self) -> Result<()> {
        if !self.store.is_shared() {
            return Ok(());
        }
        let library = self.location.library();
        let copy = self.store.read(move |store| {
            let stored: Vec<InstalledPlugin> = store.plugins()?;
            for plugin in stored.iter().filter(|it| library.find(&it.name).ok().flatten().as_ref() != Some(it)) {
                let build = store.plugin(&plugin.name)?.filter(|build| Digest::of(build) == plugin.sha256);
                build
                    .iter()
                    .filter(|_| Library::is_name(&plugin.name))
                    .try_for_each(|build| library.add(plugin, build))?;
            }
            let mut removed = library.list()?.into_iter().filter(|copy| stored.iter().all(|it| it.name != copy.name));
            Ok(removed.try_for_each(|copy| library.remove(&copy.name))?)
        });
        Ok(copy.await?)
    }
}

/// The work begins before the future is polled.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.map_err(|error| Error::Unavailable(error.to_string()))? }
}
