//! Real PostgreSQL: a schema on a server that is running, or a server of a test's own.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Process, repository};

/// An empty store.
pub(crate) struct Schema {
    pub(crate) url: String,
    name: String,
}

/// Dropping it stops it.
pub(crate) struct Postgres {
    dir: tempfile::TempDir,
    pub(crate) port: u16,
}

fn output(command: &mut Command) -> String {
    Process::start(command).finish().expect(0).stdout
}

impl Schema {
    pub(crate) fn new(server: &str) -> Self {
        let name = format!("s{:x}", rand::random::<u64>());
        let schema = Self { url: format!("{server}?options=-csearch_path%3D{name}"), name };
        schema.sql(&format!("CREATE SCHEMA {}", schema.name));
        schema
    }

    pub(super) fn sql(&self, sql: &str) -> Vec<String> {
        output(Command::new("psql").args(["-XAtq", &self.url, "-c", sql])).lines().map(Into::into).collect()
    }

    pub(super) fn dump(&self) -> Vec<u8> {
        let escaped = format!("{}%20-cbytea_output%3Descape", self.url);
        output(Command::new("pg_dump").args([&escaped, "--schema", &self.name])).into()
    }
}

impl Postgres {
    pub(crate) fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { dir: tempfile::tempdir().unwrap(), port };
        server.control("start");
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://tidewell@127.0.0.1:{}/postgres", self.port)
    }

    /// The authority that signed its certificate, which is for `localhost`.
    pub(crate) fn authority(&self) -> PathBuf {
        self.dir.path().join("authority.pem")
    }

    /// Of the server's processes that are alive.
    pub(crate) fn cpu_time(&self) -> std::time::Duration {
        let first = |path: PathBuf| std::fs::read_to_string(path).ok()?.split_whitespace().next()?.parse::<u64>().ok();
        let leader = first(self.dir.path().join("data/postmaster.pid")).unwrap().to_string();
        let children = output(Command::new("pgrep").args(["--parent", &leader]));
        std::time::Duration::from_nanos(
            children.lines().filter_map(|id| first(format!("/proc/{id}/schedstat").into())).sum(),
        )
    }

    /// `start`, `stop` or `crash`.
    pub(crate) fn control(&self, action: &str) {
        output(&mut control(self.dir.path(), self.port, action));
    }
}

fn control(dir: &Path, port: u16, action: &str) -> Command {
    let mut command = Command::new(repository().join(".ci/postgres-server"));
    command.arg(action).arg(dir).arg(port.to_string());
    command
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = control(self.dir.path(), self.port, "crash").output();
    }
}
