//! A blocking WebSocket client.

use std::net::TcpStream;

use serde_json::Value;
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use super::{Events, PATIENCE, Session};

pub(crate) struct Socket(pub(crate) WebSocket<TcpStream>);

impl Session {
    /// Connects as a browser does, and returns the snapshot too.
    pub(crate) fn connect(&self, query: &str) -> (Socket, Value) {
        let mut socket = self
            .try_connect(query, &[("sec-websocket-protocol", &format!("tidewell, bearer.{}", self.client.token))])
            .unwrap();
        let snapshot = socket.next().unwrap();
        assert_eq!(snapshot["type"], "snapshot");
        (socket, snapshot)
    }

    /// The error is the HTTP status.
    pub(crate) fn try_connect(&self, query: &str, headers: &[(&'static str, &str)]) -> Result<Socket, u16> {
        let address = self.client.url.trim_start_matches("http://");
        let mut request = format!("ws://{address}{}{query}", self.path("/ws")).into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let config = tungstenite::protocol::WebSocketConfig::default().read_buffer_size(4096);
        match tungstenite::client::client_with_config(request, stream, Some(config)) {
            Ok((socket, _)) => Ok(Socket(socket)),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(refusal))) => {
                Err(refusal.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }
}

impl Socket {
    pub(crate) fn send(&mut self, frame: impl ToString) {
        self.0.send(Message::text(frame.to_string())).unwrap();
    }

    /// The frames up to and with the next of this type.
    #[track_caller]
    pub(crate) fn through(&mut self, kind: &str) -> Events {
        Events::through(self, kind)
    }
}

impl Iterator for Socket {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        match self.0.read().ok()? {
            Message::Text(text) => Some(serde_json::from_str(&text).unwrap()),
            _ => None,
        }
    }
}
