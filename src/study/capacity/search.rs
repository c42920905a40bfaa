//! Finds where the verdict changes on few seeds, and confirms the answer on all.

use std::collections::{BTreeMap, BTreeSet};

use super::ladder::model;
use super::probe::misses;
use super::{Edge, Goal, Ladder, Probe};
use crate::measure::{Check, Outcome};
use crate::scenario::{Document, Model};
use crate::source::Diagnostic;
use crate::study::{Watcher, check_room_for, runs_to_search, try_all, try_until};

/// The values that a scan looks at.
const SCAN: usize = 9;
/// Changes of verdict that are narrowed down.
const MAX_EDGES: usize = 4;
/// A figure is taken to move evenly between two values if it is within this factor of its limit at both.
const NEAR: f64 = 2.5;

pub(super) enum Halt {
    Interrupted,
    Failed(Diagnostic),
}

impl From<Diagnostic> for Halt {
    fn from(problem: Diagnostic) -> Self {
        Self::Failed(problem)
    }
}

pub(super) struct Search<'a> {
    document: &'a Document,
    ladder: &'a Ladder,
    runs: u32,
    watcher: &'a dyn Watcher,
    /// What is added to the scenario's seed for each run. A seed that has refuted an answer moves to the front.
    offsets: Vec<u64>,
    /// By rung.
    pub probes: BTreeMap<usize, Probe>,
}

impl<'a> Search<'a> {
    pub(super) fn new(document: &'a Document, ladder: &'a Ladder, runs: u32, watcher: &'a dyn Watcher) -> Self {
        Self { document, ladder, runs, watcher, offsets: (0..runs.into()).collect(), probes: BTreeMap::new() }
    }

    pub(super) fn run(&mut self, goal: Option<Goal>) -> Result<(), Halt> {
        self.foresee(self.ladder.values.len());
        match &self.ladder.reach {
            Some((stops, start)) => self.reach_out(stops, *start, goal)?,
            None => self.probe((0..SCAN).map(|at| at * (self.ladder.values.len() - 1) / (SCAN - 1)))?,
        }
        loop {
            let pairs = self.probes.values().zip(self.probes.values().skip(1));
            let edges = pairs.filter(|(low, high)| low.is_met() != high.is_met()).take(MAX_EDGES);
            let open: Vec<_> = edges.filter(|(low, high)| high.rung - low.rung > 1).collect();
            self.foresee(open.iter().map(|(low, high)| high.rung - low.rung).max().unwrap_or(1));
            if !open.is_empty() {
                self.probe(Vec::from_iter(open.into_iter().map(|(low, high)| self.between(low, high))))?;
                continue;
            }
            match Edge::find(self.probes.values().collect(), goal).last {
                Some(answer) if answer.runs < self.runs as usize => self.confirm(answer.rung)?,
                _ => return Ok(()),
            }
        }
    }

    /// The steps that narrow so many rungs down to one, and then the confirmation and the range.
    fn foresee(&self, rungs: usize) {
        let each = self.probes.values().map(|probe| probe.runs).min().unwrap_or(1);
        self.watcher.foresee(rungs.ilog2() as usize * each + self.runs as usize);
    }

    fn model(&self, rung: usize) -> Result<Model, Diagnostic> {
        model(self.document, &self.ladder.key, &self.ladder.values[rung])
    }

    fn seeds(&self, model: &Model) -> Vec<u64> {
        self.offsets.iter().map(|&offset| model.seed.wrapping_add(offset)).collect()
    }

    /// The first run of each value shows how many more it needs.
    fn probe(&mut self, rungs: impl IntoIterator<Item = usize>) -> Result<(), Halt> {
        let new: BTreeSet<_> = rungs.into_iter().filter(|rung| !self.probes.contains_key(rung)).collect();
        let models = new.iter().map(|&rung| self.model(rung)).collect::<Result<Vec<_>, _>>()?;
        let results = (self.probes.len() + models.len()) * (self.runs as usize + 1);
        models.iter().try_for_each(|model| check_room_for(model, results, 0))?;
        let seeds: Vec<_> = models.iter().map(|model| self.seeds(model)).collect();
        let jobs: Vec<_> = models.iter().zip(&seeds).map(|(model, seeds)| (model, &seeds[..1])).collect();
        let firsts = try_all(&jobs, self.watcher).ok_or(Halt::Interrupted)?.concat();
        let wanted = |first: &Outcome| if first.is_stopped() { 1 } else { runs_to_search(first, self.runs) as usize };
        let jobs =
            models.iter().zip(&seeds).zip(&firsts).map(|((model, seeds), first)| (model, &seeds[1..wanted(first)]));
        let others = try_all(&Vec::from_iter(jobs), self.watcher).ok_or(Halt::Interrupted)?;
        for (((rung, model), first), mut runs) in new.into_iter().zip(&models).zip(firsts).zip(others) {
            runs.push(first);
            self.probes.insert(rung, Probe::new(rung, &self.ladder.values[rung], model, runs));
        }
        Ok(())
    }

