//! What a dashboard's figures say about a service. A long tail can have several causes, and each is one reading.

use serde::Serialize;

use super::Question;
use super::fit::{Fit, Knob};
use super::lab::{Figures, Lab};
use super::service::Load;
use crate::source::Result;

/// A reading is dropped if its misfit exceeds that of the likeliest by this much.
pub(super) const FAR_LESS_LIKELY: f64 = 6.0;
/// Another reading has to be this much better to count as likelier than an earlier one.
const CLEARLY_LIKELIER: f64 = 1.0;

/// What was seen of one replica under today's setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Observed {
    pub cpu_cores_used: Option<f64>,
    /// From 0 to 1.
    pub throttled_share: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p90_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub collections_per_s: Option<f64>,
}

/// A figure that was seen, beside the simulated one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub figure: Figure,
    pub seen: f64,
    pub simulated: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Cores,
    ThrottledShare,
    P50,
    P90,
    P99,
    Collections,
}

impl Observed {
    pub(super) fn has_latency(&self) -> bool {
        self.p50_ms.or(self.p90_ms).or(self.p99_ms).is_some()
    }

    pub fn beside(&self, simulated: &Figures) -> impl Iterator<Item = Pair> + use<> {
        let all = [
            (Figure::Cores, self.cpu_cores_used, Some(simulated.cpu_cores_used)),
            (Figure::ThrottledShare, self.throttled_share, Some(simulated.throttled_share)),
            (Figure::P50, self.p50_ms, simulated.p50_ms),
            (Figure::P90, self.p90_ms, simulated.p90_ms),
            (Figure::P99, self.p99_ms, simulated.p99_ms),
            (Figure::Collections, self.collections_per_s, simulated.collections_per_s),
        ];
        all.into_iter().filter_map(|(figure, seen, simulated)| Some(Pair { figure, seen: seen?, simulated }))
    }
}

impl Pair {
    /// The difference, in units of how much the figure varies between two real runs of one setting.
    pub(super) fn misfit(self) -> f64 {
        const OVERLOADED: f64 = 100.0;
        let Some(simulated) = self.simulated else { return OVERLOADED };
        let ratio = (simulated.max(1e-9) / self.seen).ln().abs();
        match self.figure {
            Figure::ThrottledShare => (simulated - self.seen).abs() / (0.015 + 0.15 * self.seen.min(1.0 - self.seen)),
            Figure::Cores | Figure::P50 => ratio / 0.06,
            Figure::P90 => ratio / 0.08,
            Figure::P99 | Figure::Collections => ratio / 0.25,
        }
    }

    pub fn is_close(self) -> bool {
        self.misfit() <= 2.0
    }
}

/// What makes the tail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Nothing beyond what was given.
    AsGiven,
    /// Requests that arrive together.
    Bursts,
    /// Garbage collections.
    Collections,
    /// Other containers on today's node.
    Neighbours,
}

impl Question {
    /// With GOMAXPROCS at or below the limit, only the runtime's own threads are ever throttled, and only briefly.
    pub(super) fn telling_share(&self) -> Option<f64> {
        self.observed.throttled_share.filter(|_| self.today().can_stall(self.node_cores))
    }

    /// Whether the collections follow from what was given.
    pub(super) fn knows_collections(&self) -> bool {
        self.heap.is_some_and(|heap| heap.bytes_per_request > 0 || self.observed.collections_per_s.is_some())
    }

    /// The readings that fit, the likeliest first.
    pub(super) fn readings(&self, lab: &mut Lab) -> Result<Vec<Fit<'_>>> {
        let (has_latency, has_tail) = (
            self.observed.has_latency(),
            self.telling_share().or(self.observed.p99_ms).or(self.observed.p90_ms).is_some(),
        );
        let can_burst = has_tail && self.load.is_none_or(|load| matches!(load, Load::Rate { .. }));
        let usual = [
            (Knob::Path, has_latency),
            (Knob::Spread, has_tail && !self.is_constant),
            (Knob::CycleCost, has_tail && self.knows_collections()),
        ];
        let usual: Vec<_> = usual.into_iter().filter_map(|(knob, applies)| applies.then_some(knob)).collect();
        let mut least = f64::INFINITY;
        let mut fit = |cause, own: &[Knob]| {
            Fit::search(self, cause, &[own, &usual].concat(), least, lab).inspect(|fit| least = least.min(fit.loss))
        };
        let guesses_rate = self.heap.is_some() && !self.knows_collections();
        let plain =
            if guesses_rate { fit(Cause::Collections, &[Knob::CollectorShare]) } else { fit(Cause::AsGiven, &[]) }?;
        if !has_tail || (plain.is_close() && self.load.is_some() && !guesses_rate) {
            return Ok(vec![plain]);
        }
        let mut fits = vec![plain];
        if can_burst {
            fits.push(fit(Cause::Bursts, &[Knob::Lump])?);
        }
        if self.heap.is_none() && self.load.is_some() {
            fits.push(fit(Cause::Collections, &[Knob::HeapSize, Knob::CollectorShare])?);
        }
        if has_latency && self.request_millicores.is_some() {
            fits.push(fit(Cause::Neighbours, &[Knob::BusyShare])?);
        }
        // With its knob at rest, a cause is the plain reading again.
        if fits[0].cause == Cause::AsGiven && fits.len() > 1 {
            if fits[0].loss <= least + CLEARLY_LIKELIER { fits.truncate(1) } else { _ = fits.remove(0) }
        }
        fits.retain(|fit| fit.loss <= least + FAR_LESS_LIKELY);
        let likeliest = fits.iter().position(|fit| fit.loss <= least + CLEARLY_LIKELIER).unwrap_or(0);
        fits.swap(0, likeliest);
        Ok(fits)
    }
}
