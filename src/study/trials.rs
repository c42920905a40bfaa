//! The one place that runs many simulations: a scenario over several seeds, or several variants over the same seeds.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::memory::MemoryPermit;
use super::{sample, threads};
use crate::measure::{Observer, Outcome, Recording};
use crate::scenario::Model;
use crate::sim::Simulation;
use crate::source::Diagnostic;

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
    let run_next = |_: &u64| {
        let _permit = MemoryPermit::wait_for(model);
        let mut steps = Steps { done: 0, advance };
        let run = (!any_stopped.load(SeqCst)).then(|| {
            let index = next.fetch_add(1, SeqCst);
            let recording = if index == 0 { recording } else { Recording::default() };
            let simulate =
                |model: &Model| Simulation::new(model, seeds[index]).record(recording).observe(&mut steps).run();
            let outcome = sample::run(model, simulate);
            any_stopped.fetch_or(outcome.is_stopped(), SeqCst);
            (index, outcome)
        });
        steps.progress(1.0);
        run
    };
    let made: BTreeMap<_, _> = threads::map(&seeds[runs.len()..], run_next).into_iter().flatten().collect();
    runs.extend(made.into_values());
    // How many later ones had started depends on the number of threads.
    if let Some(stopped) = runs.iter().position(Outcome::is_stopped).filter(|&index| index + 1 < seeds.len()) {
        runs.truncate(stopped + 1);
        runs[stopped].warnings.push("A run stopped early, so later seeds were left out.".into());
    }
    runs
}

/// Is told how much work a study has found, and how much of it is done.
pub trait Watcher: Sync {
    fn expect(&self, _steps: u64) {}
    fn advance(&self, _steps: u64) {}
    /// Of what should not wait for the result.
    fn warn(&self, _warning: &Diagnostic) {}
}

/// Nobody watches.
impl Watcher for () {}

/// [`replicate`]s each model over its seeds. Variants with the same seeds meet the same load.
pub fn run_all(variants: &[(&Model, &[u64])], recording: Recording, watcher: &dyn Watcher) -> Vec<Vec<Outcome>> {
    watcher.expect(STEPS_PER_RUN * variants.iter().map(|(_, seeds)| seeds.len() as u64).sum::<u64>());
    let advance = |steps| watcher.advance(steps);
    threads::map(variants, |(model, seeds)| replicate(model, seeds, recording, &advance))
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
