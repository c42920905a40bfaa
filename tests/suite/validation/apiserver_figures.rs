//! The figures to compare for a recording of the apiserver rig.

use serde_json::Value;
use throttlesim::measure::{Outcome, SliRow};

use super::recording::{Field, Recording};
use super::score::{Figure, Metric, cpu_figures, median};

const SLACK_MS: f64 = 5.0;
/// Nothing is known below the SLI histogram's first bound, so smaller values are raised to it.
const FIRST_SLI_BUCKET_MS: f64 = 50.0;
const SAMPLES_FOR_P50: f64 = 20.0;
const SAMPLES_FOR_P99: f64 = 100.0;
const LEAST_FAILED_SHARE: f64 = 0.01;

pub fn figures(recording: &Recording, runs: &[Outcome]) -> Vec<Figure> {
    let Recording { case, measured, .. } = recording;
    let streams = case["streams"].items();
    let mut figures = Vec::new();
    for stream in streams {
        let name = stream["name"].text();
        figures.extend(of_stream(stream, &measured["streams"][name], runs));
        if stream["process"].is_object() {
            let cores = measured["cpu"]["load_seconds"]["client"].number() / case["duration_s"].number();
            figures.extend(cpu_figures(name, name, cores, &measured["cpu"]["client_cfs"], runs));
        }
    }
    // How the server's histograms count a call that its client abandons is not modelled.
    if streams.iter().all(|stream| stream["timeout_s"] == 0) {
        for (call, histograms) in measured["server_latency"].as_object().unwrap() {
            figures.push(of_histogram(call, Metric::SliP99, &histograms["sli"], runs, |row| row.p99_s));
            figures.push(of_histogram(call, Metric::ServerP99, &histograms["duration"], runs, |row| row.server_p99_s));
        }
    }
    figures
}

/// Counts that the inputs alone settle, such as the successes of a replayed stream that never fails, are not scored.
fn of_stream(stream: &Value, real: &Value, runs: &[Outcome]) -> [Figure; 4] {
    let name = stream["name"].text();
    let task = format!("{name}.call");
    let ok = real["ok"].number();
    let latency = |metric: Metric| real["latency_ms"][metric.name()].as_f64().unwrap_or(0.0);
    let failed_share = 1.0 - ok / real["sent"].number();
    let failed =
        Figure::new(name, Metric::FailedShare, failed_share, runs, |run| Some(run.tasks[&task].failed_share()));
    let any_failed = failed.measured.max(failed.predicted) >= LEAST_FAILED_SHARE;
    [
        Figure::new(name, Metric::P50, latency(Metric::P50), runs, |run| run.tasks[&task].latency_ms.p50)
            .slack(SLACK_MS)
            .scored_if(ok >= SAMPLES_FOR_P50),
        Figure::new(name, Metric::P99, latency(Metric::P99), runs, |run| run.tasks[&task].latency_ms.p99)
            .slack(SLACK_MS)
            .scored_if(ok >= SAMPLES_FOR_P99),
        Figure::new(name, Metric::Served, ok, runs, |run| Some(run.tasks[&task].ok.0))
            .slack(1.0)
            .scored_if(stream["arrival"]["type"] == "closed"),
        failed.scored_if(any_failed),
    ]
}

fn of_histogram(
    call: &str,
    metric: Metric,
    histogram: &Value,
    runs: &[Outcome],
    read: fn(&SliRow) -> Option<f64>,
) -> Figure {
    let floored_ms = |seconds: f64| FIRST_SLI_BUCKET_MS.max(1e3 * seconds);
    let predict = |run: &Outcome| {
        let rows = run.sli.iter().filter(|row| format!("{} {}", row.verb, row.resource) == call);
        Some(floored_ms(median(rows.filter_map(read))))
    };
    Figure::new(call, metric, floored_ms(bucket_p99(histogram)), runs, predict)
        .scored_if(histogram["count"].number() >= SAMPLES_FOR_P99)
}

/// Prometheus' interpolation, apart from the simulator's own so that a fault there cannot cancel out.
fn bucket_p99(histogram: &Value) -> f64 {
    let rank = 0.99 * histogram["count"].number();
    let (mut low, mut below) = (0.0, 0.0);
    for (high, count) in histogram["le_s"].items().iter().zip(histogram["cumulative"].items()) {
        let (high, count) = (high.number(), count.number());
        if count >= rank {
            return low + (high - low) * (rank - below) / (count - below);
        }
        (low, below) = (high, count);
    }
    low
}
