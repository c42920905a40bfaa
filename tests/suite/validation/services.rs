//! Real HTTP servers: `cpu` is given the dashboard of one run, and predicts the others.

use serde_json::Value;
use throttlesim::report::Table;
use throttlesim::units::{Millicores, limit_text, millis};

use super::recording::{Field, Recording, on_each_seed};
use super::score::{Figure, Metric};
use super::suites::{Case, FIRST_PREDICTION};
use crate::support::{assert_fresh, throttlesim};

const SLACK_MS: f64 = 0.2;
/// The limits that a first prediction covers, since it is made before the runs are chosen.
const PREDICTED_LIMITS: &str = "150m,200m,250m,300m,400m,500m,600m,750m,1,1250m,1500m";

fn runs(recording: &Recording) -> &[Value] {
    recording.measured["runs"].items()
}

/// What `cpu` prints, given the first run's dashboard and these further flags.
fn ask(recording: &Recording, more: &str) -> String {
    let (case, seen) = (&recording.case, &runs(recording)[0]);
    let latency = ["p50", "p90", "p99"].map(|name| format!("{name}={}us", seen["latency_us"][name])).join(",");
    let mut flags = format!("cpu --node-cores {} --gomaxprocs {}", case["node_cores"], seen["gomaxprocs"]);
    flags += &format!(" --rate {} --usage {:.3} --latency {latency}", seen["rate_per_s"], seen["usage_cores"].number());
    if let Some(limit) = seen["limit_millicores"].as_u64() {
        flags += &format!(" --limit {limit}m --throttled {}", seen["throttled_share"]);
    }
    if let Some(live) = seen["gc"]["live_heap_bytes"].as_u64() {
        flags +=
            &format!(" --live-heap {live} --gc-rate {}", seen["gc"]["cycles"].number() / case["duration_s"].number());
    }
    let (status, output, errors) = throttlesim(format!("{flags} {more}").split_whitespace());
    assert_eq!(status, 0, "{errors}");
    output
}

fn answer(recording: &Recording, more: &str) -> Value {
    serde_json::from_str(&ask(recording, &format!("{more} -o json"))).unwrap()
}

fn rows(recording: &Recording, limits: &str) -> Vec<Value> {
    let answer = answer(recording, &format!("--try-limits {limits} --try-gomaxprocs 1,2"));
    answer["rows"].items().iter().filter(|row| row["burst"] == false).cloned().collect()
}

/// Of a run or of a row.
fn subject(setting: &Value) -> String {
    let request = setting["request_millicores"].as_u64().map(|request| format!(", request {request}m"));
    let limit = limit_text(setting["limit_millicores"].as_u64(), Millicores::in_millis);
    format!("limit {limit}, GOMAXPROCS {}{}", setting["gomaxprocs"], request.unwrap_or_default())
}

/// An overloaded row counts as if requests waited for the whole run.
fn predicted(recording: &Recording, row: &Value) -> [(Metric, f64); 3] {
    let latency = |name: &str| row[name].as_f64().unwrap_or(1e3 * recording.case["duration_s"].number());
    [
        (Metric::P50, latency("p50_ms")),
        (Metric::P99, latency("p99_ms")),
        (Metric::ThrottledShare, row["throttled_share"].number()),
    ]
}

/// A row for a run beside the case's neighbour, from the scenario that `cpu` prints.
fn beside_neighbour(recording: &Recording, printed: &str, run: &Value) -> Value {
    let mut scenario: Value = toml::from_str(printed).unwrap();
    let cpu = &mut scenario["workload"]["app"]["cpu"];
    cpu["limit"] = limit_text(run["limit_millicores"].as_u64(), Millicores::in_millis).into();
    cpu["request"] = format!("{}m", run["request_millicores"]).into();
    cpu["gomaxprocs"] = run["gomaxprocs"].clone();
    cpu["neighbours"] = super::cfs::neighbours(&recording.case);
    let outcomes = on_each_seed(&format!("{}-beside", recording.name), scenario, throttlesim::sim::run);
    let median = |read: fn(&throttlesim::measure::Outcome) -> Option<f64>| {
        super::score::median(outcomes.iter().filter_map(read))
    };
    serde_json::json!({
        "p50_ms": median(|run| run.tasks["app.handle"].latency_ms.p50),
        "p99_ms": median(|run| run.tasks["app.handle"].latency_ms.p99),
        "throttled_share": median(|run| Some(run.workloads["app"].cpu.throttled_share())),
    })
}

