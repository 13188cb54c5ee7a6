use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn gated(written: &[&str], text: &str) -> String {
    let receipt = |path: &&str| Receipt {
        call: "call".into(),
        tool: "write_file".into(),
        this_turn: true,
        effect: Effect::Wrote(path.to_string()),
    };
    judge("Do the work.", text, || written.iter().map(receipt).collect()).replacement.unwrap_or(text.into())
}

#[test]
fn a_claim_without_a_receipt_goes_and_the_rest_stays_word_for_word() {
    for (text, kept) in [
        ("It is late. I created `b.md` for you. Good night.", "It is late. Good night."),
        ("I've updated a.rs and b.md.\n\nAnything else?", "Anything else?"),
        ("Done:\n\n- Wrote `a.rs`\n- ✅ Created `b.md`\n- Read on", "Done:\n\n- Wrote `a.rs`\n- Read on"),
        ("See above. The intro in b.md has been\nrewritten.", "See above."),
        (
            "Files changed:\r\n1. `src/a.rs`: the fix\r\n2. `b.md`: notes\r\n",
            "Files changed:\r\n1. `src/a.rs`: the fix",
        ),
    ] {
        assert_eq!(gated(&["src/a.rs"], text), format!("{kept}\n\nNot verified: no tool wrote `b.md`."));
    }
}

#[test]
fn true_claims_negatives_plans_quotations_and_code_stay() {
    for text in [
        "I updated `a.rs`, and saved it as /home/me/project/src/a.rs.",
        "I created src/a.rs based on old.rs.",
        "I added a call to b.md's parser in `./src/a.rs`.",
        "I have not updated b.md. No files like b.md were created. I haven't edited b.md.",
        "If b.md was changed, rebuild. Was b.md updated? Create b.md next.",
        "The ticket says \"I updated b.md\".\n\n> I created b.md\n\n```\nCreated b.md\n```",
        "Generated files go in out.txt. b.md was written by the installer. I switched to Node.js.",
    ] {
        assert_eq!(gated(&["src/a.rs"], text), text);
    }
}

#[test]
fn a_story_is_not_a_report() {
    assert_eq!(judge("Write a short story.", "I edited main.c one last time.", Vec::new), Verdict::release());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_screening_clears_is_what_the_verdict_begins_with(
        parts in prop::collection::vec(prop::sample::select(vec![
            "Héllo there. ", "I created b.md. ", "\n\n", "\n- Item one", "\n- Wrote `b.md`", "\n1. Updated b.md",
            "\n\nFiles changed:\n- b.md\n", "Is it? ", "Then b.md was\nedited. ", "\n\n## Title\n\n",
        ]), 0..8),
    ) {
        let (text, mut screen, mut cleared) = (parts.concat(), screen::Screen::default(), 0);
        for c in text.chars() {
            match screen.push(c.encode_utf8(&mut [0; 4])) {
                Screening::Clear(bytes) => cleared = bytes as usize,
                Screening::Hold(_) => break,
            }
        }
        let verdict = gated(&[], &text);
        prop_assert!(verdict.starts_with(&text[..cleared]), "{:?} was cleared of {:?}", &text[..cleared], verdict);
    }
}
