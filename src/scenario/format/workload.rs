//! The tables under `[workload]`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    Count, Cpu, Dist, Duration, Interval, Load, MS, Memory, Named, PerItem, Positive, Qps, Rate, Release, SECOND,
    Share, Size,
};
use crate::engine::Nanos;
use crate::scenario::limits::{MAX_APISERVERS, MAX_REPLICAS};
use crate::scenario::tree::{At, OrNone};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Workload {
    /// Identical processes, or "nodes" for one on each node of the [cluster]. Rates and workers are per replica.
    #[schemars(schema_with = "replicas")]
    pub replicas: Count<0, MAX_REPLICAS>,
    /// "NAMESPACE/NAME". The default is the workload's name in `default`.
    pub service_account: Option<At<String>>,
    /// A user's name, in place of a service account.
    pub user: Option<At<String>>,
    /// Groups beside those that authentication adds.
    pub groups: Option<Vec<String>>,
    /// The instance to which its replicas first connect, counted from 0. Without it, they are spread over all.
    pub apiserver: OrNone<Count<0, MAX_APISERVERS>>,
    /// The container's CPU. Without it, CPU steps are plain delays.
    pub cpu: OrNone<At<Cpu>>,
    /// The container's memory, which its informers and lists fill. Without it, none is counted.
    pub memory: OrNone<Memory>,
    /// The settings of its client-go.
    pub client: Client,
    /// Multiplies the traffic of its tasks.
    pub load: Load,
    /// When the replicas start, cold. Without it they are already running.
    pub start: OrNone<Duration>,
    /// The time over which they start, evenly.
    pub spread: At<Duration>,
    /// From a process's exit to the start of the next.
    pub restart_delay: Duration,
    /// What it does, by name.
    pub task: Named<Task>,
    /// What it lists and then watches, by name.
    pub informer: Named<Informer>,
    /// Makes the replicas compete for a Lease. Informers and arrivals then run on the leader alone.
    pub leader_election: OrNone<At<LeaderElection>>,
    /// Makes each replica renew a node's Lease, as a kubelet does.
    pub node_lease: OrNone<At<NodeLease>>,
    /// What its tasks, informers and leases must achieve, or "none". Their own `objective` overrides it key by key.
    pub objective: At<Goal>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            replicas: Count(1),
            service_account: None,
            user: None,
            groups: None,
            apiserver: OrNone(None),
            cpu: OrNone(None),
            memory: OrNone(None),
            client: Client::default(),
            start: OrNone(None),
            spread: At::default(),
            load: Load::default(),
            restart_delay: Duration(Nanos::secs(10)),
            task: Named::new(),
            informer: Named::new(),
            leader_election: OrNone(None),
            node_lease: OrNone(None),
            objective: At::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Client {
    /// The settings of a well-known client, which the other keys override.
    pub preset: Option<Preset>,
    /// The Kubernetes release whose client libraries it is built with. The default is the apiserver's.
    pub version: Option<Release>,
    /// The token bucket's rate. There is no bucket by default, or with a negative rate.
    pub qps: Option<OrNone<Qps>>,
    /// The token bucket's size. The default is 10.
    pub burst: Option<Count<1>>,
    /// How often a call is sent again when the server asks for that. The default is 10.
    pub retries: Option<Count<0, 1_000>>,
    /// Covers all attempts of a call, and is sent to the server. There is none by default.
    pub timeout: Option<OrNone<Interval>>,
    /// How built-in resources are sent. The default is JSON.
    pub encoding: Option<Encoding>,
    /// Whether it asks for large answers to be gzipped. It does by default.
    pub compression: Option<bool>,
    /// How much of an answer it reads in a second. Unlimited by default.
    pub read_rate: Option<OrNone<Size<1>>>,
    /// How much of an answer it takes before the program has read any. The default is Go's 4Mi.
    pub read_buffer: Option<Size<1>>,
    /// How much one replica's large answers together can receive in a second. Unlimited by default.
    pub bandwidth: Option<OrNone<Size<1>>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Preset {
    /// 5 qps and a burst of 10 for each API group, JSON.
    ClientGo,
    /// Protobuf. No limiter, or up to 1.32, 20 qps and a burst of 30 for each kind.
    ControllerRuntime,
    /// 50 qps, burst 100, protobuf.
    Kubelet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encoding {
    Json,
    Protobuf,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Task {
    /// What starts its operations. Without it the task runs only when it is called.
    pub arrival: OrNone<At<Arrival>>,
    /// Multiplies its arrivals, or a closed loop's clients.
    pub load: Load,
    /// When arrivals begin. The default is the workload's start.
    pub start: OrNone<Duration>,
    /// When arrivals end.
    pub stop: OrNone<At<Duration>>,
    /// A client with a token bucket of its own. Keys left out are the workload's.
    pub client: Option<Client>,
    /// "NAMESPACE/NAME", in place of the workload's identity.
    pub service_account: Option<At<String>>,
    /// A user's name, in place of the workload's identity.
    pub user: Option<At<String>>,
    /// Groups beside those that authentication adds.
    pub groups: Option<Vec<String>>,
    /// Operations in progress at once. The rest wait in order.
    pub workers: OrNone<Count<1>>,
    /// An operation is abandoned this long after its arrival.
    pub timeout: OrNone<Interval>,
    /// Makes the task a work queue, in which arrivals for one key merge.
    pub queue: OrNone<At<Queue>>,
    /// Merges arrivals into one operation.
    pub batch: OrNone<At<Batch>>,
    /// Refuses arrivals under load.
    pub shed: OrNone<At<Shed>>,
    /// Whether an operation goes on when its caller has given up, as a handler does that ignores its context.
    pub ignores_cancel: At<bool>,
    /// Makes the task one of the kubelet's probes. Its `arrival`, `timeout` and `steps` then have defaults.
    pub probe: OrNone<At<Probe>>,
    /// What each operation does, in order. A failed call fails the operation.
    pub steps: Option<Vec<At<Step>>>,
    /// What the task must achieve, or "none" for traffic that is meant to be throttled.
    pub objective: At<Goal>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Probe {
    /// What follows when it fails.
    pub kind: ProbeKind,
    /// From the container's start to the first probe. The default is 0s.
    pub initial_delay: Option<Duration>,
    /// The failures in a row that it takes. The default is 3.
    pub failure_threshold: Option<Count<1>>,
    /// The successes in a row that make a replica ready again. The default is 1.
    pub success_threshold: Option<Count<1>>,
    /// Whether it is answered only once the informers have synced. By default a liveness probe is answered before.
    pub needs_sync: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProbeKind {
    /// The container is restarted.
    Liveness,
    /// The replica takes no calls until the probe succeeds again.
    Readiness,
    /// The container is restarted. Until this has succeeded once, the other probes are not sent.
    Startup,
}

/// One kind of arrival. Rates are per replica.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Arrival {
    /// Independent arrivals, this many a second.
    pub poisson: Option<At<Rate>>,
    /// Arrivals at this interval.
    pub every: Option<At<Interval>>,
    /// With `every`: how many come each time. The default is 1.
    pub batch: Option<At<Count<1>>>,
    /// This many at the start, and again after each restart.
    pub once: Option<At<Count>>,
    /// This many clients, each of which starts its next operation when its last has ended.
    pub closed: Option<At<Count>>,
    /// With `closed`: each client's pause between operations. The default is none.
    pub think: Option<At<Dist>>,
    /// A CSV file, or text of several lines, with the columns `at_ms` and optionally `replica`.
    pub trace: Option<At<String>>,
    /// With `trace`: how many replicas were recorded. Each further replica gets traffic like that of one of them.
    pub replicas: Option<At<Count<1, MAX_REPLICAS>>>,
    /// One arrival for each write by another workload that this informer of the workload sees.
    pub watch: Option<At<String>>,
    /// With `watch`: only these writes, such as "create pods/binding".
    pub writes: Option<At<Vec<At<String>>>>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Queue {
    /// Each arrival picks one of this many keys at random.
    pub keys: Count<1>,
    /// Whether a key that failed comes back after its back-off.
    #[serde(default = "yes")]
    pub requeue: bool,
}

/// `[cluster]` replaces "nodes" before a workload is read.
fn replicas(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [Count::<0, MAX_REPLICAS>::json_schema(generator), { "const": "nodes" }] })
}

fn yes() -> bool {
    true
}

/// The operation starts when the first of these holds.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Batch {
    /// Nothing has arrived for this long.
    pub quiet: OrNone<Interval>,
    /// The first arrival is this old.
    pub max_age: OrNone<Interval>,
    /// This many have arrived.
    pub max_items: OrNone<Count<1>>,
}

/// Either `latency` or `qps`.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Shed {
    /// Refuses arrivals while the task's recent mean latency is at least this.
    pub latency: Option<At<Interval>>,
    /// With `latency`: how fast that mean forgets. The default is 1s.
    pub half_life: Option<At<Interval>>,
    /// With `latency`: this many arrivals a second are let in whatever the latency.
    pub always_admit: Option<At<Rate>>,
    /// Admits arrivals through a token bucket of this rate.
    pub qps: Option<At<Positive>>,
    /// With `qps`: the bucket's size. The default is 1.
    pub burst: Option<At<Count<1>>>,
    /// With `qps`: an arrival that would wait longer for a token is refused. The default is 0s.
    pub max_wait: Option<At<Duration>>,
}

/// One action, with its options.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    /// CPU work in the workload's process.
    pub cpu: Option<At<Dist>>,
    /// With `cpu`: more for each item of the batch, or of the last list.
    pub per_item: Option<At<PerItem>>,
    /// With `cpu`: bytes that feed the garbage collector.
    pub alloc: Option<At<Size>>,
    /// A delay that uses no CPU.
    pub wait: Option<At<Dist>>,
    /// A client-go call: "list pods", "patch pods/status", "get /healthz".
    pub api: Option<At<String>>,
    /// With `api`: the namespace. A list without one covers the cluster.
    pub namespace: Option<At<String>>,
    /// With `api`: the object's name.
    pub name: Option<At<String>>,
    /// With `api`: the URL's query, such as "resourceVersion=0".
    pub query: Option<At<String>>,
    /// With `api`: the objects that a list returns, where a selector or an uneven namespace decides it.
    pub returns: Option<At<Count>>,
    /// With `api`: what the server does while the request holds its seats.
    pub cost: Option<At<Cost>>,
    /// Runs this task, "WORKLOAD.TASK", on one of its replicas, and waits for it.
    pub call: Option<At<String>>,
    /// Starts this task, "WORKLOAD.TASK", on one of its replicas, and goes on.
    pub send: Option<At<String>>,
    /// With `call` or `send`: how long the other task may take.
    pub timeout: Option<At<OrNone<Interval>>>,
    /// With `call` or `send`: how the replica is picked. The default is "random".
    pub balance: Option<At<Balance>>,
    /// Adds work to this task of the same replica. Its latency counts from this operation's cause.
    pub enqueue: Option<At<String>>,
    /// With `enqueue`: adds each of this many keys to the task's `queue`.
    pub keys: Option<At<Count<1>>>,
    /// A sequence.
    pub steps: Option<At<Vec<At<Step>>>>,
    /// One goroutine for each element. Waits for all.
    pub parallel: Option<At<Vec<At<Step>>>>,
    /// With `parallel`: the most that run at once.
    pub max_concurrent: Option<At<Count<1>>>,
    /// Repeats the step. For `parallel`, this many copies of its elements run at once.
    pub times: Option<Count>,
    /// Runs the step only this share of the time.
    pub chance: Option<Share>,
    /// A cache in each replica. On a hit the step is skipped.
    pub cache: OrNone<At<Cache>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Balance {
    Random,
    Sticky,
}

/// Either `hit_ratio` or `keys`.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cache {
    /// This share of lookups hit.
    pub hit_ratio: Option<At<Share>>,
    /// Each lookup picks one of this many keys at random.
    pub keys: Option<At<Count<1>>>,
    /// With `keys`: how long an entry lasts.
    pub ttl: Option<At<Interval>>,
    /// With `keys`: how many hits an entry serves. Unlimited by default.
    pub uses: Option<At<Count<1>>>,
}

/// Giving `cpu` or `wait` replaces the built-in costs, and the other is then zero.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cost {
    /// CPU in the apiserver's process.
    pub cpu: Option<Dist>,
    /// Other waiting, such as for etcd.
    pub wait: Option<Dist>,
    /// Multiplies the built-in costs of this call.
    pub scale: Option<At<Positive>>,
    /// Time in its seats beside the built-in costs.
    pub extra: Option<Dist>,
    /// Time in admission webhooks, which the SLI leaves out.
    pub webhook: Option<Dist>,
    /// Bytes that feed the apiserver's garbage collector.
    pub alloc: Size,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Informer {
    /// What it lists and watches. The default is the informer's name.
    pub resource: Option<At<String>>,
    /// One namespace, in place of all.
    pub namespace: Option<At<String>>,
    /// One object, in place of all.
    pub name: Option<At<String>>,
    /// Selectors, such as "fieldSelector=spec.nodeName=node-{i}".
    pub query: Option<At<String>>,
    /// The objects that its list returns, where a selector decides it.
    pub returns: Option<At<Count>>,
    /// This many alike in each replica.
    pub copies: Count<0, 100_000>,
    /// Whether it asks for a streaming list. By default it does from 1.35.
    pub watch_list: Option<bool>,
    /// Whether it lists page by page, with no resource version. By default only for events.
    pub paged: Option<bool>,
    /// The client's CPU for each listed object.
    pub per_item: PerItem,
    /// Its watch is renewed after one to two times this.
    pub min_watch_timeout: Duration<SECOND>,
    /// What the server does for its list, in place of the built-in costs.
    pub cost: Option<At<Cost>>,
    /// What its syncs must achieve, or "none".
    pub objective: At<Goal>,
}

impl Default for Informer {
    fn default() -> Self {
        Self {
            resource: None,
            namespace: None,
            name: None,
            query: None,
            returns: None,
            copies: Count(1),
            watch_list: None,
            paged: None,
            per_item: PerItem::default(),
            min_watch_timeout: Duration(Nanos::secs(300)),
            cost: None,
            objective: At::default(),
        }
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LeaderElection {
    /// The Lease's namespace. The default is the service account's, or else kube-system.
    pub namespace: Option<At<String>>,
    /// The Lease's name. The default is the workload's.
    pub name: Option<At<String>>,
    /// How long a standby waits for a silent leader.
    pub lease_duration: Duration<MS>,
    /// How long the leader tries to renew before it exits.
    pub renew_deadline: Duration<MS>,
    /// The time between tries.
    pub retry_period: Duration<MS>,
    /// Whether its calls take tokens from the workload's bucket, as when the config carries a `RateLimiter`.
    pub shares_limiter: bool,
    /// What the server does for each call, in place of the built-in costs.
    pub cost: Option<At<Cost>>,
    /// What its renewals must achieve, or "none".
    pub objective: At<Goal>,
}

impl Default for LeaderElection {
    fn default() -> Self {
        let [lease_duration, renew_deadline, retry_period] = [15, 10, 2].map(|seconds| Duration(Nanos::secs(seconds)));
        Self {
            namespace: None,
            name: None,
            lease_duration,
            renew_deadline,
            retry_period,
            shares_limiter: false,
            cost: None,
            objective: At::default(),
        }
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeLease {
    /// The Lease's name. The default is "node-{i}".
    pub name: Option<At<String>>,
    /// The time between renewals.
    pub interval: Duration<MS>,
    /// A node turns NotReady this long after its last renewal. The default is 50s, or 40s up to 1.31.
    pub grace: Option<Duration<MS>>,
    /// What the server does for each call, in place of the built-in costs.
    pub cost: Option<At<Cost>>,
    /// What its renewals must achieve, or "none".
    pub objective: At<Goal>,
}

impl Default for NodeLease {
    fn default() -> Self {
        Self { name: None, interval: Duration(Nanos::secs(10)), grace: None, cost: None, objective: At::default() }
    }
}

/// An objective that is on unless it is "none".
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub(crate) struct Goal(pub OrNone<Objective>);

impl Default for Goal {
    fn default() -> Self {
        Self(OrNone(Some(Objective::default())))
    }
}

/// In a percentile, a failed operation counts as infinitely slow.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Objective {
    /// The highest median latency.
    pub p50: At<OrNone<Interval>>,
    /// The highest 90th percentile.
    pub p90: At<OrNone<Interval>>,
    /// The highest 99th percentile.
    pub p99: At<OrNone<Interval>>,
    /// The highest 99.9th percentile.
    pub p999: At<OrNone<Interval>>,
    /// The largest share of operations that may fail.
    pub max_failed: At<Share>,
    /// The largest share of attempts that may be answered 429.
    pub max_throttled: At<Share>,
    /// The most leases that may be lost, nodes turned NotReady, or times that a probe reaches its failure threshold.
    pub max_lost: At<Count>,
    /// The highest p99 of the time that an operation waits for its turn: for a worker, a limiter, a CPU, a seat or a
    /// retry. The default is 10s, unless `p99` or `p999` is given. For an informer it is the longest time without a
    /// current cache, and 2m by default.
    pub max_wait: Option<OrNone<Interval>>,
}

impl Default for Objective {
    fn default() -> Self {
        let [p50, p90, p99, p999] = [At::unwritten(OrNone(None)); 4];
        let [max_failed, max_throttled] = [At::unwritten(Share(0.01)); 2];
        Self { p50, p90, p99, p999, max_failed, max_throttled, max_lost: At::unwritten(Count(0)), max_wait: None }
    }
}
