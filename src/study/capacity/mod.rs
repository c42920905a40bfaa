//! How far one key can go before an objective is missed.
//!
//! The key's values form a ladder. The search first scans it, or without a range reaches out from the present value,
//! and then bisects wherever the verdict changes. A value counts as met only if every run meets every objective.

mod ladder;
mod range;

use std::collections::BTreeMap;

use indexmap::IndexMap;
pub use ladder::Ladder;
use serde::Serialize;

use self::ladder::model;
pub use self::range::AnswerRange;
use super::figure::shortfall;
use super::{
    Diagnosis, Figure, Sample, Scale, Summary, Watcher, check_room_for, diagnose, foremost_tasks, run_all, seeds,
    unused_by_all,
};
use crate::engine::Nanos;
use crate::measure::{Miss, Recording, TaskOutcome};
use crate::scenario::{Document, Task};
use crate::source::Result;

/// The values that a scan looks at.
const SCAN: usize = 9;
/// Changes of verdict that are narrowed down.
const MAX_EDGES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Largest,
    Smallest,
}

#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub key: String,
    pub find: Goal,
    /// Null if no value meets the objectives.
    pub value: Option<String>,
    /// The next value, which misses; null if the search ended first. If no value is met, the one that misses least.
    pub beyond: Option<String>,
    /// How far the scenario's doubts can move the answer. Null if it has none, or there is no answer.
    pub range: Option<AnswerRange>,
    /// False if the verdict changes more than once.
    pub monotonic: bool,
    /// The first and last value of each stretch that meets the objectives.
    pub met: Vec<(String, String)>,
    /// What is missed at `beyond`.
    pub breaks: Vec<Miss>,
    #[serde(skip)]
    pub diagnosis: Vec<Diagnosis>,
    pub runs: u32,
    /// What changed nothing at any value.
    pub unused_input: Vec<String>,
    /// Every value that was tried, in order.
    pub probes: Vec<Probe>,
    #[serde(skip)]
    pub scale: Option<Scale>,
}

impl Capacity {
    /// The probes, from the safe end on.
    pub fn onwards(&self) -> Vec<&Probe> {
        onwards(&self.probes, self.find)
    }
}

fn onwards(probes: &[Probe], goal: Goal) -> Vec<&Probe> {
    if goal == Goal::Largest { probes.iter().collect() } else { probes.iter().rev().collect() }
}

#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    pub value: String,
    pub runs_missed: usize,
    pub missed: Vec<String>,
    pub p99_ms: IndexMap<String, Sample>,
    #[serde(skip)]
    pub summary: Summary,
    /// The tasks that a reader looks at first, each with the p99 that it is allowed.
    #[serde(skip)]
    pub foremost: IndexMap<String, Option<Nanos>>,
    #[serde(skip)]
    diagnosis: Vec<Diagnosis>,
    /// That of the first run with a miss, or else of the first run.
    #[serde(skip)]
    hardest_seed: u64,
}

impl Probe {
    /// A value at which nothing runs breaks nothing, so the search goes on past it. It is never the answer.
    pub fn is_met(&self) -> bool {
        self.runs_missed == 0 || self.summary.mean.is_idle()
    }

    pub fn p99(&self, task: &str) -> Sample {
        self.p99_ms.get(task).copied().unwrap_or_default()
    }

    fn shortfall(&self) -> f64 {
        shortfall(&self.summary.mean)
    }

    fn failures(&self) -> f64 {
        self.summary.mean.tasks.values().map(TaskOutcome::failed).sum()
    }
}

/// Without a `goal`, it is the end at which the objectives stop being met.
pub fn capacity(
    document: &Document,
    ladder: &Ladder,
    goal: Option<Goal>,
    runs: u32,
    watcher: &dyn Watcher,
) -> Result<Capacity> {
    let mut search = Search { document, ladder, runs, watcher, probes: BTreeMap::new() };
    match &ladder.reach {
        Some((stops, start)) => search.reach_out(stops, *start, goal)?,
        None => search.probe((0..SCAN).map(|at| at * (ladder.values.len() - 1) / (SCAN - 1)))?,
    }
    loop {
        let edges = search.edges().into_iter().take(MAX_EDGES);
        let middles: Vec<_> =
            edges.filter(|(low, high)| high - low > 1).map(|(low, high)| low.midpoint(high)).collect();
        if middles.is_empty() {
            let mut capacity = search.conclude(goal);
            capacity.range = AnswerRange::of(&capacity, document, ladder, watcher)?;
            return Ok(capacity);
        }
        search.probe(middles)?;
    }
}

struct Search<'a> {
    document: &'a Document,
    ladder: &'a Ladder,
    runs: u32,
    watcher: &'a dyn Watcher,
    /// By rung.
    probes: BTreeMap<usize, Probe>,
}

