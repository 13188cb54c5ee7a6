//! The WIT and the SDKs, as this binary was built with them. A plugin gets its own copy, so that it needs no registry
//! and no checkout.

use std::path::Path;
use std::{fs, io};

use include_dir::{Dir, File, include_dir};
use toml::{Table, Value};

use super::new::Language;

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
static RUST: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/guest/src");
static PYTHON: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/python");
static JS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/js");

/// Writes `vendor/` in a plugin's directory. It arrives whole, since a build takes one that exists to be complete.
pub(super) fn write(plugin: &Path, language: Language) -> io::Result<()> {
    let vendor = tempfile::tempdir_in(plugin)?;
    let root = vendor.path().join("vendor");
    let (sdk, place) = match language {
        Language::Rust => (&RUST, "sdk/guest/src"),
        Language::Python => (&PYTHON, "sdk/python"),
        Language::Js => (&JS, "sdk/js"),
    };
    for (dir, place) in [(&WIT, "wit"), (sdk, place)] {
        files(dir).into_iter().try_for_each(|file| put(&root.join(place).join(file.path()), file.contents()))?;
    }
    put(&root.join("LICENSE"), include_bytes!("../../../../LICENSE"))?;
    if language == Language::Rust {
        put(&root.join("sdk/guest/Cargo.toml"), standalone_manifest().as_bytes())?;
    }
    fs::rename(root, plugin.join("vendor"))
}

pub(super) fn files<'a>(dir: &'a Dir<'a>) -> Vec<&'a File<'a>> {
    dir.files().chain(dir.dirs().flat_map(files)).collect()
}

pub(super) fn put(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, content)
}

/// The SDK's manifest, with what it inherits from the workspace written out.
fn standalone_manifest() -> String {
    let parse = |text: &str| text.parse::<Table>().expect("cargo has read it");
    let (root, sdk) =
        (parse(include_str!("../../../../Cargo.toml")), parse(include_str!("../../../../sdk/guest/Cargo.toml")));
    let resolve = |section: &str| {
        let entries = sdk[section].as_table().into_iter().flatten().map(|(key, value)| {
            (
                key.clone(),
                if value.get("workspace").is_some() { &root["workspace"][section][key] } else { value }.clone(),
            )
        });
        (section.to_owned(), Value::Table(entries.collect()))
    };
    Table::from_iter(["package", "dependencies"].map(resolve)).to_string()
}
