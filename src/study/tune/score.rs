//! How far one run is from what is wanted.

use super::culprit::Culprits;
use super::reach::Reach;
use crate::measure::{Outcome, share};
use crate::scenario::{Model, Role};
use crate::study::LEAST_THROUGHPUT;

/// A figure above this share of its limit leaves little room for the model's error.
const TIGHT: f64 = 0.8;
/// A p99 that grows by a factor of e does as much harm as the loss of this share of a task's throughput.
const LATENCY_WEIGHT: f64 = 0.1;

/// What a change is asked to achieve.
pub(super) struct Brief {
    /// The mean of today's first runs.
    pub today: Outcome,
    pub culprits: Culprits,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Score {
    /// 0 if nobody but a culprit misses an objective that is within reach, or is starved. It grows with the number and
    /// the size of the misses.
    pub shortfall: f64,
    pub starves: bool,
    /// Whether a culprit misses a default objective, or is starved.
    pub holds_back: bool,
    /// How many objectives are met with little to spare.
    pub tight: usize,
    /// How well the culprits fare, on a logarithmic scale: by the operations that succeed, and a little by their speed.
    pub served: Option<f64>,
    /// What all clients lose against today, those without an objective too. Lower latency counts against it.
    pub harm: f64,
}

impl Brief {
    pub(super) fn is_culprit(&self, subject: &str) -> bool {
        self.today.tasks.get_index_of(subject).is_some_and(|id| self.culprits.tasks.contains(&id))
    }

    pub(super) fn score(&self, model: &Model, run: &Outcome) -> Score {
        let served =
            || self.culprits.served(run).ln_1p() - LATENCY_WEIGHT * self.culprits.mean_time(run).max(1e-3).ln();
        let mut score = Score { served: (!self.culprits.tasks.is_empty()).then(served), ..Score::default() };
        for miss in &run.misses {
            if self.is_culprit(&miss.subject) {
                score.holds_back = true;
            } else if let Some(excess) = self.reach.avoidable(run.seed, miss) {
                score.shortfall += 1.0 + excess;
            }
        }
        let met = run.checks.iter().filter(|check| check.met && !self.is_culprit(&check.subject));
        score.tight =
            met.filter_map(|it| it.observed.zip(it.limit)).filter(|&(seen, limit)| seen > TIGHT * limit).count();
        for ((task, now), before) in model.tasks.iter().zip(run.tasks.values()).zip(self.today.tasks.values()) {
            let usual = before.ok.0 * run.duration_s / self.today.duration_s;
            let kept = if matches!(task.role, Role::Steps(_)) && usual > 0.0 { now.ok.0 / usual } else { 1.0 };
            // A closed loop that is held back neither fails nor builds a backlog: it only does less.
            if kept < LEAST_THROUGHPUT && task.is_closed_loop() && task.objective.is_some() {
                if self.is_culprit(&task.name) {
                    score.holds_back = true;
                } else {
                    score.starves = true;
                    score.shortfall += 1.0 + share(LEAST_THROUGHPUT, kept.max(1e-3)).ln();
                }
            }
            let p99s = now.latency_ms.p99.zip(before.latency_ms.p99).filter(|&(now, before)| now > 0.0 && before > 0.0);
            score.harm +=
                (1.0 - kept).max(0.0) + LATENCY_WEIGHT * p99s.map_or(0.0, |(now, before)| (now / before).ln());
        }
        score
    }
}
