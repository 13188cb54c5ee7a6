//! The bundled plugins, built from source. They use the same SDK and run in the same sandbox as anyone's.

macro_rules! bundled {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")))),*]
    };
}

/// Each plugin's name and component.
pub static PLUGINS: [(&str, &[u8]); 7] =
    bundled!["agent", "anthropic", "evidence", "judge", "openai", "openai-responses", "scripted"];
