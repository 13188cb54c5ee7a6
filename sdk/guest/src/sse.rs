//! Decodes server-sent events, wherever the network splits them.

/// One event.
#[derive(Debug, PartialEq)]
pub struct Event<'a> {
    /// The `event:` field, or empty.
    pub name: &'a str,
    /// The `data:` lines, joined by line feeds.
    pub data: &'a str,
}

/// Turns bytes into [`Event`]s.
///
/// ```
/// let mut decoder = tidewell_sdk::sse::Decoder::default();
/// let mut seen = Vec::new();
/// for bytes in [&b"data: he"[..], b"llo\n\n"] {
///     decoder.push(bytes, |event| Ok::<_, ()>(seen.push(event.data.to_owned()))).unwrap();
/// }
/// assert_eq!(seen, ["hello"]);
/// ```
#[derive(Default)]
pub struct Decoder {
    unfinished_line: Vec<u8>,
    after_carriage_return: bool,
    name: String,
    data: Vec<u8>,
}

impl Decoder {
    /// Calls `on_event` for each event that `bytes` completes, and stops at its first error.
    pub fn push<E>(&mut self, mut bytes: &[u8], mut on_event: impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                self.unfinished_line.extend(bytes);
                break;
            };
            if self.unfinished_line.is_empty() {
                self.line(&bytes[..end], &mut on_event)?;
            } else {
                let mut line = std::mem::take(&mut self.unfinished_line);
                line.extend(&bytes[..end]);
                self.line(&line, &mut on_event)?;
            }
            self.after_carriage_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    fn line<E>(&mut self, line: &[u8], on_event: &mut impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let field = |name: &[u8]| line.strip_prefix(name).map(|value| value.trim_prefix(b" "));
        if let Some(value) = field(b"data:") {
            self.data.extend(value);
            self.data.push(b'\n');
        } else if let Some(value) = field(b"event:") {
            self.name = String::from_utf8_lossy(value).into_owned();
        } else if line.is_empty() {
            if self.data.pop().is_some() {
                // The strict check is several times quicker than the lossy one, and nearly always passes.
                let data = str::from_utf8(&self.data).map_or_else(|_| String::from_utf8_lossy(&self.data), Into::into);
                on_event(Event { name: &self.name, data: &data })?;
            }
            self.name.clear();
            self.data.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn decode(bytes: &[u8], size: usize) -> Vec<(String, String)> {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        for piece in bytes.chunks(size) {
            let on_event = |event: Event| {
                events.push((event.name.to_owned(), event.data.to_owned()));
                Ok::<_, ()>(())
            };
            decoder.push(piece, on_event).unwrap();
        }
        events
    }

    #[test]
    fn comments_other_fields_and_an_unfinished_event_are_passed_over() {
        let stream = "\u{feff}data:a\n\n: ping\n\nid: 4\nevent: named\ndata: b\ndata:  c\n\ndata: cut";
        assert_eq!(decode(stream.as_bytes(), 99), [("".into(), "a".into()), ("named".into(), "b\n c".into())]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_split_and_any_line_end_give_the_events_that_were_sent(
            events in prop::collection::vec(("[a-z]{0,4}", "[a-zé😀: \n]{0,12}"), 0..6),
            line_end in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            size in 1..20usize,
        ) {
            let frame = |(name, data): &(String, String)| format!("event: {name}\ndata: {}\n\n", data.replace('\n', "\ndata: "));
            let stream = events.iter().map(frame).collect::<String>().replace('\n', line_end);
            prop_assert_eq!(decode(stream.as_bytes(), size), events);
        }
    }
}
