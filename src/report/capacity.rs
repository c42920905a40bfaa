//! The report of `capacity`.

use super::diagnosis::{self, Explained};
use super::figure::{self, curve, with_margin};
use super::plot::{Axis, Lines, Mark, Panel, Unit};
use super::{Plot, Report, Table, Tone};
use crate::source::listed;
use crate::study::capacity::{AnswerRange, Capacity, Goal, Probe};
use crate::study::{Figure, Scale};
use crate::units::counted;

const SHOWN_TASKS: usize = 2;
const SHOWN_MISSES: usize = 5;

pub fn report(capacity: &Capacity, diagnosis: &[Explained], with_plots: bool) -> Report {
    let mut report = Report::new(format!("Capacity: {}", capacity.key));
    let (tone, sentence) = super::unless_interrupted(verdict(capacity), capacity.interrupted);
    report.unused_input(&capacity.unused_input).verdict(tone, sentence).list(doubts(capacity));
    if let Some(beyond) = &capacity.beyond {
        let heading = if capacity.value.is_some() { "What breaks first" } else { "What the best value still misses" };
        let misses = capacity.breaks.iter().take(SHOWN_MISSES).map(ToString::to_string);
        report.heading(format!("{heading}, at {beyond}")).list(misses);
    }
    diagnosis::add(&mut report, "Why", diagnosis);
    let tasks = shown_tasks(capacity);
    if with_plots {
        report.plot(plot(capacity, &tasks));
    }
    let p99s = tasks.iter().map(|task| format!("{task} p99"));
    let mut table =
        Table::new([capacity.key.clone(), "objectives".into()].into_iter().chain(p99s).chain(["first missed".into()]));
    for probe in &capacity.probes {
        let p99s = tasks.iter().map(|&task| with_margin(Figure::P99Ms, probe.p99(task)));
        let cells =
            [probe.value.clone(), figure::verdict(probe.runs_missed, probe.summary.runs)].into_iter().chain(p99s);
        table.toned_row(
            if probe.is_met() { Tone::Plain } else { Tone::Bad },
            cells.chain(probe.missed.first().cloned()),
        );
    }
    let runs = counted(capacity.runs.into(), "run");
    let up_to = if capacity.probes.iter().all(|probe| probe.runs == capacity.runs as usize) { "" } else { "up to " };
    report.heading(format!("Values tried: means of {up_to}{runs} on the same seeds, ± 95% intervals")).table(table);
    let at_answer =
        capacity.probe_at(capacity.value.as_ref().or(capacity.beyond.as_ref())).map(|probe| &probe.summary.mean);
    if let Some(outcome) = at_answer {
        report
            .doubt_memory(outcome)
            .titled_list("Assumptions", &outcome.assumptions)
            .titled_list("Warnings", &outcome.warnings);
    }
    report
}

fn verdict(Capacity { key, find, value, beyond, monotonic, probes, .. }: &Capacity) -> (Tone, String) {
    let (first, last) = (&probes[0].value, &probes[probes.len() - 1].value);
    let (word, side) = if *find == Goal::Largest { ("LARGEST", "up") } else { ("SMALLEST", "down") };
    match (value, beyond) {
        (None, _) => (Tone::Bad, format!("NO VALUE of `{key}` from {first} to {last} meets every objective")),
        (Some(_), None) if probes.iter().all(Probe::is_met) => {
            (Tone::Good, format!("NO LIMIT FOUND: every objective is met for `{key}` from {first} to {last}"))
        }
        (Some(value), None) => {
            (Tone::Good, format!("NO LIMIT FOUND: every objective is met {side} to `{key}={value}`"))
        }
        (Some(value), Some(_)) => {
            let tone = if *monotonic { Tone::Good } else { Tone::Doubtful };
            (tone, format!("{word}: `{key}={value}` still meets every objective"))
        }
    }
}

fn range(capacity: &Capacity) -> Option<String> {
    let (AnswerRange { safe, about, hopeful }, value) = capacity.range.as_ref().zip(capacity.value.as_ref())?;
    match safe {
        None => Some(format!("Too close to call: no value meets the objectives if {about}.")),
        Some(safe) if safe != value => Some(format!(
            "The answer could be anywhere from {safe} to {hopeful}. Plan for {safe}, which holds if {about}."
        )),
        Some(_) => (hopeful != value).then(|| format!("The answer could be anywhere from {value} to {hopeful}.")),
    }
}

