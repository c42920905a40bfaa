//! A recording of the apiserver rig as a scenario.
//!
//! Inputs come from the case, the recorded arrivals and the unloaded baselines, never from the loaded results.

use serde_json::{Map, Value, json};

use super::recording::{Field, Recording, Row, distribution, limit, micros, millis, seconds};
use super::score::median;

/// How much longer a GET takes on an idle server than back to back, in `cpu-calibration`.
const WAKE_MS: f64 = 0.9;
const IDLE_WORK_PER_S: f64 = 50.0;
/// Quantiles of the standard normal distribution.
const Z90: f64 = 1.2816;
const Z99: f64 = 2.3263;

/// Where the cost of a request in the server comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Costs {
    Baselines,
    BuiltIn,
}

pub fn scenario(recording: &Recording, costs: Costs) -> Value {
    let Recording { case, measured, .. } = recording;
    let cpu_bound = case["kind"] == "cpu-bound";
    let calibration = (case["server"]["own_core"] == true && !recording.is_mix())
        .then(|| Recording::read(&recording.folder.with_file_name("cpu-calibration")));
    let unloaded = &calibration.as_ref().unwrap_or(recording).measured;
    let rows = recording.rows("requests.csv.gz");
    let mut workloads = Map::new();
    for stream in case["streams"].items() {
        let mut call = call(stream, case);
        call["cost"] = match costs {
            Costs::Baselines if cpu_bound => calibrated_cost(stream, case, unloaded),
            Costs::Baselines => pooled_cost(stream, case, unloaded),
            Costs::BuiltIn => Value::Null,
        };
        workloads.insert(stream["name"].text().to_owned(), workload(stream, call, &rows, unloaded));
    }
    if cpu_bound {
        workloads.insert("background".into(), background(case, &unloaded["cpu"], costs));
    }
    let changes = measured["run"]["applied"].items().iter();
    json!({
        "title": case["description"],
        "duration": seconds(&case["duration_s"]),
        "warmup": "0s",
        "drain": seconds(&case["drain_s"]),
        "apiserver": apiserver(recording),
        "change": changes
            .map(|change| json!({ "at": seconds(&change["done_s"]), "apply": [recording.text(&change["file"])] }))
            .collect::<Value>(),
        "etcd": (costs == Costs::BuiltIn).then(etcd_in_memory),
        "resource": resources(case),
        "workload": workloads,
    })
}

pub fn apiserver(recording: &Recording) -> Value {
    let Recording { case, measured, .. } = recording;
    let server = &case["server"];
    let initial = case["manifests"].as_array().into_iter().flatten().filter(|manifest| manifest["at_s"].is_null());
    json!({
        "version": "1.34",
        "consistent_list_from_cache": false,
        "max_requests_inflight": server["max_requests_inflight"],
        "max_mutating_requests_inflight": server["max_mutating_requests_inflight"],
        "request_timeout": seconds(&server["request_timeout_s"]),
        "first_adjustment": case.get("first_adjust_s").map(seconds),
        "manifests": initial.map(|manifest| recording.text(&manifest["file"])).collect::<Value>(),
        "cpu": cpu_table(&measured["environment"]["gomaxprocs"], &json!("node"), &server["cfs"]),
    })
}

pub fn etcd_in_memory() -> Value {
    json!({ "members": 1, "sync": "0s", "round_trip": "0s" })
}

fn cpu_table(node_cores: &Value, gomaxprocs: &Value, cfs: &Value) -> Value {
    let period = cfs.get("period_us").map(micros);
    json!({ "node_cores": node_cores, "gomaxprocs": gomaxprocs, "limit": limit(cfs), "period": period })
}

