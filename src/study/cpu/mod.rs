//! `cpu`: which CPU limit and GOMAXPROCS suit a service, from a few figures about it.

mod advice;
mod dashboard;
mod service;

use serde::Serialize;

pub use advice::{Aim, Recommendation};
pub use dashboard::Dashboard;
pub use service::{Heap, Load, Service, Setting, Spread};

use self::service::{TASK, WORKLOAD};
use super::{Estimate, Watcher, run_all, seeds};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::measure::{Outcome, Recording};
use crate::source::{Diagnostic, Result};

/// Limits that people write, in millicores.
const USUAL_LIMITS: [u32; 24] = [
    25, 50, 100, 150, 250, 350, 500, 750, 1_000, 1_500, 2_000, 3_000, 4_000, 5_000, 6_000, 8_000, 12_000, 16_000,
    24_000, 32_000, 48_000, 64_000, 96_000, 128_000,
];
/// Where the default limits lie between the lowest and the highest, by ratio. The low end matters most.
const STEPS: [f64; 5] = [0.0, 0.15, 0.35, 0.6, 1.0];

/// What to try.
#[derive(Clone, Debug)]
pub struct Question {
    pub service: Service,
    /// Today's limit, and who sets GOMAXPROCS today.
    pub limit_millicores: Option<u32>,
    pub gomaxprocs: Gomaxprocs,
    /// If empty, limits that suit the demand.
    pub other_limits: Vec<u32>,
    /// Tried beside the named rules.
    pub other_gomaxprocs: Vec<u32>,
    pub p99_target_ms: Option<f64>,
    pub seed: u64,
    pub runs: u32,
}

/// How one setting did: means over the runs.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub setting: Setting,
    /// The rules that give this GOMAXPROCS under this limit.
    pub rules: Vec<String>,
    /// Whether requests arrive faster than they are served. Latency then has no steady value, and is null.
    pub overloaded: bool,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// With 95% confidence.
    pub p99_interval_ms: Option<(f64, f64)>,
    pub requests_per_s: f64,
    pub cpu_cores_used: f64,
    /// Of the CFS periods.
    pub throttled_share: f64,
    /// Whether this is the GOMAXPROCS to choose under this limit.
    pub best_for_limit: bool,
    #[serde(skip)]
    p99_by_run: Vec<f64>,
}

/// The table, and what follows from it.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub service: Service,
    pub seed: u64,
    pub runs: u32,
    /// By rising limit, then without one.
    pub rows: Vec<Row>,
    /// The index in `rows` of today's setting, if a limit was given.
    pub today: Option<usize>,
    pub recommendation: Recommendation,
    pub assumptions: Vec<String>,
    pub warnings: Vec<String>,
}

impl Question {
    /// The setting in force today.
    pub fn today(&self) -> Setting {
        self.setting(self.limit_millicores, false, self.gomaxprocs)
    }

    /// Every setting to simulate. CFS burst is tried on today's limit, or else on the lowest.
    fn settings(&self) -> Vec<Setting> {
        let mut limits = if self.other_limits.is_empty() { self.usual_limits() } else { self.other_limits.clone() };
        limits.extend(self.limit_millicores);
        let with_burst = self.limit_millicores.or(limits.iter().copied().min());
        let quotas = limits.iter().map(|&limit| (Some(limit), false));
        let quotas = quotas.chain(with_burst.map(|limit| (Some(limit), true))).chain([(None, false)]);
        let fixed = self.other_gomaxprocs.iter().map(|&procs| Gomaxprocs::Fixed(procs));
        let rules: Vec<_> = Gomaxprocs::RULES.into_iter().chain(fixed).chain([self.gomaxprocs]).collect();
        let mut settings: Vec<_> =
            quotas.flat_map(|(limit, burst)| rules.iter().map(move |&rule| self.setting(limit, burst, rule))).collect();
        settings
            .sort_by_key(|setting| (setting.limit_millicores.unwrap_or(u32::MAX), setting.burst, setting.gomaxprocs));
        settings.dedup();
        settings
    }

