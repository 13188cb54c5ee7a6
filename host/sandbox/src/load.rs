//! From a file's bytes to a module that is compiled, linked and described.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use tidewell_core::Digest;
use tokio::sync::OnceCell;
use wasmtime::component::Component;
use wasmtime_wasi::WasiCtxBuilder;

use crate::bindings::types as wit;
use crate::guest::Limits;
use crate::link::Linked;
use crate::{DEFAULT_MEMORY, Sandbox};

/// A larger file is refused before it is compiled.
pub const MAX_COMPONENT_BYTES: u64 = 64 << 20;
const WIT_VERSION: &str = "0.1.0";
const DESCRIBE_TIME: Duration = Duration::from_secs(5);

/// The three kinds of plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Kind {
    Provider,
    Harness,
    Gate,
}

/// What a plugin says about itself.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// Its own name, which need not be its name in the config.
    pub name: String,
    /// Its version.
    pub version: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema for its `settings`.
    pub settings_schema: Option<String>,
    /// What it asks of the host.
    pub capabilities: Vec<Capability>,
}

/// What a plugin asks of the host. `wit/types.wit` describes each case.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Capability {
    BearerCredential,
    HeaderCredential(http::HeaderName),
    Models,
    Memory(u64),
    Screening,
    UngatedReasoning,
    EmptyEnvironment,
}

impl Capability {
    /// Whether the host adds the model's key to the plugin's requests.
    pub fn is_credential(&self) -> bool {
        matches!(self, Self::BearerCredential | Self::HeaderCredential(_))
    }
}

/// A component that is ready to be instantiated.
pub struct Module {
    /// Of its bytes.
    pub digest: Digest,
    /// What it says about itself.
    pub manifest: Manifest,
    pub(crate) component: Component,
    /// For the pool.
    pub(crate) linked: Linked,
    pub(crate) on_demand: OnceCell<Linked>,
}

/// Why a file cannot be used as a plugin.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs)]
pub enum LoadError {
    #[error(
        "it is larger than {}, the limit for a plugin. Build it with --release, and strip it.",
        ByteSize(MAX_COMPONENT_BYTES)
    )]
    TooLarge,
    #[error("it is not WebAssembly. Name the .wasm file that `tidewell plugin build` makes.")]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component. Build it for the wasm32-wasip2 target.")]
    CoreModule,
    #[error("it is not a component that can run here: {0}. Build it again.")]
    Invalid(String),
    #[error("it exports no Tidewell world. Call `export_harness!`, `export_provider!` or `export_gate!` in it.")]
    NoWorld,
    #[error(
        "it was built for tidewell:plugin@{0}, and this host has @{WIT_VERSION}. Build it again with this host's SDK."
    )]
    WrongVersion(String),
    #[error("it does not fit tidewell:plugin@{WIT_VERSION} and WASI 0.2: {0}. Build it again with this host's SDK.")]
    Mismatch(String),
    #[error("it failed to describe itself: {0}")]
    Describe(String),
    #[error("the WebAssembly engine failed: {0}")]
    Engine(String),
}

impl Module {
    /// Which world it exports.
    pub fn kind(&self) -> Kind {
        match self.linked {
            Linked::Provider(_) => Kind::Provider,
            Linked::Harness(_) => Kind::Harness,
            Linked::Gate(_) => Kind::Gate,
        }
    }
}

