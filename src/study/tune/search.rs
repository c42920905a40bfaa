//! A best-first search over changes.
//!
//! Each candidate is screened on one seed, and only those that pass it meet the others. The candidate that came closest
//! is taken a step further, smallest steps first, until one passes on every seed. That one is then pared down.

use std::collections::BTreeSet;

use super::change::{Change, UNIT};
use super::score::Score;
use super::{Options, Situation};
use crate::measure::{Outcome, Recording};
use crate::scenario::{Document, Model};
use crate::study::{Summary, Watcher, run_all};

/// The search gives up after this many rounds in a row that come no closer.
const PATIENCE: u32 = 3;
/// A change that does not repair all is shown if it leaves at most this share of today's shortfall.
pub(super) const WORTH_SHOWING: f64 = 0.8;
const FINALISTS: usize = 4;
/// While every run stops early, a change counts as this many: such runs are slow, and do not show which came closer.
pub(super) const COST_WHEN_STOPPED: usize = 50;
/// Meanwhile, a trial stops at this many operations in progress: the full limit takes seconds to reach.
const HOPELESS_BACKLOG: u32 = 100_000;
/// So many candidates run side by side.
const BATCH: usize = 32;

/// It keeps no model, since there are hundreds of them and a model may take many megabytes.
pub(super) struct Candidate {
    pub change: Change,
    /// On the first so many of the search's seeds.
    scores: Vec<Score>,
    /// The run with the largest shortfall, which suggests the next steps.
    worst: Outcome,
    expanded: bool,
}

impl Candidate {
    fn mean(&self, part: impl Fn(&Score) -> f64) -> f64 {
        self.scores.iter().map(part).sum::<f64>() / self.scores.len() as f64
    }

    fn shortfall(&self) -> f64 {
        self.mean(|score| score.shortfall)
    }

    /// Among those that fall short, lower is better.
    fn promise(&self) -> f64 {
        self.shortfall() + 0.1 * f64::from(self.change.size()) / f64::from(UNIT)
    }

    /// Among those that pass, lower is better: small, then with room to spare, then gentle on everyone.
    fn rank(&self) -> (u32, bool, u32, i64) {
        let (size, harm) = (self.change.size(), self.mean(|score| score.harm));
        (size / UNIT, self.scores.iter().any(|score| score.tight), size, (harm * 1e6) as i64)
    }

    /// Brings the scores up to the first `seeds` seeds. A stopped run stands for those that were left out after it.
    fn record(&mut self, model: &Model, runs: Vec<Outcome>, seeds: usize, today: &Outcome) {
        for run in runs {
            let score = Score::of(model, &run, today);
            if self.scores.iter().all(|known| known.shortfall < score.shortfall) {
                self.worst = run;
            }
            self.scores.push(score);
        }
        self.scores.resize(seeds, self.scores[self.scores.len() - 1]);
    }
}

