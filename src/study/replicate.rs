//! One scenario over several seeds.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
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

/// Runs a scenario once for each seed, on all cores, up to the first run that is stopped early. Only the first run makes
/// the `recording`. `advance` is told of steps as they are done.
pub fn replicate(model: &Model, seeds: &[u64], recording: Recording, advance: &(dyn Fn(u64) + Sync)) -> Vec<Outcome> {
    replicate_after(Vec::new(), model, seeds, recording, advance)
}

/// The same, where `runs` holds those of the first few seeds.
pub fn replicate_after(
    mut runs: Vec<Outcome>,
    model: &Model,
    seeds: &[u64],
    recording: Recording,
    advance: &(dyn Fn(u64) + Sync),
) -> Vec<Outcome> {
    let (next, any_stopped) = (AtomicUsize::new(runs.len()), AtomicBool::new(runs.iter().any(Outcome::is_stopped)));
    // Runs start in the order of their seeds, so all that come before a stopped one are made.
    let run_next = |_| {
        let _share = Share::wait_for(model.memory_bytes + BACKLOG_BYTES);
        let mut steps = Steps { done: 0, advance };
        let run = (!any_stopped.load(SeqCst)).then(|| {
            let index = next.fetch_add(1, SeqCst);
            let recording = if index == 0 { recording } else { Recording::default() };
            let outcome = Simulation::new(model, seeds[index]).record(recording).observe(&mut steps).run();
            any_stopped.fetch_or(outcome.is_stopped(), SeqCst);
            (index, outcome)
        });
        steps.progress(1.0);
        run
    };
    let made: BTreeMap<_, _> = match seeds.len() - runs.len() {
        // One run is not worth starting a thread for each core.
        few @ ..=1 => (0..few).filter_map(run_next).collect(),
        many => (0..many).into_par_iter().filter_map(run_next).collect(),
    };
    runs.extend(made.into_values());
    // How many later ones had started depends on the number of threads.
    if let Some(stopped) = runs.iter().position(Outcome::is_stopped).filter(|&index| index + 1 < seeds.len()) {
        runs.truncate(stopped + 1);
        runs[stopped].warnings.push("A run stopped early, so later seeds were left out.".into());
    }
    runs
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
