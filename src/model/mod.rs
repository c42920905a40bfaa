//! The validated scenario, with defaults filled in and names turned into indexes. This is what a run takes.

mod calls;
mod client;
pub(crate) mod cost;
mod derived;
pub(crate) mod footprint;
mod resource;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use self::client::BucketScope;
pub use self::client::{Bucket, Client};
pub use self::resource::{Resource, Shape};
use crate::apf::RecentDemand;
use crate::cpu::{CpuSpec, MemorySpec, Neighbour};
use crate::engine::{Dist, Nanos, Time};
use crate::etcd::EtcdSpec;
use crate::kube::{Objects, Probe, User, Version};

/// An index into [`Model::workloads`].
pub type WorkloadId = usize;
/// An index into [`Model::tasks`].
pub type TaskId = usize;
/// An index into [`Model::resources`].
pub type ResourceId = usize;

/// Names the container that all apiserver instances, or all replicas of a workload, run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ContainerRef {
    Apiserver,
    Workload(WorkloadId),
}

/// Stands for the replica's index in a user, group, path or query.
pub const REPLICA: &str = "{i}";

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    pub title: Option<String>,
    pub about: Option<String>,
    pub duration: Nanos,
    pub warmup: Nanos,
    pub drain: Nanos,
    pub seed: u64,
    pub apiserver: Apiserver,
    pub etcd: EtcdSpec,
    pub slo: Slo,
    /// Every resource that a table or a request names.
    pub resources: Vec<Resource>,
    pub workloads: Vec<Workload>,
    /// The tasks of all workloads, informers and leases included.
    pub tasks: Vec<Task>,
    pub webhooks: Vec<Webhook>,
    /// In order of time.
    pub changes: Vec<Change>,
    /// The defaults that stood in for what the scenario left out, as sentences.
    pub assumptions: Vec<String>,
    /// Where it did not reproduce the recording that it was imported from, as sentences.
    pub poor_fits: Vec<String>,
    /// What the user gave that cannot change the result, as sentences.
    pub unused_input: Vec<String>,
    /// An estimate of what one run takes before any backlog builds up.
    pub memory_bytes: f64,
    /// A run stops when it has more operations in progress.
    pub max_in_progress: u32,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Apiserver {
    pub version: Version,
    /// One for each instance: its share of the clients. Positive; they need not add up to 1.
    pub weights: Vec<f64>,
    /// Of each instance: the sum of the two in-flight flags.
    pub seats: u32,
    pub request_timeout: Nanos,
    /// The APF objects at the start, every override applied.
    pub objects: Arc<Objects>,
    pub(crate) given: Given,
    pub consistent_list_from_cache: bool,
    pub first_adjustment: Option<Nanos>,
    /// By the name of a level.
    pub(crate) recent_demand: Vec<(String, RecentDemand)>,
    pub cpu: CpuSpec,
    /// On the node of each instance.
    pub neighbours: Vec<Neighbour>,
    pub memory: MemorySpec,
    /// How much faster the hardware is than that of the built-in costs.
    pub speed: f64,
    /// The factor by which the built-in costs may be too high or too low. At least 1.
    pub cost_error: f64,
    /// Factors on the time of a hand-off, and on the heap at rest.
    pub hand_off_scale: f64,
    pub heap_scale: f64,
    /// The chance that a request makes its client connect afresh.
    pub goaway_chance: f64,
    /// An objective: the most bytes of LIST answers in flight on one instance.
    pub max_list_bytes: Option<u64>,
}

