//! The sliders that a scenario gets. Each sets one key to one of a few values.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::kube::{CATCH_ALL, PriorityLevel};
use crate::measure::Outcome;
use crate::scenario::{Arrival, Document, Model, Role, Task, WorkloadId, dotted_key};
use crate::units::{Millicores, limit_text};

/// Levels, workloads and the tasks of each get controls up to this number.
const MOST: usize = 30;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Control {
    group: String,
    label: String,
    /// As `--set` takes them.
    pub key: String,
    pub stops: Vec<String>,
    /// The stop that the scenario has.
    initial: String,
    /// The key of a control that this one must not exceed. The page moves it down to fit.
    at_most: Option<String>,
}

/// For the workloads, the levels that had traffic, and the apiserver if it had any. Levels that were crowded come first.
pub(super) fn controls(document: &Document, model: &Model, outcome: &Outcome) -> Vec<Control> {
    let number = |key| Some(document.get(key).ok()??.as_integer()? as f64);
    let mut groups = Vec::new();
    if let Some(nodes) = number("cluster.nodes") {
        let mut group = Group::new("Cluster".into(), "cluster".into());
        group.slider("nodes", "nodes", nodes, whole(1.0..=nodes * 4.0));
        groups.push(group);
    }
    let traffic = |level: &PriorityLevel| outcome.levels.get(&level.name).filter(|level| level.had_traffic());
    // The server lets no one edit these two.
    let editable = model.apiserver.objects.levels().filter(|level| !level.is_exempt() && level.name != CATCH_ALL);
    let (crowded, calm): (Vec<_>, Vec<_>) = editable
        .filter_map(|level| Some((level, traffic(level)?)))
        .partition(|(_, seen)| seen.rejected.total() > 0.0 || seen.wait_ms.p99 > Some(0.0));
    let levels = |levels: Vec<(_, _)>| levels.into_iter().take(MOST).map(|(found, _)| level(found)).collect::<Vec<_>>();
    groups.extend(levels(crowded));
    groups.extend((0..model.workloads.len().min(MOST)).map(|id| workload(model, id)));
    groups.extend(levels(calm));
    if let Some(inflight) = number("apiserver.max_requests_inflight")
        && outcome.tasks.values().any(|task| task.attempts.0 > 0.0)
    {
        let mut group = Group::new("Apiserver".into(), "apiserver".into());
        group.slider("max-requests-inflight", "max_requests_inflight", inflight, whole(10.0..=3000.0));
        group.cpu(&model.apiserver.cpu);
        groups.push(group);
    }
    groups.into_iter().flat_map(|group| group.controls).collect()
}

fn level(level: &PriorityLevel) -> Group {
    let mut group = Group::new(format!("Level {}", level.name), dotted_key(["level", &level.name]));
    let tens = || (0..=10).map(|tens| f64::from(tens * 10));
    group.slider("shares", "shares", level.shares, whole(1.0..=1000.0));
    group.slider("lendable %", "lendable_percent", level.lendable_percent, tens());
    let borrowing = level.borrowing_limit_percent.map_or("none".into(), |percent| percent.to_string());
    group
        .slider("borrowing limit %", "borrowing_limit_percent", borrowing, tens().chain([200.0, 500.0]))
        .then(["none"]);
    let response = if level.queuing().is_some() { "Queue" } else { "Reject" };
    group.slider("when full", "limit_response", response, []).then(["Queue", "Reject"]);
    if let Some(queuing) = level.queuing() {
        let queues =
            group.slider("queues", "queues", queuing.queues, (0..10).map(|power| f64::from(1 << power))).key.clone();
        group.slider("hand size", "hand_size", queuing.hand_size, whole(1.0..=8.0)).at_most = Some(queues);
        group.slider("queue length", "queue_length_limit", queuing.queue_length_limit, whole(1.0..=1000.0));
    }
    group
}

fn workload(model: &Model, id: WorkloadId) -> Group {
    let workload = &model.workloads[id];
    let mut group = Group::new(format!("Workload {}", workload.name), dotted_key(["workload", &workload.name]));
    group.slider("replicas", "replicas", workload.replicas, whole(1.0..=f64::from(workload.replicas.max(2)) * 5.0));
    for task in model.tasks.iter().filter(|task| task.workload == id).take(MOST) {
        group.load(&task.name[workload.name.len() + 1..], task);
    }
    if let Some(cpu) = &workload.cpu {
        group.cpu(cpu);
    }
    group
}

/// The controls of one table of the scenario.
struct Group {
    name: String,
    table: String,
    controls: Vec<Control>,
}

impl Group {
    fn new(name: String, table: String) -> Self {
        Self { name, table, controls: Vec::new() }
    }

    /// Its stops are `numbers`, and `initial` if that is one.
    fn slider(
        &mut self,
        label: &str,
        key: &str,
        initial: impl ToString,
        numbers: impl IntoIterator<Item = f64>,
    ) -> &mut Control {
        let initial = initial.to_string();
        let mut numbers: Vec<_> = numbers.into_iter().chain(initial.parse().ok()).collect();
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let (key, stops) = (format!("{}.{key}", self.table), numbers.iter().map(f64::to_string).collect());
        self.controls.push_mut(Control {
            group: self.name.clone(),
            label: label.into(),
            key,
            stops,
            initial,
            at_most: None,
        })
    }

    fn load(&mut self, name: &str, task: &Task) {
        let Role::Steps(job) = &task.role else { return };
        let (what, kind, now, least) = match job.arrival {
            Some(Arrival::Poisson { per_second }) => ("arrivals a second", "poisson", per_second, per_second / 10.0),
            Some(Arrival::Closed { clients, .. }) => ("clients", "closed", clients.into(), 1.0),
            Some(Arrival::Once { count }) => ("arrivals at once", "once", count.into(), 1.0),
            Some(Arrival::Every { batch, .. }) => ("batch size", "batch", batch.into(), 1.0),
            _ => return,
        };
        let stops = round_numbers(least..=now.max(1.0) * 10.0).filter(|stop| kind == "poisson" || stop.fract() == 0.0);
        self.slider(&format!("{name}: {what}"), &dotted_key(["task", name, "arrival", kind]), now, stops);
    }

    fn cpu(&mut self, cpu: &CpuSpec) {
        let cores = f64::from(cpu.node_cores);
        let limit = limit_text(cpu.limit_millicores, Millicores::in_cores);
        let limits = [0.1, 0.25, 0.5, 0.75].into_iter().chain(round_numbers(1.0..=cores)).chain([cores]);
        self.slider("CPU limit", "cpu.limit", limit, limits).then(["none"]);
        self.slider("GOMAXPROCS", "cpu.gomaxprocs", cpu.gomaxprocs, whole(1.0..=cores).chain([cores]))
            .then(Gomaxprocs::RULES);
    }
}

impl Control {
    /// Adds stops that are words.
    fn then(&mut self, words: impl IntoIterator<Item = impl ToString>) {
        self.stops.extend(words.into_iter().map(|word| word.to_string()));
    }
}

/// About ten to each power of ten.
fn round_numbers(range: RangeInclusive<f64>) -> impl Iterator<Item = f64> {
    let decade =
        |power| [10, 12, 15, 20, 25, 30, 40, 50, 60, 80].map(|digits| (digits * 10u64.pow(power)) as f64 / 1e3);
    (0..9).flat_map(decade).filter(move |number| range.contains(number))
}

fn whole(range: RangeInclusive<f64>) -> impl Iterator<Item = f64> {
    round_numbers(range).filter(|number| number.fract() == 0.0)
}
