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
    /// Whether any sentence needed a second look.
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
        let start = self.text.len();
        self.text += more;
        for (at, c) in more.char_indices() {
            if let Some(end) = self.step(start + at, c) {
                self.holds = self.holds || self.might_claim(end);
                if self.holds {
                    return Screening::Hold(self.cleared as u32);
                }
                (self.previous, self.cleared) = (self.cleared, end);
            }
        }
        Screening::Clear(self.cleared as u32)
    }

    /// Whether this is the text that was screened, and all of it is plainly harmless.
    pub(crate) fn has_cleared(&mut self, text: &str) -> bool {
        !self.holds && self.text == text && !self.might_claim(text.len()) && !self.has_doubts
    }

    /// Sentences are found roughly here. Wherever that could matter, they are read again as the verdict will read them.
    fn might_claim(&mut self, end: usize) -> bool {
        let sentence = &self.text[self.cleared..end];
        let is_claim = self.context.might_claim(sentence);
        let is_doubtful = self.context.had_cue
            || (self.has_doubts && end <= LOOK_BACK)
            || sentence.contains(['`', '"', '|', '[', '<', '#', '*', '\u{201c}']);
        self.has_doubts |= is_doubtful;
        let start = if end <= LOOK_BACK { 0 } else { self.previous };
        is_claim || is_doubtful && !assertions(&self.text[start..end]).is_empty()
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
