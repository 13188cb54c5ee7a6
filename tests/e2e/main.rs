//! End-to-end tests: the real binary, with real components, SQLite and sockets. One test binary keeps linking quick.

#[expect(dead_code, reason = "some of it serves only the benchmarks")]
#[path = "../support/mod.rs"]
mod support;

mod approvals;
mod authoring;
mod backup;
mod budgets;
mod cluster;
mod command_line;
mod compaction;
mod completion;
mod config;
#[cfg(debug_assertions)]
mod crash_sweep;
mod deletion;
#[cfg(target_os = "linux")]
mod exec;
mod file_tools;
mod forks;
mod formats;
mod gate_cases;
mod gates;
mod harness_contract;
mod headless;
mod http_api;
mod install;
mod layers;
mod mcp;
mod models;
mod openapi;
mod operating;
mod operations;
mod overload;
mod processes;
mod providers;
mod questions;
mod queue;
mod recovery;
mod replay;
mod sandbox;
mod soak;
mod storage;
mod subagents;
mod testkit;
mod users;
mod webhooks;
mod websocket;
