//! The scenario file as typed structs. Their doc comments are the descriptions in the JSON Schema.

mod container;
mod storage;
mod trust;
mod values;
mod workload;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use container::*;
pub(super) use storage::*;
pub(super) use trust::*;
pub(super) use values::*;
pub(super) use workload::*;

use super::limits::{MAX_APISERVERS, MAX_INFLIGHT, MAX_REPLICAS};
use super::tree::{At, OrNone};
use crate::engine::Nanos;
use crate::kube::DEFAULT_INFLIGHT;
use crate::model::cost::CostTable;

/// Tables under names that the user chooses.
pub(super) type Named<T> = IndexMap<String, At<T>>;

/// A throttlesim scenario: an apiserver, its clients, and what happens to them.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Scenario {
    /// One line, shown in reports.
    pub title: Option<String>,
    /// A longer description, shown in reports.
    pub about: Option<String>,
    /// Another scenario to start from: a file, or a built-in one by name.
    pub extends: Option<String>,
    /// The measured window, from time 0.
    pub duration: At<Duration<MS>>,
    /// Simulated before time 0, and not counted.
    pub warmup: Duration,
    /// How long the window's operations may go on after it. The rest are unfinished.
    pub drain: Duration,
    /// Picks the random numbers.
    pub seed: Seed,
    /// Multiplies the traffic of every task.
    pub load: Load,
    /// The control plane.
    pub apiserver: At<Apiserver>,
    /// The store behind the apiservers.
    pub etcd: Etcd,
    /// Expands into kubelets, the control plane's programs, the usual add-ons and their resources.
    pub cluster: Option<At<Cluster>>,
    /// Edits to priority levels, by name.
    pub level: Named<Level>,
    /// The API latency SLO's thresholds, by scope.
    pub slo: Slo,
    /// What is stored, by resource: `pods`, or `"widgets.example.com"`.
    pub resource: Named<Resource>,
    /// Sets of identical Go programs, by name.
    pub workload: Named<Workload>,
    /// Admission webhooks that workloads serve, by name.
    pub webhook: Named<Webhook>,
    /// What happens during the run.
    pub change: Vec<At<Change>>,
    /// Other ways in which the cluster may be, by name. A result says if it depends on which is true.
    pub reading: Named<Reading>,
    /// How well `import` reproduced the recording. Results repeat a poor fit.
    pub backtest: Backtest,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            title: None,
            about: None,
            extends: None,
            duration: At { value: Duration(Nanos::secs(600)), ..At::default() },
            warmup: Duration(Nanos::secs(60)),
            drain: Duration(Nanos::secs(120)),
            seed: Seed(1),
            load: Load::default(),
            apiserver: At::default(),
            etcd: Etcd::default(),
            cluster: None,
            level: Named::new(),
            slo: Slo::default(),
            resource: Named::new(),
            workload: Named::new(),
            webhook: Named::new(),
            change: Vec::new(),
            reading: Named::new(),
            backtest: Backtest::default(),
        }
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Apiserver {
    /// The Kubernetes release: its default objects, work estimates and borrowing.
    pub version: Release,
    /// Independent instances. A client stays on its instance.
    pub replicas: Count<1, MAX_APISERVERS>,
    /// Each instance's share of the clients. Even by default.
    pub weights: Option<At<Vec<Positive>>>,
    /// The flag of that name. Each instance's seats are the sum of the two flags.
    pub max_requests_inflight: Count<0, MAX_INFLIGHT>,
    /// The flag of that name.
    pub max_mutating_requests_inflight: Count<0, MAX_INFLIGHT>,
    /// The server's deadline for a request.
    pub request_timeout: Duration<MS>,
    /// YAML or JSON applied over the default objects: files, folders, or text of several lines.
    pub manifests: Vec<At<String>>,
    /// Whether lists without a resource version come from the watch cache. By default it follows the version.
    pub consistent_list_from_cache: Option<bool>,
    /// The time of the first borrowing adjustment after time 0. Drawn by default.
    pub first_adjustment: Option<Duration<0, { 10 * SECOND }>>,
    /// By level: its demand for seats before the run, from which borrowing starts. None by default.
    pub recent_demand: Named<Demand>,
    /// Each instance's CPU.
    pub cpu: At<Cpu>,
    /// Each instance's memory.
    pub memory: Memory,
    /// How much faster the hardware is than that of the built-in costs.
    pub speed: Positive,
    /// The factor by which the built-in costs may be too high or too low. It sets the range of a result.
    pub cost_error: At<Positive>,
    /// Multiplies the time that a busy server takes to notice input from the network.
    pub hand_off_scale: Positive,
    /// Multiplies the heap of a server at rest.
    pub heap_scale: Positive,
    /// The chance that a request makes its client connect afresh, to any instance.
    pub goaway_chance: At<Share>,
    /// An objective: the most bytes of LIST answers in flight on one instance.
    pub max_list_bytes: OrNone<Size>,
}

