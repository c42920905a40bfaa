//! A recording of the CFS rig as a scenario, and the figures to compare.

use serde_json::{Value, json};
use throttlesim::measure::Outcome;

use super::recording::{Field, Recording, distribution, limit, micros, seconds};
use super::score::{Figure, Metric, cpu_figures};

const SLACK_MS: f64 = 0.2;

pub fn figures(recording: &Recording, runs: &[Outcome]) -> Vec<Figure> {
    let measured = &recording.measured;
    let real = |metric: Metric| measured["latency_us"][metric.name()].number() / 1e3;
    let latency = |run: &Outcome| run.tasks["app.handle"].latency_ms;
    let mut figures = vec![
        Figure::new("", Metric::P50, real(Metric::P50), runs, |run| latency(run).p50).slack(SLACK_MS),
        Figure::new("", Metric::P99, real(Metric::P99), runs, |run| latency(run).p99).slack(SLACK_MS),
    ];
    let cores = measured["cpu_used_us"].number() / measured["elapsed_us"].number();
    let [cores, throttled] = cpu_figures("", "app", cores, &measured["cpu_stat"], runs);
    // Long jobs can outlast the window, in which the simulated CPU is counted.
    let fits_window = measured["elapsed_us"].number() < 2e6 * recording.case["duration_s"].number();
    figures.extend([cores.scored_if(fits_window), throttled]);
    figures
}

/// Takes from the recording only its arrivals and work, the kernel's phases and the unloaded calibration.
pub fn scenario(recording: &Recording) -> Value {
    let Recording { case, measured, .. } = recording;
    let (arrivals, calibration, gc) = (&case["arrivals"], &measured["calibration"], case["gc"].as_object());
    let closed = arrivals["kind"] == "closed";
    let mut task = if closed {
        json!({
            "arrival": { "closed": arrivals["clients"], "think": drawn(&arrivals["think"]) },
            "start": micros(&arrivals["offset_us"]),
            "stop": seconds(&case["duration_s"]),
        })
    } else {
        json!({ "arrival": { "trace": trace(recording) } })
    };
    let allocation = gc.map(|gc| {
        json!({
            "cpu": micros(&calibration["alloc_cpu_us_per_request"]),
            "alloc": gc["alloc_bytes_per_request"].to_string(),
        })
    });
    let steps = case["steps"].items().iter().enumerate().map(|(index, spec)| step(index, spec, closed));
    task["steps"] = allocation.into_iter().chain(steps).collect();
    let cpu = json!({
        "node_cores": case["node_cores"],
        "limit": limit(case),
        "request": case["request_millicores"].as_u64().map(|request| format!("{request}m")),
        "neighbours": neighbours(case),
        "period": micros(&case["period_us"]),
        "burst": micros(&case["burst_us"]),
        "gomaxprocs": case["gomaxprocs"],
        "period_phase": micros(&measured["period_phase_us"]),
        "tick": micros(&measured["tick_us"]),
        "tick_phase": micros(&measured["tick_phase_us"]),
        "gc": gc.map(|gc| json!({
            "live_heap": gc["live_heap_bytes"].to_string(),
            "gogc": gc["gogc"],
            "gomemlimit": gc.get("memory_limit_bytes").filter(|&bytes| bytes != 0),
            "cycle_cpu": micros(&calibration["gc_cpu_us_per_cycle"]),
        })),
    });
    json!({
        "title": case["about"],
        "duration": seconds(&case["duration_s"]),
        "warmup": "0s",
        "workload": { "app": { "cpu": cpu, "task": { "handle": task } } },
    })
}

/// Null if the case has none. Their spells are drawn afresh.
pub fn neighbours(case: &Value) -> Value {
    let neighbour = |it: &Value| {
        let spell = |name: &str| it[name].is_object().then(|| drawn(&it[name]));
        json!({
            "request": format!("{}m", it["request_millicores"]),
            "limit": limit(&json!({ "quota_us": it["quota_us"], "period_us": case["period_us"] })),
            "threads": it["threads"],
            "busy": spell("on"),
            "idle": spell("off"),
        })
    };
    case["neighbours"].as_array().map_or(Value::Null, |all| all.iter().map(neighbour).collect())
}

/// The recorded arrivals and step times, in milliseconds.
fn trace(recording: &Recording) -> String {
    let rows = recording.rows("trace.csv.gz");
    let columns: Vec<_> = rows[0].keys().filter(|&name| name == "arrival_us" || name.starts_with("step")).collect();
    let header: Vec<_> = columns.iter().map(|name| name.replace("arrival", "at").replace("_us", "_ms")).collect();
    let lines = rows.iter().map(|row| {
        columns.iter().map(|&name| (row[name].parse::<f64>().unwrap() / 1e3).to_string()).collect::<Vec<_>>()
    });
    [header].into_iter().chain(lines).map(|cells| cells.join(",") + "\n").collect()
}

fn step(index: usize, spec: &Value, closed: bool) -> Value {
    let time = |suffix: &str| if closed { drawn(spec) } else { json!({ "column": format!("step{index}{suffix}_ms") }) };
    match spec["kind"].text() {
        "cpu" => json!({ "cpu": time("") }),
        "sleep" => json!({ "wait": time("") }),
        _ => {
            let branches =
                (0..spec["width"].number() as u32).map(|branch| json!({ "cpu": time(&format!("_{branch}")) }));
            json!({ "parallel": branches.collect::<Value>() })
        }
    }
}

fn drawn(spec: &Value) -> Value {
    distribution(spec, micros(&spec["mean_us"]))
}
