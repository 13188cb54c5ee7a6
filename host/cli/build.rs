//! `include_dir!` does not tell cargo which files it embeds.

fn main() {
    for dir in ["wit", "sdk/guest", "sdk/js", "sdk/python", "sdk/templates"] {
        println!("cargo::rerun-if-changed=../../{dir}");
    }
}
