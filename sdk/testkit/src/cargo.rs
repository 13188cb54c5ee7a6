//! Builds a Rust plugin.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Error;

const TARGET: &str = "wasm32-wasip2";

/// Builds the crate in `dir` as a component, and returns that file's path. The compiler's messages go to standard error.
pub fn cargo_build(dir: &Path) -> Result<PathBuf, Error> {
    let run = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(dir).stderr(Stdio::inherit()).output();
        output.map_err(|error| Error(format!("cannot run {program}: {error}. Install Rust from https://rustup.rs.")))
    };
    let libdir = run("rustc", &["--print=target-libdir", "--target", TARGET])?.stdout;
    if !Path::new(String::from_utf8_lossy(&libdir).trim()).is_dir() {
        return Err(Error(format!("Rust's {TARGET} target is missing. Add it with: rustup target add {TARGET}")));
    }
    let arguments = ["build", "--lib", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"];
    let built = run("cargo", &arguments)?;
    if !built.status.success() {
        return Err(Error("the plugin did not build. Mend the errors above.".into()));
    }
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map_while(Result::ok);
    let files =
        messages.filter_map(|message| serde_json::from_value::<Vec<PathBuf>>(message["filenames"].clone()).ok());
    let component = files.flatten().filter(|file| file.extension() == Some("wasm".as_ref())).last();
    component
        .ok_or(Error(r#"the crate made no component. Put crate-type = ["cdylib"] under [lib] in Cargo.toml."#.into()))
}
