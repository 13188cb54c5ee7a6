//! Which of the host's variables reach the programs that it starts for an agent: commands and MCP servers.

use std::env;

use tidewell_core::matches_glob;

const VARIABLES: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "RUSTUP_TOOLCHAIN"];
/// These are passed on too, and the directories that they name can be read.
pub(crate) const TOOLCHAIN_VARIABLES: [&str; 11] = [
    "CARGO_HOME",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "NVM_DIR",
    "GOROOT",
    "GOPATH",
    "GOMODCACHE",
    "JAVA_HOME",
    "SSL_CERT_DIR",
];

/// Whether every program that the host starts for an agent gets this variable.
pub(crate) fn is_harmless_variable(name: &str) -> bool {
    VARIABLES.into_iter().chain(TOOLCHAIN_VARIABLES).any(|glob| matches_glob(glob, name))
}

/// The variables that a child process may be given at all: never Tidewell's own.
pub(crate) fn inheritable_variables() -> impl Iterator<Item = (String, String)> {
    let variables = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    variables.filter(|(name, _)| !name.starts_with("TIDEWELL_"))
}