    /// Simulates every setting on the same seeds.
    pub fn answer(&self, watcher: &dyn Watcher) -> Result<Answer> {
        let Service { node_cores, load, .. } = self.service;
        if !load.is_closed() && self.service.demand() >= node_cores.into() {
            let demand = self.service.demand();
            return Err(Diagnostic::error(format!("this load needs {demand:.1} cores, and the node has {node_cores}"))
                .help("give the load of one replica, or a larger --node-cores"));
        }
        let settings = self.settings();
        let models = settings.iter().map(|&setting| self.service.model(setting)).collect::<Result<Vec<_>>>()?;
        let seeds = seeds(self.seed, self.runs);
        let variants: Vec<_> = models.iter().map(|model| (model, &seeds[..])).collect();
        let runs = run_all(&variants, Recording::default(), watcher);
        let mut rows: Vec<_> = settings.iter().zip(&runs).map(|(&setting, runs)| self.row(setting, runs)).collect();
        advice::mark_best(&mut rows);
        Ok(Answer {
            service: self.service,
            seed: self.seed,
            runs: self.runs,
            today: self.limit_millicores.and_then(|_| settings.iter().position(|&setting| setting == self.today())),
            recommendation: advice::recommend(&rows, self.p99_target_ms),
            assumptions: advice::assumptions(&self.service, &rows),
            warnings: Vec::new(),
            rows,
        })
    }

    fn setting(&self, limit_millicores: Option<u32>, burst: bool, rule: Gomaxprocs) -> Setting {
        Setting { limit_millicores, burst, gomaxprocs: rule.resolve(self.service.node_cores, limit_millicores) }
    }

    /// From just above the demand, to one that hardly throttles. Clients that wait can live with less than they ask.
    fn usual_limits(&self) -> Vec<u32> {
        let Service { node_cores, load, cpu_ms, .. } = self.service;
        let demand = self.service.demand().min(node_cores.into());
        // A burst, or a request of five times the mean, fits in one period at this limit.
        let per_request = cpu_ms / CpuSpec::default().period.as_millis();
        let burst = (load.at_once() * per_request).max((5.0 * per_request).min(1.0));
        let (low, high) = if load.is_closed() {
            (demand / 4.0, 3.0 * demand)
        } else {
            (1.15 * demand, 2.0 * burst.max(3.0 * demand))
        };
        let low = low.max(f64::from(USUAL_LIMITS[0]) / 1e3);
        let high = high.min(0.75 * f64::from(node_cores)).max(low);
        let at = |step: f64| 1e3 * low * (high / low).powf(step);
        let enough = |step: &f64| USUAL_LIMITS.into_iter().find(|&limit| f64::from(limit) >= at(*step).floor());
        STEPS.iter().filter_map(enough).filter(|&limit| limit < 1_000 * node_cores).collect()
    }

    fn row(&self, setting: Setting, runs: &[Outcome]) -> Row {
        let mean = |figure: fn(&Outcome) -> Option<f64>| runs.iter().filter_map(figure).collect::<Estimate>().mean();
        let cpu_cores_used = mean(|run| Some(run.workloads[WORKLOAD].cpu.cpu_cores_used)).unwrap_or_default();
        let p99_by_run: Option<Vec<_>> = runs.iter().map(|run| run.tasks[TASK].latency_ms.p99).collect();
        let saturated = setting.is_filled_by(cpu_cores_used.max(self.service.demand()), self.service.node_cores);
        let p99_by_run = p99_by_run.filter(|_| self.service.load.is_closed() || !saturated).unwrap_or_default();
        let (p99, overloaded) = (Estimate::from_iter(p99_by_run.iter().copied()), p99_by_run.is_empty());
        let gives_it = |rule: &Gomaxprocs| self.setting(setting.limit_millicores, setting.burst, *rule) == setting;
        Row {
            setting,
            rules: Gomaxprocs::RULES.into_iter().filter(gives_it).map(|rule| rule.to_string()).collect(),
            overloaded,
            p50_ms: mean(|run| run.tasks[TASK].latency_ms.p50).filter(|_| !overloaded),
            p99_ms: p99.mean(),
            p99_interval_ms: p99.interval().map(|(low, high)| (low.max(0.0), high)),
            requests_per_s: mean(|run| Some(run.tasks[TASK].ok.0 / run.duration_s)).unwrap_or_default(),
            cpu_cores_used,
            throttled_share: mean(|run| Some(run.workloads[WORKLOAD].cpu.throttled_share())).unwrap_or_default(),
            best_for_limit: false,
            p99_by_run,
        }
    }
}
