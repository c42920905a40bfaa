//! Prefers a fix that also holds if the costs are higher than was assumed, or if a `[reading]` is true.

use super::search::Search;
use super::{Change, Situation};
use crate::measure::Outcome;
use crate::study::{Reading, try_all};

/// The other fixes, and the steps on from the winner, that are tried.
const OTHER_FIXES: usize = 4;
const FURTHER_STEPS: usize = 12;
/// A doubt is not worth starving a culprit for: it keeps at least this share of what the winner serves it.
const LEAST_SERVED: f64 = 0.8;

impl Search<'_> {
    /// The winner if it holds under every reading, or if no other change that passes does.
    pub(super) fn hedge(&mut self, winner: usize) -> usize {
        let change = self.candidates[winner].change.clone();
        let Some((reading, run)) = self.worst_reading(&change) else { return winner };
        let situation = Situation { today: self.todays_model, model: &reading.model, run: &run, brief: &self.brief };
        let mut steps: Vec<_> = situation.moves(self.options).into_iter().map(|step| change.with(step)).collect();
        steps.sort_by_cached_key(Change::size);
        steps.truncate(FURTHER_STEPS);
        let mut fixes = self.most_promising(|it| it.shortfall() == 0.0 && it.change != change);
        fixes.sort_by_key(|&id| (self.candidates[id].class(), self.candidates[id].rank()));
        let others = fixes.into_iter().take(OTHER_FIXES).map(|id| self.candidates[id].change.clone());
        let narrower = change.narrower().into_iter().take(OTHER_FIXES);

        let alike = |change: Change| {
            let model = change.applied_to(self.document)?;
            Some((self.readings(&change, &model).into_iter().find(|it| it.about == reading.about)?, change))
        };
        let (readings, changes): (Vec<_>, Vec<_>) = others.chain(narrower).chain(steps).filter_map(alike).unzip();
        let shortfalls = self.try_readings(&readings);
        let served = |run: &Outcome| self.brief.culprits.served(run);
        let holds =
            |(shortfall, held): &(f64, Outcome)| *shortfall == 0.0 && served(held) >= LEAST_SERVED * served(&run);
        let mut holding: Vec<_> = changes.into_iter().zip(shortfalls).filter(|(_, tried)| holds(tried)).collect();
        holding.sort_by_cached_key(|(change, _)| change.size());
        let mut passing = holding.into_iter().take(OTHER_FIXES).filter_map(|(change, _)| self.passing(change));
        passing.next().unwrap_or(winner)
    }

    /// The candidate with this change, if it passes on every seed and under every reading.
    fn passing(&mut self, change: Change) -> Option<usize> {
        self.screen(vec![change.clone()])?;
        let id = self.candidates.iter().position(|it| it.change == change && it.shortfall() == 0.0)?;
        self.complete(&[id])?;
        (self.candidates[id].shortfall() == 0.0 && self.worst_reading(&change).is_none()).then_some(id)
    }

    /// The reading under which a change falls furthest short, if it does.
    fn worst_reading(&self, change: &Change) -> Option<(Reading, Outcome)> {
        let readings = self.readings(change, &self.model(change));
        let tried =
            self.try_readings(&readings).into_iter().zip(readings).filter(|((shortfall, _), _)| *shortfall > 0.0);
        tried.max_by(|a, b| a.0.0.total_cmp(&b.0.0)).map(|((_, run), reading)| (reading, run))
    }

    /// The shortfall of each, and its run on the hardest seed.
    fn try_readings(&self, readings: &[Reading]) -> Vec<(f64, Outcome)> {
        let jobs: Vec<_> = readings.iter().map(|reading| (&reading.model, &self.seeds[..1])).collect();
        let runs = try_all(&jobs, self.watcher).unwrap_or_default().concat();
        readings
            .iter()
            .zip(runs)
            .map(|(reading, run)| (self.brief.score(&reading.model, &run).shortfall, run))
            .collect()
    }
}
