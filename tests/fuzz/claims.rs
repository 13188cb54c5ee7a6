//! The `evidence` gate's reading of text: it does not panic, and it lets no claim stream that its verdict would cut.
#![no_main]

#[path = "../../plugins/evidence/src/reading/mod.rs"]
mod reading;
#[path = "../../plugins/evidence/src/record/mod.rs"]
mod record;
#[path = "../../plugins/evidence/src/screen.rs"]
mod screen;
#[path = "../../plugins/evidence/src/support.rs"]
mod support;
#[path = "../../plugins/evidence/src/verdict.rs"]
mod verdict;

use tidewell_sdk::gate::Screening;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut screen = screen::Screen::default();
    let (first, rest) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let screening = screen.push(first);
    let (Screening::Clear(cleared) | Screening::Hold(cleared)) =
        if let Screening::Hold(_) = screening { screening } else { screen.push(rest) };
    let is_cut = |text| verdict::judge("Fix it.", text, |_| Vec::new()).replacement.is_some();
    if is_cut(text) {
        assert!(!screen.has_cleared(text), "a claim was let through");
        assert!(!is_cut(&text[..cleared as usize]), "a claim was streamed");
    }
});
