//! Writes text that models, tools and plugins had a hand in. None of it may drive the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Control characters, and those that reorder a line, are shown as escapes.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let shown = |c: char| if is_active(c) { c.escape_debug().to_string() } else { c.into() };
    text.replace("\r\n", "\n").chars().map(shown).collect::<String>().into()
}

/// A line on standard error. If nobody reads that any more, there is nobody to tell.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert(&line.to_string()));
}

/// A line on standard output.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    write_out(&inert(&format!("{line}\n")))
}

/// For text that is inert already.
pub(crate) fn write_out(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A line of JSON on standard output.
pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    write_out(&(inert_json(&serde_json::to_string(value)?) + "\n"))
}

/// Such characters become JSON's own escapes.
pub(crate) fn inert_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if is_active(c) { safe += &format!("\\u{:04x}", c as u32) } else { safe.push(c) }
    }
    safe
}

fn is_active(c: char) -> bool {
    (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The start of some text, on one line.
pub(crate) fn glimpse(text: &str, chars: usize) -> String {
    let mut rest = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let start: String = rest.by_ref().take(chars).collect();
    if rest.next().is_some() { start + "…" } else { start }
}
