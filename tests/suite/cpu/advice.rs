//! What `cpu` makes of a dashboard, and what it advises.

use serde_json::{Value, json};
use throttlesim::cpu::Gomaxprocs;
use throttlesim::measure::Outcome;
use throttlesim::study::cpu::{Heap, Load, Observed, Question};

use super::{answer, cpu, row};
use crate::support::{assert_near, p99, simulate, throttlesim};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn todays_row_shows_the_latencies_that_were_seen_even_where_requests_mostly_wait() {
    for (p50, p90, p99) in [(2.0, 2.9, 4.2), (40.0, 70.0, 115.0)] {
        let seen = format!("--usage 365m --latency p50={p50}ms,p90={p90}ms,p99={p99}ms --live-heap 20Mi --gc-rate 1");
        let answer = answer(&format!("--node-cores 2 --limit 1 --rate 200 --try-limits 1 --runs 2 {seen}"));
        let today = row(&answer, &answer["today"]);
        for (figure, seen) in
            [("p50_ms", p50), ("p90_ms", p90), ("p99_ms", p99), ("cpu_cores_used", 0.365), ("collections_per_s", 1.0)]
        {
            assert!((number(&today[figure]) / seen - 1.0).abs() < 0.2, "{figure}: {today}");
        }
        assert_eq!(number(&answer["service"]["wait_ms"]) > 30.0, p50 > 30.0);
    }
}

#[test]
fn throttling_that_bursts_or_collections_could_cause_is_read_both_ways() {
    let flags = "--node-cores 64 --limit 2 --gomaxprocs node --rate 400 --usage 835m --throttled 7.4% --runs 1";
    let (_, text, _) = cpu(flags);
    for words in ["If the cause is bursts", "If the cause is collections", "go_gc_duration_seconds_count"] {
        assert!(text.contains(words), "{text}");
    }
    let answer = answer(flags);
    let limit = |plan: &Value| plan["limit_millicores"].as_u64().unwrap_or(u64::MAX);
    for reading in answer["readings"].as_array().unwrap() {
        assert!(limit(&answer["quiet_node"]) >= limit(&reading["plan"]), "{text}");
    }
}

#[test]
fn a_throttled_share_is_named_and_ignored_where_gomaxprocs_is_the_limit() {
    let [none, some] = ["0%", "1%"].map(|share| {
        answer(&format!(
            "--limit 1 --gomaxprocs limit --usage 600m --rate 200 --try-limits 2 --runs 1 --throttled {share}"
        ))
    });
    assert_eq!(none["rows"], some["rows"]);
    assert!(some["warnings"][0].as_str().unwrap().contains("had no effect"));
}