impl LoadError {
    pub(crate) fn engine(error: impl fmt::Display) -> Self {
        Self::Engine(format!("{error:#}"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["provider", "harness", "gate"][*self as usize])
    }
}

/// Reads a component, but no more of a huge file than [`Sandbox::load`] needs to refuse it.
pub fn read_component(path: &std::path::Path) -> std::io::Result<Bytes> {
    let mut wasm = Vec::new();
    std::fs::File::open(path)?.take(MAX_COMPONENT_BYTES + 1).read_to_end(&mut wasm)?;
    Ok(wasm.into())
}

impl Sandbox {
    /// Compiles a plugin, off the async workers, or takes it from the cache.
    pub async fn load(&self, name: &str, wasm: Bytes) -> Result<Module, LoadError> {
        match &wasm[..] {
            _ if wasm.len() as u64 > MAX_COMPONENT_BYTES => return Err(LoadError::TooLarge),
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => return Err(LoadError::CoreModule),
            [0, b'a', b's', b'm', ..] => {}
            _ => return Err(LoadError::NotWasm),
        }
        let _slot = self.loading.acquire().await.map_err(LoadError::engine)?;
        let cache = self.cache.clone();
        let compile = move || {
            let digest = Digest::of(&wasm);
            let component =
                cache.load(&digest, &wasm).map_err(|error| LoadError::Invalid(error.root_cause().to_string()));
            Ok((digest, component?))
        };
        let (digest, component) = tokio::task::spawn_blocking(compile).await.map_err(LoadError::engine)??;

        let kind = self.world(&component)?;
        let linked = self.pooled.link(&component, kind).map_err(|error| LoadError::Mismatch(format!("{error:#}")))?;
        let described = tokio::time::timeout(DESCRIBE_TIME, self.describe(name, &linked)).await;
        let manifest = described.map_err(|_| LoadError::Describe(format!("no answer in {DESCRIBE_TIME:?}")))??;
        Ok(Module { digest, manifest, component, linked, on_demand: OnceCell::new() })
    }

    /// Comes before linking, whose own errors would bury the cause.
    fn world(&self, component: &Component) -> Result<Kind, LoadError> {
        let world = |export: &str| {
            let (interface, version) = export.strip_prefix("tidewell:plugin/")?.split_once("-guest@")?;
            let kind =
                [Kind::Provider, Kind::Harness, Kind::Gate].into_iter().find(|kind| kind.to_string() == interface);
            Some((kind?, version.to_owned()))
        };
        let exports = component.component_type();
        let world = exports.exports(&self.pooled.wasmtime).find_map(|(name, _)| world(name));
        let series = |version: &str| version.rsplit_once('.').map(|(series, _)| series.to_owned());
        match world {
            None => Err(LoadError::NoWorld),
            Some((_, version)) if series(&version) != series(WIT_VERSION) => Err(LoadError::WrongVersion(version)),
            Some((kind, _)) => Ok(kind),
        }
    }

    async fn describe(&self, name: &str, linked: &Linked) -> Result<Manifest, LoadError> {
        // Until it has said what it needs, a plugin gets the benefit of the doubt.
        let limits = Limits { memory: 8 * DEFAULT_MEMORY, compute: DESCRIBE_TIME, empty_environment: true };
        let mut store = self.store(&self.pooled, name.into(), limits, Default::default(), &mut WasiCtxBuilder::new());
        let described = linked.describe(&mut store);
        let described = described.await.map_err(|error| LoadError::Describe(store.data().explain(error).message))?;
        let wit::Manifest { name, version, description, settings_schema, capabilities } = described;
        let capabilities = capabilities.into_iter().map(capability).collect::<Result<_, _>>()?;
        Ok(Manifest { name, version, description, settings_schema, capabilities })
    }
}

fn capability(capability: wit::Capability) -> Result<Capability, LoadError> {
    Ok(match capability {
        wit::Capability::BearerCredential => Capability::BearerCredential,
        wit::Capability::HeaderCredential(name) => Capability::HeaderCredential(
            name.parse()
                .ok()
                .filter(|name| !crate::egress::is_host_owned(name))
                .ok_or_else(|| LoadError::Describe(format!("{name:?} cannot be the header for a key")))?,
        ),
        wit::Capability::Models => Capability::Models,
        wit::Capability::Memory(bytes) => Capability::Memory(bytes),
        wit::Capability::Screening => Capability::Screening,
        wit::Capability::UngatedReasoning => Capability::UngatedReasoning,
        wit::Capability::EmptyEnvironment => Capability::EmptyEnvironment,
        wit::Capability::Other(wit::Extension { name, .. }) => {
            return Err(LoadError::Describe(format!("it needs {name:?}, which this host lacks. Upgrade Tidewell.")));
        }
    })
}
