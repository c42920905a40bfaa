//! Ctrl-C, and a pod's SIGTERM. The first asks for the best answer so far, and a second ends the process at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The number of the signal, once one has come.
static CAUGHT: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// Until this is called, the first signal ends the process.
pub(super) fn catch() {
    CAUGHT.get_or_init(|| {
        let (caught, was_caught) = (Arc::default(), Arc::default());
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&was_caught))
                .and_then(|_| flag::register(signal, Arc::clone(&was_caught)))
                .and_then(|_| flag::register_usize(signal, Arc::clone(&caught), signal as usize))
                .expect("these signals can be caught");
        }
        caught
    });
}

/// The exit status that a shell gives a process which this signal has ended.
pub(super) fn status() -> Option<u8> {
    let signal = CAUGHT.get()?.load(Ordering::Relaxed);
    (signal > 0).then(|| 128 + signal as u8)
}