/// The SLO's thresholds by scope.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Slo {
    pub resource: Nanos,
    pub namespace: Nanos,
    pub cluster: Nanos,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Workload {
    pub name: String,
    /// May be 0.
    pub replicas: u32,
    /// The instance to which they first connect. It wraps around if there are fewer.
    pub apiserver: Option<u32>,
    pub cpu: Option<CpuSpec>,
    /// On the node of each replica. Only a workload with a CPU table has any.
    pub neighbours: Vec<Neighbour>,
    pub memory: Option<MemorySpec>,
    /// Without it the workload is already running; with it, replicas start cold, evenly over `spread`.
    pub start: Option<Time>,
    pub spread: Nanos,
    /// From a process's exit to the start of the next.
    pub restart_delay: Nanos,
    /// The first is the one that its tasks share.
    pub clients: Vec<Client>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Task {
    /// `WORKLOAD.TASK`.
    pub name: String,
    pub workload: WorkloadId,
    /// With the groups that authentication adds.
    pub user: User,
    /// An index into the workload's `clients`.
    pub client: usize,
    pub objective: Option<Objective>,
    pub role: Role,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Role {
    Steps(Job),
    Informer(Informer),
    /// At most one in a workload. Its informers and arrivals then run on the leader alone.
    LeaderElection(LeaderElection),
    NodeLease(NodeLease),
}

impl Task {
    pub(crate) fn probe(&self) -> Option<JobProbe> {
        if let Role::Steps(job) = &self.role { job.probe } else { None }
    }
}

/// A task that runs the user's steps.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    pub arrival: Option<Arrival>,
    pub start: Option<Time>,
    pub stop: Option<Time>,
    /// At least 1.
    pub workers: Option<u32>,
    pub timeout: Option<Nanos>,
    /// A task has at most one of `queue` and `batch`, and then nothing waits for it: no `call`, no webhook, no
    /// closed loop.
    pub queue: Option<WorkQueue>,
    pub batch: Option<Batch>,
    pub shed: Option<Shed>,
    /// Whether an operation goes on when its caller has given up. Such a task has no `timeout`.
    pub ignores_cancel: bool,
    /// If the kubelet sends its arrivals. They then come at the probe's period, and have its time-out.
    pub probe: Option<JobProbe>,
    pub steps: Vec<Step>,
    /// A low estimate of how long an operation takes when nothing holds it up.
    pub(crate) unloaded: Nanos,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct JobProbe {
    pub spec: Probe,
    /// Whether its handler answers only once the replica's informers have synced.
    pub needs_sync: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Arrival {
    /// Zero is allowed.
    Poisson {
        per_second: f64,
    },
    Every {
        interval: Nanos,
        batch: u32,
    },
    Once {
        count: u32,
    },
    Closed {
        clients: u32,
        think: Dist,
    },
    /// In order of time, and none before the warm-up. A [`Dist::Column`] of the task's own steps has one value for each row.
    Trace(Arc<[TraceRow]>),
    /// Each write by another workload that this informer of the task's workload sees.
    Watch {
        informer: TaskId,
        writes: Vec<WriteFilter>,
    },
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TraceRow {
    pub at: Time,
    pub replica: u32,
}

/// `"create pods/binding"`. No filters at all let every write pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriteFilter {
    pub verb: String,
    pub subresource: String,
}

/// A work queue: an arrival picks one of `keys` at random, and merges with an operation that waits on that key.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WorkQueue {
    pub keys: u32,
    /// Whether a failed key comes back after its back-off.
    pub requeue: bool,
}

/// Arrivals merge into one operation, which starts when the first of these holds. At least one time is set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Batch {
    pub quiet: Option<Nanos>,
    pub max_age: Option<Nanos>,
    pub max_items: Option<u32>,
}

/// Arrivals that are refused at once.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Shed {
    /// While the exponentially weighted mean latency is at least `above`, all but `always_admit` a second.
    Latency { above: Nanos, half_life: Nanos, always_admit: Option<Bucket> },
    /// Those that would wait longer than `max_wait` for a token.
    Rate { bucket: Bucket, max_wait: Nanos },
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    pub action: Action,
    /// For `Parallel`, this many copies of its elements at once. May be 0.
    pub times: u32,
    /// Drawn once, for all `times` together.
    pub chance: f64,
    /// On a hit the step is skipped.
    pub cache: Option<Cache>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// `per_item` is paid for each item of the batch, or of the last list.
    Cpu {
        work: Dist,
        per_item: Nanos,
        alloc: u64,
    },
    Wait(Dist),
    Api(Request),
    /// Calls, sends, enqueues and webhooks form no cycle.
    Call {
        task: TaskId,
        timeout: Option<Nanos>,
        balance: Balance,
    },
    Send {
        task: TaskId,
        timeout: Option<Nanos>,
        balance: Balance,
    },
    /// Adds work to a task of the same replica, which keeps this operation's cause. `keys = N` adds each of the keys
    /// `0..N`, to a task with a `queue` of at least N keys; otherwise it is one arrival.
    Enqueue {
        task: TaskId,
        keys: Option<u32>,
    },
    Sequence(Vec<Step>),
    Parallel {
        branches: Vec<Step>,
        max_concurrent: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Balance {
    Random,
    Sticky,
}

/// A cache in each replica.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Cache {
    HitRatio(f64),
    /// A lookup picks one of `keys` at random. An entry is made when the step succeeds.
    Keyed {
        keys: u32,
        ttl: Nanos,
        uses: Option<u32>,
    },
}

/// A client-go call. `path` and `query` may hold [`REPLICA`], and always parse.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    pub method: &'static str,
    pub path: String,
    /// Without the `?`.
    pub query: String,
    /// None for a non-resource URL.
    pub resource: Option<ResourceId>,
    pub returns: Option<u64>,
    pub cost: Cost,
}

