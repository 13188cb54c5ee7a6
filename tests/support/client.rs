//! A blocking client for the HTTP API.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{PATIENCE, TOKEN, eventually};

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) url: String,
    pub(super) token: String,
    agent: ureq::Agent,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) id: String,
}

/// An open stream of server-sent events.
pub(crate) struct Stream(BufReader<ureq::BodyReader<'static>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Events(pub(crate) Vec<Value>);

impl Client {
    pub(crate) fn new(url: String) -> Self {
        let config =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        Self {
            url,
            token: TOKEN.into(),
            agent: config.max_idle_connections(64).max_idle_connections_per_host(64).build().into(),
        }
    }

    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub(crate) fn status(&self, method: &str, path: &str) -> u16 {
        self.try_request(method, path, &[], b"").unwrap().0
    }

    pub(crate) fn text(&self, path: &str) -> String {
        self.open("GET", path, &[], b"").unwrap().body_mut().read_to_string().unwrap()
    }

    /// Sends the token, unless `headers` has an `authorization` of its own.
    pub(crate) fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !headers.iter().any(|(name, _)| *name == "authorization") {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        if method == "POST" {
            self.agent.run(request.body(body).unwrap())
        } else {
            self.agent.run(request.body(()).unwrap())
        }
    }

    /// None if the server is gone.
    pub(crate) fn try_request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<(u16, Value)> {
        let mut response = self.open(method, path, headers, body).ok()?;
        let body = response.body_mut().with_config().limit(u64::MAX).read_to_vec().ok()?;
        Some((response.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default()))
    }

    pub(crate) fn try_post(&self, path: &str, body: Value) -> Option<(u16, Value)> {
        self.try_request("POST", path, &[], body.to_string().as_bytes())
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.try_post(path, body).expect("the server answers")
    }

    pub(crate) fn try_get(&self, path: &str) -> Option<Value> {
        let (status, body) = self.try_request("GET", path, &[], b"")?;
        assert_eq!(status, 200, "{path}: {body}");
        Some(body)
    }

    pub(crate) fn get(&self, path: &str) -> Value {
        self.try_get(path).expect("the server answers")
    }

    pub(crate) fn session(&self, agent: &str) -> Session {
        self.session_from(json!({ "agent": agent }))
    }

    pub(crate) fn session_from(&self, body: Value) -> Session {
        let (status, session) = self.post("/v1/sessions", body);
        assert_eq!(status, 201, "{session}");
        self.rejoin(session["id"].as_str().unwrap())
    }

    pub(crate) fn rejoin(&self, id: &str) -> Session {
        Session { client: self.clone(), id: id.into() }
    }

    fn stream(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Stream {
        let response = self.open(method, path, &[headers, &[("accept", "text/event-stream")]].concat(), body).unwrap();
        assert_eq!(response.status(), 200, "{path}: {:?}", response.into_body().read_to_string());
        Stream(BufReader::new(response.into_body().into_reader()))
    }
}

impl Session {
    pub(crate) fn path(&self, rest: &str) -> String {
        format!("/v1/sessions/{}{rest}", self.id)
    }

    pub(crate) fn post(&self, rest: &str, body: Value) -> (u16, Value) {
        self.client.post(&self.path(rest), body)
    }

    pub(crate) fn snapshot(&self) -> Value {
        self.client.get(&self.path(""))
    }

    pub(crate) fn send(&self, content: &str) -> Value {
        self.send_with(json!({ "content": content }))
    }

    pub(crate) fn steer(&self, content: &str) -> Value {
        self.send_with(json!({ "content": content, "mode": "steer" }))
    }

    pub(crate) fn send_with(&self, message: Value) -> Value {
        let (status, accepted) = self.post("/messages", message);
        assert_eq!(status, 202, "{accepted}");
        accepted
    }

    /// Sends a message, and follows it.
    pub(crate) fn start(&self, content: &str) -> Stream {
        self.start_with(json!({ "content": content }))
    }

    pub(crate) fn start_with(&self, message: Value) -> Stream {
        self.client.stream("POST", &self.path("/messages"), &[], message.to_string().as_bytes())
    }

    /// Sends a message, and returns the events to the end of its turn.
    pub(crate) fn turn(&self, content: &str) -> Events {
        self.start(content).rest()
    }

    /// Has the fixture harness make these calls, and returns each one's `tool.completed` in the order of the calls.
    pub(crate) fn tools(&self, calls: Value) -> Vec<Value> {
        let events = self.turn(&format!("tools {calls}"));
        let mut results = events.all("tool.completed");
        results.sort_by_key(|result| events.0.iter().position(|event| event["call"] == result["call"]));
        results
    }

    pub(crate) fn follow(&self, after: u64) -> Stream {
        self.follow_with(after, &[])
    }

    pub(crate) fn follow_with(&self, after: u64, headers: &[(&str, &str)]) -> Stream {
        self.client.stream("GET", &self.path(&format!("/events?after={after}")), headers, b"")
    }

    pub(crate) fn cancel(&self) {
        assert_eq!(self.post("/cancel", json!({})).0, 202);
    }

    pub(crate) fn answer(&self, elicitation: &Value, answer: Value) -> (u16, Value) {
        self.post(&format!("/elicitations/{}", elicitation["id"].as_str().unwrap()), answer)
    }

    pub(crate) fn accept(&self, elicitation: &Value) {
        assert_eq!(self.answer(elicitation, json!({ "action": "accept" })).0, 200);
    }

    pub(crate) fn until(&self, status: &str) -> Value {
        eventually(&format!("the session to be {status}"), || Some(self.snapshot()).filter(|it| it["status"] == status))
    }

    /// Waits until the turn is parked, and returns the first thing that it waits for.
    pub(crate) fn asked(&self) -> Value {
        self.until("waiting")["elicitations"][0].clone()
    }

    /// Waits until it is idle, and returns its whole log.
    pub(crate) fn settled(&self) -> Events {
        self.until("idle");
        self.log()
    }

    pub(crate) fn log(&self) -> Events {
        let mut events = Vec::new();
        loop {
            let mut page = self.client.get(&self.path(&format!("/events?after={}", events.len())));
            events.append(page["data"].as_array_mut().unwrap());
            if page["next"].is_null() {
                return Events(events);
            }
        }
    }
}

impl Iterator for Stream {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let mut id = None;
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).ok().filter(|read| *read > 0)?;
            if let Some(data) = line.strip_prefix("data: ") {
                let event: Value = serde_json::from_str(data).unwrap();
                assert_eq!(event["seq"].as_u64(), id, "the SSE id is the seq");
                return Some(event);
            }
            id = line.strip_prefix("id: ").map(|id| id.trim().parse().unwrap());
        }
    }
}

