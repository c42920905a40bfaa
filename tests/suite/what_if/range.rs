//! What results say of the costs that were not measured, and of a scenario's readings.

use super::Desk;

/// One core, on which each LIST takes about 45 ms.
const LISTS: &str = r#"
duration = "60s"
warmup = "0s"
apiserver.cpu.node_cores = 1
resource.pods = { count = 1000, size = "3kB" }
[workload.app.task.list]
arrival.poisson = 12
client.compression = false
objective.p99 = "900ms"
steps = [{ api = "list pods", query = "resourceVersion=0" }]
"#;

const SLOWER: &str = r#"
[reading.slower]
about = "the work is slower"
set = ["workload.app.task.work.steps.0.wait=2s"]
[workload.app.task.work]
arrival.every = "5s"
objective.p99 = "1s"
steps = [{ wait = "500ms" }]
"#;

#[test]
fn a_range_that_crosses_an_objective_is_too_close_to_call_and_changes_no_verdict() {
    let desk = Desk::with(LISTS);
    let (mut ranged, single) = (desk.json("run s.toml"), desk.json("run s.toml --runs 1"));
    let range = ranged.as_object_mut().unwrap().shift_remove("range").unwrap();
    assert_eq!(ranged, single);
    let [low, high] = [0, 1].map(|end| range["tasks"]["app.list"]["p99_ms"][end].as_f64().unwrap());
    let p99 = single["tasks"]["app.list"]["latency_ms"]["p99"].as_f64().unwrap();
    assert!(low < p99 && p99 < 900.0 && 900.0 < high && range["too_close_to_call"] == true, "{range}");
    let doubt = "TOO CLOSE TO CALL: app.list would miss an objective if requests cost 50% more";
    assert!(desk.text("run s.toml --check").contains(doubt));
    assert!(desk.text("compare s.toml --base-set load=0.5 --set load=1 --runs 2").contains(doubt));
}

#[test]
fn room_to_spare_is_not_doubted_and_known_costs_have_no_range() {
    let desk = Desk::with(LISTS);
    assert_eq!(desk.json("run s.toml --set load=0.3")["range"]["too_close_to_call"], false);
    for known in ["apiserver.cost_error=1", "workload.app.task.list.steps.0.cost.cpu=45ms"] {
        assert!(desk.json(&format!("run s.toml --set {known}")).get("range").is_none(), "{known}");
    }
    desk.refuses("run s.toml --set apiserver.cost_error=0.2", "below 1");
}

/// Two million operations.
const LONG: &str = r#"
duration = "1000s"
apiserver.cpu.node_cores = 8
resource.pods = { count = 100, size = "3kB" }
[workload.app.task.get]
arrival.poisson = 2000
client.qps = 1e6
steps = [{ api = "get pods", namespace = "a", query = "resourceVersion=0" }]
"#;

#[test]
fn the_start_of_a_long_and_calm_run_gives_the_range_of_the_whole() {
    let desk = Desk::with(LONG);
    let range = &desk.json("run s.toml")["range"];
    assert!(
        range["readings"].as_array().unwrap().iter().all(|it| it["duration_s"].as_f64().unwrap() < 250.0),
        "{range}"
    );
    let dearer = "--set apiserver.speed=0.6667 --set apiserver.hand_off_scale=1.5";
    let whole = desk.json(&format!("run s.toml --runs 1 {dearer}"))["tasks"]["app.get"]["latency_ms"]["p99"].as_f64();
    crate::support::assert_near(range["tasks"]["app.get"]["p99_ms"][1].as_f64().unwrap(), whole.unwrap(), 0.03);
}

#[test]
fn a_close_objective_or_a_rare_task_gets_a_whole_run_under_each_reading() {
    let high_end = |scenario: &str| Desk::with(scenario).json("run s.toml")["range"]["readings"][0].clone();
    let close = high_end(&format!("{LONG}objective.p99 = '0.9ms'"));
    assert!(close["duration_s"] == 1000.0 && close["newly_missed"][0]["subject"] == "app.get", "{close}");
    // On this seed, its first operation comes after 200 s.
    let rare = "[workload.job.task.audit]\narrival.poisson = 0.002\nsteps = [{ api = 'list pods' }, { wait = '5s' }]";
    assert_eq!(high_end(&format!("{LONG}{rare}"))["duration_s"], 1000.0);
}

#[test]
fn the_range_of_a_capacity_is_about_the_capacity_at_either_end_of_the_costs() {
    let desk = Desk::with(LISTS);
    let number = |value: &serde_json::Value| value.as_str().unwrap().parse::<f64>().unwrap();
    let range = &desk.json("capacity s.toml --vary load")["range"];
    for (end, speed) in [("safe", 1.0 / 1.5), ("hopeful", 1.5)] {
        let exact = desk.json(&format!("capacity s.toml --vary load --set apiserver.speed={speed}"));
        crate::support::assert_near(number(&range[end]), number(&exact["value"]), 0.2);
    }
    assert!(desk.json("capacity s.toml --vary load --runs 1")["range"].is_null());
}

#[test]
fn a_result_names_the_reading_that_it_depends_on() {
    let desk = Desk::with(SLOWER);
    assert!(desk.text("run s.toml").contains("app.work would miss an objective if the work is slower"));
    assert!(!desk.text("run s.toml --set workload.app.task.work.objective.p99=3s").contains("CLOSE"));
    desk.write("s.toml", &SLOWER.replace("steps.0.wait", "steps.4.wait"));
    let output = desk.command("run s.toml").output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("left out the reading"));
}

#[test]
fn tune_prefers_a_fix_that_holds_under_every_reading() {
    let scenario = r#"
        duration = "30s"
        warmup = "1s"
        [workload.app]
        cpu = { node_cores = 8, limit = "500m", gomaxprocs = 2 }
        task.work = { arrival.poisson = 100, objective.p99 = "60ms", steps = [{ cpu = "5ms" }] }
    "#;
    let reading = "[reading.dear]\nabout = 'the work is dearer'\nset = ['workload.app.task.work.steps.0.cpu=10ms']";
    let holds_when_dearer = |scenario: &str| {
        let desk = Desk::with(scenario);
        let tuned = desk.json("tune s.toml");
        assert_eq!(tuned["finding"], "repaired");
        let sets = tuned["set"].as_array().unwrap().iter().map(|it| format!(" --set {}", it.as_str().unwrap()));
        desk.status(&format!(
            "run s.toml --check --set workload.app.task.work.steps.0.cpu=10ms{}",
            String::from_iter(sets)
        )) == 0
    };
    assert_eq!([scenario, &format!("{scenario}{reading}")].map(holds_when_dearer), [false, true]);
}

#[test]
fn every_result_repeats_a_poor_fit() {
    let backtest = "[backtest]\nclient.'app.work' = { close = false, requests = [100, 99], p99_ms = [3000, 500] }";
    let desk = Desk::with(&format!("{LISTS}{backtest}"));
    let commands = ["run", "compare --set load=0.5", "capacity --vary load", "sweep --vary load=1,0.5", "tune", "size"];
    for command in commands {
        let output = desk.command(&format!("{command} s.toml --set duration=5s")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let words = Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words.contains("recording for `app.work` (p99 3s recorded, 500ms simulated)"), "{command}: {text}");
    }
}
