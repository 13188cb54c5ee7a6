//! What the end-to-end tests and the benchmarks share: the real binary in a directory of its own, and a mock model.

mod audit;
mod client;
mod model;
mod postgres;
mod socket;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub(crate) use client::{Client, Events, Session};
pub(crate) use model::{Latch, Model, Wire};
pub(crate) use postgres::{Postgres, Schema};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub(crate) const TOKEN: &str = "test-token-0123456789";
pub(crate) const KEY: &str = "sk-test-4f9a8b7c6d5e";
/// No test is timed. This only keeps a broken one from hanging.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Agent `a` is the default one on the mock model, and `f` runs the fixture harness without gates.
const CONFIG: &str = r#"
[models.mock]
provider = "openai"
model = "mock-1"
base_url = "MODEL_URL"
api_key_env = "MOCK_KEY"
max_retries = 0

[agents.a]
model = "mock"
workspace = "work space"

[agents.f]
model = "mock"
harness = "fixture"
workspace = "work space"
gates = []

[plugins.fixture]
path = "FIXTURE_HARNESS"
"#;

/// A config, a data directory, a workspace and a model.
pub(crate) struct World {
    dir: tempfile::TempDir,
    pub(crate) model: Model,
    /// Where its store is, unless that is SQLite. `TIDEWELL_TEST_POSTGRES` gives every world one.
    pub(crate) schema: Option<Schema>,
}

/// A running `tidewell serve`. Dropping it is `kill -9`.
pub(crate) struct Server {
    process: Process,
    log: PathBuf,
    client: Client,
}

pub(crate) struct Process(pub(crate) Child);

pub(crate) struct Finished {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_micros(500) + started.elapsed() / 20);
    }
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// One compile cache serves all tests.
pub(crate) fn plugin_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugin-cache")
}

