//! Builds this workspace's WebAssembly crates from a build script, with a second cargo.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";

/// SIMD speeds up scanning. A heap that is there from the start spares each instance the system calls of growing it.
const FLAGS: &str = "-Ctarget-feature=+simd128\x1f-Clink-arg=--initial-memory=4194304";

/// Leaves `PACKAGE.wasm` in `OUT_DIR` for each package. `sources` are relative to the workspace.
pub(crate) fn build(packages: &[&str], sources: &[&str]) {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for source in ["wit", "sdk/guest", "Cargo.toml", "Cargo.lock"].iter().chain(sources) {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    add_target();

    // The outer cargo holds its own directories locked. This one lies beside its profiles, and serves them all.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let profile = out.ancestors().find(|dir| dir.ends_with("build")).and_then(Path::parent);
    let dir = profile.and_then(Path::parent).unwrap_or(&out).join("guests");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args(["build", "--profile=guest", "--target", TARGET])
        .args(packages.iter().map(|package| format!("--package={package}")))
        .current_dir(&workspace)
        .env("CARGO_TARGET_DIR", &dir)
        .env("CARGO_BUILD_BUILD_DIR", &dir)
        .env("CARGO_ENCODED_RUSTFLAGS", FLAGS)
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the plugins did not build");

    for package in packages {
        let built = dir.join(TARGET).join("guest").join(package.replace('-', "_")).with_extension("wasm");
        fs::copy(built, out.join(package).with_extension("wasm")).expect("the plugin was built");
    }
}

/// `rust-toolchain.toml` asks for the target too, but `cargo install` and `RUSTUP_AUTO_INSTALL=0` pass it over.
fn add_target() {
    let rustc = env::var_os("RUSTC").expect("cargo sets RUSTC");
    let libdir = Command::new(rustc).args(["--print=target-libdir", "--target", TARGET]).output().expect("rustc runs");
    if !Path::new(String::from_utf8_lossy(&libdir.stdout).trim()).exists() {
        let added =
            Command::new("rustup").args(["target", "add", TARGET]).status().is_ok_and(|status| status.success());
        assert!(
            added,
            "Rust's {TARGET} target is missing. Install it with `rustup target add {TARGET}`, or your package manager."
        );
    }
}
