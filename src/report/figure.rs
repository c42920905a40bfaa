//! How the figures of a study are named and written.

use super::format::{millis, number, percent, seconds};
use super::plot::Unit;
use crate::study::Figure;

pub fn name(figure: Figure) -> &'static str {
    match figure {
        Figure::P50Ms => "p50",
        Figure::P99Ms => "p99",
        Figure::FailedShare => "failed",
        Figure::ThrottledShare => "429s",
        Figure::OkPerSecond => "ok/s",
        Figure::LeasesLost => "leases lost",
        Figure::UnsyncedS => "no cache for",
    }
}

pub fn unit(figure: Figure) -> Unit {
    match figure {
        Figure::P50Ms | Figure::P99Ms => Unit::Millis,
        Figure::FailedShare | Figure::ThrottledShare => Unit::Percent,
        Figure::OkPerSecond | Figure::LeasesLost => Unit::Number,
        Figure::UnsyncedS => Unit::Seconds,
    }
}

pub fn show(figure: Figure, value: impl Into<Option<f64>>) -> String {
    match unit(figure) {
        Unit::Millis => millis(value),
        Unit::Percent => percent(value),
        Unit::Seconds => seconds(value),
        Unit::Number | Unit::Bytes => number(value),
    }
}

/// `met`, `MISSED`, or `MISSED 2/5` if it depends on the seed.
pub fn verdict(runs_missed: usize, runs: usize) -> String {
    match runs_missed {
        0 => "met".into(),
        all if all == runs => "MISSED".into(),
        some => format!("MISSED {some}/{runs}"),
    }
}
