//! Lets text stream a sentence at a time, until a sentence might be a claim.

use tidewell_sdk::gate::Screening;

use crate::reading::Context;

#[derive(Default)]
pub(crate) struct Screen {
    text: String,
    cleared: usize,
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
                self.holds = self.holds || self.context.might_claim(&self.text[self.cleared..end]);
                if self.holds {
                    return Screening::Hold(self.cleared as u32);
                }
                self.cleared = end;
            }
        }
        Screening::Clear(self.cleared as u32)
    }

    /// Whether this is the text that was screened, and its last sentence is as harmless as the others were.
    pub(crate) fn has_cleared(&mut self, text: &str) -> bool {
        !self.holds && self.text == text && !self.context.might_claim(&text[self.cleared..])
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
