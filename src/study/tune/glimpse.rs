//! Drops the steps that have clearly lost, after a short run of each.
//!
//! That pays only where a run is large. It is sound only where the load is steady, and where a short run of the change
//! that the steps start from shows a fair part of its trouble.

use super::Move;
use super::change::Change;
use super::search::Search;
use crate::model::Model;
use crate::study::excerpt::is_steady;
use crate::study::try_all;

/// The operations of the shortest glimpse.
const OPERATIONS: f64 = 8_000.0;
/// A glimpse is at most this share of a run.
const LONGEST: f64 = 0.25;
/// The share of a whole run's shortfall that a glimpse must show.
const FAIR_PART: f64 = 1.0 / 3.0;
/// Beside those that may be cures, so many steps get a whole run.
const SHORTLIST: usize = 2;
/// A step has come closer if it leaves at most this share of the shortfall.
const CLOSER: f64 = 0.95;
/// Steps that have lost before are left alone while another leaves at most this share.
const MUCH_CLOSER: f64 = 0.8;
/// So many models are kept at a time.
const BATCH: usize = 32;

impl Search<'_> {
    /// The steps from a candidate that are worth a whole run. None if the search was interrupted.
    pub(super) fn shortlist(&mut self, parent: usize, steps: Vec<Move>) -> Option<Vec<Move>> {
        let Some((share, before)) = self.glimpse_of(parent) else { return Some(steps) };
        let (losers, others): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| self.losers.contains(step));
        let mut seen = Vec::new();
        for mut steps in [others, losers] {
            steps.retain(|step| self.is_new(&self.candidates[parent].change.with(step.clone())));
            steps.truncate(self.room().saturating_sub(seen.len()));
            if !seen.iter().any(|&(shortfall, _)| shortfall <= MUCH_CLOSER * before) {
                seen.extend(self.glimpse_steps(parent, steps, share)?);
            }
        }
        seen.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut shortlist = Vec::new();
        for (shortfall, step) in seen {
            if shortfall == 0.0 || shortfall <= CLOSER * before && shortlist.len() < SHORTLIST {
                shortlist.push(step);
                continue;
            }
            self.dropped.push(self.candidates[parent].change.with(step.clone()));
            self.losers.extend((shortfall > CLOSER * before).then_some(step));
        }
        Some(shortlist)
    }

    /// The shortest share of a run that shows a candidate's trouble, and its shortfall then.
    fn glimpse_of(&self, id: usize) -> Option<(f64, f64)> {
        let candidate = &self.candidates[id];
        if !is_steady(self.todays_model) || self.brief.today.is_stopped() {
            return None;
        }
        let shares = std::iter::successors(Some(OPERATIONS / self.brief.today.operations()), |share| Some(2.0 * share));
        shares.take_while(|&share| share <= LONGEST).find_map(|share| {
            let shortfall = self.glimpse(vec![self.model(&candidate.change)], share)?[0];
            (shortfall > FAIR_PART * candidate.shortfall()).then_some((share, shortfall))
        })
    }

    fn is_new(&self, change: &Change) -> bool {
        !self.dropped.contains(change) && self.candidates.iter().all(|known| known.change != *change)
    }

    /// The shortfall of each step that is valid.
    fn glimpse_steps(&self, parent: usize, steps: Vec<Move>, share: f64) -> Option<Vec<(f64, Move)>> {
        let change = |step: &Move| self.candidates[parent].change.with(step.clone());
        let mut seen = Vec::new();
        for batch in steps.chunks(BATCH) {
            let valid = batch.iter().filter_map(|step| Some((change(step).applied_to(self.document)?, step.clone())));
            let (models, steps): (Vec<_>, Vec<_>) = valid.unzip();
            seen.extend(self.glimpse(models, share)?.into_iter().zip(steps));
        }
        Some(seen)
    }

    fn glimpse(&self, mut models: Vec<Model>, share: f64) -> Option<Vec<f64>> {
        for model in &mut models {
            [&mut model.warmup, &mut model.duration, &mut model.drain]
                .into_iter()
                .for_each(|it| *it = it.scaled(share));
        }
        let jobs: Vec<_> = models.iter().map(|model| (model, &self.seeds[..1])).collect();
        let runs = try_all(&jobs, self.watcher)?.concat();
        Some(models.iter().zip(runs).map(|(model, run)| self.brief.score(model, &run).shortfall).collect())
    }
}