pub(super) struct Search<'a> {
    document: &'a Document,
    options: &'a Options,
    watcher: &'a dyn Watcher,
    pub todays_model: &'a Model,
    /// The mean of today's first runs.
    pub today: Outcome,
    /// The hardest first. More may be added.
    pub seeds: Vec<u64>,
    /// The first is today's configuration.
    pub candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        document: &'a Document,
        model: &'a Model,
        seeds: &[u64],
        options: &'a Options,
        watcher: &'a dyn Watcher,
    ) -> Self {
        let mut runs = run_all(&[(model, seeds)], Recording::default(), watcher).remove(0);
        let today = Summary::without_intervals(&runs).mean;
        let shortfall = |run: &Outcome| Score::of(model, run, &today).shortfall;
        runs.sort_by(|a, b| shortfall(b).total_cmp(&shortfall(a)));
        let seeds: Vec<_> = runs.iter().map(|run| run.seed).chain(seeds[runs.len()..].iter().copied()).collect();
        let mut unchanged = candidate(Change::default());
        unchanged.record(model, runs, seeds.len(), &today);
        Self { document, options, watcher, todays_model: model, today, seeds, candidates: vec![unchanged] }
    }

    /// The smallest change that it can find to pass on every seed.
    pub(super) fn find(&mut self) -> Option<&Candidate> {
        let mut fruitless = 0;
        while self.winner().is_none() {
            let best = |search: &Self| search.candidates.iter().map(Candidate::promise).fold(f64::INFINITY, f64::min);
            let before = best(self);
            let parent = *self.most_promising(|candidate| !candidate.expanded).first()?;
            if fruitless == PATIENCE || self.room() == 0 {
                return None;
            }
            self.expand(parent);
            fruitless = if best(self) < before { 0 } else { fruitless + 1 };
        }
        let mut winner = self.winner()?;
        loop {
            self.screen(self.candidates[winner].change.lesser());
            match self.winner()? {
                same if same == winner => return Some(&self.candidates[winner]),
                lesser => winner = lesser,
            }
        }
    }

    /// The change that comes closest without starving anyone or breaking what works, if it is clearly better than none.
    pub(super) fn closest(&mut self) -> Option<&Candidate> {
        self.complete(&[0]);
        let known: BTreeSet<_> =
            self.today.misses.iter().chain(&self.candidates[0].worst.misses).map(|miss| miss.subject.clone()).collect();
        let enough = WORTH_SHOWING * self.candidates[0].shortfall();
        let helps = |candidate: &Candidate| {
            let harmless = candidate.worst.misses.iter().all(|miss| known.contains(&miss.subject));
            harmless && candidate.shortfall() < enough && !candidate.scores.iter().any(|score| score.starves)
        };
        let finalists: Vec<_> = self.most_promising(helps).into_iter().take(FINALISTS).collect();
        self.complete(&finalists);
        let best = self.most_promising(|candidate| helps(candidate) && candidate.scores.len() == self.seeds.len());
        best.first().map(|&id| &self.candidates[id])
    }

    /// Today's scenario with a candidate's change.
    pub(super) fn model(&self, change: &Change) -> Model {
        change.applied_to(self.document).expect("only a valid change becomes a candidate")
    }

    fn all_stopped(&self) -> bool {
        self.candidates.iter().all(|candidate| candidate.worst.is_stopped())
    }

    /// How many more changes the budget allows.
    fn room(&self) -> usize {
        let allowed = self.options.budget.div_ceil(if self.all_stopped() { COST_WHEN_STOPPED } else { 1 });
        (allowed + 1).saturating_sub(self.candidates.len())
    }

    fn most_promising(&self, wanted: impl Fn(&Candidate) -> bool) -> Vec<usize> {
        let mut ids: Vec<_> = (0..self.candidates.len()).filter(|&id| wanted(&self.candidates[id])).collect();
        ids.sort_by(|&a, &b| self.candidates[a].promise().total_cmp(&self.candidates[b].promise()));
        ids
    }

    /// Tries the steps from one candidate, in order of size, until some pass.
    fn expand(&mut self, parent: usize) {
        let Candidate { change, worst, .. } = &self.candidates[parent];
        let situation = Situation { today: self.todays_model, model: &self.model(change), run: worst };
        let mut children: Vec<_> = situation.moves(self.options).into_iter().map(|step| change.with(step)).collect();
        children.sort_by_cached_key(Change::size);
        // The largest steps are the likeliest to let a run end.
        for change in children.iter().rev() {
            if self.all_stopped() && self.room() > 0 {
                self.screen(vec![change.clone()]);
            }
        }
        for alike in children.chunk_by(|a, b| a.size() / UNIT == b.size() / UNIT) {
            self.screen(alike.iter().take(self.room()).cloned().collect());
            if self.winner().is_some_and(|id| self.candidates[id].rank().0 <= alike[0].size() / UNIT) {
                return;
            }
        }
        self.candidates[parent].expanded = true;
    }

    /// Runs those that are new and valid on the first seed.
    fn screen(&mut self, changes: Vec<Change>) {
        for batch in changes.chunks(BATCH) {
            let (mut new, all_stopped) = (Vec::new(), self.all_stopped());
            for change in batch {
                if self.candidates.iter().all(|known| known.change != *change)
                    && let Some(mut model) = change.applied_to(self.document)
                {
                    if all_stopped {
                        model.max_in_progress = HOPELESS_BACKLOG;
                    }
                    new.push((self.candidates.len(), model));
                    self.candidates.push(candidate(change.clone()));
                }
            }
            self.run(&new, 1);
        }
    }

    /// The best of those that pass on every seed. Larger ones are not run on the rest while a smaller one holds.
    fn winner(&mut self) -> Option<usize> {
        loop {
            let passing = self.most_promising(|candidate| candidate.shortfall() == 0.0);
            let class = |id: &usize| self.candidates[*id].rank().0;
            let least = passing.iter().map(class).min()?;
            let smallest: Vec<_> = passing.into_iter().filter(|id| class(id) == least).collect();
            if smallest.iter().all(|&id| self.candidates[id].scores.len() == self.seeds.len()) {
                return smallest.into_iter().min_by_key(|&id| (self.candidates[id].rank(), id));
            }
            self.complete(&smallest);
        }
    }

    fn complete(&mut self, ids: &[usize]) {
        for batch in ids.chunks(BATCH) {
            let models = batch.iter().map(|&id| (id, self.model(&self.candidates[id].change)));
            self.run(&Vec::from_iter(models), self.seeds.len());
        }
    }

    /// Runs candidates on those of the first `seeds` seeds that they have not met, unless a run of theirs was stopped.
    fn run(&mut self, models: &[(usize, Model)], seeds: usize) {
        let due = |Candidate { scores, worst, .. }: &Candidate| {
            if worst.is_stopped() { &[][..] } else { &self.seeds[scores.len()..seeds] }
        };
        let jobs: Vec<_> = models.iter().map(|(id, model)| (model, due(&self.candidates[*id]))).collect();
        for ((id, model), runs) in models.iter().zip(run_all(&jobs, Recording::default(), self.watcher)) {
            self.candidates[*id].record(model, runs, seeds, &self.today);
        }
    }
}

fn candidate(change: Change) -> Candidate {
    Candidate { change, scores: Vec::new(), worst: Outcome::default(), expanded: false }
}
