//! Tries a proposal on seeds that the search never used, and says what it achieves.

use super::candidate::Proposal;
use super::score::Brief;
use super::search::{Search, WORTH_SHOWING};
use super::{Change, Finding, Tuning};
use crate::measure::{Miss, Outcome};
use crate::model::Model;
use crate::study::{Comparison, Trial, Uncertainty, diagnose, run_all};

pub(super) struct Confirmation {
    change: Change,
    /// Today's, and then the changed one if there is a change. Each has its runs.
    sides: Vec<(Model, Vec<Outcome>)>,
    excuses: Vec<String>,
    is_confirmed: bool,
}

impl Confirmation {
    /// None if it is interrupted.
    pub(super) fn run(Proposal { change, holds_back }: Proposal, seeds: &[u64], search: &mut Search) -> Option<Self> {
        search.watcher.foresee(0);
        let mut models = vec![search.todays_model.clone()];
        models.extend((!change.edits().is_empty()).then(|| search.model(&change)));
        let mut excuses = Vec::new();
        if holds_back && models.len() > 1 {
            models.iter_mut().for_each(|model| excuses = search.brief.culprits.excuse(model));
        }
        let jobs = Vec::from_iter(models.iter().map(|model| (model, seeds)));
        let runs =
            (!search.watcher.is_interrupted()).then(|| run_all(&jobs, search.options.recording, search.watcher))?;
        search.brief.reach.learn(runs.last().into_iter().flatten(), search.watcher);
        let sides = models.into_iter().zip(runs).collect();
        (!search.watcher.is_interrupted()).then_some(Self { change, sides, excuses, is_confirmed: true })
    }

    /// What an interrupted search has to show: its best change, on the seed that was hardest for that.
    pub(super) fn skip(search: &Search) -> Self {
        let best = search.best_so_far();
        let today = search.todays_runs.iter().find(|run| run.seed == best.worst.seed).unwrap_or(&search.todays_runs[0]);
        let mut sides = vec![(search.todays_model.clone(), vec![today.clone()])];
        sides.extend((!best.change.edits().is_empty()).then(|| (search.model(&best.change), vec![best.worst.clone()])));
        Self { change: best.change.clone(), sides, excuses: Vec::new(), is_confirmed: false }
    }

    fn last(&self) -> &(Model, Vec<Outcome>) {
        &self.sides[self.sides.len() - 1]
    }

    /// The seeds on which it misses something that is within reach.
    pub(super) fn failed_seeds(&self, brief: &Brief) -> Vec<u64> {
        let (model, runs) = self.last();
        let fails = |run: &&Outcome| {
            let score = brief.score(model, run);
            score.shortfall > 0.0 || score.holds_back
        };
        runs.iter().filter(fails).map(|run| run.seed).collect()
    }

    fn finding(&self, brief: &Brief) -> Finding {
        let shortfall = |(model, runs): &(Model, Vec<Outcome>)| {
            runs.iter().map(|run| brief.score(model, run).shortfall).sum::<f64>() / runs.len() as f64
        };
        let runs = &self.last().1;
        let is_mostly_met = 2 * runs.iter().filter(|run| !run.misses.is_empty()).count() < runs.len();
        match (&self.sides[..], self.failed_seeds(brief).is_empty()) {
            _ if !self.is_confirmed => Finding::Interrupted,
            ([_], true) if is_mostly_met => Finding::AlreadyMet,
            ([_, _], true) if is_mostly_met => Finding::Repaired,
            ([_, _], true) => Finding::PartlyRepaired,
            // The closest of many may only have been lucky.
            ([before, after], false) if shortfall(after) < WORTH_SHOWING * shortfall(before) => Finding::OnlyCloser,
            _ => Finding::NothingHelps,
        }
    }

    pub(super) fn conclude(mut self, search: &Search) -> Tuning {
        let (brief, finding) = (&search.brief, self.finding(&search.brief));
        if finding == Finding::NothingHelps {
            self.sides.truncate(1);
            self.change = Change::default();
        }
        let named = ["today", "tuned"].into_iter().zip(&self.sides);
        let trials = named.map(|(name, (model, runs))| Trial { name: name.into(), model, runs: runs.clone() });
        let mut comparison = Comparison::of(&Vec::from_iter(trials));
        let (model, runs) = self.last();
        if !matches!(finding, Finding::OnlyCloser | Finding::NothingHelps) {
            let side = comparison.variants.last_mut().map_or(&mut comparison.baseline, |variant| &mut variant.side);
            side.result.range = Uncertainty::of(&search.readings(&self.change, model), runs, search.watcher);
        }
        let result = &comparison.variants.last().map_or(&comparison.baseline, |variant| &variant.side).result.mean;
        let is_out_of_reach = |miss: &&Miss| {
            let is_alike = |other: &&Miss| other.objective == miss.objective && other.subject == miss.subject;
            runs.iter()
                .all(|run| run.misses.iter().filter(is_alike).all(|it| brief.reach.avoidable(run.seed, it).is_none()))
        };
        let is_confined = self.change.confined_shares() > 0 || !self.excuses.is_empty();
        Tuning {
            finding,
            model: model.clone(),
            changes_tried: search.changes_tried(),
            search_seeds: search.seeds.clone(),
            diagnosis: diagnose(model, result),
            todays_diagnosis: diagnose(search.todays_model, &brief.today),
            culprits: if is_confined { brief.culprits.workloads.clone() } else { Vec::new() },
            set_aside: result.misses.iter().filter(is_out_of_reach).cloned().collect(),
            excuses: self.excuses,
            change: self.change,
            comparison,
        }
    }
}