impl Stream {
    /// The events up to and with the next of this type.
    #[track_caller]
    pub(crate) fn through(&mut self, kind: &str) -> Events {
        Events::through(self, kind)
    }

    pub(crate) fn rest(self) -> Events {
        Events(self.collect())
    }
}

impl Events {
    #[track_caller]
    pub(super) fn through(source: &mut impl Iterator<Item = Value>, kind: &str) -> Self {
        let mut events = Self::default();
        while events.0.last().is_none_or(|event| event["type"] != kind) {
            let Some(event) = source.next() else { panic!("the stream ended without {kind}: {events}") };
            events.0.push(event);
        }
        events
    }

    pub(crate) fn all(&self, kind: &str) -> Vec<Value> {
        self.0.iter().filter(|event| event["type"] == kind).cloned().collect()
    }

    /// A field of each event of this type.
    pub(crate) fn each(&self, kind: &str, pointer: &str) -> Vec<Value> {
        self.all(kind).iter().map(|event| event.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    #[track_caller]
    pub(crate) fn one(&self, kind: &str) -> Value {
        let mut found = self.all(kind);
        assert_eq!(found.len(), 1, "there should be one {kind} in {self}");
        found.remove(0)
    }

    pub(crate) fn last(&self) -> &Value {
        self.0.last().unwrap()
    }

    /// The types of the stored events, in order.
    pub(crate) fn outline(&self) -> String {
        let stored = self.0.iter().filter(|event| event["seq"].is_u64());
        stored.map(|event| event["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn deltas(&self) -> String {
        self.each("text.delta", "/text").iter().map(|text| text.as_str().unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn answer(&self) -> &str {
        assert_eq!(self.last()["type"], "turn.completed", "{self}");
        self.last()["answer"].as_str().unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, code: &str, message: &str) {
        assert_eq!(
            (&self.last()["type"], &self.last()["error"]["code"]),
            (&json!("turn.failed"), &json!(code)),
            "{}",
            self.last()
        );
        super::assert_has(self.last()["error"]["message"].as_str().unwrap(), message);
    }
}

impl std::fmt::Display for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|event| write!(f, "\n{event}"))
    }
}
