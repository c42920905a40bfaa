//! Where runs are large, a search leaves much out. That must not change its answer.

use serde_json::Value;

use super::Desk;

/// A run has about 60,000 operations, so a search makes only one of each value.
const BUSY_WORKERS: &str = r#"
duration = "60s"
[workload.app.task.work]
arrival = { poisson = 1000 }
workers = 8
steps = [{ wait = { exponential = "6ms" } }]
objective = { p99 = "40ms" }
"#;

#[test]
fn capacity_finds_the_edge_that_all_seeds_on_every_value_find() {
    let (desk, flags) =
        (Desk::with(BUSY_WORKERS), "--vary workload.app.task.work.arrival.poisson=1000..1300:20 --runs 4");
    for seed in [1, 20] {
        let answer = desk.json(&format!("capacity s.toml {flags} --seed {seed}"));
        let points = desk.json(&format!("sweep s.toml {flags} --seed {seed}"));
        let met = points.as_array().unwrap().iter().take_while(|point| point["runs_missed"] == 0).count();
        assert!((2..15).contains(&met));
        assert_eq!(answer["value"], (1000 + 20 * (met - 1)).to_string());
        let runs: u64 = answer["probes"].as_array().unwrap().iter().map(|probe| probe["runs"].as_u64().unwrap()).sum();
        assert!(runs < 16 * 4 / 2, "{runs}");
    }
}

#[test]
fn tune_finds_the_same_change_after_glimpses_as_after_whole_runs() {
    let steady = r#"
        duration = "40s"
        warmup = "2s"
        workload.app.cpu = { node_cores = 16, limit = "1", gomaxprocs = "node" }
        workload.app.task.serve = { arrival = { poisson = 1000 }, steps = [{ cpu = "1ms" }], objective = { p99 = "20ms" } }
    "#;
    // A workload that starts at a certain time rules out glimpses, even if it does next to nothing.
    let eventful = format!(
        "{steady}\nworkload.other = {{ start = '1s', task.idle = {{ arrival = {{ once = 1 }}, steps = [{{ wait = '1ms' }}] }} }}"
    );
    let [glimpsed, whole] = [steady, &eventful].map(|scenario| Desk::with(scenario).json("tune s.toml --runs 2"));
    let change = |answer: &Value| (answer["finding"].clone(), answer["set"].clone());
    assert_eq!((change(&glimpsed), &whole["finding"]), (change(&whole), &Value::from("repaired")));
}