/// The rig's plain objects are mostly one long string.
pub fn resources(case: &Value) -> Value {
    let all = case["resources"].items();
    let table = |name: &Value| {
        let collections: Vec<_> = all.iter().filter(|item| item["resource"] == *name).collect();
        let count: f64 = collections.iter().map(|item| item["count"].number()).sum();
        let bytes: f64 = collections.iter().map(|item| item["count"].number() * item["bytes"].number()).sum();
        let watched = collections.iter().filter(|item| item["watchers"] != 0);
        json!({
            "count": count as u64,
            "size": (bytes / count).floor().to_string(),
            "shape": "opaque",
            "namespaces": collections.len(),
            "namespace_watchers": watched.map(|item| (item["namespace"].text(), item["watchers"].clone())).collect::<Value>(),
        })
    };
    all.iter().map(|item| (item["resource"].text(), table(&item["resource"]))).collect()
}

/// The rig asks for an exact version only to make a list read etcd, as any does without `consistent_list_from_cache`.
pub fn call(stream: &Value, case: &Value) -> Value {
    let given = |key: &str| Some(stream[key].text()).filter(|text| !text.is_empty());
    json!({
        "api": format!("{} {}", stream["verb"].text(), stream["resource"].text()),
        "namespace": given("namespace"),
        "query": given("query").filter(|query| !query.contains("Exact")),
        "returns": returned(stream, case),
    })
}

/// The objects in a LIST's answer. The cases' selectors match nothing.
fn returned(stream: &Value, case: &Value) -> Value {
    let listed = |item: &&Value| ["resource", "namespace"].iter().all(|key| item[key] == stream[key]);
    match case["resources"].items().iter().find(listed) {
        Some(_) if stream["query"].text().contains("Selector") => json!(0),
        Some(collection) if stream["verb"] == "list" => collection["count"].clone(),
        _ => Value::Null,
    }
}

pub fn client(stream: &Value) -> Value {
    json!({
        "retries": if stream["retry"] == "retry-after" { 10 } else { 0 },
        "encoding": if stream["protobuf"] == true { "protobuf" } else { "json" },
        "compression": false,
        "read_rate": stream["read_mb_per_s"].as_f64().map(|rate| (1e6 * rate) as u64),
        "read_buffer": stream.get("read_mb_per_s").map(|_| "256Ki"),
    })
}

fn workload(stream: &Value, mut call: Value, rows: &[Row], unloaded: &Value) -> Value {
    let (arrival, process) = (&stream["arrival"], &stream["process"]);
    let closed = arrival["type"] == "closed";
    let time = |spec: &Value, column: &str| match spec.get("mean_ms") {
        Some(mean) if closed => distribution(spec, millis(mean.number())),
        Some(_) => json!({ "column": column }),
        None => Value::Null,
    };
    let mut task = if closed {
        json!({
            "arrival": { "closed": arrival["workers"], "think": millis(arrival["think_ms"].number()) },
            "start": seconds(&stream["start_s"]),
            "stop": seconds(&stream["stop_s"]),
        })
    } else {
        json!({ "arrival": { "trace": trace(stream, rows) } })
    };
    if stream["timeout_s"] != 0 {
        task["timeout"] = seconds(&stream["timeout_s"]);
    }
    if stream["service"].is_object() {
        call["cost"]["webhook"] = time(&stream["service"], "imposed_ms");
    }
    let mut cpu = Value::Null;
    task["steps"] = if process.is_object() {
        cpu = cpu_table(&unloaded["environment"]["host_cores"], &process["gomaxprocs"], &process["cfs"]);
        json!([
            { "cpu": time(&process["cpu_before"], "cpu_before_ms") },
            { "cpu": millis(baseline(stream, unloaded)["cpu_ms"]["client"].number()) },
            call,
            { "cpu": time(&process["cpu_after"], "cpu_after_ms") },
        ])
    } else {
        json!([call])
    };
    json!({
        "replicas": stream["replicas"],
        "user": stream["user"],
        "groups": stream["groups"],
        "client": client(stream),
        "cpu": cpu,
        "task": { "call": task },
    })
}

