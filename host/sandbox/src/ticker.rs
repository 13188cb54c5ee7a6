//! Advances the engines' epoch, which is what interrupts a guest that computes. It has a thread of its own, since
//! busy guests may be holding every async worker, and it rests while there is no guest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, EngineWeak};

pub(crate) const TICK: Duration = Duration::from_millis(10);

pub(crate) struct Ticker {
    resting: Arc<AtomicBool>,
    thread: Thread,
}

/// The epoch advances for as long as one of these exists.
pub(crate) struct Ticking(#[expect(dead_code, reason = "held for its count")] Arc<AtomicBool>);

impl Ticker {
    pub(crate) fn start(engines: [&Engine; 2]) -> std::io::Result<Self> {
        let resting = Arc::new(AtomicBool::new(false));
        let (engines, shared) = (engines.map(Engine::weak), Arc::downgrade(&resting));
        let tick = move || {
            while let Some(resting) = shared.upgrade() {
                // The flag goes up before the count is read, so a guest that starts meanwhile sees it or is seen.
                resting.store(true, Ordering::SeqCst);
                std::sync::atomic::fence(Ordering::SeqCst);
                let has_guests = Arc::strong_count(&resting) > 2;
                resting.store(!has_guests, Ordering::SeqCst);
                drop(resting);
                if !has_guests {
                    thread::park_timeout(Duration::from_secs(5));
                    shared.upgrade().inspect(|resting| resting.store(false, Ordering::SeqCst));
                }
                thread::sleep(TICK);
                engines.iter().filter_map(EngineWeak::upgrade).for_each(|engine| engine.increment_epoch());
            }
        };
        Ok(Self { resting, thread: thread::Builder::new().name("epoch".into()).spawn(tick)?.thread().clone() })
    }

    pub(crate) fn keep_ticking(&self) -> Ticking {
        let ticking = Ticking(self.resting.clone());
        std::sync::atomic::fence(Ordering::SeqCst);
        if self.resting.load(Ordering::SeqCst) {
            self.thread.unpark();
        }
        ticking
    }
}
