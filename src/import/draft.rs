//! The workloads of an imported scenario, with how each figure is known.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::audit::Shape;
use super::backtest::ClientFigures;
use super::metrics::Metrics;
use crate::cpu::Gomaxprocs;
use crate::engine::Nanos;
use crate::kube::{Probe, RequestInfo, User};
use crate::source::free_name;

/// A smaller part of a request's time is not worth a key.
const LEAST_SECONDS: f64 = 0.000_5;

/// A figure, and the comment that says where it came from.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Known<T> {
    pub value: T,
    pub source: String,
}

impl<T> Known<T> {
    /// Read from the inputs, or from a flag.
    pub(super) fn observed(value: T, how: impl AsRef<str>) -> Self {
        Self { value, source: format!("observed: {}", how.as_ref()) }
    }

    /// Worked out from the inputs, by a method that can be wrong.
    pub(super) fn inferred(value: T, how: impl AsRef<str>) -> Self {
        Self { value, source: format!("inferred: {}", how.as_ref()) }
    }

    /// The inputs say nothing of it.
    pub(super) fn default(value: T, why: impl AsRef<str>) -> Self {
        Self { value, source: format!("default: {}", why.as_ref()) }
    }

    pub(super) fn is_default(&self) -> bool {
        self.source.starts_with("default")
    }
}

/// Who runs a task. Tasks with equal owners are one workload.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Owner {
    pub name: String,
    pub user: Known<User>,
    pub replicas: Known<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Workload {
    pub owner: Owner,
    /// In millicores. `None` if no pod template was given.
    pub cpu_limit: Option<Known<Option<u64>>>,
    pub gomaxprocs: Option<Known<Gomaxprocs>>,
    /// The instance that it calls. `None` spreads its replicas over all.
    pub apiserver: Option<Known<u32>>,
    pub probes: Vec<Probe>,
    pub tasks: Vec<Task>,
}

impl Workload {
    pub(super) fn new(owner: Owner) -> Self {
        Self { owner, cpu_limit: None, gomaxprocs: None, apiserver: None, probes: Vec::new(), tasks: Vec::new() }
    }
}

/// One call, made again and again.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub name: String,
    pub shape: Known<Shape>,
    pub arrival: Known<Arrival>,
    pub start: Option<Nanos>,
    pub stop: Option<Nanos>,
    /// `None` leaves it to client-go's default.
    pub retries: Option<Known<Retries>>,
    /// `None` leaves it to the built-in costs.
    pub cost: Known<Option<Cost>>,
    pub later_pages: Option<LaterPages>,
    /// Bytes a second, for each replica's large answers together.
    pub bandwidth: Option<Known<u64>>,
    pub recorded: Recorded,
    /// The closed loop that would also explain the backlog of a task that is replayed.
    pub as_loop: Option<Loop>,
}

impl Task {
    pub(super) fn request(&self) -> RequestInfo {
        self.shape.value.request().expect("only valid shapes become tasks")
    }

    /// Its calls, each with its cost and its share of the task's requests.
    pub(super) fn calls(&mut self) -> impl Iterator<Item = (&Shape, &mut Option<Cost>, f64)> {
        let first = 1.0 / f64::from(1 + self.later_pages.as_ref().map_or(0, |pages| pages.times));
        let later = self.later_pages.as_mut().map(|pages| (&pages.shape, &mut pages.cost, 1.0 - first));
        [(&self.shape.value, &mut self.cost.value, first)].into_iter().chain(later)
    }
}

/// Workers that ask again at once, so many in each replica, for this part of the recording.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    pub clients: u32,
    pub start: Nanos,
    pub stop: Nanos,
}

/// What the recording shows of one task's requests, on all apiservers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Recorded {
    /// Those that got seats and did work, with streaming lists.
    pub served: f64,
    pub rejected: f64,
    /// Only a log shows these.
    pub logged: Option<Logged>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Logged {
    pub figures: ClientFigures,
    /// The latency in seconds that a tenth of its requests beat, which is little touched by any crowd.
    pub quick: f64,
    /// The seconds for which it had a request in the server.
    pub busy: f64,
}

/// The calls that follow the first page of a list.
#[derive(Clone, Debug)]
pub(super) struct LaterPages {
    pub shape: Shape,
    pub times: u32,
    pub cost: Option<Cost>,
}

