//! The workload whose requests crowd out the others, and which may therefore be held back.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::engine::{Nanos, Time};
use crate::measure::{Outcome, share};
use crate::model::{Arrival, ChangeAction, Model, Role, Task, TaskId, TraceRow, WorkloadId};
use crate::scenario::dotted_key;
use crate::study::diagnose;

/// A culprit holds at least this share of the seats that others wait for, and of all occupied seats.
const LEAST_SHARE: f64 = 0.3;
/// A trace is searched for the start of its burst in this many steps.
const BINS: i64 = 40;

#[derive(Clone, Debug, Default)]
pub(super) struct Culprits {
    pub workloads: Vec<String>,
    /// Their tasks that may be held back: all but leases, and those with an objective that the scenario states.
    pub(super) tasks: BTreeSet<TaskId>,
    /// For how long their load is normal before it surges, if it ever is.
    pub(super) calm: Option<Nanos>,
}

impl Culprits {
    /// Those that hold the seats for which another workload waits.
    pub(super) fn find(model: &Model, today: &Outcome) -> Self {
        let id_of = |name: &String| today.tasks.get_index_of(name);
        let occupied: f64 = today.tasks.values().map(|task| task.seats_in_use).sum();
        let mut heavy = BTreeSet::new();
        for diagnosis in diagnose(model, today) {
            let mut by_workload = IndexMap::<WorkloadId, (f64, Vec<TaskId>)>::new();
            for holder in diagnosis.bottleneck.holders() {
                if let Some(id) = id_of(&holder.task).filter(|&id| may_be_held_back(&model.tasks[id])) {
                    let (share, tasks) = by_workload.entry(model.tasks[id].workload).or_default();
                    *share += holder.share;
                    tasks.push(id);
                }
            }
            by_workload.retain(|_, (share, tasks)| {
                *share >= LEAST_SHARE
                    && tasks.iter().map(|&id| today.tasks[id].seats_in_use).sum::<f64>() >= LEAST_SHARE * occupied
            });
            let mut victims = diagnosis.subjects.iter().filter_map(id_of);
            if victims.any(|victim| !by_workload.contains_key(&model.tasks[victim].workload)) {
                heavy.extend(by_workload.into_values().flat_map(|(_, tasks)| tasks));
            }
        }
        let workloads: BTreeSet<_> = heavy.iter().map(|&id| model.tasks[id].workload).collect();
        let is_theirs = |task: &Task| workloads.contains(&task.workload) && may_be_held_back(task);
        Self {
            workloads: workloads.iter().map(|&id| model.workloads[id].name.clone()).collect(),
            tasks: (0..model.tasks.len()).filter(|&id| is_theirs(&model.tasks[id])).collect(),
            calm: heavy.iter().filter_map(|&id| surge(model, id)).min().map(|at| at - Time::ZERO),
        }
    }

    /// Takes the default objective from their tasks, and returns the `--set`s that do the same.
    pub(super) fn excuse(&self, model: &mut Model) -> Vec<String> {
        let mut assignments = Vec::new();
        for &id in &self.tasks {
            let task = &mut model.tasks[id];
            if task.objective.take().is_some() {
                let workload = &model.workloads[task.workload].name;
                let table = if matches!(task.role, Role::Informer(_)) { "informer" } else { "task" };
                let key = dotted_key(["workload", workload, table, &task.name[workload.len() + 1..], "objective"]);
                assignments.push(format!("{key}=none"));
            }
        }
        assignments
    }

    /// The operations of theirs that succeeded.
    pub(super) fn served(&self, run: &Outcome) -> f64 {
        self.tasks.iter().map(|&id| run.tasks[id].ok.0).sum()
    }

    /// The mean time that an operation of theirs took, in seconds. One that failed counts as a minute.
    pub(super) fn mean_time(&self, run: &Outcome) -> f64 {
        let tasks = || self.tasks.iter().map(|&id| &run.tasks[id]);
        let total =
            tasks().map(|task| task.ok.0 * task.latency_ms.mean.unwrap_or_default() / 1e3 + 60.0 * task.failed());
        share(total.sum(), tasks().map(|task| task.ok.0 + task.failed()).sum())
    }
}

fn may_be_held_back(task: &Task) -> bool {
    task.objective.is_none_or(|objective| !objective.is_written) && !renews_a_lease(task)
}

pub(super) fn renews_a_lease(task: &Task) -> bool {
    let mut requests = task.requests().into_iter().map(|request| request.info_at(0));
    requests.any(|request| request.resource == "leases" && matches!(request.verb.as_str(), "update" | "patch"))
}

/// When a task's load first rises within the window.
fn surge(model: &Model, id: TaskId) -> Option<Time> {
    let task = &model.tasks[id];
    let changes = model.changes.iter().filter(|change| match change.action {
        ChangeAction::Ramp { task, .. } => task == id,
        ChangeAction::Scale { workload, .. } | ChangeAction::Restart { workload, .. } => workload == task.workload,
        _ => false,
    });
    let own = match (&task.role, task.arrival()) {
        (_, Some(Arrival::Trace(rows))) => burst(rows, model.duration),
        (Role::Steps(job), _) => job.start,
        _ => None,
    };
    changes.map(|change| change.at).chain(own).filter(|&at| at > Time::ZERO && at < Time::ZERO + model.duration).min()
}

/// The start of the first stretch that has over twice the arrivals of those before it, beyond chance.
fn burst(rows: &[TraceRow], window: Nanos) -> Option<Time> {
    let edge = |bin: i64| Time::ZERO + window / BINS * bin;
    let before = |bin: i64| rows.partition_point(|row| row.at < edge(bin)) as f64;
    let surges = |&bin: &i64| {
        let usual = (before(bin) - before(0)) / bin as f64;
        before(bin + 1) - before(bin) > 2.0 * usual + 3.0 * (usual + 1.0).sqrt()
    };
    (1..BINS).find(surges).map(edge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_starts_where_the_arrivals_jump() {
        let rows = |times: &mut dyn Iterator<Item = i64>| {
            Vec::from_iter(times.map(|ms| TraceRow { at: Time::ZERO + Nanos::millis(ms), replica: 0 }))
        };
        let steady = rows(&mut (0..40_000).step_by(100));
        let bursty = rows(&mut (0..25_000).step_by(100).chain((25_000..40_000).step_by(10)));
        assert_eq!(burst(&steady, Nanos::secs(40)), None);
        assert_eq!(burst(&bursty, Nanos::secs(40)), Some(Time::ZERO + Nanos::secs(25)));
    }
}