impl Default for Apiserver {
    fn default() -> Self {
        Self {
            version: Release::default(),
            replicas: Count(1),
            weights: None,
            max_requests_inflight: Count(DEFAULT_INFLIGHT[0]),
            max_mutating_requests_inflight: Count(DEFAULT_INFLIGHT[1]),
            request_timeout: Duration(Nanos::secs(60)),
            manifests: Vec::new(),
            consistent_list_from_cache: None,
            first_adjustment: None,
            recent_demand: Named::new(),
            cpu: At::default(),
            memory: Memory::default(),
            speed: Number(1.0),
            cost_error: At { value: Number(CostTable::BUILT_IN.error), ..At::default() },
            hand_off_scale: Number(1.0),
            heap_scale: Number(1.0),
            goaway_chance: At::default(),
            max_list_bytes: OrNone(None),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Demand {
    /// The most seats that were in use or waited for, in the last 10 seconds.
    pub peak: Count,
    /// The server's `demand_seats_smoothed`.
    pub smoothed: Rate,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cluster {
    /// Each runs a kubelet, kube-proxy and a network agent.
    pub nodes: Option<Count<1, MAX_REPLICAS>>,
    /// Running pods on each node.
    #[serde(default = "count::<30, 0, 1_000>")]
    pub pods_per_node: Count<0, 1_000>,
    /// Pods started, and as many deleted, each second in the whole cluster. The default is one for each 100 nodes.
    pub pod_churn: Option<Rate>,
    /// Whether the usual workloads and resources are added, as they are by default. If not, `nodes` only counts.
    pub standard: Option<bool>,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Level {
    /// `nominalConcurrencyShares`.
    pub shares: Option<At<Count>>,
    /// `lendablePercent`.
    pub lendable_percent: Option<At<Count<0, 100>>>,
    /// `borrowingLimitPercent`, or "none" to borrow without limit.
    pub borrowing_limit_percent: Option<At<OrNone<Count>>>,
    /// What happens to a request that finds no free seat.
    pub limit_response: Option<At<LimitResponse>>,
    /// The number of queues.
    pub queues: Option<At<Count<1>>>,
    /// How many of the queues each flow may use.
    pub hand_size: Option<At<Count<1>>>,
    /// The most requests that wait in one queue.
    pub queue_length_limit: Option<At<Count<1>>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub(super) enum LimitResponse {
    Queue,
    Reject,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Slo {
    /// For calls on one object.
    pub resource: Interval,
    /// For lists in one namespace.
    pub namespace: Interval,
    /// For lists across the cluster.
    pub cluster: Interval,
}

impl Default for Slo {
    fn default() -> Self {
        let [resource, namespace, cluster] = [1, 30, 30].map(|seconds| Duration(Nanos::secs(seconds)));
        Self { resource, namespace, cluster }
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Webhook {
    /// The task that serves it: "WORKLOAD.TASK".
    pub call: At<String>,
    /// Mutating webhooks are called one after another, and then the validating ones side by side.
    #[serde(default)]
    pub kind: WebhookKind,
    /// The writes that it admits, such as "create pods". An update and a patch are the same to a webhook.
    pub writes: At<Vec<At<String>>>,
    /// `timeoutSeconds`.
    #[serde(default = "seconds::<10, MS, { 30 * SECOND }>")]
    pub timeout: Duration<MS, { 30 * SECOND }>,
    /// What happens to the write when the call fails.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum WebhookKind {
    #[default]
    Mutating,
    Validating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub(super) enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

/// A time and one action.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    /// When it happens.
    pub at: Duration,
    /// Applies manifests: files, folders, or text of several lines.
    pub apply: Option<At<Vec<At<String>>>>,
    /// Deletes "flowschema/NAME", "prioritylevelconfiguration/NAME", or the objects of a manifest.
    pub delete: Option<At<Vec<At<String>>>>,
    /// Stops this instance, counted from 0, and starts it afresh after `down`.
    pub restart_apiserver: Option<At<Count>>,
    /// With `restart_apiserver`: how long the instance is away. The default is 30s.
    pub down: Option<At<Duration>>,
    /// With `restart_apiserver`: how long the instance first goes on with what it has. By default it is killed.
    pub grace: Option<At<Duration>>,
    /// Stops this instance for good.
    pub lose_apiserver: Option<At<Count>>,
    /// The time of etcd's syncs that start from then on.
    pub etcd_sync: Option<At<Dist>>,
    /// Restarts all replicas of this workload at once.
    pub restart: Option<At<String>>,
    /// Restarts the replicas of this workload one by one, evenly over `over`.
    pub roll: Option<At<String>>,
    /// Gives this workload a new number of `replicas`.
    pub scale: Option<At<String>>,
    /// With `scale`: the new number.
    pub replicas: Option<At<Count<0, MAX_REPLICAS>>>,
    /// Gives this workload, or "apiserver", a new CPU `limit`.
    pub cpu_limit: Option<At<String>>,
    /// With `cpu_limit`: the new limit.
    pub limit: Option<At<Limit>>,
    /// Moves the Poisson rate of this task, "WORKLOAD.TASK", in a straight line.
    pub ramp: Option<At<String>>,
    /// With `ramp`: the new rate, per second and replica.
    pub to: Option<At<Rate>>,
    /// With `roll`, `scale` or `ramp`: how long it takes. `roll` needs it; the others act at once by default.
    pub over: Option<At<Duration>>,
}

fn count<const N: u32, const MIN: u32, const MAX: u32>() -> Count<MIN, MAX> {
    Count(N)
}

fn seconds<const N: i64, const MIN: i64, const MAX: i64>() -> Duration<MIN, MAX> {
    Duration(Nanos::secs(N))
}

/// The kind of APF object that an entry of `delete` names.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Schema,
    Level,
}

/// Reads `KIND/NAME` as kubectl does. Anything else names a manifest.
pub(super) fn kind_and_name(text: &str) -> Option<(Kind, &str)> {
    let (kind, name) = text.split_once('/').filter(|_| !text.contains('\n'))?;
    match kind.to_ascii_lowercase().trim_end_matches('s') {
        "flowschema" => Some((Kind::Schema, name)),
        "prioritylevelconfiguration" => Some((Kind::Level, name)),
        _ => None,
    }
}
