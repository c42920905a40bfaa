//! The report of `run`: the verdict, then what clients saw, then what explains it.

mod brevity;
pub mod plots;
mod ranking;
mod tables;

use self::brevity::{BRIEF, Brevity, SCREEN, USUAL, WHOLE, most_telling};
use super::diagnosis::{self, Explained};
use super::format::{SEE_ALL, first};
use super::uncertainty::p99_ranges;
use super::{Length, Plot, Report, Tone};
use crate::apf::Reason;
use crate::measure::{MissKind, Outcome, Rejections, Verdict};
use crate::study::Summary;
use crate::units::{counted, seconds};

/// What a report holds beside the result itself.
#[derive(Clone, Default)]
pub struct Extras {
    /// The scenario's description.
    pub about: Option<String>,
    /// Why objectives were missed.
    pub diagnosis: Vec<Explained>,
    pub plots: Vec<Plot>,
}

/// A brief one is the longest that fits a screen, or else the shortest.
pub fn report(summary: &Summary, extras: Extras, length: Length) -> Report {
    if length > Length::Brief {
        return shortened(summary, extras, WHOLE);
    }
    let [longer @ .., shortest] = BRIEF;
    let mut reports = longer.into_iter().map(|brevity| shortened(summary, extras.clone(), brevity));
    reports.find(|it| it.text().lines().count() <= SCREEN).unwrap_or_else(|| shortened(summary, extras, shortest))
}

fn shortened(summary: &Summary, extras: Extras, brevity: Brevity) -> Report {
    let (outcome, items) = (&summary.mean, brevity.items);
    let mut report = Report::new(outcome.title.as_deref().unwrap_or("Simulation"));
    let (tone, sentence) = verdict(summary);
    let misses: Vec<_> = outcome.misses.iter().map(ToString::to_string).collect();
    report
        .unused_input(&outcome.unused_input)
        .verdict(tone, sentence)
        .doubt_memory(outcome)
        .list(first(&misses, items).into_iter().chain(p99_ranges(summary, &ranking::tasks(outcome, 0))))
        .doubt_costs(summary);
    diagnosis::add(&mut report, "Why", &brevity.causes(extras.diagnosis));
    if let Some(about) = extras.about {
        about
            .split("\n\n")
            .for_each(|text| _ = report.paragraph(text.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    extras.plots.into_iter().for_each(|plot| _ = report.plot(plot));
    let (mut left_out, mut explains_sli) = (0, false);
    for (heading, table) in tables::all(summary, brevity) {
        let has_trouble = table.rows.iter().any(|(tone, _)| *tone != Tone::Plain);
        let most = match heading {
            tables::CLIENTS => brevity.clients,
            tables::LEVELS => brevity.rows,
            _ if brevity.is_terse && !has_trouble => 0,
            _ => brevity.rows,
        };
        left_out += table.rows.len().saturating_sub(most);
        if table.rows.len().min(most) > 0 {
            explains_sli |= heading == tables::SLI && !brevity.is_terse;
            report.heading(heading).table(most_telling(table, most));
        }
    }
    if left_out > 0 {
        report.list([format!("The tables leave out {}. {SEE_ALL}", counted(left_out as f64, "row"))]);
    }
    if explains_sli
        && outcome.sli.iter().any(|row| row.p99_s.is_some_and(|p99| p99 < 0.05 && Some(p99) > row.server_p99_s))
    {
        report.list([
            "The SLI histogram's first bucket ends at 50ms, so its p99 reads 49.5ms for any faster calls, as it does \
         on a dashboard.",
        ]);
    }
    report.titled_list("Assumptions", &first(&outcome.assumptions, items));
    report.titled_list("Warnings", &first(&outcome.warnings, items.max(USUAL.items)));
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

/// With the names that the apiserver's metrics give the reasons.
fn by_reason(rejected: &Rejections) -> [(&'static str, f64); 3] {
    [
        (Reason::QueueFull.name(), rejected.queue_full.0),
        (Reason::TimeOut.name(), rejected.time_out.0),
        (Reason::ConcurrencyLimit.name(), rejected.concurrency_limit.0),
    ]
}
