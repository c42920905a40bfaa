//! A Go service described by a few figures, and the ways to run it.

use serde::Serialize;

use crate::cpu::{CpuSpec, FORCED_EVERY, GcSpec, Gomaxprocs};
use crate::engine::Nanos;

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
    pub(super) fn capacity(self, node_cores: u32) -> f64 {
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
}
