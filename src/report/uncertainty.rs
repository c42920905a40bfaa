//! What a result says of its own range.

use super::{Report, Tone};
use crate::measure::Miss;
use crate::source::listed;
use crate::study::{Crossings, Summary};
use crate::units::millis;

const MOST_READINGS: usize = 2;
const MOST_TASKS: usize = 2;
/// A range whose ends are closer than this factor is not worth a line.
const LEAST_WIDTH: f64 = 1.25;

impl Report {
    /// Follows a verdict. It says under which readings that verdict turns, or else some objective does.
    pub fn doubt_costs(&mut self, summary: &Summary) -> &mut Self {
        let (readings, misses) = (summary.range.iter().flat_map(|range| &range.readings), &summary.mean.misses);
        let turns = |it: &&Crossings| match misses.len() {
            0 => !it.newly_missed.is_empty(),
            all => it.newly_missed.is_empty() && it.newly_met.len() >= all,
        };
        let turning: Vec<_> = readings.clone().filter(turns).filter_map(crossing).take(MOST_READINGS).collect();
        if turning.is_empty() {
            return self.list(readings.filter_map(crossing).take(1).map(|text| format!("Too close to call: {text}.")));
        }
        self.verdict(Tone::Doubtful, format!("TOO CLOSE TO CALL: {}", turning.join("; ")))
    }
}

fn crossing(reading: &Crossings) -> Option<String> {
    let subjects = |misses: &[Miss]| listed(misses.iter().map(|miss| &miss.subject).collect::<indexmap::IndexSet<_>>());
    let effect = match subjects(&reading.newly_missed) {
        Some(names) => format!("{names} would miss an objective"),
        None => format!("{} would meet a missed objective", subjects(&reading.newly_met)?),
    };
    Some(format!("{effect} if {}", reading.about))
}

/// The ranges of the p99 of the first few of `tasks` that have an objective, if those are wide.
pub(super) fn p99_ranges(summary: &Summary, tasks: &[&str]) -> Option<String> {
    let range = summary.range.as_ref()?;
    let wide = tasks.iter().filter(|&&name| summary.mean.tasks[name].has_objective).filter_map(|&name| {
        let [low, high] = range.tasks.get(name)?.p99_ms?;
        (high > LEAST_WIDTH * low + 10.0).then(|| format!("{} to {} for {name}", millis(Some(low)), millis(Some(high))))
    });
    Some(format!("The p99 could be {}.", listed(wide.take(MOST_TASKS))?))
}