fn doubts(capacity: &Capacity) -> Vec<String> {
    let always_missed = |probe: &&Probe| probe.runs_missed == probe.summary.runs;
    let is_cut_short = |probe: &&Probe| probe.summary.mean.is_stopped() && probe.runs < capacity.runs as usize;
    let mut doubts = Vec::from_iter(range(capacity));
    if capacity.interrupted {
        doubts.push("The answer may be rough, has no range, and may not hold on every seed.".into());
    }
    if !capacity.monotonic {
        let stretch = |(from, to): &(String, String)| {
            if from == to { format!("at {from}") } else { format!("from {from} to {to}") }
        };
        let stretches = listed(capacity.met.iter().map(stretch)).unwrap_or_default();
        doubts.push(format!(
            "The verdict changes more than once: the objectives are met {stretches}, and missed at the other \
             values tried."
        ));
    }
    if let Some(values) = listed(capacity.probes.iter().filter(is_cut_short).map(|probe| &probe.value)) {
        doubts.push(format!("At {values}, a run stopped early, and later seeds were left out."));
    }
    if capacity.runs == 1 {
        doubts.push("With only one run of each value, the answer may be noise. Use `--runs 5`.".into());
    } else if capacity.value.is_some()
        && capacity.probe_at(capacity.beyond.as_ref()).is_some_and(|probe| !always_missed(&probe))
    {
        let mut onwards =
            capacity.onwards().into_iter().skip_while(|probe| Some(&probe.value) != capacity.beyond.as_ref());
        let certain = onwards.find(always_missed).map_or("No value tried misses on every seed".into(), |probe| {
            format!("Every seed misses at {}", probe.value)
        });
        doubts.push(format!("The answer is within noise: at the next value, only some seeds miss. {certain}."));
    }
    doubts
}

/// Those that break, then the foremost.
fn shown_tasks(capacity: &Capacity) -> Vec<&String> {
    let foremost = capacity.probes[0].foremost.keys();
    let broken = capacity.breaks.iter().map(|miss| &miss.subject);
    let has_latency = |task: &&String| capacity.probes.iter().any(|probe| probe.p99(task).mean.is_some());
    broken
        .chain(foremost)
        .filter(has_latency)
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .take(SHOWN_TASKS)
        .collect()
}

fn plot(capacity: &Capacity, tasks: &[&String]) -> Plot {
    let values = || capacity.probes.iter().map(|probe| &probe.value);
    let amount = |value: &String| capacity.scale.and_then(|scale| Some(scale.in_base_unit(scale.read(value)?)));
    let place = |value: &String| amount(value).unwrap_or(values().position(|it| it == value).unwrap_or(0) as f64);
    let x = match capacity.scale {
        None => Axis::categories(&capacity.key, values()),
        Some(Scale::Duration) => Axis::new(&capacity.key, Unit::Seconds),
        Some(Scale::Size) => Axis::new(&capacity.key, Unit::Bytes),
        Some(Scale::Number { percent: true, .. }) => Axis::new(&capacity.key, Unit::Percent),
        Some(Scale::Number { .. } | Scale::Cpu) => Axis::new(&capacity.key, Unit::Number),
    };
    let [low, high] = [values().next(), values().next_back()].map(|end| end.and_then(amount).unwrap_or_default());
    let panel = |&task: &&String| {
        let series = vec![curve("", capacity.probes.iter().map(|probe| (place(&probe.value), probe.p99(task))))];
        let wanted = capacity.probes[0].foremost.get(task).copied().flatten();
        let objective = wanted.map(|limit| Mark::Y(limit.as_millis(), "objective".into()));
        let answer = capacity.value.iter().map(|value| Mark::X(place(value), value.clone()));
        Panel { title: task.clone(), series, marks: answer.chain(objective).collect() }
    };
    Lines {
        title: "p99 with 95% intervals".into(),
        x: if low > 0.0 && high >= 20.0 * low { x.log() } else { x },
        y: Axis::new("p99", Unit::Millis).log(),
        panels: tasks.iter().map(panel).collect(),
    }
    .draw("capacity")
}
