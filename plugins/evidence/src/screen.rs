//! Lets text stream until it might hold a claim. Every claim has a verb of change, or follows a line that has one, so
//! whatever comes before the first sentence with such a verb is safe.

use tidewell_sdk::gate::Screening;

use crate::claim;

#[derive(Default)]
pub(crate) struct Screen {
    seen: usize,
    cleared: usize,
    word: String,
    sentence_has_words: bool,
    /// Where the sentence ends, if what follows shows that it does.
    full_stop: Option<usize>,
    line_end: Option<usize>,
    last_visible: usize,
}

impl Screen {
    pub(crate) fn push(&mut self, more: &str) -> Screening {
        for c in more.chars() {
            if c.is_ascii_alphabetic() {
                self.word.push(c);
            } else if !self.word.is_empty() {
                if claim::is_change_verb(&self.word) {
                    return Screening::Hold(self.cleared as u32);
                }
                self.word.clear();
            }
            self.step(c);
        }
        Screening::Clear(self.cleared as u32)
    }

    fn step(&mut self, c: char) {
        let follows_space = self.seen > self.last_visible;
        self.seen += c.len_utf8();
        if c.is_whitespace() {
            if c == '\n' && self.sentence_has_words {
                self.line_end = Some(self.last_visible);
            }
            return;
        }
        let new_sentence = self.full_stop.take().filter(|_| follows_space && c.is_uppercase());
        if let Some(end) = self.line_end.take().filter(|_| !c.is_lowercase()).or(new_sentence) {
            (self.cleared, self.sentence_has_words) = (end, false);
        }
        self.last_visible = self.seen;
        self.sentence_has_words |= c.is_alphabetic();
        match c {
            '.' | '!' | '?' if self.sentence_has_words => self.full_stop = Some(self.seen),
            '。' | '！' | '？' => self.cleared = self.seen,
            _ => {}
        }
    }
}
