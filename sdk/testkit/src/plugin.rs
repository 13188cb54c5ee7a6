//! The plugin under test.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use etcetera::BaseStrategy;
use parking_lot::Mutex;
use tidewell_runtime::Library;
use tidewell_sandbox::{Capability, DEFAULT_MEMORY, Kind, Module, Sandbox, read_component};
use tokio::runtime::{Builder, Runtime};

use crate::script::Disturbance;
use crate::stage::Stage;
use crate::{Check, Played, Scenario, Verdict, conformance};

/// Why a test cannot be run at all.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

macro_rules! from_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self(error.to_string())
            }
        }
    )*};
}
from_errors!(
    std::io::Error,
    tidewell_runtime::Error,
    tidewell_runtime::config::ConfigError,
    tidewell_sandbox::LoadError
);

/// A provider, harness or gate in any language. Its calls block, so use it in a plain `#[test]`.
pub struct Plugin {
    pub(crate) loaded: tidewell_sandbox::Plugin,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) logs: Arc<Mutex<Vec<String>>>,
    pub(crate) file: tempfile::NamedTempFile,
    runtime: Runtime,
}

impl Plugin {
    /// Builds the Rust crate in `dir`. It panics if that fails, as do the next two.
    #[track_caller]
    pub fn build(dir: impl AsRef<Path>) -> Self {
        Self::file(or_panic(crate::cargo_build(dir.as_ref())))
    }

    /// A `.wasm` file.
    #[track_caller]
    pub fn file(path: impl AsRef<Path>) -> Self {
        let unreadable = |error| Error(format!("cannot read {}: {error}", path.as_ref().display()));
        Self::in_own_cache(or_panic(read_component(path.as_ref()).map_err(unreadable)))
    }

    /// One that comes with Tidewell.
    #[track_caller]
    pub fn bundled(name: &str) -> Self {
        let found = Library::bundled().iter().find(|(bundled, _)| *bundled == name);
        Self::in_own_cache(or_panic(found.ok_or(Error(format!("no plugin `{name}` is bundled")))).1.into())
    }

    /// A component's bytes. Compiled code is kept in `cache_dir`, which only this user may be able to write to.
    pub fn load(wasm: Bytes, cache_dir: &Path) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().start_paused(true).build()?;
        let logs = Arc::<Mutex<Vec<String>>>::default();
        let sink = logs.clone();
        let sandbox = Arc::new(Sandbox::small(cache_dir, Arc::new(move |line| sink.lock().push(line.into())))?);
        let module = runtime.block_on(sandbox.load("plugin", wasm.clone())).map_err(|error| {
            Error(
                logs.lock()
                    .iter()
                    .fold(format!("the plugin cannot be used: {error}"), |text, line| text + "\n  " + line),
            )
        })?;
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(&wasm)?;

        // It is granted whatever it asks for.
        let asked =
            module.manifest.capabilities.iter().map(|it| if let Capability::Memory(bytes) = it { *bytes } else { 0 });
        let memory = asked.fold(DEFAULT_MEMORY, u64::max).min(4 << 30);
        let name = Some(module.manifest.name.as_str()).filter(|name| Library::is_name(name)).unwrap_or("plugin").into();
        let loaded =
            tidewell_sandbox::Plugin { name, module: Arc::new(module), memory, compute: Duration::from_secs(5) };
        Ok(Self { loaded, sandbox, logs, file, runtime })
    }

    /// What it is.
    pub fn module(&self) -> &Module {
        &self.loaded.module
    }

    /// Plays a scenario once, and leaves the assertions to you. It panics if the run departs from the script.
    #[track_caller]
    pub fn play(&self, scenario: &Scenario) -> Played {
        let played = or_panic(self.on_stage(scenario, async |stage| stage.play(Disturbance::None).await));
        assert!(played.trace.complaints.is_empty(), "{}\n{played}", played.trace.complaints.join("\n"));
        played
    }

    /// Checks a scenario's expectations and, if they hold, runs the conformance checks for the plugin's kind on it.
    pub fn check(&self, scenario: &Scenario) -> Result<Vec<Check>, Error> {
        self.on_stage(scenario, conformance::run)
    }

    /// Panics with each [`check`](Self::check) that fails.
    #[track_caller]
    pub fn assert_conforms(&self, scenario: &Scenario) {
        let failures = or_panic(self.check(scenario)).into_iter().filter_map(|check| match check.verdict {
            Verdict::Failed(why) => Some(format!("{}: {why}\n", check.name)),
            Verdict::Passed { .. } | Verdict::Skipped(_) => None,
        });
        let failures: String = failures.collect();
        assert!(failures.is_empty(), "{failures}");
    }

    pub(crate) fn kind(&self) -> Kind {
        self.loaded.module.kind()
    }

    fn on_stage<T>(&self, scenario: &Scenario, work: impl AsyncFnOnce(&Stage) -> Result<T, Error>) -> Result<T, Error> {
        self.runtime.block_on(async {
            let stage = Stage::open(self, scenario).await?;
            let result = Box::pin(work(&stage)).await;
            stage.close().await;
            result
        })
    }

    #[track_caller]
    fn in_own_cache(wasm: Bytes) -> Self {
        let no_home = |error| Error(format!("there is nowhere to keep compiled plugins: {error}. Set HOME."));
        let cache_dir = or_panic(etcetera::choose_base_strategy().map_err(no_home)).cache_dir().join("tidewell");
        or_panic(Self::load(wasm, &cache_dir))
    }
}

#[track_caller]
fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
