//! Clocks, timers and random numbers that give a harness the same readings in a replay.
//!
//! Its clocks move only when a host call returns, to the time that the journal holds for that call. Blocking on a
//! timer is a `sleep` call like any other.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::VERSION;
use crate::coroutine::{SharedPort, suspend};
use crate::guest::Guest;

pub(crate) fn pin_clocks_and_randomness(wasi: &mut WasiCtxBuilder, port: &SharedPort, seed: [u8; 32]) {
    let mut random = ChaCha12Rng::from_seed(seed);
    wasi.insecure_random_seed(random.random())
        .insecure_random(ChaCha12Rng::from_rng(&mut random))
        .secure_random(random);
    wasi.wall_clock(Clock(port.clone())).monotonic_clock(Clock(port.clone()));
}

pub(crate) fn replace_timers(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut clock = linker.instance(&format!("wasi:clocks/monotonic-clock@{VERSION}"))?;
    clock.func_wrap("subscribe-instant", |mut store, (nanos,): (u64,)| timer(store.data_mut(), 0, nanos))?;
    clock.func_wrap("subscribe-duration", |mut store, (nanos,): (u64,)| {
        let now = store.data().port.lock().now;
        timer(store.data_mut(), now, nanos)
    })
}

fn timer(guest: &mut Guest, from: u64, nanos: u64) -> wasmtime::Result<(Resource<DynPollable>,)> {
    let timer = guest.table.push(Timer { port: guest.port.clone(), due: from + nanos.div_ceil(1000) })?;
    Ok((subscribe(&mut guest.table, timer)?,))
}

struct Clock(SharedPort);

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_micros(1)
    }

    /// Each reading adds a microsecond, so that a loop which watches the clock comes to an end.
    fn now(&self) -> Duration {
        let mut port = self.0.lock();
        port.now += 1;
        Duration::from_micros(port.now)
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1000
    }

    fn now(&self) -> u64 {
        HostWallClock::now(self).as_nanos() as u64
    }
}

struct Timer {
    port: SharedPort,
    due: u64,
}

#[async_trait::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        // A guest may ask whether a timer is ready without blocking on it; that must leave no alarm behind.
        let _clear = std::mem::DropGuard::new(&self.port, |port| port.lock().alarm = None);
        let due = self.due;
        suspend(&self.port, |port| {
            port.alarm = Some(port.alarm.map_or(due, |earliest| earliest.min(due)));
            (port.now >= due).then_some(())
        })
        .await
    }
}
