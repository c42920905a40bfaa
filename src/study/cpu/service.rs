//! A Go service described by a few figures, and the scenario that simulates it under one CPU setting.

use serde::Serialize;

use crate::cpu::{CpuSpec, FORCED_EVERY, GcSpec, Gomaxprocs};
use crate::engine::{Dist, Nanos};
use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Result};
use crate::units::{Millicores, limit_text};

pub(super) const WORKLOAD: &str = "app";
pub(super) const TASK: &str = "app.handle";

/// A run aims at this many requests, and takes fewer, down to `FEWEST_REQUESTS`, to stay within `CPU_SECONDS`.
const REQUESTS: f64 = 8_000.0;
const FEWEST_REQUESTS: f64 = 200.0;
const CPU_SECONDS: f64 = 300.0;
/// It also spans this many batches, rounds of the clients, or collections. Large ones are much alike, so it takes
/// fewer of them, down to the next two figures, to stay within twice the usual requests.
const ROUNDS: f64 = 20.0;
const FEWEST_ROUNDS: f64 = 2.1;
const FEWEST_COLLECTIONS: f64 = 1.05;
/// Clients that want less than this share of the CPU do not pile up, so a run need not hear from each.
const AMPLE_SHARE: f64 = 0.8;
/// Collections that are further apart than this many requests are brought forward.
const MOST_REQUESTS_PER_COLLECTION: f64 = 100_000.0;
/// Groups that arrive at random vary more, so it spans this many, within `MOST_GROUPED_REQUESTS`.
const GROUPS: f64 = 200.0;
const MOST_GROUPED_REQUESTS: f64 = 24_000.0;
/// Ten CFS periods. Clients that never pause make every period alike, so for them two will do.
const SHORTEST_SECONDS: f64 = 1.0;
const SHORTEST_CLOSED_SECONDS: f64 = 0.2;
/// Past these, one run would take over a second, or be longer than a scenario may be.
const MOST_REQUESTS: f64 = 1e6;
const MOST_CPU_SECONDS: f64 = 20_000.0;
const LONGEST_SECONDS: f64 = 2e6;
/// The mean time from one spell of the neighbours to the next, where they are not always busy.
const SPELLS_MS: f64 = 100.0;
/// The CPU that a real server's requests take varies from second to second, with a standard deviation of 4.6%. So does
/// a load that falls evenly from this share above its mean to this share below.
const WANDER: f64 = 0.08;

/// How requests arrive at one replica.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    /// At random, in groups of mean size `together`.
    Rate {
        per_second: f64,
        together: f64,
    },
    /// Each client waits for its answer, pauses, and sends again.
    Clients {
        count: u32,
        think_ms: f64,
    },
    Batches {
        size: u32,
        every_ms: f64,
    },
}

impl Load {
    /// Requests a second, if each is answered in `latency_ms`.
    pub fn rate(self, latency_ms: f64) -> f64 {
        match self {
            Self::Rate { per_second, .. } => per_second,
            Self::Clients { count, think_ms } => 1e3 * f64::from(count) / (think_ms + latency_ms),
            Self::Batches { size, every_ms } => 1e3 * f64::from(size) / every_ms,
        }
    }

    /// Whether the load eases off when the service is slow.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Clients { .. })
    }

    /// How many requests can arrive at one instant.
    pub(super) fn at_once(self) -> f64 {
        match self {
            Self::Rate { together, .. } => together,
            Self::Clients { count, .. } | Self::Batches { size: count, .. } => count.into(),
        }
    }

    /// More or fewer arrivals, clients, or requests in a batch.
    pub fn times(self, factor: f64) -> Self {
        let whole = |count: u32| (f64::from(count) * factor - 1e-9).ceil() as u32;
        match self {
            Self::Rate { per_second, together } => Self::Rate { per_second: per_second * factor, together },
            Self::Clients { count, think_ms } => Self::Clients { count: whole(count), think_ms },
            Self::Batches { size, every_ms } => Self::Batches { size: whole(size), every_ms },
        }
    }
}

/// How the times of requests vary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Spread {
    Constant,
    #[default]
    Exponential,
    Lognormal {
        p99_over_p50: f64,
    },
}

/// What feeds the garbage collector.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Heap {
    pub live_bytes: u64,
    pub bytes_per_request: u64,
    /// The scenario's `cycle_cpu`, if it is not the default.
    pub cycle_cpu_ms: Option<f64>,
    /// None is `GOGC=off`.
    pub gogc: Option<u32>,
    pub gomemlimit_bytes: Option<u64>,
}

impl Heap {
    /// With Go's default settings.
    pub fn new(live_bytes: u64, bytes_per_request: u64) -> Self {
        Self { live_bytes, bytes_per_request, cycle_cpu_ms: None, gogc: Some(100), gomemlimit_bytes: None }
    }

