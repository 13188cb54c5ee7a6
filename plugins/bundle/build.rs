//! Builds the bundled plugins, for `src/lib.rs` to embed.

mod guests;

fn main() {
    guests::build(&["agent", "evidence", "judge", "openai", "scripted"], &["plugins"]);
}
