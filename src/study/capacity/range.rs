//! How far each of a scenario's readings moves the answer.
//!
//! The hardest seed stands for all, except at the safe end, which must hold on every seed.

use serde::Serialize;

use super::{Capacity, Goal, Ladder};
use crate::measure::Recording;
use crate::scenario::Document;
use crate::source::Result;
use crate::study::range::varied;
use crate::study::{Reading, Watcher, readings, run_all, seeds, threads};

/// The rungs of the first step from the answer: about a quarter of it.
const FIRST_STEP: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AnswerRange {
    /// The answer under the worst reading. Null if no value meets the objectives then.
    pub safe: Option<String>,
    /// That reading, which completes the sentence "If …".
    #[serde(rename = "if")]
    pub about: String,
    /// The answer under the best reading. It may be the end of the search.
    pub hopeful: String,
}

impl AnswerRange {
    pub(super) fn of(
        found: &Capacity,
        document: &Document,
        ladder: &Ladder,
        watcher: &dyn Watcher,
    ) -> Result<Option<Self>> {
        let mut way: Vec<_> = ladder.values.iter().collect();
        if found.find == Goal::Smallest {
            way.reverse();
        }
        let answer = way.iter().position(|&value| Some(value) == found.value.as_ref());
        let Some(answer) = answer.filter(|_| found.runs > 1) else { return Ok(None) };
        let edge = found.beyond.as_ref().unwrap_or(way[answer]);
        let seed = Vec::from_iter(found.probes.iter().find(|it| it.value == *edge).map(|it| it.hardest_seed));
        let at = |rung: usize, watcher: &dyn Watcher| {
            let document = varied(document, [(&ladder.key, way[rung])])?;
            readings(&document, &document.resolve()?, watcher)
        };
        let abouts: Vec<_> = at(answer, watcher)?.into_iter().map(|reading| reading.about).collect();
        let is_met = |about: &String, rung: usize, all_seeds: bool| {
            let reading = at(rung, &()).ok().and_then(|all| all.into_iter().find(|reading| reading.about == *about));
            let Some(Reading { model, .. }) = reading else { return rung <= answer };
            let seeds = if all_seeds { seeds(model.seed, found.runs) } else { seed.clone() };
            let runs = run_all(&[(&model, &seeds)], Recording::default(), watcher).concat();
            runs.iter().all(|run| run.misses.is_empty() || run.is_idle())
        };
        let rungs = if found.beyond.is_some() { way.len() } else { answer + 1 };
        let ends = threads::map(&abouts, |about| last_met(answer, rungs, |rung| is_met(about, rung, false)));
        let Some((worst, about)) = ends.iter().zip(abouts).min_by_key(|(end, _)| **end) else { return Ok(None) };
        let best = ends.iter().flatten().fold(answer, |best, &end| best.max(end));
        let confirm = |end: usize| last_met(end.min(answer), end.min(answer) + 1, |rung| is_met(&about, rung, true));
        Ok(Some(Self { safe: worst.and_then(confirm).map(|end| way[end].clone()), about, hopeful: way[best].clone() }))
    }
}

/// The last of `rungs` rungs that is met, which is likely to be near `guess`.
fn last_met(guess: usize, rungs: usize, is_met: impl Fn(usize) -> bool) -> Option<usize> {
    // Every rung below `low` is met, and none from `high` on.
    let (mut low, mut high) = if is_met(guess) { (guess + 1, rungs) } else { (0, guess) };
    let (goes_on, mut step) = (low > 0, FIRST_STEP);
    // Most readings change nothing.
    let mut rung = if goes_on { low } else { high.saturating_sub(step) };
    while low < high {
        if is_met(rung) {
            low = rung + 1
        } else {
            high = rung
        }
        rung = match (goes_on, high == rungs, low == 0) {
            (true, true, _) => (low + step).min(rungs - 1),
            (false, _, true) => high.saturating_sub(step),
            _ => low.midpoint(high),
        };
        step *= 2;
    }
    low.checked_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edge_is_found_from_any_guess() {
        for (guess, met) in (0..70).flat_map(|guess| (0..=70).map(move |met| (guess, met))) {
            assert_eq!(last_met(guess, 70, |rung| rung < met), met.checked_sub(1), "from {guess}");
        }
    }
}
