//! One change that the search has tried, and how it ranks.

use super::change::{Change, UNIT};
use super::score::{Brief, Score};
use crate::measure::Outcome;
use crate::scenario::Model;

/// A level of e times the shares must serve a culprit this much more, since it takes its seats from all others.
const WORTH_OF_SHARES: f64 = 0.03;

/// It keeps no model, since there are hundreds of them and a model may take many megabytes.
pub(super) struct Candidate {
    pub change: Change,
    /// On the first so many of the search's seeds.
    pub scores: Vec<Score>,
    /// The run with the largest shortfall, which suggests the next steps.
    pub worst: Outcome,
    pub expanded: bool,
    /// Whether it leaves the culprits less than their normal load needs.
    pub is_too_narrow: bool,
}

/// A change, and whether it holds a culprit back.
#[derive(Default)]
pub(super) struct Proposal {
    pub change: Change,
    pub holds_back: bool,
}

impl Candidate {
    pub(super) fn new(change: Change) -> Self {
        Self { change, scores: Vec::new(), worst: Outcome::default(), expanded: false, is_too_narrow: false }
    }

    pub(super) fn proposal(&self) -> Proposal {
        Proposal { change: self.change.clone(), holds_back: self.holds_back() }
    }

    fn mean(&self, part: impl Fn(&Score) -> f64) -> f64 {
        self.scores.iter().map(part).sum::<f64>() / self.scores.len() as f64
    }

    pub(super) fn shortfall(&self) -> f64 {
        self.mean(|score| score.shortfall) + f64::from(u8::from(self.is_too_narrow))
    }

    fn holds_back(&self) -> bool {
        self.scores.iter().any(|score| score.holds_back)
    }

    /// Among those that pass, a change that suits the culprits too comes first, and then a small one.
    pub(super) fn class(&self) -> (bool, u32) {
        (self.holds_back(), self.change.size() / UNIT)
    }

    /// Among those that fall short, lower is better.
    pub(super) fn promise(&self) -> f64 {
        self.shortfall() + 0.1 * f64::from(self.change.size()) / f64::from(UNIT)
    }

    /// Within a class, lower is better: with room to spare, then small, then generous to culprits and gentle on all.
    pub(super) fn rank(&self) -> (usize, u32, i64) {
        let (served, harm) = (self.mean(|score| score.served.unwrap_or_default()), self.mean(|score| score.harm));
        let shares = f64::from(self.change.confined_shares().max(1));
        let cost = match self.scores[0].served {
            Some(_) => WORTH_OF_SHARES * (shares.ln() + harm / 10.0) - served,
            None => harm,
        };
        (self.scores.iter().map(|score| score.tight).max().unwrap_or(0), self.change.size(), (cost * 1e6) as i64)
    }

    /// Brings the scores up to the first `seeds` seeds. A stopped run stands for those that were left out after it.
    pub(super) fn record(&mut self, model: &Model, runs: Vec<Outcome>, seeds: usize, brief: &Brief) {
        for run in runs {
            let score = brief.score(model, &run);
            if self.scores.iter().all(|known| known.shortfall < score.shortfall) {
                self.worst = run;
            }
            self.scores.push(score);
        }
        self.scores.resize(seeds, self.scores[self.scores.len() - 1]);
    }
}
