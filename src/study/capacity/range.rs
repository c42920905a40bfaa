//! How far each of a scenario's readings moves the answer.
//!
//! The hardest seed stands for all, except at the safe end, which must hold on every seed.

use serde::Serialize;

use super::probe::misses;
use super::{Capacity, Goal, Ladder, Probe};
use crate::measure::{Check, Outcome};
use crate::scenario::Document;
use crate::source::Result;
use crate::study::range::varied;
use crate::study::{Reading, Watcher, readings, seeds, threads, try_all, try_until};

/// The rungs of the first step from the answer: about a quarter of it.
const FIRST_STEP: usize = 12;
/// A figure that moves by this share of its limit moves the answer by less than a rung.
const NO_EFFECT: f64 = 0.01;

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
        let (Some(at_answer), beyond) = (found.probe_at(Some(way[answer])), found.probe_at(found.beyond.as_ref()))
        else {
            return Ok(None);
        };
        let seed = [beyond.unwrap_or(at_answer).hardest_run().seed];
        let at = |rung: usize, watcher: &dyn Watcher| {
            let document = varied(document, [(&ladder.key, way[rung])])?;
            readings(&document, &document.resolve()?, watcher)
        };
        let is_met = |about: &String, rung: usize, all_seeds: bool| {
            let reading = at(rung, &()).ok().and_then(|all| all.into_iter().find(|reading| reading.about == *about));
            let Some(Reading { model, .. }) = reading else { return rung <= answer };
            let seeds = if all_seeds { seeds(model.seed, found.runs) } else { seed.to_vec() };
            try_until(&[(&model, &seeds)], misses, watcher).is_some_and(|runs| !runs[0].iter().any(misses))
        };
        let all = at(answer, watcher)?;
        watcher.foresee(0);
        let jobs: Vec<_> = all.iter().map(|reading| (&reading.model, &seed[..])).collect();
        let Some(runs) = try_all(&jobs, watcher) else { return Ok(None) };
        let is_inert = |run: &Outcome| at_answer.is_large(found.runs) && !moves_the_edge(run, at_answer, beyond);
        let mut moving: Vec<_> = all.iter().map(|reading| reading.about.clone()).zip(runs.concat()).collect();
        moving.retain(|(_, run)| !is_inert(run));
        if let (Some(first), []) = (all.first(), &moving[..]) {
            let value = way[answer].clone();
            return Ok(Some(Self { safe: Some(value.clone()), about: first.about.clone(), hopeful: value }));
        }
        let rungs = if found.beyond.is_some() { way.len() } else { answer + 1 };
        let ends = threads::map(&moving, |(about, run)| {
            last_met(answer, rungs, |rung| if rung == answer { !misses(run) } else { is_met(about, rung, false) })
        });
        let abouts = moving.into_iter().map(|(about, _)| about);
        let Some((worst, about)) = ends.iter().zip(abouts).min_by_key(|(end, _)| **end) else { return Ok(None) };
        let best = ends.iter().flatten().fold(answer, |best, &end| best.max(end));
        let confirm = |end: usize| last_met(end.min(answer), end.min(answer) + 1, |rung| is_met(&about, rung, true));
        let safe = worst.and_then(confirm).map(|end| way[end].clone());
        Ok((!watcher.is_interrupted()).then(|| Self { safe, about, hopeful: way[best].clone() }))
    }
}

/// Whether a reading, of which this is a run at the answer, may move a figure that decides. The others get twice the
/// effect that it has had on them, on every seed.
fn moves_the_edge(read: &Outcome, answer: &Probe, beyond: Option<&Probe>) -> bool {
    let moves = |check: &Check| {
        let pressure = |run: &Outcome| check.among(&run.checks)?.pressure();
        let breaks = beyond.and_then(|probe| check.among(&probe.hardest_run().checks)).is_some_and(|it| !it.met);
        let central = answer.outcomes.iter().find(|run| run.seed == read.seed).and_then(pressure);
        let Some(effect) = check.pressure().zip(central).map(|(read, central)| read - central) else { return breaks };
        let highest = answer.outcomes.iter().filter_map(pressure).fold(0.0, f64::max);
        effect.abs() > NO_EFFECT && (breaks || highest + 2.0 * effect > 1.0)
    };
    misses(read) || read.checks.iter().any(moves)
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