    /// Runs a value on the seeds that it has not met, up to the first that misses.
    fn confirm(&mut self, rung: usize) -> Result<(), Halt> {
        let (model, mut runs) = (self.model(rung)?, self.probes[&rung].outcomes.clone());
        let mut seeds = self.seeds(&model);
        seeds.retain(|&seed| runs.iter().all(|run| run.seed != seed));
        self.watcher.foresee(self.runs as usize / 2);
        runs.extend(try_until(&[(&model, &seeds)], misses, self.watcher).ok_or(Halt::Interrupted)?.concat());
        if let Some(hardest) = runs.last().filter(|run| misses(run)) {
            self.offsets.sort_by_key(|&offset| model.seed.wrapping_add(offset) != hardest.seed);
        }
        self.probes.insert(rung, Probe::new(rung, &self.ladder.values[rung], &model, runs));
        Ok(())
    }

    /// Doubles or halves until the verdict changes, and once more, to see that it stays so.
    fn reach_out(&mut self, stops: &[usize], start: usize, goal: Option<Goal>) -> Result<(), Halt> {
        self.probe(stops[start.saturating_sub(1)..stops.len().min(start + 2)].iter().copied())?;
        let is_met = self.probes[&stops[start]].is_met();
        let (up, down) = (stops[start + 1..].to_vec(), stops[..start].iter().rev().copied().collect::<Vec<_>>());
        let shortfall = |stops: &[usize]| stops.first().map_or(f64::INFINITY, |stop| self.probes[stop].shortfall());
        let failures = |stops: &[usize]| stops.first().map_or(0.0, |stop| self.probes[stop].failures());
        // More of a load breaks things, and more of a resource costs little to simulate: so up comes first when met.
        let up_first = match goal {
            Some(goal) => is_met == (goal == Goal::Largest),
            None if is_met => shortfall(&down) == 0.0 || down.is_empty(),
            // Deep in an overload the shortfall is mostly noise, and each step up would cost twice the last.
            None if failures(&up) > 2.0 * failures(&down) => false,
            None => shortfall(&up) < shortfall(&down),
        };
        let directions = if up_first { [up, down] } else { [down, up] };
        for direction in directions.iter().take(if goal.is_some() { 1 } else { 2 }) {
            for (at, &stop) in direction.iter().enumerate() {
                self.probe([stop])?;
                if self.probes[&stop].is_met() != is_met {
                    // What lies past a miss cannot change the answer, so it is not worth a large run.
                    let is_worth_it = !is_met || !self.probes[&stop].is_large(self.runs);
                    return self.probe(direction.get(at + 1).copied().filter(|_| is_worth_it));
                }
                if self.probes[&stop].summary.mean.is_stopped() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The rung to try between two with different verdicts: the last that seems to be met, or else the middle one.
    fn between(&self, low: &Probe, high: &Probe) -> usize {
        let (met, missed) = if low.is_met() { (low, high) } else { (high, low) };
        let amount = |rung: usize| Some(self.ladder.scale?.read(&self.ladder.values[rung])? as f64);
        let guess = || {
            let (from, to) = amount(met.rung).zip(amount(missed.rung)).filter(|_| met.is_large(self.runs))?;
            let reach = crossing(met.hardest_run(), missed.hardest_run())?;
            let way = |rung: usize| amount(rung).map_or(1.0, |at| (at - from) / (to - from));
            let inner = low.rung + 1..high.rung;
            let farthest = inner.clone().filter(|&rung| way(rung) <= reach).max_by_key(|rung| rung.abs_diff(met.rung));
            farthest.or(inner.min_by_key(|rung| rung.abs_diff(met.rung)))
        };
        // A guess that keeps falling short must not creep along.
        let is_creeping = (1..=3).all(|step| {
            let behind = if low.is_met() { met.rung.checked_sub(step) } else { Some(met.rung + step) };
            behind.is_some_and(|rung| self.probes.contains_key(&rung))
        });
        guess().filter(|_| !is_creeping).unwrap_or(low.rung.midpoint(high.rung))
    }
}

/// The share of the way from one run to the other at which the first figure reaches its limit. None if some figure that
/// misses may move in leaps.
fn crossing(met: &Outcome, missed: &Outcome) -> Option<f64> {
    let crossing = |check: &Check| {
        let (from, to) = (check.among(&met.checks)?.pressure()?, check.pressure()?);
        (from > 1.0 / NEAR && to < NEAR).then(|| (1.0 - from) / (to - from))
    };
    let shares: Option<Vec<_>> = missed.checks.iter().filter(|check| !check.met).map(crossing).collect();
    shares?.into_iter().reduce(f64::min)
}
