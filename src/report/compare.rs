//! The report of `compare`, which `tune` shares.

use std::collections::BTreeMap;

use super::figure::{name, show, tail, tails};
use super::format::{SEE_ALL, first, server_name, throttled_periods};
use super::plot::{Axis, Bar, Bars, Unit, colour};
use super::{Length, Plot, Report, Table, Tone};
use crate::measure::{Miss, Outcome};
use crate::source::listed;
use crate::study::{Comparison, Difference, Effect, Figure, Side, Trend, Variant};
use crate::units::{ABSENT, counted, number, percent};

/// Past this many tasks, those that saw no difference are only counted.
const MOST_TASKS: usize = 12;
const MOST_PANELS: usize = 4;
/// A terminal shows this many misses, and of many tasks the figures of this many.
const BRIEF_MISSES: usize = 4;
const BRIEF_TASKS: usize = 6;

pub fn report(comparison: &Comparison, length: Length) -> Report {
    let mut report = Report::new(format!("Compared with {}", comparison.baseline.name));
    for (index, variant) in comparison.variants.iter().enumerate() {
        if index > 0 {
            report.heading(format!("Variant {}", index + 1));
        }
        let (tone, sentence) = verdict(&comparison.baseline, variant);
        report.unused_input(&variant.side.result.mean.unused_input).verdict(tone, sentence);
        report.doubt_memory(&variant.side.result.mean).doubt_costs(&variant.side.result);
        report.list(intended_loss(variant));
        add_variant(&mut report, &comparison.baseline, variant, length);
    }
    add_closing(&mut report, comparison, length);
    report
}

/// A change that holds back a flood makes the flood's own misses worse.
fn intended_loss(variant: &Variant) -> Option<String> {
    let is_worse_off =
        |task: &&String| variant.standings.iter().any(|it| it.subject == **task && it.trend == Trend::Worse);
    let held_back = listed(variant.pays.iter().filter(is_worse_off)).filter(|_| !variant.gains.is_empty())?;
    Some(format!(
        "If you mean to hold back {held_back} for the sake of the others, give that traffic `objective = \"none\"`."
    ))
}

fn verdict(baseline: &Side, variant: &Variant) -> (Tone, String) {
    let pair = format!("`{}` against `{}`", variant.side.name, baseline.name);
    // The figures of a stopped run cover less time than the other side's.
    match [baseline, &variant.side].map(|side| side.result.mean.is_stopped()) {
        [true, true] => return (Tone::Doubtful, format!("CANNOT TELL: a run of each stopped early ({pair})")),
        [true, false] if !variant.newly_missed.is_empty() => {
            return (Tone::Doubtful, format!("MIXED: its runs no longer stop early, but it has new misses ({pair})"));
        }
        [true, false] => return (Tone::Good, format!("BETTER: its runs no longer stop early ({pair})")),
        [false, true] => return (Tone::Bad, format!("WORSE: one of its runs stopped early ({pair})")),
        [false, false] => {}
    }
    let effects = || variant.differences.values().flat_map(|figures| figures.values()).map(|one| one.effect);
    let after = &variant.side.result.mean;
    let is_judged = |task: &String| after.tasks.get(task).is_some_and(|task| task.has_objective);
    let (tone, word, gist) = match (variant.gains.is_empty(), variant.pays.is_empty()) {
        _ if !variant.newly_missed.is_empty() => (Tone::Bad, "WORSE", "it misses an objective that was met"),
        _ if !variant.lost_throughput.is_empty() => {
            (Tone::Bad, "WORSE", "a client with an objective gets much less done")
        }
        _ if variant.trend() >= Some(Trend::Worse) => {
            (Tone::Bad, "WORSE", "a client that missed an objective is worse off")
        }
        (false, false) if variant.pays.iter().any(is_judged) => (Tone::Doubtful, "MIXED", "there are gains and losses"),
        (true, false) => (Tone::Bad, "WORSE", "no client gains"),
        _ if variant.trend() == Some(Trend::CannotTell) => {
            (Tone::Doubtful, "CANNOT TELL", "a miss may have grown, which more `--runs` would show")
        }
        (false, _) if variant.differences.iter().any(|(task, figures)| is_judged(task) && may_pay(figures)) => {
            (Tone::Doubtful, "MIXED", "there are gains, but the runs are too few to rule out a large loss")
        }
        (false, _) if !variant.newly_met.is_empty() && variant.side.result.runs_missed == 0 => {
            (Tone::Good, "BETTER", "it meets every objective")
        }
        (false, true) => (Tone::Good, "BETTER", "no client pays"),
        (false, false) => (Tone::Doubtful, "MIXED", "there are gains and losses"),
        _ if !variant.newly_met.is_empty() && variant.side.result.runs_missed == 0 => {
            let gist = "it meets every objective, but no client's figures differ beyond noise";
            (Tone::Doubtful, "CANNOT TELL", gist)
        }
        _ if effects().all(|effect| effect == Effect::Same) => {
            (Tone::Plain, "NO DIFFERENCE", "every figure is the same")
        }
        _ if effects().all(|effect| matches!(effect, Effect::Same | Effect::Unknown)) => {
            (Tone::Doubtful, "CANNOT TELL", "they have no task in common, or too few runs")
        }
        _ => (Tone::Plain, "NO DIFFERENCE", "what differs is within noise, or slight"),
    };
    // An objective can flip on one seed's luck.
    if tone == Tone::Bad && variant.lost_throughput.is_empty() && variant.gains.is_empty() && variant.pays.is_empty() {
        return (Tone::Doubtful, format!("{word}: {gist}, though no client's figures differ beyond noise ({pair})"));
    }
    (tone, format!("{word}: {gist} ({pair})"))
}