/// What the server does while a request holds its seats.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cost {
    /// None for the built-in cost model.
    pub given: Option<GivenCost>,
    /// A factor on the built-in costs, and a wait beside them.
    pub scale: f64,
    pub extra: Dist,
    pub webhook: Dist,
    pub alloc: u64,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GivenCost {
    pub cpu: Dist,
    pub wait: Dist,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Informer {
    /// A list of the collection, with the selectors as its query. The options that a reflector sends are added to it.
    pub list: Request,
    /// This many alike in each replica, such as a kubelet's watches on single ConfigMaps.
    pub copies: u32,
    /// Whether the client asks for a streaming list. The server's version decides whether it gets one.
    pub watch_list: bool,
    /// Whether it lists page by page, with no resource version.
    pub paged: bool,
    /// The client's CPU for each object of a list.
    pub per_item: Nanos,
    /// It asks the server to end its watch after one to two times this.
    pub min_watch_timeout: Nanos,
}

/// The two calls on a Lease.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeaseCalls {
    pub get: Request,
    pub update: Request,
}

/// The task's client is its own, with a time-out of max(1 s, `renew_deadline` / 2).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeaderElection {
    pub calls: LeaseCalls,
    pub lease_duration: Nanos,
    pub renew_deadline: Nanos,
    pub retry_period: Nanos,
}

impl LeaderElection {
    /// A standby pauses for `retry_period`, and for up to this many more of them.
    pub(crate) const JITTER: f64 = 1.2;
}

/// The task's client is its own, with no limiter and a time-out of 10 s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeLease {
    pub calls: LeaseCalls,
    pub interval: Nanos,
    /// How long after its last renewal a node turns NotReady.
    pub grace: Nanos,
}

/// An admission webhook that a task serves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Webhook {
    pub name: String,
    pub task: TaskId,
    pub resource: ResourceId,
    /// Not empty.
    pub writes: Vec<WriteFilter>,
    pub timeout: Nanos,
    /// `failurePolicy: Ignore`.
    pub fail_open: bool,
    /// Validating webhooks are called side by side, after the mutating ones.
    pub validates: bool,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Objective {
    pub p50: Option<Nanos>,
    pub p90: Option<Nanos>,
    pub p99: Option<Nanos>,
    pub p999: Option<Nanos>,
    /// Shares from 0 to 1.
    pub max_failed: f64,
    pub max_throttled: f64,
    /// Leases lost, nodes turned NotReady, or times that a probe reached its failure threshold.
    pub max_lost: u32,
    /// The p99 of the time for which operations are held up. For an informer, the longest time without a current cache.
    pub max_wait: Option<Nanos>,
    /// Whether the scenario states it, for the task or for its workload.
    pub(crate) is_written: bool,
}

impl Objective {
    pub(crate) fn bounds_latency(&self) -> bool {
        self.p50.or(self.p90).or(self.p99).or(self.p999).is_some()
    }
}

/// The names of the APF objects that the user added or changed, and so expects requests to reach.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    pub schemas: BTreeSet<String>,
    pub levels: BTreeSet<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    pub at: Time,
    pub action: ChangeAction,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ChangeAction {
    /// All APF objects after an apply or a delete.
    Reload(Arc<Objects>),
    /// An instance begins to shut down: it finishes what it has, and its clients send new requests elsewhere.
    CloseApiserver { instance: usize },
    /// Stops an instance, and starts it afresh after `down`; without that it is lost.
    StopApiserver { instance: usize, down: Option<Nanos> },
    /// The time of etcd's syncs that start from now on.
    EtcdSync(Dist),
    /// Restarts the replicas, evenly over this time: zero is all at once.
    Restart { workload: WorkloadId, over: Nanos },
    /// New replicas start cold, evenly over this time.
    Scale { workload: WorkloadId, replicas: u32, over: Nanos },
    /// Resizes the apiserver, or a workload that has a CPU table.
    CpuLimit { of: ContainerRef, millicores: Option<u32> },
    /// Moves a Poisson rate in a straight line from its present value.
    Ramp { task: TaskId, per_second: f64, over: Nanos },
}
