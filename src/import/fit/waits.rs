//! Takes the wait in a queue out of the service times that could only be bounded by a latency.
//!
//! A light flow waits little, but not nothing. If its service time still holds that wait, it stays slow in the twin
//! after a change has cured it. What it gives up goes to the heaviest flow of its level, so the seats stay as busy.

use std::collections::BTreeMap;

use super::Trial;
use crate::import::draft::{Arrival, Row, Task};
use crate::import::twin::Twin;
use crate::source::Result;

/// The median of fewer requests is too unsteady to correct anything by.
const LEAST_REQUESTS: f64 = 200.0;
const ROUNDS: usize = 2;

pub(super) fn remove(twin: &mut Twin) -> Result<()> {
    for _ in 0..ROUNDS {
        let stretches = stretches(twin, &Trial::of(twin)?);
        if stretches.iter().all(|&factor| factor == 1.0) {
            break;
        }
        let tasks = twin.workloads.iter_mut().flat_map(|workload| &mut workload.tasks);
        tasks.zip(stretches).filter(|(_, factor)| *factor != 1.0).for_each(|(task, factor)| stretch(task, factor));
    }
    Ok(())
}

/// The factor on each task's service time.
fn stretches(twin: &Twin, trial: &Trial) -> Vec<f64> {
    let tasks: Vec<_> = twin.tasks().collect();
    let seconds = |id: usize| tasks[id].1.cost.value.map_or(0.0, |cost| cost.time.mean * tasks[id].1.recorded.served);
    let mut levels = BTreeMap::<_, Vec<_>>::new();
    for (id, (name, task)) in tasks.iter().enumerate() {
        // A time that the built-in costs explain is no bound.
        if task.cost.value.is_some_and(|cost| cost.is_bound && cost.webhook + cost.extra > 0.5) {
            levels.entry(trial.outcome.tasks[name].levels.first()).or_default().push(id);
        }
    }
    let mut factors = vec![1.0; tasks.len()];
    for mut ids in levels.into_values() {
        ids.sort_by(|&a, &b| seconds(a).total_cmp(&seconds(b)));
        let Some((&heaviest, lighter)) = ids.split_last() else { continue };
        for &id in lighter.iter().filter(|&&id| tasks[id].1.recorded.served >= LEAST_REQUESTS) {
            let (name, task) = &tasks[id];
            let medians = trial.check(name, task).and_then(|it| it.observed.p50_ms.zip(it.predicted.p50_ms));
            let is_light =
                trial.outcome.tasks[name].breakdown_ms.apf_queue < trial.outcome.tasks[name].breakdown_ms.server;
            let ratio = medians.map(|(real, simulated)| real / simulated).filter(|&ratio| is_light && ratio < 0.95);
            factors[id] = ratio.map_or(1.0, |ratio| ratio.max(0.7));
            factors[heaviest] += (1.0 - factors[id]) * seconds(id) / seconds(heaviest);
        }
    }
    factors
}

fn stretch(task: &mut Task, factor: f64) {
    if let Arrival::Trace(rows) = &mut task.arrival.value {
        *rows = rows.iter().map(|row| Row { service: row.service.scaled(factor), ..*row }).collect();
    }
    task.calls().filter_map(|(_, cost, _)| cost.as_mut()).for_each(|cost| cost.time.mean *= factor);
}
