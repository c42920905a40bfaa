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
pub const WORTH_SHOWING: f64 = 0.8;
const FINALISTS: usize = 4;

pub struct Candidate {
    pub change: Change,
    pub model: Model,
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

    fn record(&mut self, runs: Vec<Outcome>, today: &Outcome) {
        for run in runs {
            let score = Score::of(&self.model, &run, today);
            if self.scores.iter().all(|known| known.shortfall < score.shortfall) {
                self.worst = run;
            }
            self.scores.push(score);
        }
    }
}

pub struct Search<'a> {
    document: &'a Document,
    options: &'a Options,
    watcher: &'a dyn Watcher,
    /// The mean of today's first runs.
    pub today: Outcome,
    /// The hardest first. More may be added.
    pub seeds: Vec<u64>,
    /// The first is today's configuration.
    pub candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    pub fn new(
        document: &'a Document,
        model: Model,
        seeds: &[u64],
        options: &'a Options,
        watcher: &'a dyn Watcher,
    ) -> Self {
        let mut runs = run_all(&[(&model, seeds)], Recording::default(), watcher).remove(0);
        let today = Summary::of(&runs).mean;
        let shortfall = |run: &Outcome| Score::of(&model, run, &today).shortfall;
        runs.sort_by(|a, b| shortfall(b).total_cmp(&shortfall(a)));
        let seeds = runs.iter().map(|run| run.seed).collect();
        let mut unchanged = candidate(Change::default(), model);
        unchanged.record(runs, &today);
        Self { document, options, watcher, today, seeds, candidates: vec![unchanged] }
    }

    /// The smallest change that it can find to pass on every seed.
    pub fn find(&mut self) -> Option<&Candidate> {
        let mut fruitless = 0;
        while self.winner().is_none() {
            let best = |search: &Self| search.candidates.iter().map(Candidate::promise).fold(f64::INFINITY, f64::min);
            let before = best(self);
            let parent = *self.most_promising(|candidate| !candidate.expanded).first()?;
            if fruitless == PATIENCE || self.candidates.len() > self.options.budget {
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
    pub fn closest(&mut self) -> Option<&Candidate> {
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

    fn most_promising(&self, wanted: impl Fn(&Candidate) -> bool) -> Vec<usize> {
        let mut ids: Vec<_> = (0..self.candidates.len()).filter(|&id| wanted(&self.candidates[id])).collect();
        ids.sort_by(|&a, &b| self.candidates[a].promise().total_cmp(&self.candidates[b].promise()));
        ids
    }

    /// Tries the steps from one candidate, in order of size, until some pass.
    fn expand(&mut self, parent: usize) {
        let Candidate { change, model, worst, .. } = &self.candidates[parent];
        let situation = Situation { today: &self.candidates[0].model, model, run: worst };
        let mut children: Vec<_> = situation.moves(self.options).into_iter().map(|step| change.with(step)).collect();
        children.sort_by_cached_key(Change::size);
        for alike in children.chunk_by(|a, b| a.size() / UNIT == b.size() / UNIT) {
            let room = (self.options.budget + 1).saturating_sub(self.candidates.len());
            self.screen(alike.iter().take(room).cloned().collect());
            if self.winner().is_some() {
                return;
            }
        }
        self.candidates[parent].expanded = true;
    }

    /// Runs those that are new and valid on the first seed.
    fn screen(&mut self, changes: Vec<Change>) {
        let first = self.candidates.len();
        for change in changes {
            if self.candidates.iter().all(|known| known.change != change) {
                self.candidates.extend(change.applied_to(self.document).map(|model| candidate(change, model)));
            }
        }
        self.run(&Vec::from_iter(first..self.candidates.len()), 1);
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
        self.run(ids, self.seeds.len());
    }

    /// Runs candidates on those of the first `seeds` seeds that they have not met.
    fn run(&mut self, ids: &[usize], seeds: usize) {
        let job = |&id: &usize| (&self.candidates[id].model, &self.seeds[self.candidates[id].scores.len()..seeds]);
        let runs = run_all(&ids.iter().map(job).collect::<Vec<_>>(), Recording::default(), self.watcher);
        ids.iter().zip(runs).for_each(|(&id, runs)| self.candidates[id].record(runs, &self.today));
    }
}

fn candidate(change: Change, model: Model) -> Candidate {
    Candidate { change, model, scores: Vec::new(), worst: Outcome::default(), expanded: false }
}
