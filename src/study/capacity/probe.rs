//! One value that was tried.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::engine::Nanos;
use crate::measure::{Outcome, TaskOutcome};
use crate::scenario::{Model, Task};
use crate::study::figure::shortfall;
use crate::study::{Diagnosis, Figure, Sample, Summary, diagnose, foremost_tasks, runs_to_search};

#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    pub value: String,
    pub runs: usize,
    pub runs_missed: usize,
    pub missed: Vec<String>,
    pub p99_ms: IndexMap<String, Sample>,
    #[serde(skip)]
    pub summary: Summary,
    /// The tasks that a reader looks at first, each with the p99 that it is allowed.
    #[serde(skip)]
    pub foremost: IndexMap<String, Option<Nanos>>,
    #[serde(skip)]
    pub(super) diagnosis: Vec<Diagnosis>,
    #[serde(skip)]
    pub(super) rung: usize,
    /// In order of seed.
    #[serde(skip)]
    pub(super) outcomes: Vec<Outcome>,
}

impl Probe {
    pub(super) fn new(rung: usize, value: &str, model: &Model, mut outcomes: Vec<Outcome>) -> Self {
        outcomes.sort_by_key(|run| run.seed.wrapping_sub(model.seed));
        let summary = Summary::without_intervals(&outcomes);
        let p99 = |task: &String| (task.clone(), Sample::of(&outcomes, |run| Figure::P99Ms.of(run, task)));
        let missed: IndexSet<_> = summary.mean.misses.iter().map(|miss| miss.subject.clone()).collect();
        let allowed = |task: &Task| (task.name.clone(), task.objective.and_then(|wanted| wanted.p99));
        Self {
            value: value.into(),
            runs: summary.runs,
            runs_missed: summary.runs_missed,
            missed: missed.into_iter().collect(),
            p99_ms: summary.mean.tasks.keys().map(p99).collect(),
            foremost: foremost_tasks(model).into_iter().map(allowed).collect(),
            diagnosis: diagnose(model, &summary.mean),
            summary,
            rung,
            outcomes,
        }
    }

    pub(super) fn first_run(&self) -> &Outcome {
        &self.outcomes[0]
    }

    /// The first run with a miss, or else the first run.
    pub(super) fn hardest_run(&self) -> &Outcome {
        self.outcomes.iter().find(|run| !run.misses.is_empty()).unwrap_or(self.first_run())
    }

    /// Whether its runs are so large that a search makes fewer than `all`.
    pub(super) fn is_large(&self, all: u32) -> bool {
        runs_to_search(self.first_run(), all) < all
    }

    /// A value at which nothing runs breaks nothing, so the search goes on past it. It is never the answer.
    pub fn is_met(&self) -> bool {
        self.runs_missed == 0 || self.summary.mean.is_idle()
    }

    pub fn p99(&self, task: &str) -> Sample {
        self.p99_ms.get(task).copied().unwrap_or_default()
    }

    pub(super) fn shortfall(&self) -> f64 {
        shortfall(&self.summary.mean)
    }

    pub(super) fn failures(&self) -> f64 {
        self.summary.mean.tasks.values().map(TaskOutcome::failed).sum()
    }
}

/// A run in which nothing ran breaks nothing.
pub(super) fn misses(run: &Outcome) -> bool {
    !run.misses.is_empty() && !run.is_idle()
}
