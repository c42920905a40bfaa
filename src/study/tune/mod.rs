//! The smallest change that meets a scenario's objectives.
//!
//! It may hold back a `culprit`, and it sets aside the misses that are out of its `reach`.
//!
//! The `search` tries the moves that a run's evidence suggests, and `score`s them. Its winner must then hold on seeds
//! that it never saw. If it does not, the seeds that it failed join the search, and the next winner gets new ones.

mod apf_moves;
mod candidate;
mod change;
mod confirmation;
mod cpu_moves;
mod culprit;
mod glimpse;
mod hedge;
mod patch;
mod reach;
mod score;
mod search;
mod workload;

pub use apf_moves::object_name;
pub use change::{Change, Container, Edit, quantity};
pub use patch::PatchTarget;
use serde::Serialize;
pub use workload::{CpuChange, Disagreement, KEPT_BY_KUBERNETES, WorkloadManifest};

use self::candidate::Candidate;
use self::confirmation::Confirmation;
use self::score::Brief;
use self::search::{COST_WHEN_STOPPED, Search};
use super::{Comparison, Diagnosis, Watcher, check_room_for, runs_to_search, seeds};
use crate::measure::{Miss, Outcome, Recording};
use crate::scenario::{Document, Model};
use crate::source::{Diagnostic, Result};

const SEARCH_SEEDS: u32 = 4;
const MAX_CONFIRMATIONS: u32 = 4;
/// Of the seeds that a winner failed, this many join the search.
const LESSONS: usize = 3;
/// A change that is known to fall short needs only enough seeds to show that it helps.
const SEEDS_TO_COMPARE: u32 = 3;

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

impl Options {
    pub const RUNS: u32 = 16;
    pub const BUDGET: u16 = 400;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    AlreadyMet,
    Repaired,
    /// It meets every objective that a change can reach, but most runs miss another.
    PartlyRepaired,
    /// The change helps, but some objective is still missed.
    OnlyCloser,
    NothingHelps,
    /// The change is the best that had been found, and is not confirmed.
    Interrupted,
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
    /// Of what is missed today.
    pub todays_diagnosis: Vec<Diagnosis>,
    /// The workloads that the change holds back, and the `--set`s that take their default objectives from them.
    pub culprits: Vec<String>,
    pub excuses: Vec<String>,
    /// What is still missed, and no change can touch.
    pub set_aside: Vec<Miss>,
}

pub fn tune(document: &Document, options: &Options, watcher: &dyn Watcher) -> Result<Tuning> {
    let today = document.resolve()?;
    check_room_for(&today, options.budget + 2 * options.runs as usize, 2)?;
    // This names any reading that no longer fits, once.
    super::readings(document, &today, watcher)?;
    let mut search = Search::new(document, &today, &seeds(today.seed, SEARCH_SEEDS), options, watcher);
    if let Some(stop) = search.brief.today.stop().filter(|_| !watcher.is_interrupted()) {
        let warning = Diagnostic::warning(format!("as the scenario is today, {}", stop.message));
        let help =
            format!("until a run ends, each change counts as {COST_WHEN_STOPPED} of --budget; shorten `duration`");
        watcher.warn(&warning.help(help));
    }
    let confirmation = find_and_confirm(&mut search).unwrap_or_else(|| Confirmation::skip(&search));
    Ok(confirmation.conclude(&search))
}

/// None if it is interrupted.
fn find_and_confirm(search: &mut Search) -> Option<Confirmation> {
    let (first, runs) = (search.todays_model.seed, search.options.runs);
    let fresh = |round: u32, count| seeds(first.wrapping_add(u64::from(SEARCH_SEEDS + round * runs)), count);
    let mut round = 0;
    while round < MAX_CONFIRMATIONS
        && let Some(found) = search.find()
    {
        let confirmation = Confirmation::run(found.proposal(), &fresh(round, runs), search)?;
        let lessons = confirmation.failed_seeds(&search.brief);
        if lessons.is_empty() {
            return Some(confirmation);
        }
        search.seeds.extend(lessons.into_iter().take(LESSONS));
        round += 1;
    }
    let enough = runs_to_search(&search.brief.today, runs).max(SEEDS_TO_COMPARE.min(runs));
    let closest = |search: &mut Search| search.closest().map(Candidate::proposal).unwrap_or_default();
    let confirmation = Confirmation::run(closest(search), &fresh(round + 1, enough), search)?;
    if enough < runs && confirmation.failed_seeds(&search.brief).is_empty() {
        return Confirmation::run(closest(search), &fresh(round + 1, runs), search);
    }
    Some(confirmation)
}

impl Tuning {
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
    brief: &'a Brief,
}

impl Situation<'_> {
    /// Those that a change must mend.
    fn misses(&self) -> impl Iterator<Item = &Miss> {
        let is_due = |miss: &&Miss| self.brief.reach.avoidable(self.run.seed, miss).is_some();
        self.run.misses.iter().filter(is_due).filter(|miss| !self.brief.is_culprit(&miss.subject))
    }

    fn moves(&self, options: &Options) -> Vec<Move> {
        let kinds = [
            options.apf.then(|| self.apf_moves()),
            options.cpu.then(|| self.workload_moves()),
            options.server.then(|| self.server_moves()),
        ];
        kinds.into_iter().flatten().flatten().collect()
    }
}
