//! What the meters have counted.

use crate::cpu::CpuStats;
use crate::engine::{IdVec, Nanos, Time};
use crate::measure::sli::SliSeries;
use crate::measure::{CacheOutcome, LeaseOutcome, LevelTally, MemoryOutcome, ProbeOutcome, TaskTally};
use crate::sim::ids::{InstanceId, SiteId};
use crate::sim::plan::Plan;

/// Only the meters add to these. They hand them over when the run has ended.
pub(in crate::sim) struct Tallies {
    /// When the window closes. That is early in a run that was stopped.
    pub window_end: Time,
    // By task.
    pub tasks: Vec<TaskTally>,
    pub informers: Vec<InformerTally>,
    pub leases: Vec<LeaseOutcome>,
    pub probes: Vec<ProbeOutcome>,
    pub caches: Vec<CacheOutcome>,
    pub written_bytes: Vec<f64>,

    pub workloads: Vec<WorkloadTally>,
    pub instances: IdVec<InstanceId, InstanceTally>,
    pub sites: IdVec<SiteId, SiteTally>,
    pub etcd: EtcdTally,
    /// By level id.
    pub levels: Vec<LevelTally>,
    /// In the order of the plan's `sli_keys`.
    pub sli: Vec<SliSeries>,
}

/// The calls from one site, and those among them that took longer than the SLO's threshold.
#[derive(Clone, Default)]
pub(in crate::sim) struct SiteTally {
    pub calls: u64,
    pub slow: u64,
}

#[derive(Clone, Default)]
pub(in crate::sim) struct WorkloadTally {
    /// At the end of the window.
    pub replicas: u32,
    pub restarts: u64,
    /// The CPU steps of a workload without a CPU table.
    pub plain_cpu_s: f64,
    pub memory: Option<MemoryOutcome>,
    pub cpu: CpuReading,
}

#[derive(Clone, Default)]
pub(in crate::sim) struct InstanceTally {
    /// The attempts that the instance received from operations that arrived in the window.
    pub attempts: u64,
    pub rejected: u64,
    pub peak_list_bytes: u64,
    pub memory: MemoryOutcome,
    pub cpu: CpuReading,
}

/// The calls of the window's operations, those that timed out included.
#[derive(Clone, Default)]
pub(in crate::sim) struct EtcdTally {
    pub calls: u64,
    pub timed_out: u64,
    pub total_ms: f64,
    pub longest: Nanos,
}

/// The counters of one container, or their sum over a workload, with the settings at the time of the reading.
#[derive(Clone, Copy, Default)]
pub(in crate::sim) struct CpuReading {
    pub stats: CpuStats,
    pub procs: Option<u32>,
    pub millicores: Option<u32>,
}

impl CpuReading {
    /// The first reading is kept as it stands. The second leaves what has been added between the two.
    pub(super) fn update(&mut self, reading: Self) {
        *self = Self { stats: reading.stats - self.stats, ..reading };
    }
}

/// The informers of one task, over all replicas.
#[derive(Clone, Default)]
pub(in crate::sim) struct InformerTally {
    pub syncs: u64,
    /// How many lack a current cache, and since when some have.
    pub stale: u64,
    pub stale_since: Time,
    /// The longest stretch that is over and in which some lacked one.
    pub longest: Nanos,
}

impl Tallies {
    pub(super) fn new(plan: &Plan) -> Self {
        fn defaults<T: Default, List: FromIterator<T>>(count: usize) -> List {
            std::iter::repeat_with(T::default).take(count).collect()
        }
        let (model, tasks) = (plan.model, plan.tasks.len());
        Self {
            window_end: Time::ZERO + model.duration,
            tasks: model.tasks.iter().map(|task| TaskTally::new(task.objective.and_then(|it| it.max_wait))).collect(),
            informers: defaults(tasks),
            leases: defaults(tasks),
            probes: defaults(tasks),
            caches: defaults(tasks),
            written_bytes: defaults(tasks),
            etcd: EtcdTally::default(),
            workloads: defaults(model.workloads.len()),
            instances: defaults(model.apiserver.weights.len()),
            sites: defaults(plan.sites.len()),
            levels: Vec::new(),
            sli: plan.sli_keys.iter().map(|key| SliSeries::new(key.threshold(&model.slo))).collect(),
        }
    }
}