/// What a client does after a 429.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retries {
    pub times: u32,
    /// It gives an operation up after this long.
    pub patience: Option<Nanos>,
}

impl Retries {
    pub(super) const NONE: Self = Self { times: 0, patience: None };
}

#[derive(Clone, Debug)]
pub(super) enum Arrival {
    Trace(Rc<[Row]>),
    /// A second, over all replicas.
    Poisson(f64),
    /// `clients` in each replica.
    Closed {
        clients: u32,
        think: Spread,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub at: Nanos,
    pub replica: u32,
    pub service: Nanos,
}

/// A distribution of times, by its mean in seconds and its coefficient of variation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub mean: f64,
    pub variation: f64,
}

impl Spread {
    pub(super) fn exponential(mean: f64) -> Self {
        Self { mean, variation: 1.0 }
    }

    /// With the number of samples.
    pub(super) fn of(samples: impl Iterator<Item = Nanos>) -> (Self, usize) {
        let add = |(n, sum, squares), x: f64| (n + 1, sum + x, squares + x * x);
        let (n, sum, squares) = samples.map(Nanos::as_secs).fold((0, 0.0, 0.0), add);
        let variation = if sum > 0.0 { (squares * n as f64 / (sum * sum) - 1.0).max(0.0).sqrt() } else { 0.0 };
        (Self { mean: sum / n.max(1) as f64, variation }, n)
    }
}

/// The time for which a request holds its seats, and how that differs from its built-in cost.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    pub time: Spread,
    /// Whether each row of the trace has a time of its own.
    pub has_rows: bool,
    /// Whether it comes from latencies that may hold a wait in a queue.
    pub is_bound: bool,
    /// The shares of that time that went to webhooks, and to nothing that the model knows.
    pub webhook: f64,
    pub extra: f64,
    /// The factor on its built-in cost, and the objects that a list seems to return.
    pub scale: f64,
    pub returns: Option<u64>,
}

impl Cost {
    pub(super) fn new(time: Spread, request: &RequestInfo, metrics: Option<&Metrics>) -> Self {
        let admitted = metrics.filter(|metrics| request.is_mutation() && metrics.calls_webhooks());
        let own = admitted
            .and_then(|metrics| metrics.own_time(request))
            .filter(|own| time.mean - own > LEAST_SECONDS)
            .map_or(1.0, |own| own / time.mean);
        Self { time, has_rows: false, is_bound: false, webhook: 1.0 - own, extra: 0.0, scale: 1.0, returns: None }
    }

    /// The mean seconds outside webhooks.
    pub(super) fn own_time(&self) -> f64 {
        self.time.mean * (1.0 - self.webhook)
    }

    pub(super) fn extra_time(&self) -> f64 {
        self.time.mean * self.extra
    }

    /// A small difference is more likely the model's error than a cost of this call.
    pub(super) fn set_extra_time(&mut self, seconds: f64) {
        let matters = seconds >= LEAST_SECONDS.max(0.1 * self.own_time());
        self.extra = if matters { (seconds / self.time.mean).min(1.0 - self.webhook) } else { 0.0 };
    }
}

/// Adds a task to its owner's workload.
pub(super) fn assign(workloads: &mut Vec<Workload>, owner: Owner, task: Task) {
    let found = workloads.iter().position(|workload| workload.owner == owner);
    let index = found.unwrap_or_else(|| {
        workloads.push(Workload::new(owner));
        workloads.len() - 1
    });
    workloads[index].tasks.push(task);
}

/// Makes all names safe as keys and as file names, and distinct.
pub(super) fn settle_names(workloads: &mut [Workload]) {
    let mut owners = BTreeSet::new();
    for workload in workloads {
        settle(&mut workload.owner.name, &mut owners);
        let mut tasks = BTreeSet::new();
        workload.tasks.iter_mut().for_each(|task| settle(&mut task.name, &mut tasks));
    }
}

fn settle(name: &mut String, taken: &mut BTreeSet<String>) {
    const LONGEST: usize = 60;
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut stem = if words.is_empty() { "client".into() } else { words.join("-").to_ascii_lowercase() };
    stem.truncate(LONGEST);
    *name = free_name(&stem, |name| taken.insert(name.into()));
}
