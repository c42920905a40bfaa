//! `seats` and `classify`.

use serde_json::{Value, json};

use crate::support::{assert_section_fresh, stdout_of, throttlesim};

const MY_APP: &str = "tests/data/explain/my-app.yaml";

fn output(command: &str) -> String {
    stdout_of(command.split(' '))
}

fn answer(command: &str) -> Value {
    serde_json::from_str(&output(&format!("{command} -o json"))).unwrap()
}

#[test]
fn the_manual_shows_real_output() {
    let classify = "classify --service-account default/my-app list pods --count 3000 --size 8kB";
    for (marker, command) in [("seats", "seats"), ("classify", classify)] {
        let command = format!("{command} -f {MY_APP}");
        let session = format!("$ throttlesim {command}\n{}", output(&command)).replace(MY_APP, "my-app.yaml");
        assert_section_fresh("docs/explain.md", marker, &format!("\n```text\n{session}```\n"));
    }
}

/// A real 1.34.3 server gave this level 12 nominal seats, and 27 when idle.
#[test]
fn a_new_level_has_its_real_seats_and_costs_the_others() {
    let seats = answer(&format!("seats --kube-version 1.34 -f {MY_APP}"));
    assert_eq!(
        ["nominal_seats", "idle_seats", "reachable_seats"].map(|key| &seats["levels"]["my-app"][key]),
        [12, 27, 348]
    );
    assert_eq!(seats["changes"]["workload-low"]["nominal_seats"], 240 - 245);
    assert_eq!(answer(&format!("seats --base {MY_APP} -f {MY_APP}"))["changes"], json!({}));
}

#[test]
fn the_charge_names_the_cap_that_decided_it() {
    let my_app = format!("--service-account default/my-app -f {MY_APP} -n a");
    for (arguments, seats, most, cap) in [
        ("--as a get pods", json!(1), 1, Value::Null),
        ("--as a list pods --count 100 --size 3kB", json!(3), 3, Value::Null),
        ("--as a list pods", Value::Null, 8, json!("level")),
        ("--service-account a/b list pods --count 9000", json!(10), 10, json!("watch-cache")),
        ("--service-account a/b list pods --count 9000 --old-etcd", json!(37), 37, json!("level")),
        ("--service-account a/b list pods --count 9000 --kube-version 1.33", json!(10), 10, json!("server")),
        ("--service-account a/b list pods --query limit=100 --kube-version 1.30", Value::Null, 2, Value::Null),
        ("--service-account a/b patch pods --watchers 25", json!(3), 3, Value::Null),
        (&format!("{my_app} list pods --count 3000"), json!(2), 2, json!("level")),
    ] {
        let charge = &answer(&format!("classify {arguments}"))["charge"];
        assert_eq!(
            [&charge["seats"], &charge["max_seats"], &charge["cap"]],
            [&seats, &json!(most), &cap],
            "{arguments}"
        );
    }
}

#[test]
fn near_misses_name_the_field_to_blame() {
    for (arguments, expected) in [
        ("--service-account default/my-app list pods", "my-app: clusterScope"),
        ("--service-account default/my-app patch pods/status", "my-app: verbs resources"),
        ("--service-account default/my-app get /version", "probes: nonResourceURLs, my-app: nonResourceRules"),
        ("--service-account prod/my-app get pods", "my-app: subjects"),
        ("--service-account default/my-app --as-group system:masters get pods", "my-app: matchingPrecedence"),
        ("--as system:kube-scheduler patch leases", "system-leader-election: verbs"),
        ("--service-account default/other get pods", ""),
    ] {
        let answer = answer(&format!("classify -f {MY_APP} {arguments}"));
        let misses = answer["near_misses"].as_array().unwrap().iter().map(|miss| {
            let fields: Vec<_> = miss["fields"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
            format!("{}: {}", miss["flow_schema"].as_str().unwrap(), fields.join(" "))
        });
        assert_eq!(misses.collect::<Vec<_>>().join(", "), expected, "{arguments}");
    }
}

#[test]
fn the_wait_limit_follows_the_clients_time_out_but_for_a_watch() {
    let limit = |words| answer(&format!("classify --as a {words} --query timeout=10s"))["wait_limit_s"].as_f64();
    assert_eq!(
        ["list pods", "watch pods", "get /healthz", "get pods/log"].map(limit),
        [Some(2.5), Some(15.0), None, None]
    );
}

#[test]
fn a_file_of_requests_gets_one_line_each_or_an_error_at_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let classify = |text: String| {
        std::fs::write(&file, text).unwrap();
        throttlesim(["classify", "-o", "json", "--requests", file.path().to_str().unwrap()])
    };
    let request = |url| json!({ "user": "a", "groups": [], "method": "GET", "url": url, "status": 403 });
    let (_, lines, _) = classify(format!("{}\r\n\r\n{}", request("/api"), request("/debug/pprof/heap")));
    insta::assert_snapshot!(lines, @r#"
    {"format":1,"flow_schema":"catch-all","priority_level":"catch-all","hand":null}
    {"format":1,"flow_schema":null,"priority_level":null,"hand":null}
    "#);
    let (status, lines, error) = classify(format!("{}\n{{\"user\": \"a\"}}", request("/api")));
    assert_eq!((status, &*lines), (2, ""));
    assert!(error.contains("missing field `method`") && error.contains(":2:1"), "{error}");
    assert!(classify(request("/api").to_string().replace("GET", "list")).2.contains("not an HTTP method"));
}
