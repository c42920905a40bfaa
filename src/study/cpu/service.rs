//! A Go service described by a few figures, and the scenario that simulates it under one CPU setting.

use serde::Serialize;

use crate::engine::Nanos;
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
/// fewer of them, down to `FEWEST_ROUNDS`, to stay within twice the usual requests.
const ROUNDS: f64 = 20.0;
const FEWEST_ROUNDS: f64 = 2.0;
/// Groups that arrive at random vary more, so it spans this many, within `MOST_GROUPED_REQUESTS`.
const GROUPS: f64 = 200.0;
const MOST_GROUPED_REQUESTS: f64 = 24_000.0;
/// Ten CFS periods.
const SHORTEST_SECONDS: f64 = 1.0;
/// Past these, one run would take over a second, or be longer than a scenario may be.
const MOST_REQUESTS: f64 = 1e6;
const MOST_CPU_SECONDS: f64 = 20_000.0;
const LONGEST_SECONDS: f64 = 2e6;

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
}

/// How CPU time varies between requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Spread {
    Constant,
    Exponential,
}

/// What feeds the garbage collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Heap {
    pub live_bytes: u64,
    pub bytes_per_request: u64,
}

/// One replica of a service whose requests only use CPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Service {
    pub node_cores: u32,
    pub load: Load,
    /// The mean for one request.
    pub cpu_ms: f64,
    pub spread: Spread,
    /// False if `cpu_ms` comes from container metrics, which include the runtime's own CPU.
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

impl Setting {
    /// Whether a process that uses this many cores has, in effect, used all that it may.
    pub fn is_filled_by(self, cores_used: f64, node_cores: u32) -> bool {
        cores_used >= 0.985 * self.capacity(node_cores)
    }

    /// The cores that the process can keep busy in the long run.
    fn capacity(self, node_cores: u32) -> f64 {
        let threads = f64::from(self.gomaxprocs.min(node_cores));
        self.limit_millicores.map_or(threads, |limit| threads.min(f64::from(limit) / 1e3))
    }
}

impl Service {
    /// The cores that the requests' own work would use if nothing held it up.
    pub fn demand(&self) -> f64 {
        self.load.rate(self.cpu_ms) * self.cpu_ms / 1e3
    }

    /// The text of a scenario file.
    pub fn scenario(&self, setting: Setting) -> Result<String> {
        let time = |ms: f64| format!("\"{}\"", Nanos::from_millis(ms));
        let duration_ms = 1e3 * self.seconds(setting)?;
        // An open load stops with the window, so that a backlog shows as lost throughput. Clients start in step,
        // and need a warm-up to fall out of it.
        let margin_ms = if self.load.is_closed() { duration_ms / 4.0 } else { 0.0 };
        let mut text = format!("duration = {}\nwarmup = {1}\ndrain = {1}\n", time(duration_ms), time(margin_ms));

        text += &format!("\n[workload.{WORKLOAD}.cpu]\nnode_cores = {}\n", self.node_cores);
        text += &format!(
            "limit = \"{}\"\ngomaxprocs = {}\n",
            limit_text(setting.limit_millicores, Millicores::short),
            setting.gomaxprocs
        );
        if let Some(limit) = setting.limit_millicores.filter(|_| setting.burst) {
            text += &format!("burst = {}\n", time(f64::from(limit) / 10.0));
        }
        if !self.overhead {
            text += "overhead = false\n";
        }
        if let Some(heap) = self.heap {
            text += &format!("gc = {{ live_heap = \"{}\" }}\n", heap.live_bytes);
        }

        let dist = |ms: f64, spread| match spread {
            Spread::Exponential if ms > 0.0 => format!("{{ exponential = {} }}", time(ms)),
            _ => time(ms),
        };
        let alloc = self.heap.map_or(String::new(), |heap| format!(", alloc = \"{}\"", heap.bytes_per_request));
        text += &format!("\n[workload.{WORKLOAD}.task.handle]\n");
        text += &format!("steps = [{{ cpu = {}{alloc} }}]\n", dist(self.cpu_ms, self.spread));
        text += &match self.load {
            Load::Rate { per_second, together: 1.0 } => format!("arrival = {{ poisson = {per_second:?} }}\n"),
            Load::Rate { per_second, together } => format!(
                "\n[workload.load.task.group]\narrival = {{ poisson = {:?} }}\n\
                 steps = [{{ send = \"{TASK}\", times = {} }}, {{ send = \"{TASK}\", chance = {:.3} }}]\n",
                per_second / together,
                together.trunc(),
                together.fract()
            ),
            Load::Clients { count, think_ms } => {
                format!("arrival = {{ closed = {count}, think = {} }}\n", dist(think_ms, Spread::Exponential))
            }
            Load::Batches { size, every_ms } => format!("arrival = {{ every = {}, batch = {size} }}\n", time(every_ms)),
        };
        Ok(text)
    }

    pub(super) fn model(&self, setting: Setting) -> Result<Model> {
        let text = self.scenario(setting)?;
        Document::from_text("the flags", &text, None)
            .and_then(|document| document.resolve())
            .map_err(Diagnostic::without_positions)
    }

    /// How long a run must be for a steady p99. An open load gets the same time under every setting.
    fn seconds(&self, setting: Setting) -> Result<f64> {
        let (cpu_s, mut rate) = (self.cpu_ms / 1e3, self.load.rate(self.cpu_ms));
        if self.load.is_closed() {
            rate = rate.min(setting.capacity(self.node_cores) / cpu_s);
        }
        let per_collection = self.heap.map_or(0.0, |heap| heap.live_bytes as f64 / heap.bytes_per_request as f64);
        let wanted = match self.load {
            Load::Rate { together, .. } => (GROUPS * together).clamp(REQUESTS, MOST_GROUPED_REQUESTS),
            _ => REQUESTS,
        };
        let (usual, round) =
            ((CPU_SECONDS / cpu_s).clamp(FEWEST_REQUESTS, wanted), self.load.at_once().max(per_collection));
        let rounds = (2.0 * usual / round).floor().clamp(FEWEST_ROUNDS, ROUNDS);
        let requests = usual.max(rounds * round).max(SHORTEST_SECONDS * rate);
        let seconds = (requests / rate).ceil();
        if requests > MOST_REQUESTS || requests * cpu_s > MOST_CPU_SECONDS || seconds > LONGEST_SECONDS {
            return Err(Diagnostic::error(format!(
                "this load is too much for a quick answer: a run would need over {MOST_REQUESTS} requests, \
                 {MOST_CPU_SECONDS}s of CPU or {LONGEST_SECONDS}s"
            ))
            .help("give the figures of one replica, or write a scenario and use `throttlesim sweep`"));
        }
        Ok(seconds)
    }
}