/// One set for each setting. Where a setting was run several times, the measured figure is their median.
pub fn figures(recording: &Recording) -> Vec<Figure> {
    let others = &runs(recording)[1..];
    let limits: Vec<_> =
        others.iter().filter_map(|run| Some(format!("{}m", run["limit_millicores"].as_u64()?))).collect();
    let rows = if limits.is_empty() { Vec::new() } else { rows(recording, &limits.join(",")) };
    let printed = std::cell::LazyCell::new(|| ask(recording, "--runs 1 --show-config"));
    let mut settings = indexmap::IndexMap::<_, Vec<_>>::new();
    others.iter().for_each(|run| settings.entry(subject(run)).or_default().push(run));
    let of_setting = |(subject_of_runs, runs): (String, Vec<&Value>)| {
        let row = rows.iter().find(|row| subject(row) == subject_of_runs).cloned();
        predicted(recording, &row.unwrap_or_else(|| beside_neighbour(recording, &printed, runs[0]))).map(
            |(metric, predicted)| {
                let read = |run: &&Value| match metric {
                    Metric::ThrottledShare => run["throttled_share"].number(),
                    _ => run["latency_us"][metric.name()].number() / 1e3,
                };
                let measured = super::score::median(runs.iter().map(read));
                let scored = !metric.is_share() || !runs[0]["limit_millicores"].is_null();
                Figure { subject: subject_of_runs.clone(), metric, measured, predicted, slack: SLACK_MS, scored }
            },
        )
    };
    settings.into_iter().flat_map(of_setting).collect()
}

/// Stores the advice and a whole table, from the first run alone.
pub fn store_first_prediction(recording: &Recording) {
    let advised = answer(recording, &format!("--p99 {}ms", recording.case["p99_target_ms"]));
    let mut first = serde_json::Map::new();
    for node in ["quiet_node", "full_node"] {
        for key in ["request_millicores", "limit_millicores", "gomaxprocs", "replicas", "target_ms", "p99_ms"] {
            first.insert(format!("{node} {key}"), advised[node][key].as_f64().unwrap_or(0.0).into());
        }
    }
    for row in rows(recording, PREDICTED_LIMITS) {
        first.extend(
            predicted(recording, &row)
                .map(|(metric, value)| (format!("{} {}", subject(&row), metric.name()), value.into())),
        );
    }
    assert_fresh(recording.folder.join(FIRST_PREDICTION).to_str().unwrap(), &format!("{:#}\n", Value::from(first)));
}

/// How the real runs of one limit on a quiet node did against the target.
pub struct Trial {
    pub limit_millicores: f64,
    pub is_advised: bool,
    pub p99s_ms: Vec<f64>,
    pub target_ms: f64,
}

impl Trial {
    /// By rising limit, with the GOMAXPROCS that the first prediction advised.
    pub fn all(case: &Case) -> Vec<Self> {
        let (recording, first) = (Recording::read(&case.folder), case.first.as_ref().unwrap());
        let is_like_advice = |run: &&Value| {
            run["request_millicores"].is_null() && run["gomaxprocs"].number() == first["quiet_node gomaxprocs"]
        };
        let mut by_limit = std::collections::BTreeMap::<_, Vec<_>>::new();
        for run in runs(&recording)[1..].iter().filter(is_like_advice) {
            let p99_ms = run["latency_us"]["p99"].number() / 1e3;
            by_limit.entry(run["limit_millicores"].as_u64().unwrap_or(u64::MAX)).or_default().push(p99_ms);
        }
        let trial = |(limit, p99s_ms)| Self {
            limit_millicores: limit as f64,
            is_advised: limit as f64 == first["quiet_node limit_millicores"],
            p99s_ms,
            target_ms: recording.case["p99_target_ms"].number(),
        };
        by_limit.into_iter().map(trial).collect()
    }

    pub fn met(&self) -> usize {
        self.p99s_ms.iter().filter(|&&p99| p99 <= self.target_ms).count()
    }
}

pub fn advice_table(cases: &[Case]) -> Table {
    let mut table =
        Table::new(["Server", "Target", "Limit", "Real runs", "That met it", "Lowest p99", "Highest p99", ""]);
    for case in cases {
        for trial in Trial::all(case) {
            let [lowest, highest] = [f64::min, f64::max].map(|pick| millis(trial.p99s_ms.iter().copied().reduce(pick)));
            let [runs, met] = [trial.p99s_ms.len(), trial.met()].map(|count| count.to_string());
            let (limit, note) = (format!("{}m", trial.limit_millicores), if trial.is_advised { "advised" } else { "" });
            table.row([case.name.clone(), millis(trial.target_ms), limit, runs, met, lowest, highest, note.into()]);
        }
    }
    table
}
