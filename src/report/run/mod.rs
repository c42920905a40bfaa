//! The report of `run`: the verdict, then what clients saw, then what explains it.

pub mod plots;
mod ranking;
mod tables;

use super::diagnosis::{self, Explained};
use super::uncertainty::p99_ranges;
use super::{Plot, Report, Table, Tone};
use crate::apf::Reason;
use crate::measure::{MissKind, Outcome, Rejections, Verdict};
use crate::study::Summary;
use crate::units::{counted, seconds};

/// What a report holds beside the result itself.
#[derive(Default)]
pub struct Extras {
    /// The scenario's description.
    pub about: Option<String>,
    /// Why objectives were missed.
    pub diagnosis: Vec<Explained>,
    pub plots: Vec<Plot>,
    /// Whether long lists and tables are shown whole, as a page can afford.
    pub whole: bool,
}

/// Without `whole`, this many of the most telling items and rows are shown.
const BRIEF_ITEMS: usize = 8;
const BRIEF_ROWS: usize = 20;

pub fn report(summary: &Summary, extras: Extras) -> Report {
    let outcome = &summary.mean;
    let (items, rows) = if extras.whole { (usize::MAX, usize::MAX) } else { (BRIEF_ITEMS, BRIEF_ROWS) };
    let mut report = Report::new(outcome.title.as_deref().unwrap_or("Simulation"));
    let (tone, sentence) = verdict(summary);
    let misses: Vec<_> = outcome.misses.iter().map(ToString::to_string).collect();
    report
        .unused_input(&outcome.unused_input)
        .verdict(tone, sentence)
        .doubt_memory(outcome)
        .list(first(&misses, items).into_iter().chain(p99_ranges(summary, &ranking::tasks(outcome, 0))))
        .doubt_costs(summary);
    diagnosis::add(&mut report, "Why", &extras.diagnosis);
    if let Some(about) = extras.about {
        about
            .split("\n\n")
            .for_each(|text| _ = report.paragraph(text.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    extras.plots.into_iter().for_each(|plot| _ = report.plot(plot));
    for (heading, table) in tables::all(summary).into_iter().filter(|(_, table)| !table.rows.is_empty()) {
        let left_out = table.rows.len().saturating_sub(rows);
        report.heading(heading).table(most_telling(table, rows));
        if left_out > 0 {
            report.list([more(left_out)]);
        }
    }
    if outcome.sli.iter().any(|row| row.p99_s.is_some_and(|p99| p99 < 0.05 && Some(p99) > row.server_p99_s)) {
        report.list([
            "The SLI histogram's first bucket ends at 50ms, so its p99 reads 49.5ms for any faster calls, as it does \
         on a dashboard.",
        ]);
    }
    report.titled_list("Assumptions", &first(&outcome.assumptions, items));
    report.titled_list("Warnings", &first(&outcome.warnings, items));
    report
}

fn verdict(Summary { mean, runs, runs_missed, .. }: &Summary) -> (Tone, String) {
    let duration = seconds(mean.duration_s);
    let basis = match runs {
        1 if mean.is_stopped() => format!("seed {}", mean.seed),
        1 => format!("{duration} simulated, seed {}", mean.seed),
        _ => format!("means of {runs} runs of {duration}"),
    };
    if mean.verdict == Verdict::Missed {
        let often = if *runs > 1 { format!(" in {runs_missed} of {runs} runs") } else { String::new() };
        return (Tone::Bad, format!("MISSED{often}: {} ({basis})", what_missed(mean)));
    }
    let judged = mean.tasks.values().filter(|task| task.has_objective && task.started.0 > 0.0).count();
    let (tone, what) = match (judged, mean.sli.is_empty()) {
        (0, true) => (Tone::Doubtful, "no task has an objective"),
        (0, false) => (Tone::Good, "the API latency SLO holds, and no task has an objective"),
        (_, true) => (Tone::Good, "every objective holds"),
        (_, false) => (Tone::Good, "every objective holds, and so does the API latency SLO"),
    };
    (tone, format!("MET: {what} ({basis})"))
}

fn what_missed(outcome: &Outcome) -> String {
    let missed = |objective| outcome.misses.iter().any(|miss| miss.objective == objective);
    if outcome.is_stopped() {
        return "the run stopped early".into();
    }
    if outcome.is_idle() {
        return "nothing ran that could be judged".into();
    }
    let objectives = counted(outcome.misses.len() as f64, "objective");
    match (missed(MissKind::Slo), outcome.sli.is_empty()) {
        (true, _) => format!("{objectives}, including the API latency SLO"),
        (false, false) => format!("{objectives}, though the API latency SLO holds"),
        (false, true) => objectives,
    }
}

fn first(items: &[String], most: usize) -> Vec<String> {
    items.iter().take(most).cloned().chain((items.len() > most).then(|| more(items.len() - most))).collect()
}

fn more(count: usize) -> String {
    format!("and {count} more. `--report FILE.html` and `-o json` show them all.")
}

/// Keeps the bad rows, then the doubtful ones, then the first.
fn most_telling(mut table: Table, most: usize) -> Table {
    if table.rows.len() > most {
        table.rows.sort_by_key(|(tone, _)| (*tone != Tone::Bad, *tone != Tone::Doubtful));
        table.rows.truncate(most);
    }
    table
}

/// With the names that the apiserver's metrics give the reasons.
fn by_reason(rejected: &Rejections) -> [(&'static str, f64); 3] {
    [
        (Reason::QueueFull.name(), rejected.queue_full.0),
        (Reason::TimeOut.name(), rejected.time_out.0),
        (Reason::ConcurrencyLimit.name(), rejected.concurrency_limit.0),
    ]
}