impl Search<'_> {
    fn probe(&mut self, rungs: impl IntoIterator<Item = usize>) -> Result<()> {
        let new: std::collections::BTreeSet<_> =
            rungs.into_iter().filter(|rung| !self.probes.contains_key(rung)).collect();
        let models = new.iter().map(|&rung| model(self.document, &self.ladder.key, &self.ladder.values[rung]));
        let models = models.collect::<Result<Vec<_>>>()?;
        let results = self.probes.len() + models.len() * self.runs as usize;
        models.iter().try_for_each(|model| check_room_for(model, results, 0))?;
        let seeds: Vec<_> = models.iter().map(|model| seeds(model.seed, self.runs)).collect();
        let jobs: Vec<_> = models.iter().zip(&seeds).map(|(model, seeds)| (model, &seeds[..])).collect();
        let all_runs = run_all(&jobs, Recording::default(), self.watcher);
        for ((rung, model), runs) in new.into_iter().zip(models).zip(all_runs) {
            let summary = Summary::without_intervals(&runs);
            let p99 = |task: &String| (task.clone(), Sample::of(&runs, |run| Figure::P99Ms.of(run, task)));
            let missed: indexmap::IndexSet<_> = summary.mean.misses.iter().map(|miss| miss.subject.clone()).collect();
            let (value, p99_ms) = (self.ladder.values[rung].clone(), summary.mean.tasks.keys().map(p99).collect());
            let missed = missed.into_iter().collect();
            let allowed = |task: &Task| (task.name.clone(), task.objective.and_then(|wanted| wanted.p99));
            let foremost = foremost_tasks(&model).into_iter().map(allowed).collect();
            let (runs_missed, diagnosis) = (summary.runs_missed, diagnose(&model, &summary.mean));
            let hardest_seed = runs.iter().find(|run| !run.misses.is_empty()).unwrap_or(&runs[0]).seed;
            let probe = Probe { value, runs_missed, missed, p99_ms, summary, foremost, diagnosis, hardest_seed };
            self.probes.insert(rung, probe);
        }
        Ok(())
    }

    /// Doubles or halves until the verdict changes, and once more, to see that it stays so.
    fn reach_out(&mut self, stops: &[usize], start: usize, goal: Option<Goal>) -> Result<()> {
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
                    return self.probe(direction.get(at + 1).copied());
                }
                if self.probes[&stop].summary.mean.is_stopped() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Neighbouring probes with different verdicts.
    fn edges(&self) -> Vec<(usize, usize)> {
        let pairs = self.probes.iter().zip(self.probes.iter().skip(1));
        pairs.filter(|(low, high)| low.1.is_met() != high.1.is_met()).map(|(low, high)| (*low.0, *high.0)).collect()
    }

    /// Of several stretches that meet the objectives, the answer comes from the first on the way from the safe end.
    fn conclude(self, goal: Option<Goal>) -> Capacity {
        let monotonic = self.edges().len() <= 1;
        let mut probes: Vec<_> = self.probes.into_values().collect();
        if !probes.iter().all(|probe| probe.summary.mean.is_idle()) {
            probes.retain(|probe| !probe.summary.mean.is_idle());
        }
        let stretches = probes.chunk_by(|a, b| a.is_met() == b.is_met()).filter(|stretch| stretch[0].runs_missed == 0);
        let met =
            stretches.map(|stretch| (stretch[0].value.clone(), stretch[stretch.len() - 1].value.clone())).collect();
        let only_high_end = !probes[0].is_met() && probes[probes.len() - 1].is_met();
        let find = goal.unwrap_or(if only_high_end { Goal::Smallest } else { Goal::Largest });
        let way = onwards(&probes, find);
        let from_first_met = || way.iter().skip_while(|probe| !probe.is_met());
        let (last, beyond) = (
            from_first_met().take_while(|probe| probe.runs_missed == 0).last(),
            from_first_met().find(|probe| !probe.is_met()),
        );
        let closest = way.iter().min_by(|a, b| a.shortfall().total_cmp(&b.shortfall()));
        let broken = if last.is_some() { beyond } else { closest };
        let results = || probes.iter().map(|probe| &probe.summary.mean);
        let mut unused_input = unused_by_all(results());
        let first = &probes[0].summary.mean;
        if probes.len() > 1 && results().all(|result| (&result.tasks, &result.misses) == (&first.tasks, &first.misses))
        {
            unused_input.push(format!("Every value of `{}` gives the clients the very same figures.", self.ladder.key));
        }
        Capacity {
            unused_input,
            key: self.ladder.key.clone(),
            find,
            value: last.map(|probe| probe.value.clone()),
            beyond: broken.map(|probe| probe.value.clone()),
            range: None,
            monotonic,
            met,
            breaks: broken.map(|probe| probe.summary.mean.misses.clone()).unwrap_or_default(),
            diagnosis: broken.map(|probe| probe.diagnosis.clone()).unwrap_or_default(),
            runs: self.runs,
            scale: self.ladder.scale,
            probes,
        }
    }
}
