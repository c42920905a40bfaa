//! The `cpu` command, and the CPU model against a published benchmark.

use serde_json::Value;
use throttlesim::measure::Cause;

use crate::support::{assert_section_fresh, project, simulate, throttlesim};
use throttlesim::units::number;

fn cpu(flags: &str) -> (i32, String, String) {
    throttlesim(["cpu"].into_iter().chain(flags.split_whitespace()))
}

fn answer(flags: &str) -> Value {
    let (status, json, errors) = cpu(&format!("{flags} -o json"));
    assert_eq!(status, 0, "{errors}");
    serde_json::from_str(&json).unwrap()
}

fn row<'a>(answer: &'a Value, index: &Value) -> &'a Value {
    &answer["rows"][index.as_u64().unwrap() as usize]
}

fn measured_p99(case: &str) -> u64 {
    let text = std::fs::read_to_string(project(format!("tests/data/recorded/cfs/{case}/measured.json"))).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["latency_us"]["p99"].as_u64().unwrap()
}

#[test]
fn the_best_gomaxprocs_is_the_measured_winner_of_each_recorded_pair() {
    for (pair, limit, load) in [
        ("saturated-q100", 1_000, "--clients 4 --cpu 5ms --constant"),
        ("batch-q100", 1_000, "--batch 8 --every 230ms --cpu 8ms --constant"),
        ("poisson-q150", 1_500, "--rate 170 --cpu 5ms"),
    ] {
        let winner = [1, 2].into_iter().min_by_key(|procs| measured_p99(&format!("{pair}-p{procs}"))).unwrap();
        let answer = answer(&format!("--node-cores 2 --try-limits {limit}m --runs 3 {load}"));
        let is_best =
            |row: &&Value| row["limit_millicores"] == limit && row["burst"] == false && row["best_for_limit"] == true;
        let best: Vec<_> = answer["rows"].as_array().unwrap().iter().filter(is_best).collect();
        assert!(matches!(best[..], [row] if row["gomaxprocs"] == winner), "{pair}: {best:?}");
    }
}

#[test]
fn the_recommendation_is_the_lowest_limit_that_reaches_the_target() {
    let reached = answer("--node-cores 2 --rate 200 --cpu 2ms --try-limits 300m,500m,1,1.5 --runs 3 --p99 20ms");
    assert_eq!(row(&reached, &reached["recommendation"]["row"])["limit_millicores"], 1_000);
    let starved = &reached["rows"][0];
    assert!(starved["overloaded"] == true && starved["p99_ms"].is_null(), "{starved}");
    assert!((130.0..150.0).contains(&starved["requests_per_s"].as_f64().unwrap()), "{starved}");
    assert_eq!(answer("--rate 200 --cpu 2ms --try-limits 2 --runs 1 --p99 5ms")["recommendation"]["met"], false);
}

#[test]
fn a_load_fitted_to_a_dashboard_shows_the_same_figures() {
    for rate in ["", "--rate 400"] {
        let answer =
            answer(&format!("--limit 2 --gomaxprocs node --usage 800m --throttled 15% --try-limits 2 --runs 2 {rate}"));
        let today = row(&answer, &answer["today"]);
        let off = |figure: &str, given: f64| (today[figure].as_f64().unwrap() - given).abs();
        assert!(off("cpu_cores_used", 0.8) < 0.06 && off("throttled_share", 0.15) < 0.03, "{today}");
    }
}

#[test]
fn a_large_heap_is_collected_in_each_run_but_not_twenty_times() {
    let flags = "--rate 4000 --cpu 100us --live-heap 1Gi --alloc 64Ki --try-limits 16 --runs 1 --show-config";
    // A collection comes every 16,384 requests, or 4.1 s.
    assert!(cpu(flags).1.starts_with("duration = \"9s\""));
}

#[test]
fn the_printed_scenario_gives_the_recommended_row() {
    let flags = "--rate 300 --cpu 1ms --live-heap 64Mi --alloc 256Ki --try-limits 2 --runs 1";
    let (answer, (_, scenario, _)) = (answer(flags), cpu(&format!("{flags} --show-config")));
    let outcome = simulate(&scenario);
    assert_eq!(
        outcome.tasks["app.handle"].latency_ms.p99,
        row(&answer, &answer["recommendation"]["row"])["p99_ms"].as_f64()
    );
}

