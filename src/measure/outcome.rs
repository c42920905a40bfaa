//! The result of a run: the value behind `-o json` and every other format.
//!
//! Every figure is a float or a [`Count`], so that the mean over several runs has the same shape.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Cause, Causes, Check, Detail, EtcdOutcome, MemoryOutcome, Miss, MissKind, Verdict};
use crate::engine::Time;

/// The version of the JSON layout.
pub const FORMAT: u32 = 1;
/// This release of throttlesim.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A number of things. It has a fraction only as a mean over runs, and is written as an integer otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
pub struct Count(pub f64);

impl From<u64> for Count {
    fn from(count: u64) -> Self {
        Self(count as f64)
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 { serializer.serialize_i64(self.0 as i64) } else { serializer.serialize_f64(self.0) }
    }
}

/// What one run showed, or the mean of several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub format: u32,
    /// The release that made it. None in a result that 0.1.0 wrote.
    #[serde(default)]
    pub throttlesim_version: Option<String>,
    pub title: Option<String>,
    pub seed: u64,
    pub duration_s: f64,
    pub verdict: Verdict,
    /// Why the verdict is `missed`.
    pub misses: Vec<Miss>,
    /// Every objective of one run, met or not. A mean of several runs has none.
    #[serde(skip)]
    pub checks: Vec<Check>,
    /// By `WORKLOAD.TASK`.
    pub tasks: IndexMap<String, TaskOutcome>,
    pub workloads: IndexMap<String, WorkloadOutcome>,
    pub apiserver: ApiserverOutcome,
    #[serde(default)]
    pub etcd: EtcdOutcome,
    pub levels: BTreeMap<String, LevelOutcome>,
    pub sli: Vec<SliRow>,
    /// What the user gave that changed nothing, as sentences.
    #[serde(default)]
    pub unused_input: Vec<String>,
    /// The defaults and weak spots of the model that shaped this result.
    pub assumptions: Vec<String>,
    /// Doubts about the result, each with its remedy.
    pub warnings: Vec<String>,
    /// What was recorded beside the figures, for plots and exports.
    #[serde(skip)]
    pub detail: Detail,
}

impl Outcome {
    /// Why the run, or one of the runs, stopped at a limit of the simulator.
    pub fn stop(&self) -> Option<&Miss> {
        self.misses.iter().find(|miss| miss.objective == MissKind::Stopped)
    }

    /// Those that arrived in the window.
    pub(crate) fn operations(&self) -> f64 {
        self.tasks.values().map(|task| task.started.0).sum()
    }

    pub fn is_stopped(&self) -> bool {
        self.stop().is_some()
    }

    /// Whether the run misses only because something did not run.
    pub(crate) fn is_idle(&self) -> bool {
        !self.misses.is_empty() && self.misses.iter().all(|miss| miss.objective == MissKind::Idle)
    }
}

/// Operations that arrived in the window, over all replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskOutcome {
    /// The sum of the next six.
    pub started: Count,
    pub ok: Count,
    /// Joined an operation that was already waiting. Not a failure.
    pub merged: Count,
    pub rejected: Count,
    pub timed_out: Count,
    pub errored: Count,
    pub unfinished: Count,
    /// HTTP exchanges, retries included.
    pub attempts: Count,
    /// Attempts answered 429.
    pub throttled: Count,
    /// Of the `ok` operations, from arrival.
    pub latency_ms: Latency,
    /// Means over the `ok` operations. They add up to the mean latency.
    pub breakdown_ms: Breakdown,
    /// Splits `breakdown_ms.server`.
    pub server_ms: ServerBreakdown,
    /// Means over roughly the slowest 1% of the `ok` operations.
    pub slowest_ms: Causes,
    /// Means over the operations that failed, up to their failure.
    pub failed_ms: Causes,
    /// The priority levels that its attempts went to, busiest first.
    pub levels: Vec<String>,
    /// The seats that its requests held: the mean over the window and the instances.
    pub seats_in_use: f64,
    /// False if the task has `objective = "none"`.
    pub has_objective: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub informer: Option<InformerOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<CacheOutcome>,
}

impl TaskOutcome {
    pub fn failed(&self) -> f64 {
        self.rejected.0 + self.timed_out.0 + self.errored.0 + self.unfinished.0
    }

    /// The share of operations that failed. Merged ones share the fate of others, and are left out.
    pub fn failed_share(&self) -> f64 {
        share(self.failed(), self.ok.0 + self.failed())
    }

    /// The share of attempts answered 429.
    pub fn throttled_share(&self) -> f64 {
        share(self.throttled.0, self.attempts.0)
    }

    /// `breakdown_ms` and `server_ms` as one list.
    pub fn causes(&self) -> Causes {
        let (client, server) = (self.breakdown_ms, self.server_ms);
        let mean = |cause| match cause {
            Cause::WorkerQueue => client.worker_queue,
            Cause::Cpu => client.cpu,
            Cause::RunQueue => client.run_queue,
            Cause::CfsThrottled => client.cfs_throttled,
            Cause::Wait => client.wait,
            Cause::ClientLimiter => client.client_limiter,
            Cause::ApfQueue => client.apf_queue,
            Cause::RetryBackoff => client.retry_backoff,
            Cause::ServerCpu => server.cpu,
            Cause::ServerRunQueue => server.run_queue,
            Cause::ServerCfsThrottled => server.cfs_throttled,
            Cause::ServerWait => server.wait,
            Cause::ServerWebhook => server.webhook,
            Cause::Refusal => server.refusal,
            Cause::Transfer => server.transfer,
        };
        Cause::ALL.into_iter().filter_map(|cause| Some((cause, mean(cause).filter(|&ms| ms > 0.0)?))).collect()
    }
}

