//! What must hold of a provider's decoder, whatever it is sent.

use tidewell_sdk::provider::Delta;
use tidewell_sdk::provider::stream::{Format, Stream};

/// The reply is the same in pieces as whole, and no arguments come before their call.
pub fn check<F: Format>(format: impl Fn() -> F, body: &[u8]) {
    let read = |size: usize| {
        let (mut pieces, mut texts, mut others, mut calls) =
            (body.chunks(size), [const { String::new() }; 3], Vec::new(), 0);
        let note = |deltas: &[Delta]| {
            for delta in deltas {
                match delta {
                    Delta::Text(text) => texts[0] += text,
                    Delta::Reasoning(text) => texts[1] += text,
                    Delta::Arguments(more) => {
                        assert!(more.call < calls);
                        texts[2] += &more.text;
                    }
                    other => {
                        calls += u32::from(matches!(other, Delta::ToolCall(_)));
                        others.push(other.clone());
                    }
                }
            }
        };
        let ending = Stream::new(format()).read(|| Ok(pieces.next().map(Into::into)), note);
        (ending, texts, others)
    };
    assert_eq!(read(body.len() + 1), read(1 + body.len() % 7));
}
