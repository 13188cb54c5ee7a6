//! A server that the host runs itself, and talks to on standard input and output.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Program;
use super::client::Line;

const KEPT_BYTES: usize = 2000;
/// For each of: ending when its input closes, and ending on `SIGTERM`.
const GRACE: Duration = Duration::from_millis(500);

/// Dropping it kills its whole process group, since a launcher such as `npx` has the real server as its child.
pub(super) struct Process {
    child: Child,
    group: Option<Pid>,
    complaints: watch::Receiver<Vec<u8>>,
}

/// Fails once a server has sent more than it may.
pub(super) struct Metered<R>(R, Arc<Line>);

impl Process {
    pub(super) fn start(program: &Program, line: &Arc<Line>) -> io::Result<(Self, (Metered<ChildStdout>, ChildStdin))> {
        let mut command = Command::new(&program.words[0]);
        command.args(&program.words[1..]).current_dir(&program.dir).env_clear().envs(program.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn()?;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (mut errors, (tail, complaints)) = (Metered(errors, line.clone()), watch::channel(Vec::new()));
        tokio::spawn(async move {
            let mut piece = vec![0; 16 << 10];
            while let Ok(count @ 1..) = errors.read(&mut piece).await {
                tail.send_modify(|tail| {
                    tail.extend(&piece[..count]);
                    tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
                });
            }
        });
        let group = child.id().and_then(|id| Pid::from_raw(id as i32));
        Ok((Self { child, group, complaints }, (Metered(output, line.clone()), input)))
    }

    /// The end of its standard error, which one that has died may not have been read to yet.
    pub(super) async fn last_words(&self) -> String {
        let mut complaints = self.complaints.clone();
        let _ = timeout(GRACE / 5, async { while complaints.changed().await.is_ok() {} }).await;
        String::from_utf8_lossy(&complaints.borrow()).trim().into()
    }

    /// Its input must have been closed.
    pub(super) async fn stop(mut self) {
        if timeout(GRACE, self.child.wait()).await.is_err() {
            self.signal(Signal::TERM);
            let _ = timeout(GRACE, self.child.wait()).await;
        }
    }

    fn signal(&self, signal: Signal) {
        self.group.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.1.is_flooded() {
            return Poll::Ready(Err(io::ErrorKind::FileTooLarge.into()));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(cx, buffer))?;
        self.1.receive(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}
