//! Turns a guest's blocking calls inside out. A host function leaves its call in the [`Port`] and suspends the guest;
//! [`Coroutine::next`] hands the call to the runtime, and runs the guest again once the result is in the port.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tidewell_core::{Delta, Failure, GateCall, GateResult, HostCall, HostResult};

/// What a guest did next.
#[derive(Debug)]
pub enum Step<Call, Output> {
    /// It called the host, and is suspended.
    Call(Call),
    /// It returned, or was stopped. It must not be asked for another step.
    Done(Result<Output, Failure>),
}

/// What a guest's host functions share with whoever drives it.
#[derive(Default)]
pub(crate) struct Port {
    pub(crate) call: Option<HostCall>,
    pub(crate) result: Option<HostResult>,
    pub(crate) gate_call: Option<GateCall>,
    pub(crate) gate_result: Option<GateResult>,
    pub(crate) deltas: Option<Vec<Delta>>,
    /// Set by a host function that has no way to trap.
    pub(crate) fault: Option<Failure>,
    /// Epoch ticks of computing since the guest last waited.
    pub(crate) ticks: u32,
    /// Whether the guest is suspended only to give others a turn.
    pub(crate) yielded: bool,
    /// Whether it has just come back from a real wait, so that the tick which passed meanwhile is not its own.
    pub(crate) rested: bool,
    /// Whether its logs are dropped, as in a replay.
    pub(crate) muted: bool,
    /// What a harness's clocks read, in microseconds since 1970.
    pub(crate) now: u64,
    /// The earliest timer that a harness is blocked on.
    pub(crate) alarm: Option<u64>,
}

pub(crate) type SharedPort = Arc<Mutex<Port>>;

/// Suspends the guest until `ready` finds what it waits for. No waker is needed: its driver is what changes the port.
pub(crate) async fn suspend<T>(port: &SharedPort, mut ready: impl FnMut(&mut Port) -> Option<T>) -> T {
    poll_fn(|_| ready(&mut port.lock()).map_or(Poll::Pending, Poll::Ready)).await
}

pub(crate) struct Coroutine<'a, Output> {
    pub(crate) port: SharedPort,
    pub(crate) guest: BoxFuture<'a, Result<Output, Failure>>,
}

impl<Output> Coroutine<'_, Output> {
    /// Runs the guest until `take` finds a call in the port. Dropping the future loses nothing.
    pub(crate) async fn next<Call>(&mut self, mut take: impl FnMut(&mut Port) -> Option<Call>) -> Step<Call, Output> {
        poll_fn(|cx| {
            let polled = self.guest.as_mut().poll(cx);
            let mut port = self.port.lock();
            if let Some(fault) = port.fault.take() {
                return Poll::Ready(Step::Done(Err(fault)));
            }
            if let Poll::Ready(result) = polled {
                return Poll::Ready(Step::Done(result));
            }
            if let Some(call) = take(&mut port) {
                return Poll::Ready(Step::Call(call));
            }
            if !port.yielded {
                (port.ticks, port.rested) = (0, true);
            }
            Poll::Pending
        })
        .await
    }
}
