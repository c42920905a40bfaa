//! One scenario over several seeds.

use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex};

use rayon::prelude::*;

use crate::measure::{Observer, Outcome, Recording};
use crate::scenario::Model;
use crate::scenario::memory::{self, BACKLOG_BYTES};
use crate::sim::Simulation;

/// The steps of progress that one run reports.
pub const STEPS_PER_RUN: u64 = 100;

/// The seeds of `runs` runs. Variants that share them meet the same load.
pub fn seeds(first: u64, runs: u32) -> Vec<u64> {
    (0..runs).map(|run| first.wrapping_add(run.into())).collect()
}

/// Runs a scenario once for each seed, on all cores. Only the first run makes the `recording`. `advance` is told of
/// steps as they are done.
pub fn replicate(model: &Model, seeds: &[u64], recording: Recording, advance: &(dyn Fn(u64) + Sync)) -> Vec<Outcome> {
    let run = |(index, &seed): (usize, &u64)| {
        let _share = Share::wait_for(model.memory_bytes + BACKLOG_BYTES);
        let mut steps = Steps { done: 0, advance };
        let recording = if index == 0 { recording } else { Recording::default() };
        let outcome = Simulation::new(model, seed).record(recording).observe(&mut steps).run();
        steps.progress(1.0);
        outcome
    };
    match seeds {
        // One run is not worth starting a thread for each core.
        [seed] => vec![run((0, seed))],
        _ => seeds.par_iter().enumerate().map(run).collect(),
    }
}

/// Keeps to one thread if two runs could never go side by side, since each thread reserves address space of its own.
/// Call it before any parallel work.
pub fn spare_threads_if_memory_is_short() {
    /// A stack, and an arena of the allocator.
    const THREAD_BYTES: f64 = 72e6;
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|threads| threads.parse().ok());
    let threads = asked.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    if !memory::is_granted(2.0 * BACKLOG_BYTES + threads as f64 * THREAD_BYTES) {
        // It fails only if the threads have already started.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(1).build_global();
    }
}

/// The most memory that one run may come to need. Runs go side by side only while the process can have all their
/// shares, so that a scenario whose runs each stop for their backlog does not exhaust it.
struct Share(u64);

static TAKEN: Mutex<u64> = Mutex::new(0);
static RETURNED: Condvar = Condvar::new();
const UNPOISONED: &str = "nothing panics while it counts";

impl Share {
    fn wait_for(bytes: f64) -> Self {
        let is_crowded = |taken: &mut u64| *taken > 0 && !memory::fits(*taken as f64 + bytes);
        *RETURNED.wait_while(TAKEN.lock().expect(UNPOISONED), is_crowded).expect(UNPOISONED) += bytes as u64;
        Self(bytes as u64)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *TAKEN.lock().expect(UNPOISONED) -= self.0;
        RETURNED.notify_all();
    }
}

struct Steps<'a> {
    done: u64,
    advance: &'a (dyn Fn(u64) + Sync),
}

impl Observer for Steps<'_> {
    fn progress(&mut self, share: f64) {
        let done = ((share * STEPS_PER_RUN as f64) as u64).clamp(self.done, STEPS_PER_RUN);
        (self.advance)(done - std::mem::replace(&mut self.done, done));
    }
}
