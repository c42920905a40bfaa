//! How far one run is from what is wanted.

use crate::measure::{Outcome, share};
use crate::scenario::{Model, Role};
use crate::study::figure::shortfall;

/// A closed loop that has an objective is starved below this share of today's throughput.
const LEAST_THROUGHPUT: f64 = 0.5;
/// A percentile above this share of its limit leaves little room for the model's error.
const TIGHT: f64 = 0.8;
/// A p99 that grows by a factor of e does as much harm as the loss of this share of a task's throughput.
const LATENCY_WEIGHT: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    /// 0 if every objective is met and nobody is starved. It grows with the number and the size of the misses.
    pub shortfall: f64,
    pub starves: bool,
    pub tight: bool,
    /// What all clients lose against today, those without an objective too. Lower latency counts against it.
    pub harm: f64,
}

impl Score {
    /// `today` is the mean of today's runs.
    pub(super) fn of(model: &Model, run: &Outcome, today: &Outcome) -> Self {
        let mut score = Self { shortfall: shortfall(run), starves: false, tight: false, harm: 0.0 };
        for ((task, now), before) in model.tasks.iter().zip(run.tasks.values()).zip(today.tasks.values()) {
            let kept =
                if matches!(task.role, Role::Steps(_)) && before.ok.0 > 0.0 { now.ok.0 / before.ok.0 } else { 1.0 };
            // A closed loop that is held back neither fails nor builds a backlog: it only does less.
            if kept < LEAST_THROUGHPUT && task.is_closed_loop() && task.objective.is_some() {
                score.starves = true;
                score.shortfall += 1.0 + share(LEAST_THROUGHPUT, kept.max(1e-3)).ln();
            }
            let p99s = now.latency_ms.p99.zip(before.latency_ms.p99).filter(|&(now, before)| now > 0.0 && before > 0.0);
            score.harm +=
                (1.0 - kept).max(0.0) + LATENCY_WEIGHT * p99s.map_or(0.0, |(now, before)| (now / before).ln());
            if let Some(wanted) = task.objective {
                let seen = now.latency_ms;
                let pairs =
                    [(seen.p50, wanted.p50), (seen.p90, wanted.p90), (seen.p99, wanted.p99), (seen.p999, wanted.p999)];
                let mut pairs = pairs.into_iter().filter_map(|(seen, limit)| seen.zip(limit));
                score.tight |= pairs.any(|(seen, limit)| seen > TIGHT * limit.as_millis());
            }
        }
        score
    }
}
