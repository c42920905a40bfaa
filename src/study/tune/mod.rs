//! The smallest change that meets a scenario's objectives.
//!
//! The `search` tries the moves that a run's evidence suggests, and `score`s them. Its winner must then hold on seeds
//! that it never saw. If it does not, the seeds that it failed join the search, and the next winner gets new ones.

mod apf_moves;
mod change;
mod cpu_moves;
mod score;
mod search;
mod workload;

pub use apf_moves::object_name;
pub use change::{Change, Container, Edit, quantity};
use serde::Serialize;
pub use workload::{CpuChange, Disagreement, KEPT_BY_KUBERNETES, WorkloadManifest};

use self::score::Score;
use self::search::{COST_WHEN_STOPPED, Search, WORTH_SHOWING};
use super::{Comparison, Diagnosis, Trial, Watcher, check_room_for, diagnose, run_all, seeds};
use crate::measure::{Outcome, Recording};
use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Result};

const SEARCH_SEEDS: u32 = 4;
const MAX_CONFIRMATIONS: u32 = 4;
/// Of the seeds that a winner failed, this many join the search.
const LESSONS: usize = 3;

#[derive(Clone, Debug)]
pub struct Options {
    /// FlowSchemas and priority levels.
    pub apf: bool,
    /// The workloads' CPU limits and GOMAXPROCS.
    pub cpu: bool,
    /// The apiserver's seats, CPU limit and GOMAXPROCS.
    pub server: bool,
    /// The seeds of a confirmation.
    pub runs: u32,
    /// The most changes to try, paring down aside.
    pub budget: usize,
    pub recording: Recording,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    AlreadyMet,
    Repaired,
    /// The change helps, but some objective is still missed.
    OnlyCloser,
    NothingHelps,
}

#[derive(Clone, Debug)]
pub struct Tuning {
    pub finding: Finding,
    /// Empty unless it repairs or helps.
    pub change: Change,
    /// With the change.
    pub model: Model,
    pub changes_tried: usize,
    pub search_seeds: Vec<u64>,
    /// Today against the change, on seeds that the search never used. It has no variant without a change.
    pub comparison: Comparison,
    /// Of what is still missed.
    pub diagnosis: Vec<Diagnosis>,
}

pub fn tune(document: &Document, options: &Options, watcher: &dyn Watcher) -> Result<Tuning> {
    let today = document.resolve()?;
    check_room_for(&today, options.budget + 2 * options.runs as usize, 2)?;
    let mut search = Search::new(document, &today, &seeds(today.seed, SEARCH_SEEDS), options, watcher);
    if let Some(stop) = search.today.stop() {
        let warning = Diagnostic::warning(format!("as the scenario is today, {}", stop.message));
        let help =
            format!("until a run ends, each change counts as {COST_WHEN_STOPPED} of --budget; shorten `duration`");
        watcher.warn(&warning.help(help));
    }
    let mut next_seed = today.seed.wrapping_add(SEARCH_SEEDS.into());
    let mut on_fresh_seeds = |change: &Change, model: &Model| {
        let fresh = seeds(next_seed, options.runs);
        next_seed = next_seed.wrapping_add(options.runs.into());
        let sides = [(&today, &fresh[..]), (model, &fresh[..])];
        run_all(&sides[..if change.edits().is_empty() { 1 } else { 2 }], options.recording, watcher)
    };
    for _ in 0..MAX_CONFIRMATIONS {
        let Some(change) = search.find().map(|found| found.change.clone()) else { break };
        let model = search.model(&change);
        let sides = on_fresh_seeds(&change, &model);
        let failed = sides[sides.len() - 1].iter().filter(|run| Score::of(&model, run, &search.today).shortfall > 0.0);
        let lessons: Vec<_> = failed.map(|run| run.seed).take(LESSONS).collect();
        if lessons.is_empty() {
            let finding = if change.edits().is_empty() { Finding::AlreadyMet } else { Finding::Repaired };
            return Ok(Tuning::new(finding, change, model, &search, sides));
        }
        search.seeds.extend(lessons);
    }
    let change = search.closest().map(|closest| closest.change.clone()).unwrap_or_default();
    let model = search.model(&change);
    let mut sides = on_fresh_seeds(&change, &model);
    let mean = |runs: &[Outcome]| {
        runs.iter().map(|run| Score::of(&model, run, &search.today).shortfall).sum::<f64>() / runs.len() as f64
    };
    // The closest of many may only have been lucky.
    if matches!(&sides[..], [before, after] if mean(after) < WORTH_SHOWING * mean(before)) {
        return Ok(Tuning::new(Finding::OnlyCloser, change, model, &search, sides));
    }
    sides.truncate(1);
    Ok(Tuning::new(Finding::NothingHelps, Change::default(), today.clone(), &search, sides))
}

impl Tuning {
    fn new(finding: Finding, change: Change, model: Model, search: &Search, sides: Vec<Vec<Outcome>>) -> Self {
        let trial = |((name, model), runs): ((&str, _), _)| Trial { name: name.into(), model, runs };
        let models = [("today", search.todays_model), ("tuned", &model)];
        let comparison = Comparison::of(&Vec::from_iter(models.into_iter().zip(sides).map(trial)));
        let last = comparison.variants.last().map_or(&comparison.baseline, |variant| &variant.side);
        let diagnosis = diagnose(&model, &last.result.mean);
        let (changes_tried, search_seeds) = (search.candidates.len() - 1, search.seeds.clone());
        Self { finding, change, model, changes_tried, search_seeds, comparison, diagnosis }
    }

    pub fn meets_objectives(&self) -> bool {
        matches!(self.finding, Finding::AlreadyMet | Finding::Repaired)
    }
}

/// Edits that are tried together.
type Move = Vec<Edit>;

/// A candidate that falls short, and the run that shows it.
struct Situation<'a> {
    today: &'a Model,
    model: &'a Model,
    run: &'a Outcome,
}

impl Situation<'_> {
    fn moves(&self, options: &Options) -> Vec<Move> {
        let kinds = [
            options.apf.then(|| self.apf_moves()),
            options.cpu.then(|| self.workload_moves()),
            options.server.then(|| self.server_moves()),
        ];
        kinds.into_iter().flatten().flatten().collect()
    }
}
