//! Lets text stream a sentence at a time, until a sentence might be a claim.

use tidewell_sdk::gate::Screening;

use crate::reading::{Context, assertions};

/// A message up to this long is read again from its start. In a longer one that would take quadratic time.
const LOOK_BACK: usize = 2048;

#[derive(Default)]
pub(crate) struct Screen {
    text: String,
    cleared: usize,
    /// Where the last sentence that was cleared began.
    previous: usize,
    /// Whether any sentence so far has been less than plain.
    has_doubts: bool,
    context: Context,
    holds: bool,
    sentence_has_words: bool,
    in_code: bool,
    /// Where the sentence ends, if what follows shows that it does.
    full_stop: Option<usize>,
    line_end: Option<usize>,
    last_visible: usize,
}

impl Screen {
    pub(crate) fn push(&mut self, more: &str) -> Screening {
        let (start, cleared, previous) = (self.text.len(), self.cleared, self.previous);
        self.text += more;
        for (at, c) in more.char_indices() {
            if let Some(end) = self.step(start + at, c) {
                self.holds = self.holds || self.might_claim(end);
                if self.holds {
                    break;
                }
                (self.previous, self.cleared) = (self.cleared, end);
            }
        }
        // Sentences are found roughly here. Wherever that could matter, they are read again as the verdict will read them.
        let from = if self.cleared <= LOOK_BACK { 0 } else { previous };
        if self.has_doubts && self.cleared > cleared && !assertions(&self.text[from..self.cleared]).is_empty() {
            (self.cleared, self.holds) = (cleared, true);
        }
        if self.holds { Screening::Hold(self.cleared as u32) } else { Screening::Clear(self.cleared as u32) }
    }

    /// Whether this is the text that was screened, and all of it is plainly harmless.
    pub(crate) fn has_cleared(&mut self, text: &str) -> bool {
        !self.holds && self.text == text && !self.might_claim(text.len()) && !self.has_doubts
    }

    fn might_claim(&mut self, end: usize) -> bool {
        let sentence = &self.text[self.cleared..end];
        self.has_doubts = self.has_doubts || !is_plain(sentence);
        self.context.might_claim(sentence)
    }

    /// Returns where a sentence ended, if this character shows that one has.
    fn step(&mut self, at: usize, c: char) -> Option<usize> {
        if c.is_whitespace() {
            if c == '\n' && self.sentence_has_words {
                (self.line_end, self.in_code) = (Some(self.last_visible), false);
            }
            return None;
        }
        let after_stop = self.full_stop.take().filter(|_| at > self.last_visible && c.is_uppercase());
        let end = self.line_end.take().filter(|_| !c.is_lowercase()).or(after_stop);
        self.last_visible = at + c.len_utf8();
        self.sentence_has_words = c.is_alphabetic() || (self.sentence_has_words && end.is_none());
        self.in_code ^= c == '`';
        match c {
            '.' | '!' | '?' if self.sentence_has_words && !self.in_code => self.full_stop = Some(self.last_visible),
            '。' | '！' | '？' => return Some(self.last_visible),
            _ => {}
        }
        end
    }
}

/// With no markup and no stop but its last, it begins and ends where the verdict will find that it does.
fn is_plain(sentence: &str) -> bool {
    let words = sentence.trim_ascii().trim_end_matches(['.', '!', '?']);
    let is_ordinary = |byte: u8| byte.is_ascii_alphanumeric() || b" ,'-".contains(&byte);
    words.bytes().next().is_none_or(|first| first.is_ascii_uppercase()) && words.bytes().all(is_ordinary)
}