/// Whether a task's mean figures look much worse, though that did not stand out from the noise.
fn may_pay(figures: &BTreeMap<Figure, Difference>) -> bool {
    let mut undecided = figures.iter().filter(|(_, one)| matches!(one.effect, Effect::WithinNoise | Effect::Unknown));
    undecided.any(|(figure, one)| match figure {
        Figure::P50Ms | Figure::P99Ms => one.ratio > Some(1.5) || one.after.is_none(),
        Figure::FailedShare | Figure::LeasesLost => one.difference > Some(0.005),
        _ => false,
    })
}

/// Objectives, who gains and who pays, and the figures behind that.
pub(super) fn add_variant(report: &mut Report, baseline: &Side, variant: &Variant, length: Length) {
    let (before, after) = (&baseline.result, &variant.side.result);
    let mut lines = vec![format!(
        "All objectives met: in {} of {} before, in {}{} after",
        before.runs - before.runs_missed,
        counted(before.runs as f64, "run"),
        after.runs - after.runs_missed,
        if after.runs == before.runs { String::new() } else { format!(" of {}", after.runs) }
    )];
    lines.extend(before.mean.stop().map(|stop| format!("Before: {stop}")));
    for (label, tasks) in [("Gains", &variant.gains), ("Pays", &variant.pays)] {
        lines.extend(listed(tasks).map(|tasks| format!("{label}: {tasks}")));
    }
    lines.extend(listed(&variant.deleted).map(|objects| format!("Deleted: {objects}")));
    lines.extend(variant.lost_throughput.iter().map(|lost| {
        format!("Lost throughput: each client of {} completes {} of what it did before", lost.task, percent(lost.kept))
    }));
    let told = |miss: &Miss| {
        let standing = variant.standings.iter().find(|it| it.objective == miss.objective && it.subject == miss.subject);
        let label = match standing.map(|standing| standing.trend) {
            Some(Trend::New) => "Newly missed",
            Some(Trend::Worse) => "Still missed, and worse off",
            Some(Trend::CannotTell) => "Still missed, and perhaps by more",
            Some(Trend::NoWorse) | None => "Still missed",
        };
        format!("{label}: {miss}")
    };
    let old = after.mean.misses.iter().filter(|miss| !variant.newly_missed.contains(miss));
    let misses: Vec<_> = variant.newly_missed.iter().chain(old).map(told).collect();
    lines.extend(first(&misses, if length > Length::Brief { usize::MAX } else { BRIEF_MISSES }));
    let (shown, unaffected) = telling_tasks(variant, &before.mean);
    let most = if length > Length::Brief || variant.differences.len() <= MOST_TASKS { usize::MAX } else { BRIEF_TASKS };
    report.list(lines).table(clients(variant, &before.mean, &shown[..shown.len().min(most)]));
    if shown.len() > most {
        report.paragraph(format!(
            "The figures of {} differ too. {SEE_ALL}",
            counted((shown.len() - most) as f64, "more task")
        ));
    }
    if unaffected > 0 {
        report.paragraph(format!("No difference stands out for {}.", counted(unaffected as f64, "other task")));
    }
    report.table(containers(&before.mean, &after.mean));
}

