//! The service that was simulated, and how well it matches what was seen.

use super::plan_text;
use crate::report::{Report, Table, Tone};
use crate::study::cpu::{Answer, Cause, Figure, Load, Node, Pair, Reading, Service, Spread};
use crate::units::{bytes, counted, millis, number, percent, whole_percent};

pub(super) fn add(report: &mut Report, answer: &Answer) {
    let (first, others) = answer.readings.split_first().expect("there is always a reading");
    let differ = others.iter().any(|other| !other.plan.sets_same_as(&first.plan));
    let shown = if differ { &answer.readings[..] } else { &answer.readings[..1] };
    if differ {
        report.paragraph("Your figures can be read in more than one way. The advice above is safe under each:");
        report.list(shown.iter().map(|reading| {
            let needs = if reading.plan.met { plan_text(&reading.plan, answer) } else { "more than was tried".into() };
            format!(
                "If the cause is {}, a quiet node needs {needs}. That is {}.",
                name(reading.cause),
                describe(reading)
            )
        }));
        report.list(shown.iter().filter_map(|reading| deciding_metric(reading.cause)));
    } else {
        report.paragraph(format!("The service: {}.", describe(first)));
    }
    report.table(matches(answer, shown));
}

fn name(cause: Cause) -> &'static str {
    match cause {
        Cause::AsGiven => "the load",
        Cause::Bursts => "bursts",
        Cause::Collections => "collections",
        Cause::Neighbours => "neighbours",
    }
}

fn deciding_metric(cause: Cause) -> Option<&'static str> {
    match cause {
        Cause::Collections => Some(
            "The rate of `go_gc_duration_seconds_count` decides for or against collections. Give it to `--gc-rate`, with \
             `--live-heap`.",
        ),
        Cause::Neighbours => Some(
            "The rate of `container_pressure_cpu_waiting_seconds_total` decides for or against neighbours. If it is near \
             0 in a container that is not throttled, leave out `--request`.",
        ),
        Cause::AsGiven | Cause::Bursts => None,
    }
}

/// Each figure that was seen, beside what each reading gives under today's setting.
fn matches(answer: &Answer, readings: &[Reading]) -> Table {
    let text = |figure, value: Option<f64>| match figure {
        Figure::Cores | Figure::Collections => number(value),
        Figure::ThrottledShare => percent(value.map(|share| (share * 1e3).round() / 1e3)),
        Figure::P50 | Figure::P90 | Figure::P99 => millis(value),
    };
    let heading = |pair: Pair| match pair.figure {
        Figure::Cores => "cores",
        Figure::ThrottledShare => "throttled",
        Figure::P50 => "p50",
        Figure::P90 => "p90",
        Figure::P99 => "p99",
        Figure::Collections => "collections/s",
    };
    let pairs = |reading: &Reading| answer.observed.beside(&reading.simulated);
    let mut table = Table::new(["today"].into_iter().chain(pairs(&readings[0]).map(heading)));
    if table.header.len() > 1 {
        table
            .row(["seen".into()].into_iter().chain(pairs(&readings[0]).map(|pair| text(pair.figure, Some(pair.seen)))));
        for reading in readings {
            let label = if readings.len() == 1 { "simulated" } else { name(reading.cause) };
            let cells = [label.into()].into_iter().chain(pairs(reading).map(|pair| text(pair.figure, pair.simulated)));
            table.toned_row(if reading.matches { Tone::Plain } else { Tone::Doubtful }, cells);
        }
    }
    table
}

fn describe(reading: &Reading) -> String {
    let Service { node_cores, load, cpu_ms, wait_ms, background_ms, spread, heap, .. } = reading.service;
    let load = match load {
        Load::Rate { per_second, together: 1.0 } => format!("{} a second", counted(per_second, "request")),
        Load::Rate { per_second, together } => {
            format!("{} requests a second in groups of {}", number(per_second), number(together))
        }
        Load::Clients { count, think_ms: 0.0 } => format!("{} with no pause", counted(count.into(), "client")),
        Load::Clients { count, think_ms } => {
            format!("{} pausing {} between requests", counted(count.into(), "client"), millis(think_ms))
        }
        Load::Batches { size, every_ms } => format!("{} every {}", counted(size.into(), "request"), millis(every_ms)),
    };
    let spread = match spread {
        Spread::Constant => "constant".into(),
        Spread::Exponential => "exponential".into(),
        Spread::Lognormal { p99_over_p50 } => format!("a p99 of {p99_over_p50:.1} times the p50"),
    };
    let mut text = format!("{load}, {} of CPU each ({spread})", millis(cpu_ms));
    text.extend((background_ms > 0.0).then(|| format!(" and {} more after the answer", millis(background_ms))));
    text.extend((wait_ms > 0.0).then(|| format!(" and {} of waiting", millis(wait_ms))));
    text.extend(heap.map(|heap| format!(", with a live heap of {}", bytes(heap.live_bytes as f64))));
    let collections = reading.simulated.collections_per_s.filter(|&rate| rate > 0.0);
    text.extend(collections.map(|rate| format!(" that is collected every {}", millis(1e3 / rate))));
    text += &format!(", on a node with {}", counted(node_cores.into(), "core"));
    if let Node::Shared { busy_share, .. } = reading.node {
        text += &format!(" that neighbours fill {} of the time", whole_percent(busy_share));
    }
    text
}
