//! When a task was active, so that nothing is blamed for what happened before it began or after it ended.

use crate::measure::{Outcome, TaskOutcome};
use crate::model::{Arrival, Model, Role, TaskId};

/// An overlap below this share of the shorter span is only two spans that meet.
const LEAST_OVERLAP: f64 = 0.01;

/// A stretch of simulated time, in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) from: f64,
    pub(super) until: f64,
}

impl Span {
    pub(super) fn overlaps(self, other: Self) -> bool {
        let shorter = (self.until - self.from).min(other.until - other.from);
        let common = self.until.min(other.until) - self.from.max(other.from);
        common >= LEAST_OVERLAP * shorter
    }
}

/// When a task's operations arrived in the window, and until when they may have lasted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Activity {
    arrivals: Span,
    longest_operation: f64,
}

impl Activity {
    pub(super) fn of(model: &Model, outcome: &Outcome, id: TaskId) -> Self {
        let task = &model.tasks[id];
        let workload = &model.workloads[task.workload];
        let mut arrivals =
            Span { from: workload.start.map_or(0.0, |start| start.as_secs()), until: outcome.duration_s };
        let longest_operation = longest_operation(&outcome.tasks[id]);
        if let Role::Steps(job) = &task.role {
            let from = job.start.map_or(arrivals.from, |start| start.as_secs());
            let until = job.stop.map_or(arrivals.until, |stop| stop.as_secs());
            let starts_once = model.changes.is_empty() && outcome.workloads[task.workload].restarts.0 == 0.0;
            arrivals = match &job.arrival {
                None => arrivals,
                Some(Arrival::Trace(rows)) => match (rows.first(), rows.last()) {
                    (Some(first), Some(last)) => Span { from: first.at.as_secs(), until: last.at.as_secs() },
                    _ => arrivals,
                },
                // The operations arrive together, and are then sent for as long as the slowest of them takes.
                Some(Arrival::Once { .. }) if starts_once => {
                    Span { from, until: from.max(arrivals.from) + workload.spread.as_secs() + longest_operation }
                }
                Some(_) => Span { from, until },
            };
        }
        Self { arrivals, longest_operation }
    }

    /// From the first arrival until the last operation may have ended.
    pub(super) fn busy(self) -> Span {
        Span { until: self.arrivals.until + self.longest_operation, ..self.arrivals }
    }

    /// Whether this task had work under way while the work of `victim` arrived.
    pub(super) fn could_delay(self, victim: Self) -> bool {
        self.busy().overlaps(victim.arrivals)
    }
}

/// In seconds. Of the operations that failed, only the mean is known.
fn longest_operation(task: &TaskOutcome) -> f64 {
    task.latency_ms.max.unwrap_or_default().max(task.failed_ms.values().sum()) / 1e3
}
