//! However a body is split, it keeps its length and loses the key.
#![no_main]

#[path = "../../host/sandbox/src/egress/redact.rs"]
mod redact;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let (mut redactor, mut out) = (redact::Redactor::new("ab1ab1ab", true).unwrap(), Vec::new());
    for (piece, is_last) in body.chunks(1 + body.len() % 11).map(|piece| (piece, false)).chain([(&[][..], true)]) {
        let mut piece = piece.to_vec();
        redactor.redact(&mut piece, is_last);
        out.extend(piece);
    }
    assert!(out.len() == body.len() && !redactor.finds(&out));
});