/// A bundled plugin, a fixture or a Rust example, in the testkit.
pub(crate) fn plugin(name: &str) -> tidewell_testkit::Plugin {
    let bundled = tidewell_runtime::Library::bundled().iter().find(|(bundled, _)| *bundled == name);
    let wasm = bundled.map_or_else(|| fs::read(tidewell_fixtures::path(name)).unwrap(), |(_, wasm)| wasm.to_vec());
    tidewell_testkit::Plugin::load(wasm.into(), &plugin_cache()).unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

impl World {
    /// A world whose model always says "Hello.".
    pub(crate) fn new(config: &str) -> Self {
        Self::with_model(config, |wire| wire.say("Hello."))
    }

    pub(crate) fn with_model(config: &str, reply: impl Fn(&mut Wire) + Send + Sync + 'static) -> Self {
        let dir = tempfile::Builder::new().prefix("tidé ").tempdir().unwrap();
        let schema = std::env::var("TIDEWELL_TEST_POSTGRES").ok().map(|server| Schema::new(&server));
        let world = Self { dir, model: Model::start(reply), schema };
        let cache = plugin_cache();
        for dir in [&world.workspace(), &world.path("data"), &world.path("home"), &cache] {
            fs::create_dir_all(dir).unwrap();
        }
        std::os::unix::fs::symlink(cache, world.path("data/cache")).unwrap();
        world.configure(config);
        world
    }

    /// For a test that works on SQLite's own file.
    pub(crate) fn on_sqlite(self) -> Self {
        Self { schema: None, ..self }
    }

    pub(crate) fn on(self, server: &Postgres) -> Self {
        Self { schema: Some(Schema::new(&server.url())), ..self }
    }

    /// Lays `config` over the common one.
    pub(crate) fn configure(&self, config: &str) {
        let mut table: toml::Table = CONFIG.parse().unwrap();
        merge(&mut table, config.parse().unwrap());
        self.write_config(&table.to_string());
    }

    pub(crate) fn write_config(&self, config: &str) {
        let mut config = config.replace("MODEL_URL", &self.model.url());
        for kind in ["harness", "provider", "gate"] {
            config = config.replace(
                &format!("FIXTURE_{}", kind.to_uppercase()),
                &tidewell_fixtures::path(&format!("fixture-{kind}")),
            );
        }
        fs::write(self.path("config.toml"), config).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn workspace(&self) -> PathBuf {
        self.path("work space")
    }

    /// A file of the workspace, or nothing.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.workspace().join(name)).unwrap_or_default()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.workspace().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Runs a statement on either database, and returns its one column of text.
    pub(crate) fn sql(&self, sql: &str) -> Vec<String> {
        let on_sqlite = || {
            self.database().prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
        };
        self.schema.as_ref().map_or_else(on_sqlite, |schema| schema.sql(sql))
    }

    /// Every byte of the store.
    pub(crate) fn stored(&self) -> String {
        let file = |name| fs::read(self.path(name)).unwrap_or_default();
        let bytes = self
            .schema
            .as_ref()
            .map_or_else(|| ["data/tidewell.db", "data/tidewell.db-wal"].map(file).concat(), Schema::dump);
        String::from_utf8_lossy_owned(bytes)
    }

    pub(crate) fn database(&self) -> rusqlite::Connection {
        assert!(self.schema.is_none(), "this test needs `on_sqlite`");
        let database = rusqlite::Connection::open(self.path("data/tidewell.db")).unwrap();
        database.busy_timeout(PATIENCE).unwrap();
        database
    }

    /// `TIDEWELL_BIN` names another build to test.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(std::env::var("TIDEWELL_BIN").unwrap_or(env!("CARGO_BIN_EXE_tidewell").into()));
        let kept = std::env::vars().filter(|(name, _)| {
            ["PATH", "HOME"].contains(&&**name) || name.ends_with("_HOME") || name.ends_with("_ROOT")
        });
        command.args(arguments).current_dir(self.workspace()).env_clear().envs(kept).stdin(Stdio::null());
        command.env("XDG_CONFIG_HOME", self.path("home/config")).env("XDG_DATA_HOME", self.path("home/data"));
        command.env("TIDEWELL_CONFIG", self.path("config.toml")).env("TIDEWELL_DATA", self.path("data"));
        command.env("TIDEWELL_TOKEN", TOKEN).env("MOCK_KEY", KEY);
        command.envs(self.schema.as_ref().map(|schema| ("TIDEWELL_DATABASE_URL", &schema.url)));
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Finished {
        Process::start(&mut self.command(arguments)).finish()
    }

    pub(crate) fn serve(&self) -> Server {
        self.serve_with(&[])
    }

    /// A server with a data directory of its own, as on another machine.
    pub(crate) fn node(&self, name: &str) -> Server {
        self.serve_with(&[("TIDEWELL_DATA", &self.data_dir(name))])
    }

    pub(crate) fn data_dir(&self, name: &str) -> String {
        fs::create_dir_all(self.path(name)).unwrap();
        let _ = std::os::unix::fs::symlink(plugin_cache(), self.path(name).join("cache"));
        self.path(name).to_str().unwrap().into()
    }

    /// Makes a token, and returns it.
    pub(crate) fn token(&self, user: &str, flags: &[&str]) -> String {
        self.run(&[&["token", "create", "--user", user], flags].concat()).expect(0).stdout.trim().into()
    }

    /// With these variables set, or unset where the value is empty.
    pub(crate) fn serve_with(&self, variables: &[(&str, &str)]) -> Server {
        self.try_serve(variables).unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    pub(crate) fn try_serve(&self, variables: &[(&str, &str)]) -> Result<Server, String> {
        let (file, log) = tempfile::NamedTempFile::new_in(self.dir.path()).unwrap().keep().unwrap();
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        for (name, value) in variables {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        let mut process = Process(command.stderr(file).spawn().unwrap());
        let url = eventually("the server to listen", || {
            let (has_ended, text) = (process.0.try_wait().unwrap().is_some(), fs::read_to_string(&log).unwrap());
            let url = text
                .split_once("listening on ")
                .and_then(|(_, rest)| rest.split_once(['\n', '"']))
                .map(|(url, _)| url.to_owned());
            url.map(Ok).or(has_ended.then_some(Err(text)))
        })?;
        Ok(Server { process, log, client: Client::new(url) })
    }
}

fn merge(base: &mut toml::Table, more: toml::Table) {
    for (key, value) in more {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(more)) => merge(base, more),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub(crate) fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut process = Self::start(command.stdin(Stdio::piped()));
        process.0.stdin.take().unwrap().write_all(input).unwrap();
        process
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub(crate) fn finish(mut self) -> Finished {
        let (stdout, stderr) = (self.0.stdout.take().unwrap(), self.0.stderr.take().unwrap());
        let stdout = std::thread::spawn(|| std::io::read_to_string(stdout).unwrap());
        let stderr = std::thread::spawn(|| std::io::read_to_string(stderr).unwrap());
        Finished { code: self.wait(), stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    }

    fn wait(&mut self) -> i32 {
        eventually("the process to end", || self.0.try_wait().unwrap()).code().unwrap_or(-1)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Server {
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Waits for it to end by itself, and returns its exit code.
    pub(crate) fn wait(&mut self) -> i32 {
        self.process.wait()
    }

    pub(crate) fn memory_kib(&self) -> u64 {
        let memory = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.process.0.id())).unwrap();
        memory.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse().ok()).unwrap()
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.0.id())).unwrap().flatten();
        let nanos = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        Duration::from_nanos(threads.filter_map(nanos).sum())
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
