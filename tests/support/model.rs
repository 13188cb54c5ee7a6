//! A Chat Completions server on loopback, whose every byte a test can choose.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::eventually;

/// A benchmark makes far more requests than are worth keeping.
const KEPT_REQUESTS: usize = 100;

pub(crate) struct Model {
    pub(crate) address: SocketAddr,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    requests: Mutex<Vec<Value>>,
    connections: AtomicUsize,
}

/// One request, and the way to answer it.
pub(crate) struct Wire<'a> {
    pub(crate) path: String,
    pub(crate) headers: HashMap<String, String>,
    /// Null if the body is not JSON.
    pub(crate) request: Value,
    pub(crate) body: Vec<u8>,
    socket: &'a TcpStream,
    has_begun: bool,
}

/// Holds a reply at some point until the test lets it go on.
#[derive(Clone, Default)]
pub(crate) struct Latch(Arc<AtomicBool>);

impl Latch {
    pub(crate) fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(crate) fn wait(&self) {
        eventually("the latch to open", || self.0.load(Ordering::SeqCst).then_some(()));
    }
}

impl Model {
    pub(crate) fn start(reply: impl Fn(&mut Wire) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (model, reply) = (Self { address: listener.local_addr().unwrap(), seen: Arc::default() }, Arc::new(reply));
        let seen = model.seen.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (seen, reply) = (seen.clone(), reply.clone());
                seen.connections.fetch_add(1, Ordering::SeqCst);
                std::thread::spawn(move || serve(&socket, &seen, &*reply));
            }
        });
        model
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.seen.requests.lock().unwrap().clone()
    }

    pub(crate) fn connections(&self) -> usize {
        self.seen.connections.load(Ordering::SeqCst)
    }
}

fn serve(socket: &TcpStream, seen: &Seen, reply: &impl Fn(&mut Wire)) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(socket);
    loop {
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = head.next()?.split(' ').nth(1)?.to_owned();
        let headers: HashMap<_, _> = head
            .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())))
            .collect();
        let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
        reader.read_exact(&mut body).ok()?;
        let request: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(mut requests) = seen.requests.lock().ok().filter(|requests| requests.len() < KEPT_REQUESTS) {
            requests.push(request.clone());
        }
        reply(&mut Wire { path, headers, request, body, socket, has_begun: false });
    }
}

impl Wire<'_> {
    pub(crate) fn messages(&self) -> &[Value] {
        self.request["messages"].as_array().unwrap()
    }

    /// What the user last said.
    pub(crate) fn prompt(&self) -> String {
        let last = self.messages().iter().rfind(|message| message["role"] == "user").unwrap();
        last["content"].as_str().unwrap_or_default().into()
    }

    /// How many replies the model has given since then.
    pub(crate) fn step(&self) -> usize {
        let since = self.messages().iter().rev().take_while(|message| message["role"] != "user");
        since.filter(|message| message["role"] == "assistant").count()
    }

    /// A whole response of any kind.
    pub(crate) fn respond(&mut self, status: u16, headers: &str, body: &str) {
        self.write(&format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()));
    }

    pub(crate) fn hang_up(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    pub(crate) fn event(&mut self, data: impl std::fmt::Display) {
        let (head, event) = (self.head(), chunk(data));
        self.write(&format!("{head}{event}"));
    }

    /// Sends a delta for each piece, in one write.
    pub(crate) fn text<'a>(&mut self, pieces: impl IntoIterator<Item = &'a str>) {
        let event = |text| {
            chunk(format_args!(
                r#"{{"id":"chatcmpl-1","object":"chat.completion.chunk","choices":[{{"index":0,"delta":{{"content":{}}},"finish_reason":null}}]}}"#,
                json!(text)
            ))
        };
        let events = self.head().to_owned() + &pieces.into_iter().map(event).collect::<String>();
        self.write(&events);
    }

    pub(crate) fn finish(&mut self) {
        let usage =
            json!({ "prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": { "cached_tokens": 40 } });
        let last = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }], "usage": usage });
        let end = format!("{}{}{}0\r\n\r\n", self.head(), chunk(last), chunk("[DONE]"));
        self.write(&end);
    }

    /// A whole reply of text, a word at a time.
    pub(crate) fn say(&mut self, text: &str) {
        self.text(text.split_inclusive(' '));
        self.finish();
    }

    /// A whole reply of tool calls, from `[[name, arguments], ...]`. They all have the same id, as with some servers.
    pub(crate) fn call(&mut self, calls: Value) {
        for (index, call) in calls.as_array().unwrap().iter().enumerate() {
            let arguments = call[1].as_str().map_or(call[1].to_string(), Into::into);
            let call = json!({ "index": index, "id": "call", "function": { "name": call[0], "arguments": arguments } });
            self.event(json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }));
        }
        self.finish();
    }

    /// Calls the tools that the prompt lists, if it lists any, and then says "Done.".
    pub(crate) fn obey(&mut self) {
        match serde_json::from_str::<Value>(&self.prompt()) {
            Ok(calls) if calls.is_array() && self.step() == 0 => self.call(calls),
            _ => self.say("Done."),
        }
    }

    fn head(&mut self) -> &'static str {
        match std::mem::replace(&mut self.has_begun, true) {
            true => "",
            false => "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        }
    }

    fn write(&mut self, text: &str) {
        let _ = self.socket.write_all(text.as_bytes());
    }
}

fn chunk(data: impl std::fmt::Display) -> String {
    let event = format!("data: {data}\n\n");
    format!("{:x}\r\n{event}\r\n", event.len())
}
