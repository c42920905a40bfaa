//! Studies of scenarios whose backlog stops a run.

use serde_json::{Value, json};

use super::{Desk, succeeded};

/// If both take their chance, its two operations start more branches than a run can hold.
const BURST: &str = r#"
duration = "2s"
warmup = "0s"
[workload.app.task.work]
arrival = { once = 2 }
steps = [{ parallel = [{ wait = "1s" }], times = 600000, chance = 1 }]
"#;
const STEP: &str = "workload.app.task.work.steps.0";
const WHY: &str = "over 1,000,000 operations were in progress";

#[test]
fn runs_end_with_the_first_that_stops_on_any_number_of_threads() {
    let desk = Desk::with(&BURST.replace("chance = 1", "chance = 0.6"));
    let stops = |seed: &u64| desk.json(&format!("run s.toml --seed {seed}"))["verdict"] == "missed";
    let calm = (1..).find(|seed| !stops(seed)).unwrap();
    let stormy = (calm..).find(stops).unwrap();
    let arguments = format!("run s.toml --seed {calm} --runs 200 -o json");
    let on = |threads| succeeded(desk.command(&arguments).env("RAYON_NUM_THREADS", threads).output().unwrap());
    let alone = on("1");
    assert_eq!(alone, on("3"));
    let result: Value = serde_json::from_str(&alone).unwrap();
    assert_eq!([&result["runs"], &result["runs_missed"]], [stormy - calm + 1, 1]);
    assert!(result["warnings"].to_string().contains("were left out"), "{alone}");
}

#[test]
fn the_work_is_not_blamed_for_what_the_stop_cut_short() {
    let result = Desk::with(BURST).json("run s.toml");
    assert_eq!(result["diagnosis"][0]["bottleneck"], json!({ "kind": "stopped" }));
}

/// A task that is too slow by itself if its wait is above 50 ms.
const BESIDE: &str = "[workload.other.task.own]
arrival = { poisson = 500 }
objective.p50 = '50ms'
steps = [{ wait = '1ms' }]";
const SLOWER: &str = "--set workload.other.task.own.steps.0.wait=60ms";

#[test]
fn a_stop_hides_no_task_that_is_slow_by_itself() {
    let late = BURST.replace("\"2s\"", "\"20s\"").replace("arrival =", "start = '19s'\narrival =");
    let result = Desk::with(&format!("{late}{BESIDE}")).json(&format!("run s.toml {SLOWER}"));
    let own = result["diagnosis"].as_array().unwrap().iter().find(|it| it["subjects"][0] == "other.own").unwrap();
    assert_eq!(own["bottleneck"], json!({ "kind": "work" }));

    let said = Desk::with(&format!("{late}{BESIDE}")).text(&format!("compare s.toml --set {STEP}.times=9 {SLOWER}"));
    assert!(said.starts_with("MIXED"), "{said}");
}

#[test]
fn a_comparison_says_which_side_stopped_and_why() {
    let desk = Desk::with(BURST);
    for (flags, verdict, count, status) in [
        (format!("--set {STEP}.times=9"), "BETTER", "in 0 of 1 run before, in 10 of 10 after", 0),
        (format!("--base-set {STEP}.times=9 --set {STEP}.times=600000"), "WORSE", "10 runs before, in 0 of 1 after", 1),
        ("--set drain=1s".into(), "CANNOT TELL", "in 0 of 1 run before, in 0 after", 1),
    ] {
        let ended = desk.command(&format!("compare s.toml {flags} --check --only-regressions")).output().unwrap();
        let said = String::from_utf8(ended.stdout).unwrap().replace("\n  ", " ");
        assert!(said.starts_with(verdict) && said.contains(count) && said.contains(WHY), "{said}");
        assert_eq!(ended.status.code(), Some(status), "{said}");
    }
}

#[test]
fn sweep_capacity_tune_and_dumps_say_why() {
    let desk = Desk::with(BURST);
    for (arguments, result) in [
        (format!("sweep s.toml --vary {STEP}.times=600000,9"), "the mean of 5 runs"),
        (format!("capacity s.toml --vary {STEP}.times=9,600000"), "600000 MISSED - the run"),
        ("tune s.toml".into(), "NOTHING HELPS"),
    ] {
        let said = Vec::from_iter(desk.text(&arguments).split_whitespace()).join(" ");
        assert!(said.contains(WHY) && said.contains(result), "{said}");
    }
    desk.refuses("run s.toml --metrics run.om --dumps dumps", WHY);
    assert!(!desk.0.path().join("run.om").exists());
}

#[test]
fn tune_tries_few_changes_while_every_run_stops() {
    let desk = Desk::with(
        "duration = '9s'\nwarmup = '0s'\n[workload.app]\ncpu.limit = '500m'
        task.work = { arrival = { poisson = 1000000 }, steps = [{ cpu = '1ms' }] }",
    );
    assert_eq!(desk.json("tune s.toml --budget 100")["changes_tried"], 2);
}

#[test]
fn tune_repairs_a_run_that_stops_if_a_large_step_lets_it_end() {
    let desk = Desk::with(
        "duration = '6s'\nwarmup = '0s'\n[workload.app]\ncpu = { limit = '50m', overhead = false }
        task.work = { arrival = { poisson = 200000 }, steps = [{ cpu = '10us' }] }",
    );
    let answer = desk.json("tune s.toml --runs 1");
    assert_eq!(answer["comparison"]["baseline"]["result"]["misses"][0]["objective"], "stopped");
    assert_eq!(answer["finding"], "repaired");
}
