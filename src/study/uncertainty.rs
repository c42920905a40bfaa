//! How far a result can move, given what is not known: the error of the built-in costs, and each `[reading]`.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Watcher, try_all};
use crate::measure::{Miss, Outcome, TaskOutcome};
use crate::scenario::{Document, Model, Task};
use crate::source::{Diagnostic, Result};

/// One thing that may be true in place of what the scenario says.
#[derive(Clone, Debug)]
pub struct Reading {
    /// Completes the sentence "If …".
    pub about: String,
    pub model: Model,
}

/// Those of a document, which has resolved to `model`. The first, if the costs are in doubt, has them at their highest.
pub fn readings(document: &Document, model: &Model, watcher: &dyn Watcher) -> Result<Vec<Reading>> {
    let error = model.apiserver.cost_error;
    let is_built_in = model.tasks.iter().flat_map(Task::requests).any(|request| request.cost.given.is_none());
    let costs = |(factor, about): (f64, String)| {
        let mut model = model.clone();
        model.apiserver.speed /= factor;
        model.apiserver.hand_off_scale *= factor;
        Reading { about, model }
    };
    let (more, less) = ((error - 1.0) * 100.0, (1.0 - 1.0 / error) * 100.0);
    let ends =
        [(error, format!("requests cost {more:.0}% more")), (1.0 / error, format!("requests cost {less:.0}% less"))];
    let ends = ends.into_iter().filter(|_| is_built_in && error > 1.0).map(costs);
    let stored = document.readings()?.into_iter().filter_map(|reading| {
        let unfit = |problem: &Diagnostic| {
            let message = format!("left out the reading that {}: {}", reading.about, problem.message);
            watcher.warn(&Diagnostic::warning(message).help("mend or remove that [reading] table"));
        };
        let model = reading.model.inspect_err(unfit).ok()?;
        Some((reading.about, model))
    });
    // Whoever made `model` may have changed these since.
    let like_model = |(about, mut read): (String, Model)| {
        read.max_in_progress = model.max_in_progress;
        read.tasks.iter_mut().zip(&model.tasks).for_each(|(task, own)| task.objective = own.objective);
        Reading { about, model: read }
    };
    Ok(ends.chain(stored.map(like_model)).collect())
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Uncertainty {
    /// Whether some reading meets an objective that the result misses, or the reverse.
    pub too_close_to_call: bool,
    pub readings: Vec<Crossings>,
    pub tasks: IndexMap<String, TaskRange>,
}

/// The objectives that one reading judges differently.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Crossings {
    #[serde(rename = "if")]
    pub about: String,
    pub newly_missed: Vec<Miss>,
    pub newly_met: Vec<Miss>,
}

/// The lowest and the highest of each figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TaskRange {
    pub p99_ms: Option<[f64; 2]>,
    pub failed_share: Option<[f64; 2]>,
}

impl Uncertainty {
    /// Runs each reading on one seed of `runs`: that with the most misses. `None` if nothing is in doubt, or a run was
    /// cut short.
    pub fn of(readings: &[Reading], runs: &[Outcome], watcher: &dyn Watcher) -> Option<Self> {
        let hardest = runs.iter().rev().max_by_key(|run| run.misses.len())?;
        if readings.is_empty() || runs.iter().any(Outcome::is_stopped) {
            return None;
        }
        let seed = [hardest.seed];
        let jobs: Vec<_> = readings.iter().map(|reading| (&reading.model, &seed[..])).collect();
        let read = try_all(&jobs, watcher)?.concat();
        let crossings = |(reading, run): (&Reading, &Outcome)| Crossings {
            about: reading.about.clone(),
            newly_missed: missed_only_by(run, runs),
            newly_met: if run.is_stopped() { Vec::new() } else { missed_only_by(hardest, std::slice::from_ref(run)) },
        };
        let readings: Vec<_> = readings.iter().zip(&read).map(crossings).collect();
        let range = |name: &String| {
            let of = |figure: fn(&TaskOutcome) -> Option<f64>| {
                let values = runs.iter().chain(&read).filter_map(|run| figure(run.tasks.get(name)?));
                values.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
            };
            let failed_share = of(|task| (task.started.0 > 0.0).then(|| task.failed_share()));
            (name.clone(), TaskRange { p99_ms: of(|task| task.latency_ms.p99), failed_share })
        };
        Some(Self {
            too_close_to_call: readings.iter().any(|it| it.newly_missed.len() + it.newly_met.len() > 0),
            tasks: hardest.tasks.keys().map(range).collect(),
            readings,
        })
    }
}

fn missed_only_by(run: &Outcome, others: &[Outcome]) -> Vec<Miss> {
    let is_shared = |miss: &Miss| {
        others
            .iter()
            .flat_map(|run| &run.misses)
            .any(|it| (it.objective, &it.subject) == (miss.objective, &miss.subject))
    };
    run.misses.iter().filter(|miss| !is_shared(miss)).cloned().collect()
}
