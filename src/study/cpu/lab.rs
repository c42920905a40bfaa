//! Simulates a service under a setting, and remembers each run.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::scenario::{TASK, WORKLOAD, model};
use super::service::{Node, Service, Setting};
use crate::measure::{Latency, Outcome, share};
use crate::scenario::Model;
use crate::source::{Diagnostic, Result};
use crate::study::{Estimate, STEPS_PER_RUN, Watcher, seeds, try_all};

/// The standard deviation of a real server's CPU use between runs with the same load, as a share of it.
const DRIFT: f64 = 0.106;
/// A run with more requests than this stands for several.
const ORDINARY_REQUESTS: f64 = 25_000.0;
/// A search does not know its length. This many runs keep its progress from looking complete.
const RUNS_IN_RESERVE: u64 = 150;

/// What a dashboard would show: means over the runs.
#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// Whether requests arrive faster than they are served. Latency then has no steady value, and is null.
    pub overloaded: bool,
    pub p50_ms: Option<f64>,
    pub p90_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// With 95% confidence.
    pub p99_interval_ms: Option<(f64, f64)>,
    pub requests_per_s: f64,
    pub cpu_cores_used: f64,
    /// Of the CFS periods.
    pub throttled_share: f64,
    pub collections_per_s: Option<f64>,
    pub runs: u32,
    #[serde(skip)]
    pub(super) p99_by_run: Vec<f64>,
}

/// The figures of one run.
#[derive(Clone, Copy)]
struct Run {
    latency_ms: Latency,
    requests_per_s: f64,
    unfinished_share: f64,
    cpu_cores_used: f64,
    throttled_share: f64,
    collections_per_s: Option<f64>,
}

impl Run {
    fn of(outcome: &Outcome) -> Self {
        let (task, workload) = (&outcome.tasks[TASK], &outcome.workloads[WORKLOAD]);
        Self {
            latency_ms: task.latency_ms,
            requests_per_s: task.ok.0 / outcome.duration_s,
            unfinished_share: share(task.unfinished.0, task.started.0),
            cpu_cores_used: workload.cpu.cpu_cores_used,
            throttled_share: workload.cpu.throttled_share(),
            collections_per_s: workload.gc_cycles.map(|cycles| cycles.0 / outcome.duration_s),
        }
    }
}

impl Figures {
    fn of(Case { service, node, setting }: Case, runs: &[Run]) -> Self {
        let mean_of_some = |figure: fn(&Run) -> _| runs.iter().filter_map(figure).collect::<Estimate>().mean();
        let mean = |figure: fn(&Run) -> f64| share(runs.iter().map(figure).sum(), runs.len() as f64);
        let cpu_cores_used = mean(|run| run.cpu_cores_used);
        // Beside neighbours, a process can fall behind without using all that its limit allows.
        let saturated = setting.is_filled_by(cpu_cores_used.max(service.demand()), service.node_cores)
            || (node != Node::Quiet && mean(|run| run.unfinished_share) > 0.1);
        let p99_by_run: Option<Vec<_>> = runs.iter().map(|run| run.latency_ms.p99).collect();
        let p99_by_run = p99_by_run.filter(|_| service.load.is_closed() || !saturated).unwrap_or_default();
        let (p99, overloaded) = (Estimate::from_iter(p99_by_run.iter().copied()), p99_by_run.is_empty());
        Self {
            overloaded,
            p50_ms: mean_of_some(|run| run.latency_ms.p50).filter(|_| !overloaded),
            p90_ms: mean_of_some(|run| run.latency_ms.p90).filter(|_| !overloaded),
            p99_ms: p99.mean(),
            p99_interval_ms: p99.interval().map(|(low, high)| (low.max(0.0), high)),
            requests_per_s: mean(|run| run.requests_per_s),
            cpu_cores_used,
            throttled_share: mean(|run| run.throttled_share),
            collections_per_s: mean_of_some(|run| run.collections_per_s),
            runs: runs.len() as u32,
            p99_by_run,
        }
    }

    fn with_latencies_times(mut self, factor: f64) -> Self {
        let interval = self.p99_interval_ms.iter_mut().flat_map(|(low, high)| [low, high]);
        let means = [&mut self.p50_ms, &mut self.p90_ms, &mut self.p99_ms].into_iter().flatten();
        means.chain(interval).chain(&mut self.p99_by_run).for_each(|ms| *ms *= factor);
        self
    }

    pub fn p99_or_infinity(&self) -> f64 {
        self.p99_ms.unwrap_or(f64::INFINITY)
    }
}

/// Factors on the CPU cost of `runs` runs, which are spread as real runs of one setting are.
fn drifts(runs: usize) -> impl Iterator<Item = f64> {
    let quantiles = (0..runs).map(move |run| Normal::standard().inverse_cdf((run as f64 + 0.5) / runs as f64));
    // A few quantiles lack the tails, and so vary less than the distribution does.
    let deviation = (quantiles.clone().map(|z| z * z).sum::<f64>() / runs as f64).sqrt();
    quantiles.map(move |z| if runs > 1 { 1.0 + DRIFT * z / deviation } else { 1.0 })
}