/// The stream's recorded arrivals, with the times that were drawn for them.
fn trace(stream: &Value, rows: &[Row]) -> String {
    let mut columns = vec!["sent_ms", "replica", "imposed_ms"];
    if stream["process"].is_object() {
        columns.extend(["cpu_before_ms", "cpu_after_ms"]);
    }
    let own = rows.iter().filter(|row| row["stream"] == stream["name"]);
    let lines = own.map(|row| columns.iter().map(|&column| &*row[column]).collect::<Vec<_>>().join(","));
    [columns.join(",").replace("sent_ms", "at_ms")].into_iter().chain(lines).map(|line| line + "\n").collect()
}

fn baseline<'a>(stream: &Value, unloaded: &'a Value) -> &'a Value {
    &unloaded["streams"][stream["name"].text()]["baseline"]
}

/// The CPU time that one of the stream's requests cost a process, beyond what it uses when idle.
pub fn baseline_cpu_ms(stream: &Value, unloaded: &Value, process: &str) -> f64 {
    let baseline = baseline(stream, unloaded);
    let idle_ms = unloaded["cpu"]["idle_cores"][process].number() * baseline["latency_ms"]["mean"].number();
    baseline["cpu_ms"][process].number() - idle_ms
}

/// A latency-bound case's baselines have as few as 20 samples each, so the streams of one verb share a median.
/// The wait is random, so that the seeds differ even when everything else is replayed.
fn pooled_cost(stream: &Value, case: &Value, unloaded: &Value) -> Value {
    let pooled = |pointer: &str| {
        let alike = case["streams"].items().iter().filter(|other| other["verb"] == stream["verb"]);
        median(alike.filter_map(|other| baseline(other, unloaded).pointer(pointer)).map(Field::number))
    };
    let total_ms = pooled("/latency_ms/p50") - pooled("/cpu_ms/client");
    let cpu_ms = total_ms.min(pooled("/cpu_ms/apiserver"));
    json!({ "cpu": millis(cpu_ms), "wait": { "exponential": millis(total_ms - cpu_ms + WAKE_MS) } })
}

/// Garbage collection is in the baseline's CPU time, and shows as the spread of its latency, which the CPU is given.
/// Only a call to etcd waits, for etcd's CPU time.
fn calibrated_cost(stream: &Value, case: &Value, unloaded: &Value) -> Value {
    let cpu_of = |process| baseline_cpu_ms(stream, unloaded, process);
    // A closed loop fills every core. If the rig and etcd share them, their work takes the server's time.
    let competes = case["server"]["own_core"] == false && stream["arrival"]["type"] == "closed";
    let mean_ms = cpu_of("apiserver") + if competes { cpu_of("generator") + cpu_of("etcd") } else { 0.0 };
    let latency = &baseline(stream, unloaded)["latency_ms"];
    let sigma = (latency["p90"].number() / latency["p50"].number()).ln() / Z90;
    let p50_ms = mean_ms / (sigma * sigma / 2.0).exp();
    json!({
        "cpu": { "lognormal": { "p50": millis(p50_ms), "p99": millis(p50_ms * (Z99 * sigma).exp()) } },
        "wait": (!stream["query"].text().contains("resourceVersion=0")).then(|| millis(cpu_of("etcd"))),
    })
}

/// The rig's scrapes and the idle server's own work, as exempt requests.
fn background(case: &Value, cpu: &Value, costs: Costs) -> Value {
    let task = |arrival: Value, path: &str, cpu_ms: f64| json!({ "arrival": arrival, "steps": [{ "api": format!("get {path}"), "cost": { "cpu": millis(cpu_ms) } }] });
    let idle_ms = 1e3 * cpu["idle_cores"]["apiserver"].number() / IDLE_WORK_PER_S;
    json!({
        "user": "background",
        "groups": ["system:masters"],
        "task": {
            "idle": (costs == Costs::Baselines).then(|| task(json!({ "poisson": IDLE_WORK_PER_S }), "/livez", idle_ms)),
            "scrape": task(json!({ "every": seconds(&case["sample_s"]) }), "/metrics", cpu["scrape_ms"].number()),
        },
    })
}
