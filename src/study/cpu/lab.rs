//! Simulates a service under a setting, and remembers what it has simulated.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::service::{Node, Service, Setting, TASK, WORKLOAD, model};
use crate::measure::{Outcome, Recording, share};
use crate::source::Result;
use crate::study::{Estimate, Watcher, run_all, seeds};

/// The standard deviation of a real server's CPU use between runs with the same load, as a share of it.
const DRIFT: f64 = 0.106;
/// A run with more requests than this stands for several.
const ORDINARY_REQUESTS: f64 = 25_000.0;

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
    #[serde(skip)]
    pub(super) p99_by_run: Vec<f64>,
}

impl Figures {
    fn of(case: Case, runs: &[Outcome]) -> Self {
        let Case { service, setting, .. } = case;
        let mean = |figure: fn(&Outcome) -> Option<f64>| runs.iter().filter_map(figure).collect::<Estimate>().mean();
        let cpu_cores_used = mean(|run| Some(run.workloads[WORKLOAD].cpu.cpu_cores_used)).unwrap_or_default();
        let p99_by_run: Option<Vec<_>> = runs.iter().map(|run| run.tasks[TASK].latency_ms.p99).collect();
        let unfinished = mean(|run| Some(share(run.tasks[TASK].unfinished.0, run.tasks[TASK].started.0)));
        // Beside neighbours, a process can fall behind without using all that its limit allows.
        let saturated = setting.is_filled_by(cpu_cores_used.max(service.demand()), service.node_cores)
            || (case.node != Node::Quiet && unfinished > Some(0.1));
        let p99_by_run = p99_by_run.filter(|_| service.load.is_closed() || !saturated).unwrap_or_default();
        let (p99, overloaded) = (Estimate::from_iter(p99_by_run.iter().copied()), p99_by_run.is_empty());
        Self {
            overloaded,
            p50_ms: mean(|run| run.tasks[TASK].latency_ms.p50).filter(|_| !overloaded),
            p90_ms: mean(|run| run.tasks[TASK].latency_ms.p90).filter(|_| !overloaded),
            p99_ms: p99.mean(),
            p99_interval_ms: p99.interval().map(|(low, high)| (low.max(0.0), high)),
            requests_per_s: mean(|run| Some(run.tasks[TASK].ok.0 / run.duration_s)).unwrap_or_default(),
            cpu_cores_used,
            throttled_share: mean(|run| Some(run.workloads[WORKLOAD].cpu.throttled_share())).unwrap_or_default(),
            collections_per_s: mean(|run| Some(run.workloads[WORKLOAD].gc_cycles?.0 / run.duration_s)),
            p99_by_run,
        }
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

impl Case {
    /// How many runs of it are worth this many ordinary ones.
    pub(super) fn runs_for(self, ordinary: u32) -> Result<u32> {
        let requests = self.service.extent(self.setting)?.requests.max(ORDINARY_REQUESTS);
        Ok((f64::from(ordinary) * ORDINARY_REQUESTS / requests).ceil() as u32)
    }
}

pub(super) struct Lab<'a> {
    watcher: &'a dyn Watcher,
    /// By scenario, drift and seeds.
    known: BTreeMap<(String, bool, Vec<u64>), Figures>,
}

impl<'a> Lab<'a> {
    pub(super) fn new(watcher: &'a dyn Watcher) -> Self {
        Self { watcher, known: BTreeMap::new() }
    }

    /// For a search, which has seeds of its own, so that the same question always gets the same answer.
    pub(super) fn try_out(&mut self, case: Case, runs: u32) -> Result<Figures> {
        Ok(self.measure(&[(case, false)], &seeds(1, case.runs_for(runs)?))?.remove(0))
    }

    /// Simulates every case on the same seeds. One that `drifts` has another CPU cost in each run.
    pub(super) fn measure(&mut self, cases: &[(Case, bool)], seeds: &[u64]) -> Result<Vec<Figures>> {
        let (mut keys, mut new, mut models) = (Vec::new(), Vec::new(), Vec::new());
        for &(case @ Case { service, node, setting }, has_drift) in cases {
            let key = (service.scenario_on(node, setting)?, has_drift, seeds.to_vec());
            if !self.known.contains_key(&key) {
                let first = models.len();
                if has_drift {
                    for (factor, seed) in drifts(seeds.len()).zip(seeds.chunks(1)) {
                        models.push((model(&service.with_cpu_times(factor).scenario_on(node, setting)?)?, seed));
                    }
                } else {
                    models.push((model(&key.0)?, seeds));
                }
                new.push((key.clone(), case, first..models.len()));
            }
            keys.push(key);
        }
        let variants: Vec<_> = models.iter().map(|(model, seeds)| (model, *seeds)).collect();
        let runs = run_all(&variants, Recording::default(), self.watcher);
        self.known.extend(new.into_iter().map(|(key, case, own)| (key, Figures::of(case, &runs[own].concat()))));
        Ok(keys.iter().map(|key| self.known[key].clone()).collect())
    }
}
