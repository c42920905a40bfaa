//! What a run can record beside its figures, for plots and exports.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::cpu::CpuSpan;
use crate::engine::{Nanos, Time};
use crate::model::ContainerRef;

/// What to record beside the figures. Recording costs time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// All of [`Detail`].
    pub plots: bool,
}

impl Recording {
    pub const PLOTS: Self = Self { plots: true };
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Detail {
    pub timelines: Timelines,
    /// By task: (quantile, latency in ms) of the `ok` operations, ascending, denser towards the tail.
    pub distributions: IndexMap<String, Vec<(f64, f64)>>,
    /// What the first replica's CPUs did over a few periods, for each workload with a CPU table, and for an apiserver
    /// with a limit.
    pub cpu_timelines: IndexMap<ContainerRef, CpuTimeline>,
    /// The flows that were seen, and their queues.
    pub flows: Vec<Flow>,
}

/// The window in at most a few hundred equal bins.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Timelines {
    /// A level's bin `k` spans `k × step` to `(k + 1) × step`.
    pub step: Nanos,
    /// A task's bins are wider, since a percentile needs many samples.
    pub task_step: Nanos,
    pub levels: BTreeMap<String, Vec<LevelPoint>>,
    pub tasks: IndexMap<String, Vec<TaskPoint>>,
    /// By apiserver instance, in bins like those of the levels.
    pub memory: Vec<Vec<MemoryPoint>>,
}

/// The most bytes in one bin.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MemoryPoint {
    pub resident: f64,
    pub live: f64,
}

/// One bin of a level, summed over instances.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LevelPoint {
    pub nominal_seats: f64,
    pub limit_seats: f64,
    /// The next three are means over the bin.
    pub seats_in_use: f64,
    pub demand_seats: f64,
    pub waiting: f64,
    pub rejected: super::Rejections,
}

/// The operations of a task that arrived in one bin.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TaskPoint {
    pub failed: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

/// What one container's CPUs did over a few CFS periods. The gaps between spans are idle.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CpuTimeline {
    pub from: Time,
    pub to: Time,
    /// The period boundaries between them.
    pub boundaries: Vec<Time>,
    pub spans: Vec<CpuSpan>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Flow {
    pub level: String,
    pub schema: String,
    pub distinguisher: String,
    /// How many queues the level has.
    pub queues: u32,
    pub hand: Vec<u32>,
    pub attempts: u64,
}
