//! Several variants of a scenario over the same seeds.

use rayon::prelude::*;

use super::{STEPS_PER_RUN, replicate};
use crate::measure::{Outcome, Recording};
use crate::scenario::Model;
use crate::source::Diagnostic;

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
    variants.par_iter().with_max_len(1).map(|(model, seeds)| replicate(model, seeds, recording, &advance)).collect()
}