    pub(super) fn spec(self) -> GcSpec {
        let cycle_cpu = self.cycle_cpu_ms.map(Nanos::from_millis);
        GcSpec { live_heap: self.live_bytes, gogc: self.gogc, gomemlimit: self.gomemlimit_bytes, cycle_cpu }
    }

    /// The same with collections that take more or less CPU.
    pub(super) fn dearer(self, factor: f64) -> Self {
        Self { cycle_cpu_ms: Some(self.spec().cycle_work().as_millis() * factor), ..self }
    }

    /// About how many requests come between two collections, at this many a second.
    pub(super) fn requests_per_collection(self, rate: f64) -> f64 {
        let forced = self.gogc.map_or(f64::INFINITY, |_| FORCED_EVERY.as_secs() * rate);
        (self.spec().bytes_per_cycle() / self.bytes_per_request as f64).min(forced)
    }
}

/// One replica of a service.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Service {
    pub node_cores: u32,
    pub load: Load,
    /// The means for one request: its CPU time, its wait for other services, and the CPU time that it causes after
    /// its answer.
    pub cpu_ms: f64,
    pub wait_ms: f64,
    pub background_ms: f64,
    /// What the runtime was found to add to those, beside collections. Only a fit to a usage finds it.
    #[serde(skip)]
    pub runtime_ms: f64,
    /// Whether it was fitted to a real server's usage, which is never quite steady.
    #[serde(skip)]
    pub is_real: bool,
    pub spread: Spread,
    /// False if the runtime's own CPU is part of `cpu_ms`.
    pub overhead: bool,
    pub heap: Option<Heap>,
}

/// One way to run a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    pub limit_millicores: Option<u32>,
    /// Whether the container may save up one period's quota.
    pub burst: bool,
    pub gomaxprocs: u32,
}

/// What else runs on the node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Quiet,
    /// Neighbours request all that the service does not, and want every core for this share of the time.
    Shared {
        request_millicores: Option<u32>,
        busy_share: f64,
    },
}

impl Node {
    pub(super) fn full(request_millicores: Option<u32>) -> Self {
        Self::Shared { request_millicores, busy_share: 1.0 }
    }
}

impl Setting {
    /// Without burst.
    pub fn new(limit_millicores: Option<u32>, rule: Gomaxprocs, node_cores: u32) -> Self {
        Self { limit_millicores, burst: false, gomaxprocs: rule.resolve(node_cores, limit_millicores) }
    }

    /// Whether a process that uses this many cores has, in effect, used all that it may.
    pub fn is_filled_by(self, cores_used: f64, node_cores: u32) -> bool {
        cores_used >= 0.985 * self.capacity(node_cores)
    }

    /// Whether the threads can spend the quota before a period is over.
    pub fn can_stall(self, node_cores: u32) -> bool {
        self.limit_millicores.is_some_and(|limit| limit < 1_000 * self.gomaxprocs.min(node_cores))
    }

    /// Whether `lint` would advise against so many threads.
    pub fn has_too_many_threads(self, node_cores: u32) -> bool {
        let (limit_millicores, gomaxprocs) = (self.limit_millicores, Gomaxprocs::Fixed(self.gomaxprocs));
        CpuSpec { node_cores, limit_millicores, gomaxprocs, ..CpuSpec::default() }.has_too_many_threads()
    }

    /// The cores that the process can keep busy in the long run.
    fn capacity(self, node_cores: u32) -> f64 {
        let threads = f64::from(self.gomaxprocs.min(node_cores));
        self.limit_millicores.map_or(threads, |limit| threads.min(f64::from(limit) / 1e3))
    }
}

impl Service {
    /// Its requests only use CPU, for exponentially distributed times.
    pub fn new(node_cores: u32, load: Load, cpu_ms: f64) -> Self {
        let spread = Spread::default();
        Self {
            node_cores,
            load,
            cpu_ms,
            wait_ms: 0.0,
            background_ms: 0.0,
            runtime_ms: 0.0,
            is_real: false,
            spread,
            overhead: true,
            heap: None,
        }
    }

    /// Requests a second, if nothing holds them up.
    pub(super) fn rate(&self) -> f64 {
        self.load.rate(self.cpu_ms + self.wait_ms)
    }

    /// The cores that the requests' own work would use if nothing held it up.
    pub fn demand(&self) -> f64 {
        self.rate() * (self.cpu_ms + self.background_ms) / 1e3
    }

    /// By Little's law, clients that want more CPU than there is wait at least this long on average.
    pub(super) fn least_latency_ms(&self, setting: Setting) -> f64 {
        let Load::Clients { count, think_ms } = self.load else { return 0.0 };
        f64::from(count) * self.cpu_ms / setting.capacity(self.node_cores) - think_ms
    }

    pub(super) fn with_load_times(self, factor: f64) -> Self {
        Self { load: self.load.times(factor), ..self }
    }

