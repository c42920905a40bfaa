//! How the figures of a study are named, written and drawn.

use super::format::relative_margin;
use super::plot::{Axis, Lines, Mark, Panel, Series, Stroke, Unit};
use crate::study::{Figure, Sample};
use crate::units::{millis, number, percent, seconds};

pub(super) fn name(figure: Figure) -> &'static str {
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

pub(super) fn unit(figure: Figure) -> Unit {
    match figure {
        Figure::P50Ms | Figure::P99Ms => Unit::Millis,
        Figure::FailedShare | Figure::ThrottledShare => Unit::Percent,
        Figure::OkPerSecond | Figure::LeasesLost => Unit::Number,
        Figure::UnsyncedS => Unit::Seconds,
    }
}

pub(super) fn show(figure: Figure, value: impl Into<Option<f64>>) -> String {
    match unit(figure) {
        Unit::Millis => millis(value),
        Unit::Percent => percent(value),
        Unit::Seconds => seconds(value),
        Unit::Number | Unit::Bytes => number(value),
    }
}

/// `met`, `MISSED`, or `MISSED 2/5` if it depends on the seed.
pub(super) fn verdict(runs_missed: usize, runs: usize) -> String {
    match runs_missed {
        0 => "met".into(),
        all if all == runs => "MISSED".into(),
        some => format!("MISSED {some}/{runs}"),
    }
}

/// `12ms ±4%`.
pub(super) fn with_margin(figure: Figure, Sample { mean, margin }: Sample) -> String {
    show(figure, mean) + &relative_margin(margin, mean)
}

/// Means joined by a line, in a band of their intervals. No figure is below 0, however wide its interval.
pub(super) fn curve(name: &str, samples: impl Iterator<Item = (f64, Sample)> + Clone) -> Series {
    let band = samples.clone().filter_map(|(x, it)| it.interval().map(|(low, high)| (x, low.max(0.0), high)));
    Series::new(name, samples.map(|(x, sample)| (x, sample.mean.unwrap_or(f64::NAN)))).stroke(Stroke::Dots).band(band)
}

/// The share of operations that took longer than each latency, from pairs of quantile and milliseconds.
pub(super) fn tail<'a>(name: &str, quantiles: impl IntoIterator<Item = &'a (f64, f64)>) -> Series {
    Series::new(name, quantiles.into_iter().map(|&(quantile, ms)| (ms, 1.0 - quantile)))
}

/// Titled panels of [`tail`]s on log scales, where p99 and p999 are as easy to read as the median.
pub(super) fn tails(title: String, panels: impl IntoIterator<Item = (String, Vec<Series>)>) -> Lines {
    let panel = |(title, series)| Panel { title, series, marks: vec![Mark::Y(0.01, "p99".into())] };
    Lines {
        title,
        x: Axis::new("latency", Unit::Millis).log(),
        y: Axis::new("successful operations that took longer", Unit::Percent).log(),
        panels: panels.into_iter().map(panel).collect(),
    }
}
