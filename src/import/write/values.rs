//! Arrivals, steps, times and traces, as a scenario spells them.

use crate::engine::{Nanos, Z99};
use crate::import::audit::Shape;
use crate::import::draft::{Arrival, Cost, Row, Spread, Task, Workload};
use crate::scenario::toml_string;
use crate::units::three_digits;

/// A part of a cost that is smaller than this share is left out.
const LEAST_SHARE: f64 = 0.001;

/// The assignments that turn one task of a workload into another reading of it, which is no other trace.
pub(in crate::import) fn differences(workload: &Workload, task: &Task, other: &Task, window: Nanos) -> Vec<String> {
    let keys = |task: &Task| {
        let bandwidth = task.bandwidth.as_ref().map_or(toml_string("none"), |known| known.value.to_string());
        let mut keys = vec![
            ("arrival".to_owned(), arrival(workload, task)),
            ("start".into(), toml_string(task.start.unwrap_or_default())),
            ("stop".into(), toml_string(task.stop.unwrap_or(window))),
            ("client.bandwidth".into(), bandwidth),
        ];
        let costs = [task.cost.value].into_iter().chain(task.later_pages.iter().map(|pages| pages.cost));
        for (step, cost) in costs.enumerate().filter_map(|(step, cost)| Some((step, cost?))) {
            keys.extend(
                parts(cost).map(|(part, share)| (format!("steps.{step}.cost.{part}"), time(cost, part, share))),
            );
        }
        keys
    };
    let changed = keys(other).into_iter().zip(keys(task)).filter(|(other, own)| other != own);
    changed
        .map(|((key, value), _)| format!("workload.{}.task.{}.{key}={value}", workload.owner.name, task.name))
        .collect()
}

pub(super) fn trace_path(workload: &Workload, task: &Task) -> String {
    format!("traces/{}.{}.csv", workload.owner.name, task.name)
}

pub(super) fn arrival(workload: &Workload, task: &Task) -> String {
    let replicas = workload.owner.replicas.value;
    match &task.arrival.value {
        Arrival::Trace(_) => {
            format!("{{ trace = {}, replicas = {replicas} }}", toml_string(trace_path(workload, task)))
        }
        Arrival::Poisson(rate) => {
            format!("{{ poisson = {} }}", three_digits(rate / f64::from(replicas)).clamp(1e-6, 1e7))
        }
        Arrival::Closed { clients, think } => {
            format!("{{ closed = {clients}, think = {} }}", distribution(*think, 1.0))
        }
    }
}

pub(super) fn step(shape: &Shape, given: Option<Cost>, times: u32) -> String {
    let name = shape.name().unwrap_or("");
    let words = [("api", &*shape.api), ("namespace", &shape.namespace), ("name", name), ("query", &shape.query)];
    let words = words.iter().filter(|(_, text)| !text.is_empty());
    let mut keys: Vec<_> = words.map(|(key, text)| format!("{key} = {}", toml_string(text))).collect();
    keys.extend(given.and_then(|cost| cost.returns).map(|objects| format!("returns = {objects}")));
    keys.extend(given.and_then(cost));
    keys.extend((times > 1).then(|| format!("times = {times}")));
    format!("{{ {} }}", keys.join(", "))
}

/// The waits beside the built-in costs, with their shares of the time.
fn parts(cost: Cost) -> impl Iterator<Item = (&'static str, f64)> + Clone {
    [("extra", cost.extra), ("webhook", cost.webhook)].into_iter()
}

fn time(cost: Cost, part: &str, share: f64) -> String {
    match cost.has_rows {
        _ if share < LEAST_SHARE => toml_string("0s"),
        true => format!("{{ column = \"{part}_ms\" }}"),
        false => distribution(cost.time, share),
    }
}

/// `None` if the built-in costs explain it.
fn cost(cost: Cost) -> Option<String> {
    let waits = parts(cost).filter(|&(_, share)| share >= LEAST_SHARE);
    let scale = (cost.scale != 1.0).then(|| format!("scale = {}", three_digits(cost.scale).max(1e-6)));
    let keys: Vec<_> =
        scale.into_iter().chain(waits.map(|(part, share)| format!("{part} = {}", time(cost, part, share)))).collect();
    (!keys.is_empty()).then(|| format!("cost = {{ {} }}", keys.join(", ")))
}

pub(super) fn trace(rows: &[Row], cost: Option<Cost>) -> String {
    let columns =
        cost.filter(|cost| cost.has_rows).into_iter().flat_map(parts).filter(|&(_, share)| share >= LEAST_SHARE);
    let mut text =
        columns.clone().fold(String::from("at_ms,replica"), |header, (part, _)| format!("{header},{part}_ms"));
    for row in rows {
        text.push('\n');
        push_millis(&mut text, row.at);
        text.extend([",", itoa::Buffer::new().format(row.replica)]);
        for (_, share) in columns.clone() {
            text.push(',');
            push_millis(&mut text, row.service.scaled(share));
        }
    }
    text + "\n"
}

/// With three decimals. `write!` would take several times as long.
fn push_millis(text: &mut String, time: Nanos) {
    let (micros, mut digits) = (time.0 / 1_000, itoa::Buffer::new());
    text.extend([digits.format(micros / 1_000), "."]);
    text.push_str(&digits.format(1_000 + micros % 1_000)[1..]);
}

pub(super) fn duration(seconds: f64) -> String {
    toml_string(Nanos::from_secs(three_digits(seconds)).min(Nanos::secs(86_400)))
}

/// The simplest distribution with this variation, and with `share` of this mean.
pub(super) fn distribution(Spread { mean, variation }: Spread, share: f64) -> String {
    const MAX_VARIATION: f64 = 3.0;
    let time = |seconds: f64| duration(seconds * share);
    if variation < 0.1 || mean * share < 1e-6 {
        time(mean)
    } else if (0.75..1.33).contains(&variation) {
        format!("{{ exponential = {} }}", time(mean))
    } else {
        let log_variance = variation.min(MAX_VARIATION).powi(2).ln_1p();
        let median = mean / (log_variance / 2.0).exp();
        format!(
            "{{ lognormal = {{ p50 = {}, p99 = {} }} }}",
            time(median),
            time(median * (Z99 * log_variance.sqrt()).exp())
        )
    }
}
