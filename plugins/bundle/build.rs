//! Builds the bundled plugins, for `src/lib.rs` to embed.

mod guests;

fn main() {
    guests::build(&["agent", "anthropic", "evidence", "judge", "openai", "openai-responses", "scripted"], &["plugins"]);
}
