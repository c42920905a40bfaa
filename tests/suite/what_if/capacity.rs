use serde_json::json;

use super::Desk;

/// Ten operations at a time, of 10 ms each, for one worker: the last ends after 100 ms.
const BATCHES: &str = r#"
duration = "10s"
warmup = "0s"
[workload.app.task.work]
arrival = { every = "1s", batch = 10 }
workers = 1
steps = [{ wait = "10ms" }]
objective = { p999 = "375ms" }
"#;
const TASK: &str = "workload.app.task.work";

#[test]
fn the_largest_value_is_the_one_that_arithmetic_gives() {
    let desk = Desk::with(BATCHES);
    for values in ["", "=1..1000", "=1..100:1"] {
        let answer = desk.json(&format!("capacity s.toml --vary {TASK}.arrival.batch{values} --runs 2"));
        assert_eq!([&answer["find"], &answer["value"], &answer["beyond"]], ["largest", "37", "38"], "{values}");
        assert_eq!((&answer["monotonic"], &answer["breaks"][0]["objective"]), (&json!(true), &json!("p999")));
        assert_eq!(answer["diagnosis"][0]["bottleneck"]["kind"], "workers");
    }
    // A wide range is as exact at its low end as a narrow one.
    let flags = format!("--set {TASK}.arrival.batch=100 --set {TASK}.objective.p999=35ms --runs 1");
    assert_eq!(desk.json(&format!("capacity s.toml {flags} --vary {TASK}.workers=1..1000000"))["value"], "34");
    // 37.5 ms would be exact, and is a rung; the percentile's own rounding may take one off.
    let answer = desk.json(&format!("capacity s.toml --vary {TASK}.steps.0.wait --runs 2"));
    assert!(["37.5ms", "37ms"].contains(&answer["value"].as_str().unwrap()), "{}", answer["value"]);
}

#[test]
fn an_overload_is_not_doubled_again_and_again_in_search_of_a_value_that_holds() {
    let answer = Desk::with("").json("capacity list-flood --vary workload.flood.replicas --runs 1");
    let highest = answer["probes"].as_array().unwrap().last().unwrap();
    assert_eq!([&answer["find"], &highest["value"]], ["largest", "80"]);
}

#[test]
fn more_of_a_resource_gives_the_smallest_value() {
    // 100 operations take 4 rounds of 33 workers, and 3 of 34.
    let flags = format!("--set {TASK}.arrival.batch=100 --set {TASK}.objective.p999=35ms");
    let answer = Desk::with(BATCHES).json(&format!("capacity s.toml {flags} --vary {TASK}.workers --runs 2"));
    assert_eq!([&answer["find"], &answer["value"], &answer["beyond"]], ["smallest", "34", "33"]);
}

#[test]
fn too_few_seats_and_too_many_are_both_noticed() {
    // Lists of 100 ms fill the seats. With few the pings queue behind them, and with many they share one core with them.
    let desk = Desk::with(
        r#"
        duration = "20s"
        warmup = "0s"
        apiserver = { max_mutating_requests_inflight = 0, cpu = { node_cores = 1 } }
        [workload.slow.task.hold]
        arrival = { closed = 10 }
        steps = [{ api = "get pods", cost = { wait = "50ms" } }]
        objective = { p50 = "70ms" }
        [workload.heavy]
        user = "heavy"
        task.burn = { arrival = { closed = 200 }, steps = [{ api = "get pods", cost = { cpu = "20ms" } }], objective = "none" }
        [slo]
        resource = "1500ms"
        "#,
    );
    let answer = desk.json("capacity s.toml --vary apiserver.max_requests_inflight=4..4096:x2 --runs 1");
    assert_eq!(
        (&answer["monotonic"], answer["met"].as_array().unwrap().len()),
        (&json!(false), 1),
        "{}",
        answer["probes"]
    );
    assert_eq!(answer["value"], answer["met"][0][1]);
}

#[test]
fn no_edge_is_said_plainly() {
    let desk = Desk::with(BATCHES);
    let search = |range| format!("capacity s.toml --vary {TASK}.arrival.batch={range} --runs 2");
    assert!(desk.text(&search("1..20")).starts_with("NO LIMIT FOUND"));
    assert!(desk.text(&search("50..90")).starts_with("NO VALUE"));
    assert_eq!([search("1..20"), search("50..90")].map(|it| desk.status(&(it + " --check"))), [0, 1]);
    desk.refuses("capacity s.toml --vary apiserver.version", "give a range");
    assert_eq!(desk.json("capacity s.toml --vary apiserver.version=1.29..1.37 --runs 1")["probes"][2]["value"], "1.31");
    desk.refuses("capacity s.toml --vary workload.ap.replicas", "`ap`");
    desk.refuses("capacity s.toml --vary workload.app.replica", "replicas");
    desk.refuses(&format!("capacity s.toml --vary {TASK}.timeout"), "give a range");
    desk.refuses(&format!("capacity s.toml --vary {TASK}.workers=0..5"), "from 1");
}