    /// The same on a slower machine. The runtime's costs are fixed, so the work takes on their part of the change.
    pub(super) fn with_cpu_times(self, factor: f64) -> Self {
        let heap = self.heap.map(|heap| heap.dearer(factor));
        let cpu_ms = (self.cpu_ms * factor + self.runtime_ms * (factor - 1.0)).max(self.cpu_ms * factor / 2.0);
        Self { cpu_ms, background_ms: self.background_ms * factor, heap, ..self }
    }

    /// Whether its collections are so far apart that a run has to bring them forward.
    pub(super) fn is_collected_early(&self) -> bool {
        self.heap.is_some_and(|heap| heap.requests_per_collection(self.rate()) > MOST_REQUESTS_PER_COLLECTION)
    }

    /// The text of a scenario file, on a quiet node.
    pub fn scenario(&self, setting: Setting) -> Result<String> {
        self.scenario_on(Node::Quiet, setting)
    }

    pub(super) fn scenario_on(&self, node: Node, setting: Setting) -> Result<String> {
        let duration_ms = 1e3 * self.extent(setting)?.seconds;
        // An open load stops with the window, so that a backlog shows as lost throughput. Clients start in step,
        // and need a warm-up to fall out of it. Requests that wait need time to end.
        let warmup_ms = if self.load.is_closed() { duration_ms / 4.0 } else { 0.0 };
        let [duration, warmup, drain] = [duration_ms, warmup_ms, warmup_ms + 20.0 * self.wait_ms].map(time);
        let head = format!("duration = {duration}\nwarmup = {warmup}\ndrain = {drain}\n");
        Ok(head + &self.cpu_table(node, setting) + &self.tasks(duration_ms))
    }

    fn cpu_table(&self, node: Node, setting: Setting) -> String {
        let cores = |millicores: Option<u32>| limit_text(millicores, Millicores::short);
        let mut text = format!("\n[workload.{WORKLOAD}.cpu]\nnode_cores = {}\n", self.node_cores);
        text += &format!("limit = \"{}\"\ngomaxprocs = {}\n", cores(setting.limit_millicores), setting.gomaxprocs);
        if let Some(limit) = setting.limit_millicores.filter(|_| setting.burst) {
            text += &format!("burst = {}\n", time(f64::from(limit) / 10.0));
        }
        if let Node::Shared { request_millicores, busy_share } = node {
            let own = request_millicores.or(setting.limit_millicores).unwrap_or(0);
            let [busy, idle] =
                [busy_share, 1.0 - busy_share].map(|share| drawn(share * SPELLS_MS, Spread::Exponential));
            let spells = if busy_share < 1.0 { format!(", busy = {busy}, idle = {idle}") } else { String::new() };
            let rest = cores(Some((1_000 * self.node_cores).saturating_sub(own)));
            text += &format!("request = \"{}\"\n", cores(request_millicores));
            text += &format!("neighbours = [{{ request = \"{rest}\"{spells} }}]\n");
        }
        if !self.overhead {
            text += "overhead = false\n";
        }
        if let Some(heap) = self.heap {
            text += &format!("gc.live_heap = \"{}\"\n", heap.live_bytes);
            text.extend(heap.cycle_cpu_ms.map(|ms| format!("gc.cycle_cpu = {}\n", time(ms))));
            text.extend(heap.gomemlimit_bytes.map(|bytes| format!("gc.gomemlimit = \"{bytes}\"\n")));
            text += &format!("gc.gogc = {}\n", heap.gogc.map_or("\"off\"".into(), |gogc| gogc.to_string()));
        }
        text
    }

    fn tasks(&self, duration_ms: f64) -> String {
        let alloc = self.heap.map_or(String::new(), |heap| {
            let least =
                heap.spec().bytes_per_cycle() / MOST_REQUESTS_PER_COLLECTION * f64::from(self.is_collected_early());
            format!(", alloc = \"{}\"", heap.bytes_per_request.max(least as u64))
        });
        let mut steps = [
            Some(format!("{{ cpu = {}{alloc} }}", drawn(self.cpu_ms, self.spread))),
            (self.wait_ms > 0.0).then(|| format!("{{ wait = {} }}", drawn(self.wait_ms, self.spread))),
            (self.background_ms > 0.0).then(|| "{ enqueue = \"background\" }".into()),
        ];
        // A wait that is shorter than the work is no call, but time on the way in. It does not cost a second turn on a core.
        if self.wait_ms < self.cpu_ms {
            steps.swap(0, 1);
        }
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        let mut text = format!("\n[workload.{WORKLOAD}.task.handle]\nsteps = [{}]\n", steps.join(", "));
        text += &match self.load {
            Load::Rate { per_second, together: 1.0 } => self.poisson(TASK, per_second, duration_ms),
            Load::Rate { per_second, together } => format!(
                "\n[workload.load.task.group]\n\
                 steps = [{{ send = \"{TASK}\", times = {} }}, {{ send = \"{TASK}\", chance = {:.3} }}]\n{}",
                together.trunc(),
                together.fract(),
                self.poisson("load.group", per_second / together, duration_ms)
            ),
            Load::Clients { count, think_ms } => {
                format!("arrival = {{ closed = {count}, think = {} }}\n", drawn(think_ms, Spread::Exponential))
            }
            Load::Batches { size, every_ms } => format!("arrival = {{ every = {}, batch = {size} }}\n", time(every_ms)),
        };
        if self.background_ms > 0.0 {
            let cpu = drawn(self.background_ms, self.spread);
            text += &format!("\n[workload.{WORKLOAD}.task.background]\nsteps = [{{ cpu = {cpu} }}]\n");
        }
        text
    }

