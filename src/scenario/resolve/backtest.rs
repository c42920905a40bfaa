//! What `[backtest]` has every result repeat.

use crate::scenario::format::{Backtest, Fit, Named, Rate};
use crate::source::listed;
use crate::units::{millis, number, percent};

/// One sentence for the clients that were off, and one for the levels.
pub(super) fn poor_fits(backtest: &Backtest) -> Vec<String> {
    let sentence = |(kind, fits): (&str, &Named<Fit>)| {
        let off = fits.iter().filter(|(_, fit)| !fit.close);
        let names = listed(off.map(|(name, fit)| format!("{kind}`{name}`{}", worst(fit))))?;
        Some(format!("This scenario did not reproduce its own recording for {names}. Expect errors as large here."))
    };
    [("", &backtest.client), ("level ", &backtest.level)].into_iter().filter_map(sentence).collect()
}

/// The figure that is furthest off, in brackets.
fn worst(fit: &Fit) -> String {
    let time: fn(f64) -> String = |ms| millis(Some(ms));
    // The third part is too small a difference to matter.
    let figures = [
        ("requests", fit.requests, 10.0, number as fn(f64) -> String),
        ("429s", fit.rejected_share, 0.02, percent),
        ("mean", fit.mean_ms, 10.0, time),
        ("p50", fit.p50_ms, 10.0, time),
        ("p99", fit.p99_ms, 20.0, time),
    ];
    let rated = figures.into_iter().filter_map(|(name, pair, slack, show)| {
        let [recorded, simulated] = pair?.map(|figure: Rate| figure.0);
        let distance = ((recorded + slack) / (simulated + slack)).ln().abs();
        Some((distance, format!(" ({name} {} recorded, {} simulated)", show(recorded), show(simulated))))
    });
    rated.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, text)| text).unwrap_or_default()
}
