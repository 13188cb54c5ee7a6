//! Keeps the head and the tail of a command's output, which is where the errors and the summary are.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

const KEPT_AT_EACH_END: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Capture {
    /// Dropping the future loses nothing.
    pub(super) async fn read_all(&mut self, output: &mut (impl AsyncRead + Unpin)) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            let (head, tail) = buffer[..count].split_at(count.min(KEPT_AT_EACH_END - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            self.dropped += self.tail.drain(..self.tail.len().saturating_sub(KEPT_AT_EACH_END)).len();
        }
    }

    pub(super) fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