/// The method, the plots and the doubts.
pub(super) fn add_closing(report: &mut Report, comparison: &Comparison, length: Length) {
    let runs = comparison.seeds.len();
    report.paragraph(if sides(comparison).any(|side| side.result.mean.is_stopped()) {
        "A run that stopped early covers only part of the window, so its figures do not compare with others.".into()
    } else if runs > 1 && comparison.tests == 0 {
        format!("Means of {runs} runs on the same seeds.")
    } else if runs == 1 {
        "One run cannot tell a difference from noise: use `--runs 10`.".into()
    } else {
        format!(
            "Means of {runs} runs on the same seeds. Latency is that of the operations that succeeded. Intervals are \
             paired by seed. To be called better or worse, a difference must stand out among the {} that were tested \
             (Holm's method); more `--runs` resolve smaller ones.",
            comparison.tests
        )
    });
    if length == Length::Illustrated {
        comparison.variants.iter().for_each(|variant| _ = report.plot(change_in_p99(variant)));
        report.plot(distributions(comparison));
    }
    let notes = |pick: fn(&Outcome) -> &Vec<String>| {
        let all = sides(comparison).flat_map(|side| pick(&side.result.mean)).cloned();
        Vec::from_iter(all.collect::<indexmap::IndexSet<_>>())
    };
    report.titled_list("Assumptions", &notes(|outcome| &outcome.assumptions));
    report.titled_list("Warnings", &notes(|outcome| &outcome.warnings));
}

fn sides(comparison: &Comparison) -> impl Iterator<Item = &Side> {
    std::iter::once(&comparison.baseline).chain(comparison.variants.iter().map(|variant| &variant.side))
}

/// The tasks that are worth rows, and the number of the others. Of many tasks, those that pay come first.
fn telling_tasks<'a>(variant: &'a Variant, before: &Outcome) -> (Vec<&'a String>, usize) {
    let mut tasks: Vec<_> = variant.differences.keys().collect();
    if tasks.len() > MOST_TASKS {
        let differs = |task| variant.gains.contains(task) || variant.pays.contains(task);
        tasks.retain(|&task| differs(task) || one_sided(task, variant, before).is_some());
        tasks.sort_by_key(|task| !variant.pays.contains(task));
    }
    let others = variant.differences.len() - tasks.len();
    (tasks, others)
}

fn one_sided(task: &str, variant: &Variant, before: &Outcome) -> Option<&'static str> {
    match (before.tasks.contains_key(task), variant.side.result.mean.tasks.contains_key(task)) {
        (true, false) => Some("only before"),
        (false, true) => Some("only after"),
        _ => None,
    }
}

fn clients(variant: &Variant, before: &Outcome, tasks: &[&String]) -> Table {
    let mut table = Table::new(["task", "figure", "before", "after", "change", "95% interval", "verdict"]);
    for &task in tasks {
        let (figures, alone) = (&variant.differences[task], one_sided(task, variant, before));
        for (row, (&figure, one)) in figures.iter().filter(|&(&figure, one)| is_telling(figure, one)).enumerate() {
            let (tone, word) = judgement(one.effect);
            let [change, interval] = change(figure, one);
            let cells = [
                if row == 0 { task.clone() } else { String::new() },
                name(figure).into(),
                show(figure, one.before),
                show(figure, one.after),
                change,
                interval,
                alone.unwrap_or(word).into(),
            ];
            table.toned_row(tone, cells);
        }
    }
    table
}

/// A latency's ratio or another figure's difference, and its interval.
fn change(figure: Figure, one: &Difference) -> [String; 2] {
    let write = |by: f64| match (one.ratio, by) {
        (Some(_), _) => number(by) + "x",
        (None, _) => match show(figure, by.abs()) {
            tiny if tiny.starts_with('<') => "~0%".into(),
            size => format!("{}{size}", if by < 0.0 { '-' } else { '+' }),
        },
    };
    let interval = one.ratio_interval.or(one.interval).map(|(low, high)| format!("{} to {}", write(low), write(high)));
    [one.ratio.or(one.difference).map(write), interval]
        .map(|text| text.filter(|_| one.effect != Effect::Same).unwrap_or(ABSENT.into()))
}

