//! `cpu --prometheus`, from saved answers.

use serde_json::{Value, json};

use super::{answer, cpu};

/// Ten minutes of a series of the pod, which starts at `start` and gains `rate` a second.
fn series(name: &str, mut labels: Value, start: f64, rate: f64) -> Value {
    for (label, value) in [("__name__", name), ("namespace", "shop"), ("pod", "web-1"), ("instance", "node-1")] {
        labels[label] = value.into();
    }
    let values: Value =
        (0..=10).map(|minute| json!([60 * minute, (start + rate * f64::from(60 * minute)).to_string()])).collect();
    json!({ "metric": labels, "values": values })
}

fn saved() -> tempfile::NamedTempFile {
    let web = || json!({ "container": "web" });
    let mut all = vec![
        series("container_cpu_usage_seconds_total", web(), 9.0, 0.36),
        series("container_cpu_usage_seconds_total", json!({ "container": "web", "id": "/pod/web" }), 9.0, 0.36),
        series("go_gc_duration_seconds_count", json!({ "container": "web", "job": "second" }), 5.0, 2.0),
        series("container_cpu_usage_seconds_total", json!({ "container": "proxy" }), 9.0, 0.05),
        series("container_cpu_usage_seconds_total", json!({}), 9.0, 0.41),
        series("container_cpu_cfs_periods_total", web(), 0.0, 10.0),
        series("container_cpu_cfs_throttled_periods_total", web(), 0.0, 0.4),
        series("kube_pod_container_resource_limits", json!({ "container": "web", "resource": "cpu" }), 0.5, 0.0),
        series("kube_pod_container_resource_limits", json!({ "container": "web", "resource": "memory" }), 1e9, 0.0),
        series("go_sched_gomaxprocs_threads", json!({}), 3.0, 0.0),
        series("go_gc_duration_seconds_count", web(), 5.0, 2.0),
        series("go_memstats_next_gc_bytes", web(), 4e7, 0.0),
        series("machine_cpu_cores", json!({}), 4.0, 0.0),
    ];
    for (handler, copy) in [("/a", "0"), ("/b", "0"), ("/a", "1"), ("/b", "1")] {
        for (bound, rate) in [("0.001", 20.0), ("0.004", 80.0), ("0.008", 98.0), ("+Inf", 100.0)] {
            let labels = json!({ "handler": handler, "le": bound, "prometheus_replica": copy });
            all.push(series("http_request_duration_seconds_bucket", labels, 0.0, rate));
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let body = json!({ "status": "success", "data": { "resultType": "matrix", "result": all } });
    std::fs::write(&file, body.to_string()).unwrap();
    file
}

#[test]
fn a_pods_figures_and_settings_are_read() {
    let file = saved();
    let answer = answer(&format!("--prometheus {} --pod shop/web-1 --container web --runs 1", file.path().display()));
    let (seen, today) = (&answer["observed"], super::row(&answer, &answer["today"]));
    for (read, expected) in [
        (&seen["cpu_cores_used"], 0.36),
        (&seen["throttled_share"], 0.04),
        (&seen["p50_ms"], 2.0),
        (&seen["collections_per_s"], 2.0),
        (&answer["service"]["load"]["rate"]["per_second"], 200.0),
        (&answer["service"]["heap"]["live_bytes"], 2e7),
        (&answer["service"]["node_cores"], 4.0),
        (&today["limit_millicores"], 500.0),
        (&today["gomaxprocs"], 3.0),
    ] {
        assert!((read.as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{read} is not {expected}");
    }
    assert!(seen["p99_ms"].is_null(), "the last bucket has no bound");
}

#[test]
fn what_is_missing_is_named() {
    let file = saved();
    for (flags, words) in [
        ("--pod shop/web-1", "proxy and web"),
        ("--pod shop/web", "not its Deployment"),
        ("--pod shop/web-1 --container web --latency-metric other", "no request in `other`"),
        ("", "--pod"),
    ] {
        let (status, _, errors) = cpu(&format!("--prometheus {} {flags}", file.path().display()));
        assert!(status == 2 && errors.contains(words), "{flags}: {errors}");
    }
    assert!(cpu("--pod shop/web-1 --print-queries").1.contains(r#"pod="web-1""#));
}
