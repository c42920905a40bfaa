//! Simulates a service under a setting, and remembers what it has simulated.

use std::collections::BTreeMap;

use serde::Serialize;

use super::service::{Node, Service, Setting, TASK, WORKLOAD, model};
use crate::measure::{Outcome, Recording, share};
use crate::source::Result;
use crate::study::{Estimate, Watcher, run_all, seeds};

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
    /// By scenario and seeds.
    known: BTreeMap<(String, Vec<u64>), Figures>,
}

impl<'a> Lab<'a> {
    pub(super) fn new(watcher: &'a dyn Watcher) -> Self {
        Self { watcher, known: BTreeMap::new() }
    }

    /// For a search, which has seeds of its own, so that the same question always gets the same answer.
    pub(super) fn try_out(&mut self, case: Case, runs: u32) -> Result<Figures> {
        Ok(self.measure(&[case], &seeds(1, case.runs_for(runs)?))?.remove(0))
    }

    /// Simulates every case on the same seeds.
    pub(super) fn measure(&mut self, cases: &[Case], seeds: &[u64]) -> Result<Vec<Figures>> {
        let key = |case: &Case| Ok((case.service.scenario_on(case.node, case.setting)?, seeds.to_vec()));
        let keys = cases.iter().map(key).collect::<Result<Vec<_>>>()?;
        let new: Vec<_> = keys.iter().zip(cases).filter(|(key, _)| !self.known.contains_key(key)).collect();
        let models = new.iter().map(|(key, _)| model(&key.0)).collect::<Result<Vec<_>>>()?;
        let variants: Vec<_> = models.iter().map(|model| (model, seeds)).collect();
        for ((key, &case), runs) in new.into_iter().zip(run_all(&variants, Recording::default(), self.watcher)) {
            self.known.insert(key.clone(), Figures::of(case, &runs));
        }
        Ok(keys.iter().map(|key| self.known[key].clone()).collect())
    }
}