/// One thing to simulate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub service: Service,
    pub node: Node,
    pub setting: Setting,
}

/// A case, and the runs to make of it.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub case: Case,
    pub first_seed: u64,
    /// Long runs are made less often.
    pub runs: u32,
    /// Whether each run has another CPU cost.
    pub drifts: bool,
}

impl Trial {
    fn keys(self) -> Result<Vec<Key>> {
        let Case { service, node, setting } = self.case;
        let requests = service.extent(setting)?.requests.max(ORDINARY_REQUESTS);
        let seeds = seeds(self.first_seed, (f64::from(self.runs) * ORDINARY_REQUESTS / requests).ceil() as u32);
        let on_the_day = |factor| if self.drifts { service.with_cpu_times(factor) } else { service };
        let key = |(factor, seed)| Ok((on_the_day(factor).scenario_on(node, setting)?, seed));
        drifts(seeds.len()).zip(seeds).map(key).collect()
    }
}

/// A run's scenario and seed.
type Key = (String, u64);

pub(super) struct Lab<'a> {
    watcher: &'a dyn Watcher,
    known: BTreeMap<Key, Run>,
}

impl<'a> Lab<'a> {
    pub(super) fn new(watcher: &'a dyn Watcher) -> Self {
        watcher.expect(RUNS_IN_RESERVE * STEPS_PER_RUN);
        Self { watcher, known: BTreeMap::new() }
    }

    /// For a search, which has seeds of its own, so that the same question always gets the same answer.
    pub(super) fn try_out(&mut self, case: Case, runs: u32) -> Result<Figures> {
        self.try_each([case], runs).remove(0)
    }

    /// The same for several cases side by side.
    pub(super) fn try_each(&mut self, cases: impl IntoIterator<Item = Case>, runs: u32) -> Vec<Result<Figures>> {
        self.measure(cases.into_iter().map(|case| Trial { case, first_seed: 1, runs, drifts: false }))
    }

    /// Simulates each trial's stand-in. Clients ease off where random arrivals would overload the service, so there the
    /// clients themselves are simulated.
    pub(super) fn measure(&mut self, trials: impl IntoIterator<Item = Trial>) -> Vec<Result<Figures>> {
        let trials: Vec<_> = trials.into_iter().collect();
        let stand_in = |&trial: &Trial| {
            let (service, factor) = trial.case.service.stand_in(trial.case.setting);
            (Trial { case: Case { service, ..trial.case }, ..trial }, factor)
        };
        let (stand_ins, factors): (Vec<_>, Vec<_>) = trials.iter().map(stand_in).unzip();
        let quick = self.simulate(stand_ins).into_iter().zip(factors);
        let settle = |(trial, (figures, factor)): (Trial, (Result<Figures>, f64))| match figures? {
            figures if figures.overloaded && trial.case.service.load.is_closed() => self.simulate([trial]).remove(0),
            figures => Ok(figures.with_latencies_times(factor)),
        };
        trials.into_iter().zip(quick).map(settle).collect()
    }

    /// Makes those of the trials' runs that have not been made before.
    fn simulate(&mut self, trials: impl IntoIterator<Item = Trial>) -> Vec<Result<Figures>> {
        let mut new = BTreeMap::<String, (Model, Vec<u64>)>::new();
        let plan = |trial: Trial| {
            let keys = trial.keys()?;
            for (scenario, seed) in keys.iter().filter(|key| !self.known.contains_key(key)) {
                let (_, seeds) = match new.entry(scenario.clone()) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert((model(scenario)?, Vec::new())),
                };
                seeds.extend((!seeds.contains(seed)).then_some(*seed));
            }
            Ok((trial.case, keys))
        };
        let plans: Vec<Result<_>> = trials.into_iter().map(plan).collect();
        let variants: Vec<_> = new.values().map(|(model, seeds)| (model, &seeds[..])).collect();
        let Some(made) = try_all(&variants, self.watcher) else {
            return plans
                .iter()
                .map(|_| Err(Diagnostic::error("interrupted before the advice was complete")))
                .collect();
        };
        for (scenario, outcomes) in new.keys().zip(made) {
            self.known.extend(outcomes.iter().map(|outcome| ((scenario.clone(), outcome.seed), Run::of(outcome))));
        }
        let figures = |(case, keys): (Case, Vec<Key>)| {
            Figures::of(case, &Vec::from_iter(keys.iter().filter_map(|key| self.known.get(key).copied())))
        };
        plans.into_iter().map(|plan| plan.map(figures)).collect()
    }

    /// Says that no search is to come.
    pub(super) fn end_search(&self) {
        self.watcher.advance(RUNS_IN_RESERVE * STEPS_PER_RUN);
    }
}
