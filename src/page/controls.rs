//! The sliders that a scenario gets. Each sets one key to one of a few values, and shows the value that was simulated.

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use serde::Serialize;

use super::setup::Settings;
use super::standing::Standing;
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::kube::{CATCH_ALL, PriorityLevel};
use crate::measure::Outcome;
use crate::scenario::{Arrival, Document, Model, Role, Task, WorkloadId, dotted_key};
use crate::units::{Millicores, limit_text};

/// Levels, workloads and the tasks of each get controls up to this number.
const MOST: usize = 30;
/// This many culprits and victims come before the levels that they share.
const FOREMOST: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Control {
    group: String,
    label: String,
    /// As `--set` takes them.
    key: String,
    stops: Vec<String>,
    value: String,
}

/// For the workloads, the levels that had traffic, and the apiserver if it had any, in the order of the `standing`.
pub(super) fn controls(
    document: &Document,
    model: &Model,
    outcome: &Outcome,
    standing: &Standing,
    settings: &Settings,
) -> Vec<Control> {
    let mut ranked: Vec<_> =
        IndexSet::<_>::from_iter(standing.clients.iter().map(|it| model.tasks[it.task].workload)).into_iter().collect();
    let was_moved = |id: WorkloadId| {
        let table = dotted_key(["workload", &model.workloads[id].name]) + ".";
        settings.keys().any(|key| key.starts_with(&table))
    };
    let others = ranked.split_off(ranked.len().min(MOST));
    ranked.extend(others.into_iter().filter(|&id| was_moved(id)));
    let mut groups: Vec<_> = ranked.into_iter().map(|id| workload(document, model, id)).collect();

    // The server lets no one edit the exempt level or the catch-all.
    let used = IndexSet::<_>::from_iter(standing.clients.iter().flat_map(|client| &client.levels));
    let levels = used.into_iter().filter_map(|name| model.apiserver.objects.levels().find(|it| it.name == *name));
    let levels = levels.filter(|level| !level.is_exempt() && level.name != CATCH_ALL).take(MOST);
    let at = groups.len().min(FOREMOST);
    groups.splice(at..at, levels.map(level));

    if let Some(nodes) = number(document, "cluster.nodes") {
        let mut group = Group::new("Cluster".into(), "cluster".into());
        group.slider("nodes", "nodes", nodes, whole(1.0..=nodes * 4.0));
        groups.insert(if outcome.misses.is_empty() { 0 } else { at }, group);
    }
    if let Some(inflight) = number(document, "apiserver.max_requests_inflight")
        && outcome.tasks.values().any(|task| task.attempts.0 > 0.0)
    {
        let mut group = Group::new("Apiserver".into(), "apiserver".into());
        group.slider("max-requests-inflight", "max_requests_inflight", inflight, whole(10.0..=3000.0));
        group.cpu(&model.apiserver.cpu, !model.apiserver.neighbours.is_empty());
        groups.push(group);
    }
    groups.into_iter().flat_map(|group| group.controls).collect()
}

/// A key's own value. The model has it only after `load` has multiplied it.
fn number(document: &Document, key: &str) -> Option<f64> {
    let value = document.get(key).ok()??;
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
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
        group.slider("queues", "queues", queuing.queues, (0..8).map(|power| f64::from(1 << power)));
        group.slider("hand size", "hand_size", queuing.hand_size, whole(1.0..=8.0));
        group.slider("queue length", "queue_length_limit", queuing.queue_length_limit, whole(1.0..=1000.0));
    }
    group
}

fn workload(document: &Document, model: &Model, id: WorkloadId) -> Group {
    let workload = &model.workloads[id];
    let mut group = Group::new(format!("Workload {}", workload.name), dotted_key(["workload", &workload.name]));
    let tasks = || model.tasks.iter().filter(|task| task.workload == id);
    // A trace names the replica of each arrival, so only its `load` can be varied freely.
    if tasks().any(|task| matches!(arrival(task), Some(Arrival::Trace(_)))) {
        let load = number(document, &format!("{}.load", group.table)).unwrap_or(1.0);
        group.slider("recorded traffic ×", "load", load, round_numbers(0.1..=10.0));
    } else {
        group.slider("replicas", "replicas", workload.replicas, whole(1.0..=f64::from(workload.replicas.max(2)) * 5.0));
    }
    for task in tasks().filter(|task| task.probe().is_none()).take(MOST) {
        group.load(document, &task.name[workload.name.len() + 1..], task);
    }
    if let Some(cpu) = &workload.cpu {
        group.cpu(cpu, !workload.neighbours.is_empty());
    }
    group
}

fn arrival(task: &Task) -> Option<&Arrival> {
    if let Role::Steps(job) = &task.role { job.arrival.as_ref() } else { None }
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

    /// Its stops are `numbers`, and `value` if that is one.
    fn slider(
        &mut self,
        label: &str,
        key: &str,
        value: impl ToString,
        numbers: impl IntoIterator<Item = f64>,
    ) -> &mut Control {
        let value = value.to_string();
        let mut numbers: Vec<_> = numbers.into_iter().chain(value.parse().ok()).collect();
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let (key, stops) = (format!("{}.{key}", self.table), numbers.iter().map(f64::to_string).collect());
        self.controls.push_mut(Control { group: self.name.clone(), label: label.into(), key, stops, value })
    }

    fn load(&mut self, document: &Document, name: &str, task: &Task) {
        let (what, kind) = match arrival(task) {
            Some(Arrival::Poisson { .. }) => ("arrivals a second", "poisson"),
            Some(Arrival::Closed { .. }) => ("clients", "closed"),
            Some(Arrival::Once { .. }) => ("arrivals at once", "once"),
            Some(Arrival::Every { .. }) => ("batch size", "batch"),
            _ => return,
        };
        let key = dotted_key(["task", name, "arrival", kind]);
        let now = number(document, &format!("{}.{key}", self.table)).unwrap_or(1.0);
        let least = if kind == "poisson" { now / 10.0 } else { 1.0 };
        let stops = round_numbers(least..=now.max(1.0) * 10.0).filter(|stop| kind == "poisson" || stop.fract() == 0.0);
        self.slider(&format!("{name}: {what}"), &key, now, stops);
    }

    fn cpu(&mut self, cpu: &CpuSpec, has_neighbours: bool) {
        let cores = f64::from(cpu.node_cores);
        let limit = limit_text(cpu.limit_millicores, Millicores::in_cores);
        let limits = [0.1, 0.25, 0.5, 0.75].into_iter().chain(round_numbers(1.0..=cores)).chain([cores]);
        self.slider("CPU limit", "cpu.limit", limit, limits).then(["none"]);
        // A request is only a weight among neighbours.
        if has_neighbours {
            let request = limit_text(cpu.request_millicores, Millicores::in_cores);
            let requests = [0.1, 0.25, 0.5, 0.75].into_iter().chain(round_numbers(1.0..=cores));
            self.slider("CPU request", "cpu.request", request, requests).then(["none"]);
        }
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
