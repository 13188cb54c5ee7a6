//! A guest's standard output and error, which go to the host's log a line at a time.

use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;
use tidewell_core::FailureCode;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError};

use crate::coroutine::SharedPort;
use crate::guest::fault;

const LIMIT: usize = 1 << 20;
const TAIL: usize = 16 << 10;
const LAST_LINES: usize = 30;

/// Takes each line that a plugin prints, in place of the host's log.
pub type LogSink = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Log(Arc<Shared>);

struct Shared {
    plugin: Arc<str>,
    port: SharedPort,
    sink: Option<LogSink>,
    text: Mutex<Text>,
}

#[derive(Default)]
struct Text {
    bytes: Vec<u8>,
    logged: usize,
}

impl Log {
    pub(crate) fn new(plugin: Arc<str>, port: SharedPort, sink: Option<LogSink>) -> Self {
        Self(Arc::new(Shared { plugin, port, sink, text: Mutex::default() }))
    }

    pub(crate) fn warn(&self, words: &str) {
        let words = &words[..words.floor_char_boundary(TAIL)];
        match &self.0.sink {
            Some(sink) => sink(words),
            None => tracing::warn!(plugin = %self.0.plugin, "{words:?}"),
        }
    }

    /// For a guest that has died: even a quiet log must not lose the lines that say why.
    pub(crate) fn warn_of_last_words(&self) {
        if self.0.sink.is_none() && !tracing::enabled!(tracing::Level::INFO) {
            let tail = self.tail();
            let lines: Vec<_> = tail.lines().filter(|line| !line.is_empty()).collect();
            lines[lines.len().saturating_sub(LAST_LINES)..].iter().for_each(|line| self.warn(line));
        }
    }

    /// The guest's last words.
    pub(crate) fn tail(&self) -> String {
        let bytes = &self.0.text.lock().bytes;
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(TAIL)..]).into_owned()
    }
}

impl Shared {
    fn log_up_to(&self, end: usize, text: &mut Text) {
        if !self.port.lock().muted {
            for line in String::from_utf8_lossy(&text.bytes[text.logged..end]).lines().filter(|line| !line.is_empty()) {
                match &self.sink {
                    Some(sink) => sink(line),
                    None => tracing::info!(plugin = %self.plugin, "{line:?}"),
                }
            }
        }
        text.logged = end;
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut text = std::mem::take(self.text.get_mut());
        if text.logged < text.bytes.len() {
            self.log_up_to(text.bytes.len(), &mut text);
        }
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        let mut text = self.0.text.lock();
        let start = text.bytes.len();
        if start + bytes.len() > LIMIT {
            let what = format!("logged more than {}. Make it print less", ByteSize(LIMIT as u64));
            return Err(StreamError::Trap(fault(&self.0.plugin, FailureCode::PluginLogLimit, &what).into()));
        }
        text.bytes.extend(&bytes[..]);
        if let Some(last) = memchr::memrchr(b'\n', &bytes) {
            self.0.log_up_to(start + last + 1, &mut text);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), StreamError> {
        Ok(())
    }

    fn check_write(&mut self) -> Result<usize, StreamError> {
        Ok(64 << 10)
    }
}

#[async_trait::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
