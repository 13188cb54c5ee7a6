//! As much of an editor as a benchmark needs. It allows whatever it is asked.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

pub(super) struct Editor {
    process: Process,
    lines: Lines<BufReader<ChildStdout>>,
    cwd: Value,
}

impl Editor {
    pub(super) fn start(world: &World) -> Self {
        let mut process = Process::start(world.command(&["acp", "--agent", "a"]).stdin(Stdio::piped()));
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let mut editor = Self { process, lines, cwd: json!(world.workspace()) };
        editor.ask("initialize", json!({ "protocolVersion": 1 }));
        editor
    }

    pub(super) fn create(&mut self) -> String {
        self.ask("session/new", json!({ "cwd": self.cwd, "mcpServers": [] }))["sessionId"].as_str().unwrap().into()
    }

    pub(super) fn load(&mut self, session: &str) {
        self.ask("session/load", json!({ "sessionId": session, "cwd": self.cwd, "mcpServers": [] }));
    }

    pub(super) fn prompt(&mut self, session: &str, text: &str) {
        let prompt = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        assert_eq!(self.ask("session/prompt", prompt)["stopReason"], "end_turn");
    }

    pub(super) fn ask(&mut self, method: &str, params: Value) -> Value {
        self.write(json!({ "jsonrpc": "2.0", "id": 0, "method": method, "params": params }));
        loop {
            let mut message: Value = serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            if message["method"].is_null() {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            } else if message["method"] == "session/request_permission" {
                let allowed = json!({ "outcome": { "outcome": "selected", "optionId": "allow_once" } });
                self.write(json!({ "jsonrpc": "2.0", "id": message["id"], "result": allowed }));
            }
        }
    }

    fn write(&mut self, message: Value) {
        self.process.0.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }
}