#[test]
fn advice_is_the_same_on_any_seed_and_its_patch_passes_lint() {
    let flags =
        "--node-cores 32 --rate 400 --cpu 3ms --limit 1.5 --gomaxprocs limit --p99 25ms --try-limits 2,3 --runs 1";
    let [first, second] = [1, 77].map(|seed| answer(&format!("{flags} --seed {seed}")));
    assert!(first["quiet_node"] == second["quiet_node"] && first["full_node"] == second["full_node"]);
    assert_ne!(first["rows"], second["rows"]);
    for node in ["quiet_node", "full_node"] {
        let mut object = first[node]["patch"].clone();
        object["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap().remove(0);
        (object["apiVersion"], object["kind"], object["metadata"]) =
            (json!("apps/v1"), json!("Deployment"), json!({ "name": "a" }));
        let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
        std::fs::write(&file, object.to_string()).unwrap();
        let (_, findings, _) = throttlesim(["lint", file.path().to_str().unwrap(), "--node-cores", "32", "-o", "json"]);
        assert_eq!(serde_json::from_str::<Value>(&findings).unwrap()["findings"], json!([]), "{object}");
    }
}

#[test]
fn advice_holds_with_a_fifth_more_load_and_breaks_where_it_says() {
    let flags = "--rate 100 --cpu 3ms --p99 1s --runs 1";
    let (plan, (_, scenario, _)) = (answer(flags)["quiet_node"].clone(), cpu(&format!("{flags} --show-config")));
    let meets = |load: f64| {
        let task = &simulate(&format!("load = {load}\n{scenario}")).tasks["app.handle"];
        task.latency_ms.p99.unwrap() <= 1e3 && task.unfinished.0 < 100.0
    };
    assert!(meets(1.2) && !meets(number(&plan["breaks_at_load"])), "{plan}");
}

#[test]
fn a_full_node_needs_a_higher_request_and_a_small_node_more_replicas() {
    let light = answer("--node-cores 2 --rate 130 --cpu 1.7ms --constant --p99 20ms --runs 1");
    let (quiet, full) = (&light["quiet_node"], &light["full_node"]);
    assert!(number(&quiet["p99_on_full_node_ms"]) > 20.0, "{quiet}");
    assert!(
        number(&full["request_millicores"]) > number(&quiet["request_millicores"]) && full["target_ms"] == 20.0,
        "{full}"
    );

    let heavy = answer("--node-cores 2 --rate 550 --cpu 3ms --p99 40ms --replicas 2 --runs 1");
    let plan = &heavy["quiet_node"];
    assert!(
        plan["replicas"] == 3 && plan["patch"]["spec"]["replicas"] == 3 && heavy["recommendation"]["met"] == false,
        "{plan}"
    );
    assert_eq!(number(&plan["reserved_cores"]), 3e-3 * number(&plan["request_millicores"]));
    // An autoscaler may run many more than one.
    let unknown = answer("--node-cores 2 --rate 550 --cpu 3ms --p99 40ms --runs 1");
    assert!(unknown["quiet_node"]["replicas"] == 2 && unknown["quiet_node"]["patch"]["spec"]["replicas"].is_null());
}

#[test]
fn a_full_node_gets_more_threads_before_more_replicas_and_no_request_is_a_whole_node() {
    let seen =
        answer("--node-cores 32 --limit 2 --rate 400 --usage 1.2 --latency p50=3ms,p99=14ms --p99 25ms --runs 1");
    let (quiet, full) = (&seen["quiet_node"], &seen["full_node"]);
    assert!(full["replicas"] == 1 && number(&full["gomaxprocs"]) > number(&quiet["gomaxprocs"]), "{full}");

    let saturating = answer("--node-cores 4 --clients 100 --cpu 1ms --try-limits 1 --runs 1");
    assert!(["quiet_node", "full_node"].iter().all(|node| number(&saturating[node]["request_millicores"]) < 4e3));
}

#[test]
fn shortcuts_change_neither_the_readings_nor_the_advice() {
    let rate = |per_second| Some(Load::Rate { per_second, together: 1.0 });
    let given = |load, cpu_ms, target| Question {
        node_cores: 8,
        load,
        cpu_ms: Some(cpu_ms),
        p99_target_ms: target,
        other_limits: vec![500, 1_000, 1_500, 2_000, 3_000, 4_000],
        runs: 1,
        ..Question::default()
    };
    let observed = Observed { cpu_cores_used: Some(0.8), throttled_share: Some(0.1), ..Observed::default() };
    for question in [
        given(rate(400.0), 3.0, Some(25.0)),
        given(Some(Load::Batches { size: 40, every_ms: 500.0 }), 5.0, Some(150.0)),
        given(Some(Load::Clients { count: 5_000, think_ms: 5e3 }), 1.0, Some(20.0)),
        Question { heap: Some(Heap::new(300 << 20, 500 << 10)), ..given(rate(400.0), 1.5, None) },
        Question {
            cpu_ms: None,
            observed,
            limit_millicores: Some(2_000),
            gomaxprocs: Some(Gomaxprocs::Node),
            ..given(rate(400.0), 0.0, Some(100.0))
        },
    ] {
        let [quick, thorough] = [true, false].map(|takes_shortcuts| {
            let answer = Question { takes_shortcuts, ..question.clone() }.answer(&()).unwrap();
            let causes: Vec<_> = answer.readings.iter().map(|reading| reading.cause).collect();
            let plans = [answer.quiet_node.plan, answer.full_node.plan];
            (causes, plans.map(|plan| (plan.request_millicores, plan.setting(), plan.replicas, plan.met)))
        });
        assert_eq!(quick, thorough, "{question:?}");
    }
}

/// The outcome of a long run of each of these clients, with a thread for each core of the limit.
fn every_client(clients: u32, think: &str, limit: u32) -> Outcome {
    simulate(&format!(
        r#"
        duration = "60s"
        warmup = "30s"
        drain = "30s"
        [workload.app]
        cpu = {{ node_cores = 8, limit = "{limit}", gomaxprocs = {limit} }}
        task.handle.arrival = {{ closed = {clients}, think = {{ exponential = "{think}" }} }}
        task.handle.steps = [{{ cpu = {{ exponential = "500us" }} }}]
        "#
    ))
}

#[test]
fn the_stand_ins_for_a_crowd_give_the_latency_of_a_long_run_of_every_client() {
    let answer = answer("--node-cores 8 --clients 50000 --think 10s --cpu 500us --try-limits 1,2,4 --p99 50ms");
    let row_of = |limit: u32| {
        let is_it = |row: &&Value| row["limit_millicores"] == 1_000 * limit && row["gomaxprocs"] == limit;
        answer["rows"].as_array().unwrap().iter().find(is_it).unwrap()
    };
    let [calm, overloaded, swamped] = [4, 2, 1].map(|limit| p99(&every_client(50_000, "10s", limit), "app.handle"));
    let interval = &row_of(4)["p99_interval_ms"];
    assert!((number(&interval[0])..=number(&interval[1])).contains(&calm), "{interval}");
    assert_near(number(&row_of(2)["p99_ms"]), overloaded, 0.1);
    assert_near(number(&row_of(1)["p99_ms"]), swamped, 0.1);
}

#[test]
fn a_manifest_gives_todays_settings_and_the_patch_its_target() {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    let sidecar =
        "{name: proxy, restartPolicy: Always, resources: {limits: {cpu: 500m}}, env: [{name: GOMAXPROCS, value: '7'}]}";
    let spec =
        format!("{{replicas: 4, template: {{spec: {{containers: [{{name: web}}], initContainers: [{sidecar}]}}}}}}");
    let head = "apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}";
    std::fs::write(&file, format!("{{{head}, spec: {spec}}}")).unwrap();
    let (_, text, errors) =
        cpu(&format!("-f {} --container proxy --rate 100 --cpu 1ms --runs 1", file.path().display()));
    let command =
        r#"kubectl -n shop patch statefulset/db -p '{"spec":{"template":{"spec":{"initContainers":[{"name":"proxy""#;
    assert!(
        text.contains("limit 500m and GOMAXPROCS 7") && text.lines().last().unwrap().contains(command),
        "{text}{errors}"
    );
}

#[test]
fn rare_collections_and_a_flood_of_cheap_requests_get_an_answer() {
    for flags in
        ["--rate 50 --cpu 5ms --live-heap 2Gi --alloc 4Ki", "--node-cores 32 --limit 1 --clients 100 --cpu 20us"]
    {
        let answer = answer(&format!("{flags} --try-limits 1 --runs 1"));
        assert!(answer["rows"][0]["p99_ms"].is_number(), "{flags}");
    }
}
