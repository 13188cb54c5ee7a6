#![no_main]

#[path = "../../plugins/openai/src/events.rs"]
mod events;
mod streams;

libfuzzer_sys::fuzz_target!(|body: &[u8]| streams::check(events::Events::default, body));
