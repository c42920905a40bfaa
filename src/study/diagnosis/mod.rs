//! Why objectives were missed: from where a task's time went, to the bottleneck that held it up.
//!
//! A bottleneck is named only if the run's figures bear it out. Otherwise it is [`Bottleneck::Unclear`].

mod case;
mod evidence;
mod holders;
mod spans;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use self::case::Case;
pub use self::evidence::{Evidence, Operations};
pub use self::holders::Holder;
use crate::measure::{Cause, CpuOutcome, EtcdOutcome, MemoryOutcome, Miss, MissKind, Outcome};
use crate::model::Model;

/// One bottleneck, and the subjects of the misses that it explains.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub subjects: Vec<String>,
    /// Where the time of the first subject went, if that subject is a task.
    pub evidence: Option<Evidence>,
    pub bottleneck: Bottleneck,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Bottleneck {
    /// Requests waited for a level's seats, or were refused.
    Level { level: String, rejected: f64, holders: Vec<Holder>, stall: Option<Stall> },
    /// The requests that had seats waited for the apiserver's CPU. `busiest` is unknown if the CPU limit changed.
    ServerCpu { cpu: CpuOutcome, instances: usize, busiest: Option<Usage>, has_neighbours: bool, holders: Vec<Holder> },
    /// Too many bytes of LIST answers were being built at once.
    ListBytes { holders: Vec<Holder> },
    /// Containers were killed at their memory limit. `workload` is None for the apiserver.
    Memory { workload: Option<String>, memory: MemoryOutcome, holders: Vec<Holder> },
    /// Requests waited for etcd's disks.
    Etcd { etcd: EtcdOutcome },
    /// A container's CPU limit, or its threads. `parallelism` is the lesser of GOMAXPROCS and the node's cores.
    Container { workload: String, throttled: bool, cpu: CpuOutcome, parallelism: f64, has_neighbours: bool },
    /// A client-side rate limiter. `key` sets it.
    Limiter { key: String, qps: f64 },
    /// Too few workers in `task`. `key` sets their number.
    Workers { task: String, key: String, workers: u32 },
    /// Arrivals waited for a batch of `task` to close.
    Batching { task: String },
    /// An admission webhook that the scenario gives only as a delay, or whose workload is not short of CPU.
    Webhook,
    /// The `shed` setting of `task` refused or delayed arrivals.
    Shedding { task: String },
    /// An apiserver was down.
    Outage { instances: usize },
    /// The task's own workload was down, or a workload that it calls, or one that serves its webhooks.
    Restarts { workload: String, restarts: f64 },
    /// The run stopped early, before anything else could stand out.
    Stopped,
    /// Nothing held the operations up, but the drain was over before they were.
    Unfinished,
    /// Nothing held the operations up: the work takes that long.
    Work,
    /// The figures point at no one bottleneck.
    Unclear,
}

impl Bottleneck {
    /// The tasks that held the most seats, if that is what others waited for.
    pub fn holders(&self) -> &[Holder] {
        match self {
            Self::Level { holders, .. }
            | Self::ServerCpu { holders, .. }
            | Self::ListBytes { holders }
            | Self::Memory { holders, .. } => holders,
            _ => &[],
        }
    }

    /// Equal for the subjects that share one diagnosis. The holders' shares differ a little from subject to subject.
    fn identity(&self, subject: &str) -> String {
        let names = |holders: &[Holder]| Vec::from_iter(holders.iter().map(|holder| holder.task.clone()));
        match self {
            Self::Level { level, holders, .. } => format!("level {level} {:?}", names(holders)),
            Self::ServerCpu { holders, .. } => format!("server CPU {:?}", names(holders)),
            Self::Work | Self::Unclear => format!("only {subject}"),
            _ => format!("{self:?}"),
        }
    }
}

/// A wait outside APF that kept the requests of a level's main holder in their seats.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stall {
    pub cause: Cause,
    /// The cause's share of the time for which those requests ran.
    pub share: f64,
    /// The [`Bottleneck::Container`] of a webhook that is short of CPU.
    pub container: Option<Box<Bottleneck>>,
}

/// How busy the CPU of one apiserver instance was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Usage {
    /// The least of its CPU limit, its GOMAXPROCS and the node's cores.
    pub cores: f64,
    /// The share of those cores that it used, on average over the window.
    pub share: f64,
}

impl Usage {
    /// Whether the instance was short of CPU for most of the window, and not only at times.
    pub fn is_saturated(self) -> bool {
        self.share >= 0.8
    }
}

/// What a miss is about, which decides where to look for its cause.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Symptom {
    /// The run as a whole, or what it stores. The miss's own message says why.
    Run,
    /// The time that the apiserver took over one kind of call.
    Slo,
    ListBytes,
    Memory,
    /// A task's requests were answered 429.
    Refused,
    /// These operations of a task failed or were slow.
    Of(Operations),
}

impl Symptom {
    fn of(miss: &Miss) -> Self {
        match miss.objective {
            MissKind::Stopped | MissKind::Idle | MissKind::EtcdQuota | MissKind::ObjectSize => Self::Run,
            MissKind::Memory => Self::Memory,
            MissKind::Slo => Self::Slo,
            MissKind::MaxListBytes => Self::ListBytes,
            MissKind::MaxThrottled => Self::Refused,
            MissKind::Lease | MissKind::Probe | MissKind::Starved | MissKind::MaxFailed => Self::Of(Operations::Failed),
            // A percentile has no value when it falls on an operation that failed.
            _ if miss.observed.is_none() => Self::Of(Operations::Failed),
            MissKind::Backlog | MissKind::Demand | MissKind::P50 | MissKind::P90 => Self::Of(Operations::All),
            MissKind::CallLatency | MissKind::P99 | MissKind::P999 | MissKind::MaxWait => Self::Of(Operations::Slowest),
        }
    }
}

/// The bottlenecks behind the misses, the gravest first. Each subject is explained once, by its gravest miss.
pub fn diagnose(model: &Model, outcome: &Outcome) -> Vec<Diagnosis> {
    let case = Case::new(model, outcome);
    let mut diagnoses = IndexMap::new();
    let mut explained = BTreeSet::new();
    for miss in outcome.misses.iter().filter(|miss| miss.objective != MissKind::Idle && explained.insert(&miss.subject))
    {
        let (evidence, bottleneck) = match (Symptom::of(miss), outcome.tasks.get_index_of(&miss.subject)) {
            (Symptom::Slo, _) => (None, case.of_slo(&miss.subject)),
            (Symptom::ListBytes, _) => (None, case.of_list_bytes()),
            (Symptom::Memory, _) => (None, case.of_memory(&miss.subject)),
            (Symptom::Refused, Some(task)) => case.of_refusals(task),
            (Symptom::Of(operations), Some(task)) => case.of_task(task, operations),
            (Symptom::Run, _) | (_, None) => continue,
        };
        let entry = diagnoses.entry(bottleneck.identity(&miss.subject));
        entry.or_insert(Diagnosis { subjects: Vec::new(), evidence, bottleneck }).subjects.push(miss.subject.clone());
    }
    diagnoses.into_values().collect()
}