    /// The last lines of a task whose operations arrive at random.
    fn poisson(&self, task: &str, per_second: f64, duration_ms: f64) -> String {
        if !self.is_real {
            return format!("arrival = {{ poisson = {per_second:?} }}\n");
        }
        let (from, to, over) = (per_second * (1.0 + WANDER), per_second * (1.0 - WANDER), time(duration_ms));
        format!(
            "arrival = {{ poisson = {from:.6} }}\n\n# This stands for the way in which a real server's CPU use wanders.\n\
             [[change]]\nat = \"0s\"\nramp = \"{task}\"\nto = {to:.6}\nover = {over}\n"
        )
    }

    /// How long a run must be for a steady p99. An open load gets the same time under every setting.
    pub(super) fn extent(&self, setting: Setting) -> Result<Extent> {
        let (cpu_s, mut rate, mut shortest) = ((self.cpu_ms + self.background_ms) / 1e3, self.rate(), SHORTEST_SECONDS);
        let (capacity, mut round) = (setting.capacity(self.node_cores), self.load.at_once());
        if let Load::Clients { think_ms, .. } = self.load {
            rate = rate.min(capacity / cpu_s);
            if think_ms > 0.0 && self.demand() < AMPLE_SHARE * capacity {
                round = 1.0;
            } else {
                shortest = if setting.can_stall(self.node_cores) { SHORTEST_CLOSED_SECONDS } else { 0.0 };
            }
        }
        let per_collection =
            self.heap.map_or(0.0, |heap| heap.requests_per_collection(rate).min(MOST_REQUESTS_PER_COLLECTION));
        let wanted = match self.load {
            Load::Rate { together, .. } => (GROUPS * together).clamp(REQUESTS, MOST_GROUPED_REQUESTS),
            _ => REQUESTS,
        };
        let usual = (CPU_SECONDS / cpu_s).clamp(FEWEST_REQUESTS, wanted);
        let span = |round: f64, fewest| round * (2.0 * usual / round).floor().clamp(fewest, ROUNDS);
        let spans = [span(round, FEWEST_ROUNDS), span(per_collection, FEWEST_COLLECTIONS), shortest * rate];
        let requests = spans.into_iter().fold(usual, f64::max);
        let seconds = requests / rate;
        if requests > MOST_REQUESTS || requests * cpu_s > MOST_CPU_SECONDS || seconds > LONGEST_SECONDS {
            return Err(Diagnostic::error(format!(
                "this load is too much for a quick answer: a run would need over {MOST_REQUESTS} requests, \
                 {MOST_CPU_SECONDS}s of CPU or {LONGEST_SECONDS}s"
            ))
            .help("give the figures of one replica, or write a scenario and use `throttlesim sweep`"));
        }
        Ok(Extent { seconds: if seconds > 1.0 { seconds.ceil() } else { (seconds * 1e3).ceil() / 1e3 }, requests })
    }
}

/// The length of one run.
pub(super) struct Extent {
    pub seconds: f64,
    pub requests: f64,
}

pub(super) fn model(scenario: &str) -> Result<Model> {
    Document::from_text("the flags", scenario, None)
        .and_then(|document| document.resolve())
        .map_err(Diagnostic::without_positions)
}

fn time(ms: f64) -> String {
    format!("\"{}\"", Nanos::from_millis(ms))
}

/// A distribution with this mean.
fn drawn(ms: f64, spread: Spread) -> String {
    match spread {
        Spread::Exponential if ms > 0.0 => format!("{{ exponential = {} }}", time(ms)),
        Spread::Lognormal { p99_over_p50 } => {
            let p50 = Dist::lognormal_median(Nanos::from_millis(ms), p99_over_p50).max(Nanos(1)).as_millis();
            format!("{{ lognormal = {{ p50 = {}, p99 = {} }} }}", time(p50), time(p50 * p99_over_p50))
        }
        _ => time(ms),
    }
}
