//! A best-first search over changes.
//!
//! Each candidate is screened on one seed, after a `glimpse` where runs are large, and only those that pass it meet the
//! others. The candidate that came closest is taken a step further, smallest steps first, until one passes on every
//! seed. That one is then pared down, and a level that confines a culprit is widened for as long as the others stay protected.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use super::change::{Change, UNIT};
use super::culprit::Culprits;
use super::reach::Reach;
use super::score::Brief;
use super::{Move, Options, Situation};
use crate::engine::Time;
use crate::measure::{Outcome, Recording};
use crate::scenario::{Document, Model};
use crate::study::{Reading, Summary, Watcher, readings, run_all, runs_to_search, try_all};

/// The search gives up after this many rounds in a row that come no closer.
const PATIENCE: u32 = 3;
/// A change that does not repair all is shown if it leaves at most this share of today's shortfall.
pub(super) const WORTH_SHOWING: f64 = 0.8;
const FINALISTS: usize = 4;
/// While every run stops early, a change counts as this many: such runs are slow, and do not show which came closer.
pub(super) const COST_WHEN_STOPPED: usize = 50;
/// Meanwhile, a trial stops at this many operations in progress: the full limit takes seconds to reach.
pub(super) const HOPELESS_BACKLOG: u32 = 100_000;
/// In its normal times, a culprit must be served this share of what it is today.
const OF_NORMAL_LOAD: f64 = 0.98;
/// So many candidates run side by side.
const BATCH: usize = 32;

