//! Every language's runtime dies with the same trap. What it printed just before tells why.

/// A Python traceback, or what `sdk/js/exceptions.js` prints.
pub(crate) fn exception(printed: &str) -> Option<String> {
    let from = |mark: &str| Some(&printed[printed.rfind(mark)? + mark.len()..]);
    if let Some(traceback) = from("Traceback (most recent call last):\n") {
        let traceback = traceback.split("\n\nthread '").next()?.trim_end().replace("File \"/0/", "File \"");
        let (frames, raised): (Vec<_>, Vec<_>) = traceback.lines().partition(|line| line.starts_with(' '));
        return Some([raised, frames].concat().join("\n"));
    }
    Some(from("Uncaught ")?.split("\n\n").next()?.into())
}

/// A Rust panic's place and message.
pub(crate) fn panic(printed: &str) -> Option<String> {
    let panic = printed[printed.rfind("panicked at ")?..].split("\nnote: ").next()?;
    Some(panic.trim().replacen(":\n", ": ", 1))
}
