//! The `cpu` command.

mod advice;
mod model;
mod prometheus;

use serde_json::Value;

use crate::support::{project, simulate, throttlesim};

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
    let flags =
        "--node-cores 4 --rate 4000 --cpu 100us --live-heap 1Gi --alloc 64Ki --try-limits 3 --runs 1 --show-config";
    // A collection comes every 16,384 requests, or 4.1 s.
    assert!(cpu(flags).1.starts_with("duration = \"5s\""));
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
        ("--rate 100 --cpu 500m", "would mean minutes"),
        ("--rate 10 --cpu 5ms --latency p50=9ms,p99=2ms", "below a lower one"),
        ("--rate 10 --cpu 5ms --latency p95=9ms", "p50, p90 and p99"),
        ("--rate 10 --cpu 5ms --gc-rate 1", "--live-heap"),
        ("--rate 10 --cpu 5ms --live-heap 1Gi", "--gc-rate or --alloc"),
        ("--rate 10 --cpu 5ms --live-heap 1Gi --gc-rate 1 --gogc off", "--gomemlimit"),
        ("--rate 10 --cpu 5ms --request 2 --limit 1", "request above the limit"),
        ("--clients 5 --usage 1", "--rate in place of --clients"),
        ("--pod shop/web", "--prometheus"),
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
