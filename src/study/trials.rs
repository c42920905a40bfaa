//! The one place that runs many simulations: a scenario over several seeds, or several variants over the same seeds.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::memory::MemoryPermit;
use super::{replica_sample, threads};
use crate::measure::{Observer, Outcome, Recording};
use crate::scenario::Model;
use crate::sim::Simulation;
use crate::source::Diagnostic;

/// The steps of progress that one run reports.
pub const STEPS_PER_RUN: u64 = 100;
/// So many operations show a clear case as well as more would.
const ENOUGH_OPERATIONS: f64 = 50_000.0;

/// Is told how much work a study has found and how much of it is done, and can call it off.
pub trait Watcher: Sync {
    fn expect(&self, _steps: u64) {}
    /// About so many runs will follow those that are expected. Each guess replaces the last.
    fn foresee(&self, _runs: usize) {}
    fn advance(&self, _steps: u64) {}
    /// Shows a warning at once, before the result.
    fn warn(&self, _warning: &Diagnostic) {}
    /// Once this is true, runs stop, and a study gives the best answer that it has.
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Nobody watches.
impl Watcher for () {}

/// The seeds of `runs` runs. Variants that share them meet the same load.
pub fn seeds(first: u64, runs: u32) -> Vec<u64> {
    (0..runs).map(|run| first.wrapping_add(run.into())).collect()
}

/// How many runs like this one a search needs to find its way. Only its answer needs all.
pub(super) fn runs_to_search(run: &Outcome, all: u32) -> u32 {
    ((ENOUGH_OPERATIONS / run.operations()).ceil() as u32).clamp(1, all)
}

/// Runs a scenario once for each seed, on all cores, up to the first run that is stopped early. Only the first run makes
/// the `recording`. The watcher must already expect these runs.
///
/// After an interruption it gives the runs that had ended or, if none had, as much as there is of the first.
pub fn replicate(model: &Model, seeds: &[u64], recording: Recording, watcher: &dyn Watcher) -> Vec<Outcome> {
    Batch::new(recording, watcher).run(&[(model, seeds)]).remove(0)
}

/// [`replicate`]s each model over its seeds. Variants with the same seeds meet the same load.
pub fn run_all(variants: &[(&Model, &[u64])], recording: Recording, watcher: &dyn Watcher) -> Vec<Vec<Outcome>> {
    expect(variants, watcher);
    Batch::new(recording, watcher).run(variants)
}

/// One step of a search, which is of no use unless it is whole: None if it was interrupted.
pub(super) fn try_all(variants: &[(&Model, &[u64])], watcher: &dyn Watcher) -> Option<Vec<Vec<Outcome>>> {
    try_until(variants, Outcome::is_stopped, watcher)
}

/// The same, but each variant ends with the first of its runs that `settles` it.
pub(super) fn try_until(
    variants: &[(&Model, &[u64])],
    settles: fn(&Outcome) -> bool,
    watcher: &dyn Watcher,
) -> Option<Vec<Vec<Outcome>>> {
    expect(variants, watcher);
    let runs = Batch { settles, needs_a_run: false, ..Batch::new(Recording::default(), watcher) }.run(variants);
    (!watcher.is_interrupted()).then_some(runs)
}

fn expect(variants: &[(&Model, &[u64])], watcher: &dyn Watcher) {
    watcher.expect(STEPS_PER_RUN * variants.iter().map(|(_, seeds)| seeds.len() as u64).sum::<u64>());
}

struct Batch<'a> {
    recording: Recording,
    watcher: &'a dyn Watcher,
    settles: fn(&Outcome) -> bool,
    /// Whether each variant gets a run even after an interruption.
    needs_a_run: bool,
}

impl<'a> Batch<'a> {
    fn new(recording: Recording, watcher: &'a dyn Watcher) -> Self {
        Self { recording, watcher, settles: Outcome::is_stopped, needs_a_run: true }
    }

    fn run(&self, variants: &[(&Model, &[u64])]) -> Vec<Vec<Outcome>> {
        // Seed by seed, so that an interruption leaves pairs to compare.
        let of_variant = |variant: usize| (0..variants[variant].1.len()).map(move |index| (index, variant));
        let mut jobs: Vec<_> = (0..variants.len()).flat_map(of_variant).collect();
        jobs.sort_unstable();
        let (next, settled_at) =
            (AtomicUsize::new(0), Vec::from_iter(variants.iter().map(|_| AtomicUsize::new(usize::MAX))));
        // Threads take items in any order. The counter makes the runs start in that of `jobs`.
        let run_next = |_: &(usize, usize)| {
            let (index, variant) = jobs[next.fetch_add(1, SeqCst)];
            let ((model, seeds), is_needed) = (variants[variant], self.needs_a_run && index == 0);
            let _permit = MemoryPermit::wait_for(model);
            let mut steps = Steps { done: 0, watcher: self.watcher };
            let is_wanted = is_needed || (index < settled_at[variant].load(SeqCst) && !self.watcher.is_interrupted());
            let recording = if index == 0 { self.recording } else { Recording::default() };
            let simulate =
                |model: &Model| Simulation::new(model, seeds[index]).record(recording).observe(&mut steps).run();
            let run = is_wanted.then(|| replica_sample::run(model, self.watcher, simulate));
            steps.progress(1.0);
            let run = run.filter(|run| is_needed || !(run.is_stopped() && self.watcher.is_interrupted()))?;
            if (self.settles)(&run) {
                settled_at[variant].fetch_min(index, SeqCst);
            }
            Some(((variant, index), run))
        };
        let mut made: BTreeMap<_, _> = threads::map(&jobs, run_next).into_iter().flatten().collect();
        let of_variant = |(variant, (_, seeds)): (usize, &(&Model, &[u64]))| {
            // How many later ones had started depends on the number of threads.
            let indexes = 0..=settled_at[variant].load(SeqCst);
            let mut runs: Vec<_> = indexes.map_while(|index| made.remove(&(variant, index))).collect();
            let is_cut_short = runs.len() < seeds.len();
            if let Some(last) = runs.last_mut().filter(|last| is_cut_short && last.is_stopped()) {
                last.warnings.push(LATER_SEEDS_LEFT_OUT.into());
            }
            runs
        };
        variants.iter().enumerate().map(of_variant).collect()
    }
}

const LATER_SEEDS_LEFT_OUT: &str = "A run stopped early, so later seeds were left out.";

/// [`replicate`], where the first run has been made.
pub fn replicate_after(mut first: Outcome, model: &Model, seeds: &[u64], watcher: &dyn Watcher) -> Vec<Outcome> {
    if first.is_stopped() && seeds.len() > 1 {
        first.warnings.push(LATER_SEEDS_LEFT_OUT.into());
        return vec![first];
    }
    let rest = Batch { needs_a_run: false, ..Batch::new(Recording::default(), watcher) }.run(&[(model, &seeds[1..])]);
    [first].into_iter().chain(rest.into_iter().flatten()).collect()
}

struct Steps<'a> {
    done: u64,
    watcher: &'a dyn Watcher,
}

impl Observer for Steps<'_> {
    fn progress(&mut self, share: f64) {
        let done = ((share * STEPS_PER_RUN as f64) as u64).clamp(self.done, STEPS_PER_RUN);
        self.watcher.advance(done - std::mem::replace(&mut self.done, done));
    }

    fn is_interrupted(&self) -> bool {
        self.watcher.is_interrupted()
    }
}