#[test]
fn flags_that_describe_no_usable_load_are_refused_with_the_cause() {
    for (flags, cause) in [
        ("--cpu 5ms", "--rate"),
        ("--rate 10 --cpu 5", "a number and a unit"),
        ("--rate NaN --cpu 5ms", "above 0"),
        ("--rate 10 --cpu 5ms --think 1s", "--think"),
        ("--rate 9000 --cpu 5ms", "needs 45.0 cores"),
        ("--rate 2e6 --cpu 1us", "too much for a quick answer"),
        ("--rate 1e-9 --cpu 1ms", "too much for a quick answer"),
        ("--usage 1", "does not describe a load"),
        ("--usage 1 --throttled 5%", "--limit"),
        ("--usage 1 --throttled 25 --limit 2", "percentage"),
        ("--usage 2 --throttled 5% --limit 2", "all the CPU"),
    ] {
        let (status, _, errors) = cpu(flags);
        assert!(status == 2 && errors.contains(cause), "{flags}: {errors}");
    }
}

/// GOMAXPROCS; requests a second, p50 and p99.9 in ms. From the README of uber-go/automaxprocs.
const PUBLISHED: [(u32, [f64; 3]); 6] = [
    (1, [28_893.0, 1.46, 19.70]),
    (2, [44_715.0, 0.84, 26.38]),
    (3, [44_213.0, 0.66, 30.07]),
    (4, [41_071.0, 0.57, 42.94]),
    (8, [33_112.0, 0.43, 64.32]),
    (24, [22_191.0, 0.45, 76.19]),
];

fn load_balancer(gomaxprocs: u32) -> [f64; 3] {
    let scenario = format!(
        r#"duration = "2s"
        warmup = "200ms"
        [workload.app]
        cpu = {{ node_cores = 24, limit = "2", gomaxprocs = {gomaxprocs} }}
        task.handle.steps = [{{ cpu = {{ exponential = "38us" }} }}]
        [workload.load.task.call]
        arrival = {{ closed = 48 }}
        steps = [{{ wait = {{ uniform = ["200us", "600us"] }} }}, {{ call = "app.handle" }}]"#
    );
    let outcome = simulate(&scenario);
    let task = &outcome.tasks["load.call"];
    [task.ok.0 / outcome.duration_s, task.latency_ms.p50.unwrap(), task.latency_ms.p999.unwrap()]
}

#[test]
fn the_published_gomaxprocs_table_is_reproduced_in_direction() {
    let rows = PUBLISHED.map(|(procs, published)| (procs, published, load_balancer(procs)));
    let mut table =
        String::from("\n| GOMAXPROCS | Requests/s | simulated | p50, ms | simulated | p99.9, ms | simulated |\n");
    table += "|--:|--:|--:|--:|--:|--:|--:|";
    for (procs, published, simulated) in rows {
        let cells = (0..3).map(|figure| format!(" {} | {} |", number(published[figure]), number(simulated[figure])));
        table += &format!("\n| {procs} |{}", cells.collect::<String>());
    }
    assert_section_fresh("docs/cpu-model.md", "published-table", &(table + "\n"));

    // From the limit upwards, each step of over 5% goes the same way.
    for ((procs, published_before, before), (_, published, simulated)) in rows.iter().zip(&rows[1..]).skip(1) {
        for figure in (0..3).filter(|&figure| (published[figure] / published_before[figure] - 1.0).abs() > 0.05) {
            let rises = published[figure] > published_before[figure];
            assert_eq!(simulated[figure] > before[figure], rises, "figure {figure} after GOMAXPROCS {procs}");
        }
    }
    assert!((0.4..0.6).contains(&(rows[5].2[0] / rows[1].2[0])), "throughput halves");
}

#[test]
fn a_time_out_under_a_limit_is_put_down_to_throttling() {
    let outcome = simulate(
        r#"duration = "10s"
        apiserver.cpu = { limit = "100m" }
        [workload.slow]
        cpu = { limit = "100m" }
        task.run = { arrival = { once = 1 }, timeout = "2s", steps = [{ cpu = "5s" }] }
        [workload.client]
        task.run = { arrival = { once = 1 }, timeout = "2s", steps = [{ api = "get pods", name = "a", cost = { cpu = "5s" } }] }"#,
    );
    for (task, cause) in [("slow.run", Cause::CfsThrottled), ("client.run", Cause::ServerCfsThrottled)] {
        let failed_ms = &outcome.tasks[task].failed_ms;
        assert!((1_700.0..1_900.0).contains(&failed_ms[&cause]), "{task}: {failed_ms:?}");
    }
}

#[test]
fn a_requests_allocation_costs_the_server_collections() {
    let cores_used = |alloc| {
        let scenario = format!(
            r#"duration = "100s"
            apiserver.cpu = {{ overhead = false, gc = {{ live_heap = "100MB", cycle_cpu = "100ms" }} }}
            [workload.client.task.run]
            arrival = {{ every = "100ms" }}
            steps = [{{ api = "get pods", name = "a", cost = {{ cpu = "1ms", alloc = "{alloc}" }} }}]"#
        );
        simulate(&scenario).apiserver.cpu.cpu_cores_used
    };
    assert!((cores_used("10MB") - cores_used("0") - 0.12).abs() < 0.005);
}
