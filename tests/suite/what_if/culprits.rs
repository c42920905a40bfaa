//! Whom `tune` holds back, how far, and what it sets aside.

use serde_json::{Value, json};

use super::Desk;
use crate::support::project;

/// The tenant's load rises twentyfold after a minute, and each of its requests holds a seat for a second.
const BURST: &str = r#"
duration = "2m"
warmup = "5s"
[apiserver]
max_requests_inflight = 60
max_mutating_requests_inflight = 0
[workload.tenant.task.patch]
arrival = { poisson = 5 }
steps = [{ api = "patch pods", cost = { wait = "5ms", webhook = "900ms" } }]
[workload.app.task.get]
arrival = { poisson = 10 }
steps = [{ api = "get pods", cost = { wait = "5ms" } }]
objective.p99 = "20ms"
[[change]]
at = "1m"
ramp = "tenant.patch"
to = 100
"#;

/// The flags with which `run` simulates the answer.
fn applied(desk: &Desk, answer: &Value) -> String {
    desk.write("fix.yaml", answer["yaml"].as_str().unwrap());
    assert_eq!(desk.status("lint -f fix.yaml --strict"), 0);
    let sets = answer["set"].as_array().unwrap().iter().map(|it| format!(" --set {}", it.as_str().unwrap()));
    format!("-f fix.yaml{}", sets.collect::<String>())
}

#[test]
fn the_culprit_is_found_and_keeps_its_normal_load_and_the_webhook_is_named() {
    let desk = Desk::with(BURST);
    let answer = desk.json("tune s.toml --runs 4");
    assert_eq!((&answer["finding"], &answer["culprits"]), (&json!("repaired"), &json!(["tenant"])));
    assert!(answer["outside_causes"][0].as_str().unwrap().contains("webhooks"));
    let fix = applied(&desk, &answer);
    assert_eq!(desk.status(&format!("run s.toml --seed 1000 --check {fix}")), 0);
    let calm = &desk.json("run s.toml --seed 1000 -f fix.yaml --set duration=50s")["tasks"]["tenant.patch"];
    assert_eq!((&calm["ok"], &calm["throttled"]), (&calm["started"], &json!(0)));
}

#[test]
fn a_task_with_a_written_objective_is_no_culprit() {
    let answer =
        Desk::with(BURST).json("tune s.toml --runs 4 --budget 40 --set workload.tenant.objective.max_failed=1%");
    assert!(answer["finding"] != "repaired" && answer["culprits"] == json!([]), "{}", answer["changes"]);
}

#[test]
fn a_miss_that_no_change_can_touch_is_set_aside_and_the_rest_is_mended() {
    let slow = "[workload.slow.task.work]\narrival.poisson = 5\nsteps = [{ wait = '2s' }]\nobjective.p99 = '1s'";
    let desk = Desk::with(&format!("{BURST}{slow}"));
    let answer = desk.json("tune s.toml --runs 4");
    assert_eq!(
        (&answer["finding"], &answer["set_aside"][0]["subject"]),
        (&json!("partly_repaired"), &json!("slow.work"))
    );
    assert!(desk.text("tune s.toml --runs 4 -o yaml").contains("kind: FlowSchema"));
    assert_eq!(desk.status("tune s.toml --runs 4 --check"), 1);
}

#[test]
fn a_recorded_burst_is_contained_and_served_four_times_as_well_as_by_one_seat() {
    let desk = Desk::with("");
    let files = ["audit.log.gz", "apf.yaml.gz", "metrics-before.txt.gz", "metrics-after.txt.gz", "cases/one-seat.yaml"];
    for name in files {
        let file = project("tests/data/recorded/twins/webhook-burst").join(name);
        std::fs::copy(&file, desk.0.path().join(file.file_name().unwrap())).unwrap();
    }
    desk.text(
        "import --audit audit.log.gz -f apf.yaml.gz --metrics metrics-before.txt.gz metrics-after.txt.gz --out twin",
    );
    let answer = desk.json("tune twin/scenario.toml");
    assert_eq!((&answer["finding"], &answer["culprits"]), (&json!("repaired"), &json!(["runner"])));
    let run = |flags: &str| desk.json(&format!("run twin/scenario.toml --seed 1000 --runs 4 {flags}"));
    let (tuned, one_seat) = (run(&applied(&desk, &answer)), run("-f one-seat.yaml"));
    let mut missing = tuned["misses"].as_array().unwrap().iter().map(|miss| miss["subject"].as_str().unwrap());
    assert!(missing.all(|task| task.contains("lease")), "{}", tuned["misses"]);
    let served = |result: &Value| {
        let tasks = result["tasks"].as_object().unwrap().iter().filter(|(name, _)| name.starts_with("runner."));
        tasks.map(|(_, task)| task["ok"].as_f64().unwrap()).sum::<f64>()
    };
    assert!(served(&tuned) >= 4.0 * served(&one_seat), "{} against {}", served(&tuned), served(&one_seat));
}
