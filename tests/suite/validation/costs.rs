//! The built-in cost model against the calibration runs' baselines.

use serde_json::{Value, json};

use super::apiserver_scenario::{apiserver, baseline_cpu_ms, call, client, resources};
use super::recording::{Field, Recording, replay};
use super::score::{Figure, Metric};

const DURATION_S: f64 = 100.0;
const CALLS_PER_S: f64 = 4.0;

/// The server's CPU time for one request of each stream.
pub fn figures(recording: &Recording) -> Vec<Figure> {
    let figure = |stream: &Value| {
        let name = stream["name"].text();
        let runs =
            |chance: u32| replay(&format!("{}-{name}-{chance}", recording.name), alone(recording, stream, chance));
        let idle_cores = runs(0)[0].apiserver.cpu.cpu_cores_used;
        let measured = baseline_cpu_ms(stream, &recording.measured, "apiserver");
        Figure::new(name, Metric::ServerCpu, measured, &runs(1), |run| {
            Some(1e3 * (run.apiserver.cpu.cpu_cores_used - idle_cores) / CALLS_PER_S)
        })
    };
    recording.case["streams"].items().iter().map(figure).collect()
}

/// The stream's request at an even pace, or with `chance` 0 the idle server.
/// A baseline runs back to back, so it pays no overhead for waking the process.
fn alone(recording: &Recording, stream: &Value, chance: u32) -> Value {
    let mut step = call(stream, &recording.case);
    step["chance"] = chance.into();
    let mut apiserver = apiserver(recording);
    apiserver["cpu"]["overhead"] = false.into();
    let task = json!({ "arrival": { "every": format!("{}s", 1.0 / CALLS_PER_S) }, "steps": [step] });
    json!({
        "duration": format!("{DURATION_S}s"),
        "warmup": "0s",
        "apiserver": apiserver,
        "resource": resources(&recording.case),
        "workload": { "client": { "client": client(stream), "task": { "call": task } } },
    })
}
