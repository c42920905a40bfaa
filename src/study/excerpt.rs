//! Simulates only the start of a long run, where the load is steady and the rest would tell nothing new.

use crate::measure::{Outcome, TaskOutcome};
use crate::model::{Arrival, Model, Role, Task};

/// An excerpt has this many operations, and is at most this share of its run.
const OPERATIONS: f64 = 400_000.0;
const LONGEST: f64 = 0.25;
/// It must have this part of its due of each task's operations.
const FAIR_PART: f64 = 0.5;
/// A figure at this share of its limit is too close for an excerpt to judge.
const CLOSE: f64 = 0.8;
/// A task that takes less than this share of all operations' time is too small to matter to the others.
const NEGLIGIBLE: f64 = 1e-4;

/// Whether nothing is set to happen at a certain time.
pub(super) fn is_steady(model: &Model) -> bool {
    let goes_on = |task: &Task| match &task.role {
        Role::Steps(job) => {
            job.start.or(job.stop).is_none() && !matches!(job.arrival, Some(Arrival::Once { .. } | Arrival::Trace(_)))
        }
        _ => true,
    };
    model.changes.is_empty() && model.workloads.iter().all(|it| it.start.is_none()) && model.tasks.iter().all(goes_on)
}

/// The start of a variant of the scenario that gave `whole`. None unless that run is large, and nothing went wrong in it.
pub(super) fn of(variant: &Model, whole: &Outcome) -> Option<Model> {
    let share = OPERATIONS / whole.operations();
    (share <= LONGEST && is_steady(variant) && is_calm(whole)).then(|| {
        let mut excerpt = variant.clone();
        excerpt.duration = variant.duration.scaled(share);
        excerpt
    })
}

/// Whether an excerpt has met all the traffic that matters in `whole`, and is far from any trouble.
pub(super) fn suffices(excerpt: &Outcome, whole: &Outcome) -> bool {
    let time = |task: &TaskOutcome| task.ok.0 * task.latency_ms.mean.unwrap_or(0.0);
    let (all_time, share) = (whole.tasks.values().map(time).sum::<f64>(), excerpt.duration_s / whole.duration_s);
    let is_shown = |(name, task): (&String, &TaskOutcome)| {
        time(task) < NEGLIGIBLE * all_time
            || excerpt.tasks.get(name).is_some_and(|part| part.started.0 >= FAIR_PART * share * task.started.0)
    };
    is_calm(excerpt) && whole.tasks.iter().all(is_shown)
}

fn is_calm(run: &Outcome) -> bool {
    !run.is_stopped()
        && run.checks.iter().all(|check| check.met && check.pressure().is_none_or(|share| share < CLOSE))
        && run.tasks.values().all(|task| task.failed() == 0.0)
}
