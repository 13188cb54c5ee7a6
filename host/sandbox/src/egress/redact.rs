//! Blanks the key wherever a server echoes it.

use memchr::memmem::Finder;

pub(super) struct Redactor {
    key: Finder<'static>,
    /// The end of the last piece, where it could be the start of the key.
    held: Vec<u8>,
}

impl Redactor {
    /// Local servers take a word such as `ollama` for a key. That is no secret, and a model may well say it, so it is
    /// left alone in a successful reply.
    pub(super) fn new(key: &str, is_success: bool) -> Option<Self> {
        let is_word = key.len() < 12 && !key.bytes().any(|byte| byte.is_ascii_digit());
        let is_placeholder = key.len() < 6 || (is_success && is_word);
        (!is_placeholder).then(|| Self { key: Finder::new(key).into_owned(), held: Vec::new() })
    }

    pub(super) fn finds(&self, bytes: &[u8]) -> bool {
        self.key.find(bytes).is_some()
    }

    /// Overwrites each key in place, so that the body keeps its length.
    pub(super) fn redact(&mut self, piece: &mut Vec<u8>, is_last: bool) {
        piece.splice(..0, self.held.drain(..));
        let (key, mut from) = (self.key.needle(), 0);
        while let Some(found) = self.key.find(&piece[from..]) {
            piece[from + found..][..key.len()].fill(b'*');
            from += found + key.len();
        }
        let tail = piece.len().saturating_sub(key.len()).max(from);
        let opening = memchr::memchr_iter(key[0], &piece[tail..]).find(|start| key.starts_with(&piece[tail + start..]));
        if let (Some(start), false) = (opening, is_last) {
            self.held = piece.split_off(tail + start);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_key_is_blanked_wherever_the_body_is_split(body in "(ab1ab1c|ab1|a|c| ){0,20}", size in 1..12usize) {
            let (mut redactor, mut out) = (Redactor::new("ab1ab1c", true).unwrap(), Vec::new());
            for (piece, is_last) in body.as_bytes().chunks(size).map(|piece| (piece, false)).chain([(&[][..], true)]) {
                let mut piece = piece.to_vec();
                redactor.redact(&mut piece, is_last);
                out.extend(piece);
            }
            prop_assert_eq!(String::from_utf8(out).unwrap(), body.replace("ab1ab1c", "*******"));
        }
    }

    #[test]
    fn a_placeholder_word_stays_in_an_answer_but_not_in_an_error() {
        assert!(Redactor::new("ollama", true).is_none());
        assert!(Redactor::new("ollama", false).is_some());
    }
}