pub(super) struct Search<'a> {
    pub document: &'a Document,
    pub options: &'a Options,
    pub watcher: &'a dyn Watcher,
    pub todays_model: &'a Model,
    pub brief: Brief,
    /// The culprits' operations that succeed today before their load surges, on the first seed.
    served_in_calm: f64,
    /// The hardest first. More may be added.
    pub seeds: Vec<u64>,
    /// The first is today's configuration.
    pub candidates: Vec<Candidate>,
    /// The changes that got only a glimpse, and the steps that came no closer in one.
    pub dropped: Vec<Change>,
    pub losers: Vec<Move>,
    /// On the first seeds.
    pub todays_runs: Vec<Outcome>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        document: &'a Document,
        model: &'a Model,
        seeds: &[u64],
        options: &'a Options,
        watcher: &'a dyn Watcher,
    ) -> Self {
        let mut runs = run_all(&[(model, &seeds[..1])], Recording::default(), watcher).remove(0);
        let seeds =
            if runs[0].is_stopped() { seeds } else { &seeds[..runs_to_search(&runs[0], seeds.len() as u32) as usize] };
        if !runs[0].is_stopped() {
            runs.extend(try_all(&[(model, &seeds[1..])], watcher).into_iter().flatten().flatten());
        }
        let today = Summary::without_intervals(&runs).mean;
        let culprits = if options.apf { Culprits::find(model, &today) } else { Culprits::default() };
        let mut brief = Brief { reach: Reach::new(model, &culprits, options), today, culprits };
        brief.reach.learn(&runs, watcher);
        let shortfall = |run: &Outcome| brief.score(model, run).shortfall;
        runs.sort_by(|a, b| shortfall(b).total_cmp(&shortfall(a)));
        let seeds: Vec<_> = runs.iter().map(|run| run.seed).chain(seeds[runs.len()..].iter().copied()).collect();
        let mut unchanged = Candidate::new(Change::default());
        unchanged.record(model, runs.clone(), seeds.len(), &brief);
        let candidates = vec![unchanged];
        let mut search = Self {
            document,
            options,
            watcher,
            todays_model: model,
            brief,
            served_in_calm: 0.0,
            seeds,
            candidates,
            dropped: Vec::new(),
            losers: Vec::new(),
            todays_runs: runs,
        };
        search.served_in_calm = search.serve_in_calm([model]).into_iter().flatten().sum();
        search
    }

    /// The smallest change that it can find to pass on every seed.
    pub(super) fn find(&mut self) -> Option<&Candidate> {
        let mut fruitless = 0;
        while self.winner().is_none() {
            let best = |search: &Self| search.candidates.iter().map(Candidate::promise).fold(f64::INFINITY, f64::min);
            let before = best(self);
            let parent = *self.most_promising(|candidate| !candidate.expanded).first()?;
            // Where steps are glimpsed, all have had their chance after one round.
            let (patience, gain) = if self.dropped.is_empty() { (PATIENCE, 1.0) } else { (1, WORTH_SHOWING) };
            if fruitless >= patience || self.room() == 0 {
                return None;
            }
            self.watcher.foresee(self.room() / 4 + 2 * self.options.runs as usize);
            self.expand(parent)?;
            fruitless = if best(self) < gain * before { 0 } else { fruitless + 1 };
        }
        let mut winner = self.winner()?;
        loop {
            self.screen(self.candidates[winner].change.lesser())?;
            match self.winner()? {
                same if same == winner => {
                    let hedged = self.hedge(winner);
                    return Some(&self.candidates[hedged]);
                }
                lesser => winner = lesser,
            }
        }
    }

    /// The change that comes closest without starving anyone or breaking what works, if it is clearly better than none.
    pub(super) fn closest(&mut self) -> Option<&Candidate> {
        self.complete(&[0])?;
        let known: BTreeSet<_> = self
            .brief
            .today
            .misses
            .iter()
            .chain(&self.candidates[0].worst.misses)
            .map(|miss| miss.subject.clone())
            .collect();
        let enough = WORTH_SHOWING * self.candidates[0].shortfall();
        let helps = |brief: &Brief, candidate: &Candidate| {
            let Candidate { worst, scores, is_too_narrow, .. } = candidate;
            let harmless = worst.misses.iter().all(|miss| {
                known.contains(&miss.subject)
                    || brief.is_culprit(&miss.subject)
                    || brief.reach.avoidable(worst.seed, miss).is_none()
            });
            harmless && candidate.shortfall() < enough && !is_too_narrow && !scores.iter().any(|score| score.starves)
        };
        let finalists: Vec<_> = self.most_promising(|it| helps(&self.brief, it)).into_iter().take(FINALISTS).collect();
        self.complete(&finalists)?;
        let best = self.most_promising(|it| helps(&self.brief, it) && it.scores.len() == self.seeds.len());
        best.first().map(|&id| &self.candidates[id])
    }

    /// What else may be true of the scenario that a change has made `model` of.
    pub(super) fn readings(&self, change: &Change, model: &Model) -> Vec<Reading> {
        let document = change.written_into(self.document).filter(|_| self.options.runs > 1);
        document.and_then(|document| readings(&document, model, &()).ok()).unwrap_or_default()
    }

    /// Today's scenario with a candidate's change.
    pub(super) fn model(&self, change: &Change) -> Model {
        change.applied_to(self.document).expect("only a valid change becomes a candidate")
    }

    fn all_stopped(&self) -> bool {
        self.candidates.iter().all(|candidate| candidate.worst.is_stopped())
    }

    /// How many more changes the budget allows.
    pub(super) fn room(&self) -> usize {
        let allowed = self.options.budget.div_ceil(if self.all_stopped() { COST_WHEN_STOPPED } else { 1 });
        allowed.saturating_sub(self.changes_tried())
    }

    pub(super) fn changes_tried(&self) -> usize {
        self.candidates.len() - 1 + self.dropped.len()
    }

    /// The change that looks best so far, on whatever seeds it has met.
    pub(super) fn best_so_far(&self) -> &Candidate {
        let passing =
            self.candidates.iter().filter(|it| it.shortfall() == 0.0).min_by_key(|it| (it.class(), it.rank()));
        passing.unwrap_or_else(|| &self.candidates[self.most_promising(|_| true)[0]])
    }

    pub(super) fn most_promising(&self, wanted: impl Fn(&Candidate) -> bool) -> Vec<usize> {
        let mut ids: Vec<_> = (0..self.candidates.len()).filter(|&id| wanted(&self.candidates[id])).collect();
        ids.sort_by(|&a, &b| self.candidates[a].promise().total_cmp(&self.candidates[b].promise()));
        ids
    }

    /// Tries the steps from one candidate, in order of size, until some pass.
    fn expand(&mut self, parent: usize) -> Option<()> {
        let Candidate { change, worst, .. } = &self.candidates[parent];
        let situation =
            Situation { today: self.todays_model, model: &self.model(change), run: worst, brief: &self.brief };
        let (change, steps) = (change.clone(), situation.moves(self.options));
        let mut children: Vec<_> = self.shortlist(parent, steps)?.into_iter().map(|step| change.with(step)).collect();
        children.sort_by_cached_key(Change::size);
        // The largest steps are the likeliest to let a run end.
        for change in children.iter().rev() {
            if self.all_stopped() && self.room() > 0 {
                self.screen(vec![change.clone()])?;
            }
        }
        for alike in children.chunk_by(|a, b| a.size() / UNIT == b.size() / UNIT) {
            self.screen(alike.iter().take(self.room()).cloned().collect())?;
            if self.winner().is_some_and(|id| self.candidates[id].class() <= (false, alike[0].size() / UNIT)) {
                return Some(());
            }
        }
        self.candidates[parent].expanded = true;
        Some(())
    }

    /// Runs those that are new and valid on the first seed. Like all that runs, it gives None if it is interrupted.
    pub(super) fn screen(&mut self, changes: Vec<Change>) -> Option<()> {
        for batch in changes.chunks(BATCH) {
            let (mut new, mut models, all_stopped) = (Vec::<Candidate>::new(), Vec::new(), self.all_stopped());
            for change in batch {
                if self.candidates.iter().chain(&new).all(|known| known.change != *change)
                    && let Some(mut model) = change.applied_to(self.document)
                {
                    if all_stopped {
                        model.max_in_progress = HOPELESS_BACKLOG;
                    }
                    new.push(Candidate::new(change.clone()));
                    models.push(model);
                }
            }
            let jobs: Vec<_> = models.iter().map(|model| (model, &self.seeds[..1])).collect();
            let all_runs = try_all(&jobs, self.watcher)?;
            self.brief.reach.learn(all_runs.iter().flatten(), self.watcher);
            for (candidate, served) in new.iter_mut().zip(self.serve_in_calm(&models)?) {
                candidate.is_too_narrow = served < OF_NORMAL_LOAD * self.served_in_calm;
            }
            for ((candidate, model), runs) in new.iter_mut().zip(&models).zip(all_runs) {
                candidate.record(model, runs, 1, &self.brief);
            }
            self.candidates.extend(new);
        }
        Some(())
    }

    /// For each model, the culprits' operations that succeed before their load surges. Empty if it never is calm.
    fn serve_in_calm<'m>(&self, models: impl IntoIterator<Item = &'m Model>) -> Option<Vec<f64>> {
        let Some(duration) = self.brief.culprits.calm else { return Some(Vec::new()) };
        let calm = |model: &Model| {
            // What a long drain would still serve was not served in time.
            let mut model = Model { duration, drain: model.drain.min(duration / 10), ..model.clone() };
            model.changes.retain(|change| change.at < Time::ZERO + duration);
            model
        };
        let (models, seed) = (Vec::from_iter(models.into_iter().map(calm)), [self.todays_model.seed]);
        let jobs = Vec::from_iter(models.iter().map(|model| (model, &seed[..])));
        Some(try_all(&jobs, self.watcher)?.iter().map(|runs| self.brief.culprits.served(&runs[0])).collect())
    }

    /// The best of those that pass on every seed. Larger ones are not run on the rest while a smaller one holds.
    fn winner(&mut self) -> Option<usize> {
        loop {
            let passing = self.most_promising(|candidate| candidate.shortfall() == 0.0);
            let class = |id: &usize| self.candidates[*id].class();
            let least = passing.iter().map(class).min()?;
            let smallest: Vec<_> = passing.into_iter().filter(|id| class(id) == least).collect();
            if smallest.iter().all(|&id| self.candidates[id].scores.len() == self.seeds.len()) {
                return smallest.into_iter().min_by_key(|&id| (self.candidates[id].rank(), id));
            }
            self.complete(&smallest)?;
        }
    }

    /// Runs candidates on the seeds that they have not met, unless a run of theirs was stopped.
    pub(super) fn complete(&mut self, ids: &[usize]) -> Option<()> {
        for batch in ids.chunks(BATCH) {
            let due = |id: usize| {
                let Candidate { scores, worst, .. } = &self.candidates[id];
                if worst.is_stopped() { &[][..] } else { &self.seeds[scores.len()..] }
            };
            let models: Vec<_> = batch.iter().map(|&id| self.model(&self.candidates[id].change)).collect();
            let jobs: Vec<_> = models.iter().zip(batch).map(|(model, &id)| (model, due(id))).collect();
            let all_runs = try_all(&jobs, self.watcher)?;
            self.brief.reach.learn(all_runs.iter().flatten(), self.watcher);
            for ((&id, model), runs) in batch.iter().zip(&models).zip(all_runs) {
                self.candidates[id].record(model, runs, self.seeds.len(), &self.brief);
            }
        }
        Some(())
    }
}
