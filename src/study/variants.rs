//! Several variants of a scenario over the same seeds.

use rayon::prelude::*;

use super::{STEPS_PER_RUN, replicate};
use crate::measure::{Outcome, Recording};
use crate::scenario::Model;

/// Is told how much work a study has found, and how much of it is done.
pub trait Watcher: Sync {
    fn expect(&self, _steps: u64) {}
    fn advance(&self, _steps: u64) {}
}

/// Nobody watches.
impl Watcher for () {}

/// Runs each model with each of its seeds, on all cores. Variants with the same seeds meet the same load.
pub fn run_all(variants: &[(&Model, &[u64])], recording: Recording, watcher: &dyn Watcher) -> Vec<Vec<Outcome>> {
    watcher.expect(STEPS_PER_RUN * variants.iter().map(|(_, seeds)| seeds.len() as u64).sum::<u64>());
    let advance = |steps| watcher.advance(steps);
    variants.par_iter().with_max_len(1).map(|(model, seeds)| replicate(model, seeds, recording, &advance)).collect()
}