/// Zero of nothing is 0.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Null without samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latency {
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
}

/// Where an operation's time went, as its client sees it. Null without samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Breakdown {
    pub worker_queue: Option<f64>,
    pub cpu: Option<f64>,
    pub run_queue: Option<f64>,
    pub cfs_throttled: Option<f64>,
    pub wait: Option<f64>,
    pub client_limiter: Option<f64>,
    pub apf_queue: Option<f64>,
    pub retry_backoff: Option<f64>,
    pub server: Option<f64>,
}

/// Where the time inside the apiserver went, its APF queue aside. Null without samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerBreakdown {
    pub cpu: Option<f64>,
    pub run_queue: Option<f64>,
    pub cfs_throttled: Option<f64>,
    pub wait: Option<f64>,
    pub webhook: Option<f64>,
    pub refusal: Option<f64>,
    pub transfer: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InformerOutcome {
    /// Caches filled by a list or a streaming list, first lists and relists alike.
    pub syncs: Count,
    /// The longest stretch during which some replica had no current cache. Null if one was still without at the end.
    pub all_synced_after_s: Option<f64>,
    /// Informers without a current cache at the end.
    pub unsynced: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeaseOutcome {
    /// Times that a leader lost its lease, or that a node would have turned NotReady.
    pub lost: Count,
    pub first_lost_at_s: Option<f64>,
    /// The longest time between two renewals.
    pub longest_gap_s: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProbeOutcome {
    /// Times that the probe reached its failure threshold, so that a container was restarted or turned unready.
    pub tripped: Count,
    pub first_tripped_at_s: Option<f64>,
}

impl LeaseOutcome {
    pub fn lose(&mut self, at: Time) {
        self.lost.0 += 1.0;
        self.first_lost_at_s = Some(self.first_lost_at_s.map_or(at.as_secs(), |first| first.min(at.as_secs())));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CacheOutcome {
    pub hits: Count,
    pub misses: Count,
}

/// CPU use in the window, summed over replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CpuOutcome {
    /// Null for a workload without a CPU table.
    pub gomaxprocs: Option<Count>,
    /// Of one replica.
    pub limit_cores: Option<f64>,
    pub cpu_cores_used: f64,
    pub nr_periods: Count,
    pub nr_throttled: Count,
    /// Summed over CPUs, as the kernel does.
    pub throttled_s: f64,
}

impl CpuOutcome {
    /// The usual dashboard figure: the share of periods with any throttling.
    pub fn throttled_share(&self) -> f64 {
        share(self.nr_throttled.0, self.nr_periods.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadOutcome {
    /// At the end of the window.
    pub replicas: Count,
    pub restarts: Count,
    #[serde(flatten)]
    pub cpu: CpuOutcome,
    /// Garbage collections. None without a `gc` table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gc_cycles: Option<Count>,
    /// None without a `memory` table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryOutcome>,
}

/// All instances together, and each alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApiserverOutcome {
    #[serde(flatten)]
    pub cpu: CpuOutcome,
    #[serde(flatten)]
    pub memory: MemoryOutcome,
    /// On the instance where it was highest.
    pub peak_list_bytes: Count,
    pub instances: Vec<InstanceOutcome>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InstanceOutcome {
    #[serde(flatten)]
    pub cpu: CpuOutcome,
    #[serde(flatten)]
    pub memory: MemoryOutcome,
    pub attempts: Count,
    pub rejected: Count,
    /// Stored bytes of the LIST answers being built at one time.
    pub peak_list_bytes: Count,
}

/// Attempts of the window's operations, over all instances.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LevelOutcome {
    /// Of one instance, when the level last existed.
    pub nominal_seats: Count,
    /// The limit in force on one instance during the window, after borrowing. Null for the exempt level.
    pub limit_seats: Option<Range>,
    /// The mean over the window and the instances.
    pub seats_in_use: f64,
    pub dispatched: Count,
    pub rejected: Rejections,
    /// Of the dispatched.
    pub wait_ms: Wait,
}

impl LevelOutcome {
    pub fn had_traffic(&self) -> bool {
        self.dispatched.0 + self.rejected.total() > 0.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub min: Count,
    pub max: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Rejections {
    pub queue_full: Count,
    pub time_out: Count,
    pub concurrency_limit: Count,
}

impl Rejections {
    pub fn total(&self) -> f64 {
        self.queue_full.0 + self.time_out.0 + self.concurrency_limit.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    pub mean: Option<f64>,
    pub p99: Option<f64>,
}

/// The API call latency SLI of one kind of call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SliRow {
    pub resource: String,
    pub subresource: String,
    pub verb: String,
    pub scope: String,
    /// Exact, unlike Prometheus' own.
    pub count: Count,
    /// The three queries, as Prometheus computes them. Null where it has no answer.
    pub p99_s: Option<f64>,
    pub windowed_p99_s: Option<f64>,
    pub five_minute_p99_s: Option<f64>,
    /// With queue wait and webhooks.
    pub server_p99_s: Option<f64>,
    pub threshold_s: f64,
    /// By exact counts: in no five minutes did over 1% of the calls exceed the threshold.
    pub met: bool,
}