/// Failures are shown whenever there are any, since they flatter the p99.
fn is_telling(figure: Figure, one: &Difference) -> bool {
    match figure {
        Figure::P99Ms => true,
        Figure::FailedShare | Figure::ThrottledShare | Figure::LeasesLost => {
            one.before > Some(0.0) || one.after > Some(0.0)
        }
        _ => matches!(one.effect, Effect::Better | Effect::Worse),
    }
}

fn judgement(effect: Effect) -> (Tone, &'static str) {
    match effect {
        Effect::Same => (Tone::Plain, "same"),
        Effect::WithinNoise => (Tone::Plain, "within noise"),
        Effect::Slight => (Tone::Plain, "slight"),
        Effect::Better => (Tone::Good, "better"),
        Effect::Worse => (Tone::Bad, "worse"),
        Effect::Unknown => (Tone::Doubtful, "cannot tell"),
    }
}

/// What the change costs in CPU, for each container that both sides have.
fn containers(before: &Outcome, after: &Outcome) -> Table {
    let mut table = Table::new(["container", "cores before", "after", "throttled periods before", "after"]);
    let workloads = before
        .workloads
        .iter()
        .filter_map(|(name, one)| Some((name.as_str(), one.cpu, after.workloads.get(name)?.cpu)));
    let called = !before.sli.is_empty() || !after.sli.is_empty();
    let server = called.then_some((server_name(before), before.apiserver.cpu, after.apiserver.cpu));
    for (name, before, after) in
        server.into_iter().chain(workloads.filter(|row| row.1.gomaxprocs.is_some())).take(MOST_TASKS)
    {
        table.row([
            name.into(),
            number(before.cpu_cores_used),
            number(after.cpu_cores_used),
            throttled_periods(&before),
            throttled_periods(&after),
        ]);
    }
    table
}

fn change_in_p99(variant: &Variant) -> Plot {
    let bars = variant.differences.iter().filter_map(|(task, figures)| {
        let one = figures.get(&Figure::P99Ms)?;
        let kind = [Effect::Better, Effect::Worse].iter().position(|&effect| effect == one.effect).unwrap_or(2);
        Some(Bar {
            label: task.clone(),
            parts: vec![(kind, one.ratio? - 1.0)],
            interval: one.ratio_interval.map(|(low, high)| (low - 1.0, high - 1.0)),
            note: format!("{} to {}", show(Figure::P99Ms, one.before), show(Figure::P99Ms, one.after)),
        })
    });
    let mut bars: Vec<_> = bars.collect();
    bars.sort_by_key(|bar| bar.parts[0].0 == 2);
    bars.truncate(2 * MOST_TASKS);
    let legend = [("better", colour::BLUE), ("worse", colour::RED), ("within noise, or slight", colour::GREY)];
    Bars {
        title: format!("Change in p99: {}", variant.side.name),
        axis: Axis::new("of the p99 before, with a 95% interval", Unit::Percent),
        legend: legend.map(|(name, colour)| (name.into(), colour)).into(),
        bars,
    }
    .draw("p99-change")
}

/// Of the first seed, for the tasks that changed.
fn distributions(comparison: &Comparison) -> Plot {
    let changed = comparison.variants.iter().flat_map(|variant| variant.gains.iter().chain(&variant.pays));
    let tasks: indexmap::IndexSet<_> = changed.chain(comparison.baseline.result.mean.tasks.keys()).collect();
    let panel = |&task: &&String| {
        let curve = |side: &Side| {
            let quantiles = side.result.mean.detail.distributions.get(task).filter(|points| !points.is_empty())?;
            Some(tail(&side.name, quantiles))
        };
        let series: Vec<_> = sides(comparison).filter_map(curve).collect();
        (!series.is_empty()).then(|| (task.clone(), series))
    };
    let title = format!("Latency distribution on seed {}", comparison.seeds[0]);
    tails(title, tasks.iter().filter_map(panel).take(MOST_PANELS)).draw("distributions")
}
