//! Borrowing: every ten seconds all seats are handed out afresh, following each level's recent demand.

use super::allocation::{Claim, fair_fraction};
use super::{DemandSummary, Limits};
use crate::engine::Nanos;
use crate::kube::Version;

/// The time between adjustments.
pub const ADJUSTMENT_PERIOD: Nanos = Nanos::secs(10);

/// What an adjustment knows of one level.
#[derive(Clone, Copy, Debug)]
pub struct Borrower {
    pub exempt: bool,
    pub limits: Limits,
    pub demand: DemandSummary,
}

impl Borrower {
    /// A level gets back what it has lent as soon as it has wanted it, even for an instant.
    fn floor(&self) -> f64 {
        f64::from(self.limits.nominal).min(self.demand.high as f64).max(self.limits.min.into())
    }

    /// The seats that it aims for: `target_seats`.
    pub fn target(&self) -> f64 {
        self.floor().max(self.demand.smoothed)
    }

    fn claim(&self) -> Claim {
        Claim { lower: self.floor(), upper: self.limits.max.into(), target: self.target() }
    }
}

/// The outcome of an adjustment.
#[derive(Clone, Debug)]
pub struct Adjustment {
    /// Each level's limit for the next period.
    pub limits: Vec<u32>,
    /// The multiple of its target that a level gets unless a bound stops it: `seat_fair_frac`.
    pub fair_fraction: f64,
}

/// Shares out the levels' nominal seats. `None` if their bounds do not allow it; the limits then stay as they are.
pub fn adjust(version: Version, levels: &[Borrower]) -> Option<Adjustment> {
    // From 1.31 the exempt level takes what it used off the top. Before, it competes like any other.
    let privileged = |level: &Borrower| level.exempt && version.exempt_demand_comes_first();
    let used = |level: &Borrower| f64::from(level.limits.min).max(level.demand.high as f64);
    let competing = || levels.iter().filter(|level| !privileged(level));
    let outcome = |fair_fraction, limit: &dyn Fn(&Borrower) -> f64| {
        let limits =
            levels.iter().map(|level| if privileged(level) { used(level) } else { limit(level).round() } as u32);
        Adjustment { limits: limits.collect(), fair_fraction }
    };

    let total: f64 = levels.iter().map(|level| f64::from(level.limits.nominal)).sum();
    if version.exempt_demand_comes_first() {
        let left = total - levels.iter().filter(|level| level.exempt).map(used).sum::<f64>();
        let mins: f64 = competing().map(|level| f64::from(level.limits.min)).sum();
        let floors: f64 = competing().map(Borrower::floor).sum();
        if left <= floors {
            let repaid = if left <= mins { 0.0 } else { (left - mins) / (floors - mins) };
            return Some(outcome(0.0, &|level| {
                let min = f64::from(level.limits.min);
                min + ((level.floor() - min) * repaid).round()
            }));
        }
    }
    // Short of that, exempt demand costs the others nothing: they share the whole total.
    let claims: Vec<Claim> = competing().map(Borrower::claim).collect();
    let fraction = fair_fraction(total, &claims)?;
    Some(outcome(fraction, &|level| level.claim().share(fraction)))
}
