//! The `evidence` gate's reading of a shell line, and of the output that follows its first NUL.
#![no_main]
#![expect(dead_code, reason = "screening is the other target's")]

#[path = "../../plugins/evidence/src/reading/mod.rs"]
mod reading;
#[path = "../../plugins/evidence/src/record/mod.rs"]
mod record;
#[path = "../../plugins/evidence/src/support.rs"]
mod support;
#[path = "../../plugins/evidence/src/verdict.rs"]
mod verdict;

use tidewell_sdk::gate::{CommandRun, Effect, Receipt};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (command, output) = input.split_once('\0').unwrap_or((input, ""));
    let (command, output, exit_code) = (command.into(), output.into(), Some(input.len() as i32 % 2));
    let effect = Effect::Ran(CommandRun { command, exit_code, output, wrote: vec![], untracked: vec![], stale: false });
    let receipt = Receipt { call: "call".into(), tool: "exec".into(), this_turn: true, effect };
    let claims = "All 12 tests pass, with 2 skipped. The build succeeds. I wrote `never-written.md`.";
    assert!(verdict::judge("Fix it.", claims, |_| vec![receipt.clone()]).replacement.is_some());
});
