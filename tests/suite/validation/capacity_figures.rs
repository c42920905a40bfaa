//! The figures to compare for a recording of memory, of the CPU of real objects, or of etcd.

use serde_json::Value;
use throttlesim::measure::{Outcome, TaskOutcome};

use super::capacity_scenario::{Load, ROW_S};
use super::recording::{Field, Recording, on_each_seed, replay};
use super::score::{Figure, Metric};
use crate::support::with_exchanges;

const SLACK_MS: f64 = 2.0;
/// Fewer LISTs at once hardly move the peak.
const LEAST_AT_ONCE: u64 = 4;
/// Above this, the rig itself was short of CPU.
const MOST_HOST_CORES: f64 = 1.65;
/// Below this, a tail is the host's and not etcd's.
const LEAST_P99_MS: f64 = 10.0;

pub fn figures(recording: &Recording, of_load: fn(&Load) -> Vec<Figure>) -> Vec<Figure> {
    Load::all(recording).iter().flat_map(of_load).collect()
}

impl Load<'_> {
    fn replay(&self) -> Vec<Outcome> {
        replay(format!("{}-{}", self.recording.name, self.name()).trim_end_matches('-'), self.scenario())
    }
}

fn task<'a>(run: &'a Outcome, stream: &Value) -> &'a TaskOutcome {
    &run.tasks[&format!("{}.call", stream["name"].text())]
}

fn is_whole_list(stream: &Value) -> bool {
    stream["verb"] == "list" && stream["paged"] != true
}

fn peak(subject: &str, measured_mb: &Value, runs: &[Outcome]) -> Figure {
    let read = |run: &Outcome| Some(run.apiserver.memory.peak_memory_bytes.0);
    Figure::new(subject, Metric::PeakMemory, 1e6 * measured_mb.number(), runs, read)
}

pub fn memory(load: &Load) -> Vec<Figure> {
    let stream = &load.streams()[0];
    let at_once = ["count", "workers"].iter().find_map(|key| stream["arrival"][key].as_u64());
    let counts = is_whole_list(stream) && at_once.is_none_or(|lists| lists >= LEAST_AT_ONCE);
    Vec::from_iter(counts.then(|| peak(load.name(), &load.real["memory"]["peak_rss_mb"], &load.replay())))
}

pub fn request_cpu(load: &Load) -> Vec<Figure> {
    let stream = &load.streams()[0];
    if !(is_whole_list(stream) || stream["verb"] == "patch") || stream["arrival"]["type"] != "closed" {
        return Vec::new();
    }
    let sent = load.real["streams"][stream["name"].text()]["sent"].number();
    let read = |run: &Outcome| Some(1e3 * run.apiserver.cpu.cpu_cores_used * ROW_S / task(run, stream).started.0);
    let measured = 1e3 * load.real["cpu_s"]["apiserver"].number() / sent;
    vec![Figure::new(load.name(), Metric::ServerCpu, measured, &load.replay(), read)]
}

pub fn etcd(load: &Load) -> Vec<Figure> {
    let is_crowded = |total_s| load.real["cpu_s"]["host"].number() > MOST_HOST_CORES * total_s;
    if load.real["total_s"].as_f64().is_some_and(is_crowded) { Vec::new() } else { latencies(load, |_| true) }
}

/// The row `large-24` did not repeat from one real run to the next.
pub fn beside_ranges(load: &Load) -> Vec<Figure> {
    if load.name() == "large-24" { Vec::new() } else { latencies(load, |stream| stream["verb"] != "list") }
}

/// The rows of a table are too short for quantiles.
fn latencies(load: &Load, is_compared: fn(&&Value) -> bool) -> Vec<Figure> {
    if load.name().starts_with("warm-up") {
        return Vec::new();
    }
    let (runs, mut figures) = (load.replay(), Vec::new());
    for stream in load.streams().iter().filter(is_compared) {
        let (name, real) = (stream["name"].text(), &load.real["streams"][stream["name"].text()]);
        let subject = format!("{} {name}", load.name());
        let figure = |metric, measured, read: fn(&TaskOutcome) -> Option<f64>| {
            Figure::new(subject.trim_start(), metric, measured, &runs, |run| read(task(run, stream)))
        };
        let [mean, p50, p99] = ["mean", "p50", "p99"].map(|key| real["latency_ms"][key].number());
        if load.row.is_some() {
            figures.push(figure(Metric::Mean, mean, |task| task.latency_ms.mean).slack(SLACK_MS));
            continue;
        }
        let failed = 1.0 - real["ok"].number() / real["sent"].number();
        let failed = figure(Metric::FailedShare, failed, |task| Some(1.0 - task.ok.0 / task.started.0));
        figures.extend([
            figure(Metric::P50, p50, |task| task.latency_ms.p50).slack(SLACK_MS),
            figure(Metric::P99, p99, |task| task.latency_ms.p99).slack(SLACK_MS).scored_if(p99 >= LEAST_P99_MS),
            failed.clone().scored_if(failed.measured.max(failed.predicted) >= 0.01),
        ]);
    }
    figures
}

pub fn memory_limit(load: &Load) -> Vec<Figure> {
    let (runs, listed): (Vec<_>, Vec<_>) = on_each_seed(&load.recording.name, load.scenario(), |model, seed| {
        let (outcome, is_whole) =
            with_exchanges(model, seed, |it| it.request.verb == "list" && it.status() == Some(200));
        (outcome, is_whole.into_iter().filter(|&is_whole| is_whole).count())
    })
    .into_iter()
    .unzip();
    // The rig leaves out a count of 0, and the time of something that did not happen.
    let real = |name: &str| load.real["figures"][name].as_f64().unwrap_or(0.0);
    let kills = |run: &Outcome| Some(run.apiserver.memory.oom_kills.0);
    vec![
        Figure::new("kills", Metric::Count, real("kills_count"), &runs, kills).slack(1.0),
        Figure::new("LISTs completed", Metric::Count, real("list_ok_count"), &listed, |it| Some(*it as f64)).slack(1.0),
        peak("", &load.real["figures"]["peak_rss_mb"], &runs),
    ]
}
