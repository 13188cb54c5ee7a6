#![no_main]

#[path = "../../plugins/anthropic/src/events.rs"]
mod events;
mod streams;

libfuzzer_sys::fuzz_target!(|body: &[u8]| streams::check(|| events::Events::new(0), body));
