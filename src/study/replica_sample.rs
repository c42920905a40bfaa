//! Simulates only some of a workload's replicas, where they never meet and more of them would tell nothing new.

use super::Watcher;
use crate::engine::Nanos;
use crate::measure::{Check, Count, MissKind, Outcome};
use crate::model::{Action, Arrival, ChangeAction, Job, Model, Role, Task};
use crate::source::listed;

/// A sample has this many replicas, and this many operations of each task.
const FEWEST_REPLICAS: u32 = 30;
const FEWEST_OPERATIONS: f64 = 2e6;
/// A figure within this factor of its objective is too close for a sample to judge.
const MARGIN: f64 = 1.25;

/// The outcome of a sample if that settles every objective, and otherwise that of the whole model.
pub(super) fn run(model: &Model, watcher: &dyn Watcher, mut simulate: impl FnMut(&Model) -> Outcome) -> Outcome {
    let sampled = sample(model).map(|sample| (simulate(&sample), sample));
    let settled = sampled.filter(|(outcome, _)| is_settled(outcome) || watcher.is_interrupted());
    settled.map_or_else(|| simulate(model), |(outcome, sample)| scaled_up(outcome, &sample, model))
}

/// None unless it is less than half the work.
fn sample(model: &Model) -> Option<Model> {
    let replicas_are_alike = model.workloads.iter().all(|it| it.memory.is_none() && it.spread == Nanos::ZERO)
        && model.changes.iter().all(|change| matches!(change.action, ChangeAction::CpuLimit { .. }));
    if !replicas_are_alike {
        return None;
    }
    let operations: Vec<_> = model.tasks.iter().map(|task| operations_alone(task, model)).collect::<Option<_>>()?;
    let mut needed = vec![FEWEST_REPLICAS; model.workloads.len()];
    for (task, operations) in model.tasks.iter().zip(&operations).filter(|(task, _)| task.arrival().is_some()) {
        needed[task.workload] = needed[task.workload].max((FEWEST_OPERATIONS / operations).ceil() as u32);
    }
    let work = |replicas: &dyn Fn(usize) -> u32| -> f64 {
        model.tasks.iter().zip(&operations).map(|(task, each)| each * f64::from(replicas(task.workload))).sum()
    };
    let all = |workload: usize| model.workloads[workload].replicas;
    (2.0 * work(&|workload| all(workload).min(needed[workload])) < work(&all)).then(|| {
        let mut sample = model.clone();
        sample.workloads.iter_mut().zip(needed).for_each(|(it, needed)| it.replicas = it.replicas.min(needed));
        sample
    })
}

/// About how many operations arrive at one replica. None if the task reaches beyond its replica, or is not steady.
fn operations_alone(task: &Task, model: &Model) -> Option<f64> {
    let Role::Steps(Job { arrival, probe: None, start: None, stop: None, .. }) = &task.role else { return None };
    let per_second = match *arrival {
        None => 0.0,
        Some(Arrival::Poisson { per_second }) => per_second,
        Some(Arrival::Every { interval, batch }) => f64::from(batch) / interval.as_secs(),
        Some(_) => return None,
    };
    let is_local = |action: &&Action| matches!(action, Action::Cpu { .. } | Action::Wait(_) | Action::Enqueue { .. });
    (task.actions().iter().all(is_local) && model.workloads[task.workload].start.is_none())
        .then(|| per_second * model.duration.as_secs())
}

/// Failures and backlogs can be rare, so they are always counted in full.
fn is_settled(outcome: &Outcome) -> bool {
    use MissKind::{MaxWait, P50, P90, P99, P999};
    let is_clear = |check: &Check| match check.observed.zip(check.limit) {
        Some((observed, limit)) if outcome.tasks.contains_key(&check.subject) => {
            MARGIN * observed < limit
                || (observed > MARGIN * limit && matches!(check.objective, P50 | P90 | P99 | P999 | MaxWait))
        }
        _ => check.met,
    };
    outcome.checks.iter().all(is_clear) && outcome.tasks.values().all(|task| task.failed() == 0.0)
}

fn scaled_up(mut outcome: Outcome, sample: &Model, model: &Model) -> Outcome {
    let sizes = || sample.workloads.iter().zip(&model.workloads).map(|(part, all)| (part.replicas, all));
    let factors: Vec<_> = sizes().map(|(part, all)| f64::from(all.replicas) / f64::from(part.max(1))).collect();
    let scale = |count: &mut Count, factor: f64| count.0 = (count.0 * factor).round();
    for (task, figures) in model.tasks.iter().zip(outcome.tasks.values_mut()) {
        let lookups = figures.cache.iter_mut().flat_map(|cache| [&mut cache.hits, &mut cache.misses]);
        lookups.chain([&mut figures.ok, &mut figures.merged]).for_each(|count| scale(count, factors[task.workload]));
        figures.started.0 = figures.ok.0 + figures.merged.0;
    }
    for (figures, factor) in outcome.workloads.values_mut().zip(factors) {
        let counts = [&mut figures.replicas, &mut figures.cpu.nr_periods, &mut figures.cpu.nr_throttled];
        counts.into_iter().chain(&mut figures.gc_cycles).for_each(|count| scale(count, factor));
        figures.cpu.cpu_cores_used *= factor;
        figures.cpu.throttled_s *= factor;
    }
    let parts = sizes().filter(|(part, all)| *part < all.replicas);
    let parts = listed(parts.map(|(part, all)| format!("{part} of the {} replicas of {}", all.replicas, all.name)));
    outcome.assumptions.extend(parts.map(|parts| {
        format!(
            "Only {parts} were simulated, since they are independent and no objective is close. Counts are scaled up."
        )
    }));
    outcome
}
