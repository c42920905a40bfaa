//! The workloads of an imported scenario, with how each figure is known.

use std::collections::BTreeSet;

use super::audit::Shape;
use crate::cpu::Gomaxprocs;
use crate::engine::Nanos;
use crate::kube::User;
use crate::source::free_name;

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

#[derive(Debug)]
pub(super) struct Workload {
    pub owner: Owner,
    /// In millicores. `None` if no pod template was given.
    pub cpu_limit: Option<Known<Option<u64>>>,
    pub gomaxprocs: Option<Known<Gomaxprocs>>,
    /// The instance that it calls. `None` spreads its replicas over all.
    pub apiserver: Option<Known<u32>>,
    pub tasks: Vec<Task>,
}

impl Workload {
    pub(super) fn new(owner: Owner) -> Self {
        Self { owner, cpu_limit: None, gomaxprocs: None, apiserver: None, tasks: Vec::new() }
    }
}

/// One call, made again and again.
#[derive(Debug)]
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

#[derive(Debug)]
pub(super) enum Arrival {
    Trace(Vec<Row>),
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

/// The time for which a request holds its seats.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    /// `None` if each row of the trace has its own.
    pub time: Option<Spread>,
    /// In seconds.
    pub mean: f64,
    /// The share of that time for each of [`Cost::PARTS`].
    pub shares: [f64; 3],
}

impl Cost {
    pub(super) const PARTS: [&str; 3] = ["cpu", "wait", "webhook"];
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
