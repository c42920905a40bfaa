//! How far a result can move, given what is not known: the error of the built-in costs, and each `[reading]`.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Watcher, excerpt, try_all};
use crate::measure::{Miss, Outcome, TaskOutcome};
use crate::scenario::{Document, Model, Task};
use crate::source::{Diagnostic, Result};

/// A task with fewer operations in an excerpt gets no range.
const ENOUGH_FOR_P99: f64 = 1_000.0;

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
    /// How much of the run was simulated under it.
    pub duration_s: f64,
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
        let read = simulate(readings, hardest, watcher)?;
        let crossings = |(reading, run): (&Reading, &Outcome)| Crossings {
            about: reading.about.clone(),
            duration_s: run.duration_s,
            newly_missed: missed_only_by(run, runs),
            newly_met: if run.is_stopped() { Vec::new() } else { missed_only_by(hardest, std::slice::from_ref(run)) },
        };
        let readings: Vec<_> = readings.iter().zip(&read).map(crossings).collect();
        let range = |name: &String| {
            let lacks_it = |run: &Outcome| run.tasks.get(name).is_none_or(|task| task.started.0 < ENOUGH_FOR_P99);
            let is_left_out = read.iter().any(|run| run.duration_s < hardest.duration_s && lacks_it(run));
            let of = |figure: fn(&TaskOutcome) -> Option<f64>| {
                let values = runs.iter().chain(&read).filter_map(|run| figure(run.tasks.get(name)?));
                let ends = values.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
                ends.filter(|_| !is_left_out)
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

/// A run of each reading on the seed of `whole`: an excerpt where that suffices. None after an interruption.
fn simulate(readings: &[Reading], whole: &Outcome, watcher: &dyn Watcher) -> Option<Vec<Outcome>> {
    let seed = [whole.seed];
    let run_each = |models: Vec<&Model>| {
        let jobs: Vec<_> = models.into_iter().map(|model| (model, &seed[..])).collect();
        Some(try_all(&jobs, watcher)?.concat().into_iter())
    };
    let excerpts: Vec<_> = readings.iter().map(|reading| excerpt::of(&reading.model, whole)).collect();
    let mut short = run_each(excerpts.iter().flatten().collect())?;
    let enough = |excerpt: &Option<Model>| {
        excerpt.as_ref().and_then(|_| short.next()).filter(|run| excerpt::suffices(run, whole))
    };
    let settled: Vec<_> = excerpts.iter().map(enough).collect();
    let open = readings.iter().zip(&settled).filter(|(_, run)| run.is_none());
    let mut long = run_each(open.map(|(reading, _)| &reading.model).collect())?;
    settled.into_iter().map(|run| run.or_else(|| long.next())).collect()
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
