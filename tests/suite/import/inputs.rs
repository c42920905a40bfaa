use std::io::{Write, read_to_string};

use throttlesim::source;

use super::recorded::observed;
use super::*;
use crate::support::{project, throttlesim};

/// Forty requests of one user, 107 ms apart.
fn steady(start: f64) -> Vec<Value> {
    (0..40).map(|i| event("alice", "get", "pods", "a", start + f64::from(i) * 107.0, 3.0)).collect()
}

fn refusal(inputs: &Inputs) -> String {
    import::import(inputs).unwrap_err().render(false)
}

#[test]
fn providers_exports_give_the_same_scenario_as_the_plain_log() {
    let events = steady(0.0);
    let each = |wrap: &dyn Fn(String) -> Value| events.iter().map(|event| wrap(event.to_string())).collect::<Vec<_>>();
    let insights = each(&|text| json!([{"field": "@message", "value": text}, {"field": "@ptr", "value": "x"}]));
    let cloudwatch = each(&|text| json!({"logStreamName": "kube-apiserver-audit-1", "message": text}));
    let aks = each(&|text| json!({"category": "kube-audit", "properties": {"log": text, "pod": "kube-apiserver-1"}}));
    let plain = imported(&logs(&[lines(&events)]).0);
    let received = lines(&events).replace("ResponseComplete", "RequestReceived");
    for texts in [
        vec![format!("{:#}", json!({"results": insights}))],
        vec![format!("{:#}", json!({"events": cloudwatch}))],
        vec![lines(&aks)],
        vec![events.iter().fold("@timestamp,@message".into(), |text, event| {
            format!("{text}\n2026-05-28 20:26:40,\"{}\"", event.to_string().replace('"', "\"\""))
        })],
        vec![json!({"kind": "EventList", "items": events}).to_string()],
        vec![lines(&Vec::from_iter(events.iter().map(|event| json!({"kubernetes": {"audit": event}}))))],
        vec![lines(&events).replace("Z\"", "\"").replace("-28T", "-28 ")],
        vec![lines(&events).replace("{\"kind", "2026-05-28T20:26:40.000Z {\"kind").replace('\n', "\r\n")],
        vec![received + &lines(&events)],
        vec![lines(&events).replace("objectRef", "dropped")],
        vec![lines(&events[20..]), lines(&events[..20])],
        vec![lines(&events[..30]), lines(&events[10..])],
    ] {
        let wrapped = imported(&logs(&texts).0);
        assert_eq!((&wrapped.files, &wrapped.warnings), (&plain.files, &plain.warnings), "{:.300}", texts[0]);
    }
}

#[test]
fn bodies_of_any_length_change_nothing() {
    let mut events = steady(0.0);
    let plain = imported(&logs(&[lines(&events)]).0);
    for (event, length) in events.iter_mut().zip((0..).step_by(5_000)) {
        event["responseObject"] = json!({"verb": "delete", "items": [{"data": "é\"\n".repeat(length / 6)}]});
    }
    let with_bodies = imported(&logs(&[lines(&events).trim_end()]).0);
    assert_eq!((with_bodies.files, with_bodies.warnings), (plain.files, plain.warnings));
}

#[test]
fn logs_of_the_same_time_are_different_apiservers() {
    let imported = imported(&logs(&[lines(&steady(0.0)), lines(&steady(50.0)), lines(&steady(5_000.0))]).0);
    assert_eq!(scenario(&imported)["apiserver"]["replicas"], 2.into());
    assert_eq!(backtest(imported).levels["global-default"].predicted.requests, 120.0);
}

#[test]
fn damaged_lines_are_skipped_and_counted() {
    let (whole, line) = (lines(&steady(0.0)), lines(&steady(9_000.0)[..1]));
    let damaged = [whole.as_bytes(), &line.as_bytes()[..90], b"\n\n\xff\xfe junk\n", &line.as_bytes()[..200]].concat();
    let skipped = imported(&logs(&[damaged]).0);
    assert!(
        skipped.warnings[0].ends_with("0.log: skipped 3 damaged lines; the first is line 41"),
        "{:?}",
        skipped.warnings
    );
    assert_eq!(skipped.files, imported(&logs(&[&whole]).0).files);

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(whole.as_bytes()).unwrap();
    let cut = imported(&logs(&[&gzip.finish().unwrap()[..whole.len() / 2]]).0);
    assert!(cut.warnings[0].contains("0.log is cut off at line 2"), "{:?}", cut.warnings);
}

#[test]
fn a_log_of_many_batches_is_read_alike_on_any_number_of_threads() {
    let request = |i: u32| event(&format!("user-{}", i * i % 97), "get", "pods", "a", f64::from(i) * 7.0, 3.0);
    let [start, end] = [0..9_000, 9_000..16_000].map(|part| lines(&Vec::from_iter(part.map(request))));
    let (inputs, _folder) = logs(&[format!("{start}{{\"kind\":\"Event\",\n{}", end.trim_end())]);
    let on =
        |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| imported(&inputs));
    let [one, many] = [1, 5].map(on);
    assert_eq!((&one.files, &one.warnings), (&many.files, &many.warnings));
    assert!(one.warnings[0].ends_with("skipped 1 damaged line; the first is line 9001"), "{:?}", one.warnings);
    assert_eq!(backtest(one).levels["global-default"].observed.requests, 16_000.0);
}

#[test]
fn a_line_past_the_limit_is_refused_by_its_number() {
    let message = refusal(&logs(&[lines(&steady(0.0)) + &" ".repeat(65 << 20)]).0);
    assert!(message.contains("line 41 is longer than 64 MiB"), "{message}");
}

#[test]
fn a_file_of_the_wrong_kind_is_refused_by_name() {
    let received = lines(&steady(0.0)).replace("ResponseComplete", "RequestReceived");
    for (text, kind) in [
        ("insertId: a\nprotoPayload:\n  methodName: io.k8s.core.v1.pods.list\n".into(), "a GKE audit log"),
        (json!({"protoPayload": {"methodName": "io.k8s.core.v1.pods.list"}}).to_string(), "a GKE audit log"),
        ("# TYPE up gauge\nup 1\n".into(), "a scrape of /metrics"),
        ("apiVersion: v1\nkind: List\n".into(), "a Kubernetes manifest"),
        (format!("{:#}", steady(0.0)[0]), "printed over several lines"),
        ("hello\n".into(), "not a Kubernetes audit log"),
        (String::new(), "0.log is empty"),
        (received.clone(), "must log the stage ResponseComplete"),
        (received + "{\"kind\":\"Event\",\n", "skipped 1 damaged line; the first is line 41"),
        (lines(&steady(0.0)).replace("stageTimestamp", "time"), "missing field `stageTimestamp`"),
    ] {
        let message = refusal(&logs(&[text]).0);
        assert!(message.contains(kind), "{message}");
    }
    let mut inputs = observed("v1.33.4", true, true);
    let [before, after] = [0, 1].map(|index| inputs.metrics[index].clone());
    for (pair, cause) in [
        ([&inputs.audit[0].clone(), &after], "is an audit log, not a scrape"),
        ([&after, &before], "give the earlier scrape first"),
        ([&after, &after], "no request was served"),
    ] {
        inputs.metrics = pair.map(Clone::clone).into();
        assert!(refusal(&inputs).contains(cause), "{cause}");
    }
}

#[test]
fn after_a_restart_the_second_scrape_covers_the_new_process() {
    let mut inputs = observed("v1.34.3", false, true);
    let [before, after] = [0, 1].map(|index| inputs.metrics[index].clone());
    let earlier_life = read_to_string(source::open(after).unwrap())
        .unwrap()
        .replace("\nprocess_start_time_seconds 1.7", "\nprocess_start_time_seconds 1.6");
    let (files, _folder) = logs(&[earlier_life]);
    inputs.metrics = vec![files.audit[0].clone(), before];
    let imported = imported(&inputs);
    assert!(imported.warnings[0].starts_with("the counters were reset"));
    // The server had been serving for 18 s at its first scrape.
    assert!(scenario(&imported)["duration"].as_str().unwrap().starts_with("18."), "{}", text(&imported));
    assert!(imported.warnings.iter().all(|warning| !warning.contains("left out")));
}

#[test]
fn one_scrape_covers_the_whole_life_of_its_process() {
    let mut inputs = observed("v1.34.3", false, true);
    let duration = |inputs: &Inputs| {
        let scenario = scenario(&imported(inputs));
        throttlesim::kube::parse_duration(scenario["duration"].as_str().unwrap()).unwrap()
    };
    let between = duration(&inputs);
    inputs.metrics.remove(0);
    assert!(duration(&inputs) > between);
    assert!(imported(&inputs).warnings.iter().any(|warning| warning.contains("whole life")));
}

fn one_scrape(counts: &[(&str, &str, u64)], more: &str) -> (Inputs, TempDir) {
    let line = |(schema, level, count): &(&str, &str, u64)| {
        format!(
            "apiserver_flowcontrol_dispatched_requests_total{{flow_schema=\"{schema}\",priority_level=\"{level}\"}} {count}\n"
        )
    };
    let (files, folder) = logs(&[counts.iter().map(line).collect::<String>() + more]);
    (Inputs { metrics: files.audit, ..Inputs::default() }, folder)
}

#[test]
fn a_scrape_without_a_clock_is_as_old_as_its_file_and_its_start_up_is_not_tested() {
    let counts = [("catch-all", "catch-all", 40), ("service-accounts", "workload-low", 600)];
    let (inputs, _folder) = one_scrape(&counts, "process_start_time_seconds 1700000000");
    let saved = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_300);
    fs::File::options().write(true).open(&inputs.metrics[0]).unwrap().set_modified(saved).unwrap();
    let imported = imported(&inputs);
    assert!(text(&imported).contains("poisson = 2 }"), "{}", text(&imported));
    assert!(imported.warnings.iter().any(|warning| warning.contains("a life of 5 minutes")));
    assert_eq!(Vec::from_iter(backtest(imported).levels.keys()), ["workload-low"]);
}

#[test]
fn a_long_life_is_cut_short_at_the_same_rates() {
    // 1,000 requests a second for 100 days.
    let counts = [("service-accounts", "workload-low", 8_640_000_000)];
    let (inputs, _folder) = one_scrape(&counts, "apiserver_flowcontrol_demand_seats_count 8.64e15");
    let imported = imported(&inputs);
    assert!(
        ["poisson = 1000 }", "duration = \"2000."].iter().all(|it| text(&imported).contains(it)),
        "{}",
        text(&imported)
    );
}

#[test]
fn scrapes_that_count_no_calls_leave_the_speed_unfitted() {
    let mut inputs = observed("v1.34.3", true, true);
    assert!(text(&imported(&inputs)).contains("\nspeed = "));
    let without_calls =
        |scrape| read_to_string(source::open(scrape).unwrap()).unwrap().replace("_sli_duration", "_other");
    let (files, _folder) = logs(&Vec::from_iter(inputs.metrics.iter().map(without_calls)));
    inputs.metrics = files.audit;
    assert!(!text(&imported(&inputs)).contains("\nspeed = "));
}

#[test]
fn a_poor_fit_asks_for_a_second_source_only_if_one_is_missing() {
    let asks = |scrapes| {
        let with_wrong_seats = Inputs { flags: [Some(4_000); 2], ..observed("v1.34.3", true, scrapes) };
        let text = throttlesim::report::import::report(&backtest(imported(&with_wrong_seats))).text();
        assert!(text.contains("does not reproduce"), "{text}");
        text.contains("either")
    };
    assert_eq!([false, true].map(asks), [true, false]);
}

#[test]
fn a_log_alone_says_that_its_seats_are_untested() {
    let doubts = |scrapes| {
        imported(&Inputs { flags: [None; 2], ..observed("v1.34.3", true, scrapes) })
            .warnings
            .iter()
            .any(|it| it.contains("seats are assumed"))
    };
    assert_eq!([false, true].map(doubts), [true, false]);
}

#[test]
fn no_body_token_address_or_name_is_copied() {
    let secret = |i: u32| {
        let mut event = event(&format!("system:node:ip-SECRET-{i}"), "list", "secrets", "a", f64::from(i), 3.0);
        event["requestURI"] =
            "/api/v1/namespaces/a/secrets?labelSelector=a%3DSECRET&continue=SECRET&token=SECRET".into();
        (event["sourceIPs"], event["userAgent"], event["objectRef"]["name"]) =
            (json!(["SECRET"]), "SECRET".into(), "SECRET".into());
        (event["requestObject"], event["user"]["extra"]) = (json!({"data": "SECRET"}), json!({"id": ["SECRET"]}));
        event
    };
    let imported = imported(&logs(&[lines(&[secret(1), secret(2)])]).0);
    assert!(!format!("{imported:?}").to_uppercase().replace("SECRETS", "").contains("SECRET"), "{imported:?}");
}

#[test]
fn users_names_stay_text() {
    let names = ["../../x\"\n[apiserver]\nversion = 1 #", "üñí", "a.b", "a-b", "system:serviceaccount:a/b:c", ""];
    let events: Vec<_> = names.iter().map(|name| event(name, "get", "pods", "a", 0.0, 3.0)).collect();
    let (inputs, _folder) = logs(&[lines(&events)]);
    let imported = imported(&Inputs { keep_names: true, ..inputs });
    assert!(imported.files.iter().all(|(path, _)| path.matches('/').count() <= 1 && !path.contains("..")));
    let workloads = scenario(&imported)["workload"].as_table().unwrap().clone();
    assert!(workloads.values().any(|workload| workload["user"].as_str() == Some(names[0])));
    assert_eq!(backtest(imported).workloads, names.len());
}

#[test]
fn a_request_for_a_resource_that_does_not_exist_still_takes_its_seat() {
    let mut stray = event("alice", "get", "namespaces", "a", 0.0, 3.0);
    (stray["objectRef"]["subresource"], stray["requestURI"]) = ("junk".into(), "/api/v1/namespaces/a/junk".into());
    let result = backtest(imported(&logs(&[lines(&[stray])]).0));
    assert_eq!(result.levels["global-default"].predicted.requests, 1.0);
}

#[test]
fn a_misspelt_or_unknown_subresource_stays_a_subresource() {
    for word in ["logs", "junk"] {
        let mut stray = event("alice", "get", "pods", "a", 0.0, 3.0);
        stray["objectRef"]["subresource"] = word.into();
        let imported = imported(&logs(&[lines(&[stray])]).0);
        assert!(text(&imported).contains(&format!(r#"api = "get pods/{word}", namespace = "a", name = "#)), "{word}");
        assert_eq!(backtest(imported).levels["global-default"].predicted.requests, 1.0);
    }
}

#[test]
fn a_server_side_apply_stays_apart_from_other_patches() {
    let [patch, mut apply] = [0.0, 1_000.0].map(|at| event("alice", "patch", "pods", "a", at, 3.0));
    apply["requestURI"] = "/api/v1/namespaces/a/pods/web?fieldManager=kubectl&force=false".into();
    let imported = imported(&logs(&[lines(&[patch, apply])]).0);
    assert_eq!(["patch pods", "force=true"].map(|words| text(&imported).matches(words).count()), [2, 1]);
}

#[test]
fn a_large_cluster_becomes_a_short_scenario_with_all_its_requests_and_flows() {
    let request = |i: u32| {
        let (user, namespace) = match i % 3 {
            0 => (format!("system:node:ip-10-0-{}", i % 299), "a".into()),
            1 => ("system:serviceaccount:kube-system:replicaset-controller".into(), format!("team-{}", i % 200)),
            _ => (format!("system:serviceaccount:team-{}:app", i % 250), "a".into()),
        };
        event(&user, "create", "pods", &namespace, f64::from(i) * 5.0, 3.0)
    };
    let imported = imported(&logs(&[lines(&(0..3_000).map(request).collect::<Vec<_>>())]).0);
    let workloads = scenario(&imported)["workload"].clone();
    let replicas = ["replicaset-controller-by-namespace", "other-service-accounts"]
        .map(|name| workloads[name]["replicas"].as_integer());
    assert_eq!(replicas, [Some(200), Some(220)]);
    assert_eq!(
        (&workloads["nodes"]["replicas"], &scenario(&imported)["cluster"]["nodes"]),
        (&"nodes".into(), &299.into())
    );
    let result = backtest(imported);
    assert_eq!(result.tasks, 33);
    assert!(result.levels.values().all(|level| level.predicted.requests == 1_000.0), "{result:?}");
}

#[test]
fn a_watch_that_began_before_the_log_is_a_watcher_not_an_arrival() {
    let mut events: Vec<_> = (0..12).map(|i| event(&format!("w{i}x"), "watch", "pods", "", -3e5, 4e5)).collect();
    events.extend([0.0, 2_000.0].map(|at| event("alice", "create", "pods", "a", at, 3.0)));
    let scenario = scenario(&imported(&logs(&[lines(&events)]).0));
    assert_eq!((&scenario["duration"], &scenario["resource"]["pods"]["watchers"]), (&"2.001s".into(), &12.into()));
}

#[test]
fn deployments_give_replicas_limits_and_gomaxprocs() {
    let imported =
        imported(&Inputs { manifests: vec![project("tests/data/manifests/deployments.yaml.gz")], ..Inputs::default() });
    let workloads = scenario(&imported)["workload"].as_table().unwrap().clone();
    let row = |(name, workload): (&String, &toml::Value)| {
        let replicas = workload.get("replicas").cloned().unwrap_or(1.into());
        format!("{name}: {replicas} x {}, {}\n", workload["cpu"]["limit"], workload["cpu"]["gomaxprocs"])
    };
    insta::assert_snapshot!(workloads.iter().map(row).collect::<String>());
    assert_eq!(backtest(imported).workloads, workloads.len());
}

#[test]
fn a_pod_templates_probes_become_tasks() {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    let probes = "livenessProbe: {periodSeconds: 5, failureThreshold: 7}, readinessProbe: {successThreshold: 2}";
    let pod =
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: op}}, spec: {{containers: [{{name: a, {probes}}}]}}}}");
    std::fs::write(&file, pod).unwrap();
    let imported = imported(&Inputs { manifests: vec![file.path().into()], ..Inputs::default() });
    let tasks = &scenario(&imported)["workload"]["op"]["task"];
    assert_eq!(tasks["liveness_probe"]["probe"]["failure_threshold"].as_integer(), Some(7));
    assert_eq!(tasks["liveness_probe"]["arrival"]["every"].as_str(), Some("5s"));
    assert_eq!(tasks["readiness_probe"]["probe"]["success_threshold"].as_integer(), Some(2));
    assert_eq!(backtest(imported).workloads, 1);
}

#[test]
fn a_sidecars_limit_is_not_taken_for_the_programs() {
    let folder = tempfile::tempdir().unwrap();
    let container = |name, limit| format!("{{name: {name}, image: x, resources: {{limits: {{cpu: {limit}}}}}}}");
    let containers = [container("proxy", "50m"), container("manager", "2"), container("logs", "20m")].join(", ");
    let file = folder.path().join("pod.yaml");
    let pod = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: op}}, spec: {{containers: [{containers}]}}}}");
    std::fs::write(&file, pod).unwrap();
    let imported = imported(&Inputs { manifests: vec![file], ..Inputs::default() });
    assert!(text(&imported).contains("cpu.limit = \"2000m\"  # inferred: container manager"), "{}", text(&imported));
}

#[test]
fn the_apiservers_pod_gives_its_version_flags_and_limits() {
    let folder = tempfile::tempdir().unwrap();
    let pod = |name: &str| {
        format!(
            "apiVersion: v1
kind: Pod
metadata: {{name: {name}, namespace: kube-system}}
spec:
  containers:
  - name: kube-apiserver
    image: registry.k8s.io/kube-apiserver:v1.31.4
    command: [kube-apiserver, --max-requests-inflight=1200, --request-timeout, 2m]
    resources: {{limits: {{cpu: 4, memory: 8Gi}}}}
"
        )
    };
    let file = folder.path().join("pods.yaml");
    std::fs::write(&file, [pod("a"), pod("b")].join("---\n")).unwrap();
    let scenario = scenario(&imported(&Inputs { manifests: vec![file], ..Inputs::default() }));
    let expected = "version = '1.31'
        replicas = 1
        max_requests_inflight = 1200
        max_mutating_requests_inflight = 200
        request_timeout = '2m'
        cpu = { node_cores = 16, gomaxprocs = 'node', overhead = false, limit = '4000m' }
        memory.limit = 8589934592";
    assert_eq!(scenario["apiserver"], toml::from_str(expected).unwrap());
    assert_eq!(Vec::from_iter(scenario["workload"].as_table().unwrap().keys()), ["my-app"]);
}

#[test]
fn apf_objects_alone_give_a_scenario_to_fill_in() {
    assert_eq!(backtest(imported(&observed("v1.34.3", false, false))).tasks, 1);
}

#[test]
fn nothing_is_overwritten_unasked() {
    let (inputs, folder) = logs(&[lines(&steady(0.0))]);
    let out = folder.path().join("out");
    let trace = out.join("traces/user-a.get-pods.csv");
    fs::create_dir_all(trace.parent().unwrap()).unwrap();
    fs::write(&trace, "mine").unwrap();
    let arguments = ["import", "--audit", inputs.audit[0].to_str().unwrap(), "--out", out.to_str().unwrap()];
    let (status, _, errors) = throttlesim(arguments);
    assert!(status == 2 && errors.contains("already exists"), "{errors}");
    assert!(fs::read_to_string(&trace).unwrap() == "mine" && !out.join("scenario.toml").exists());
    assert_eq!(throttlesim(arguments.into_iter().chain(["--force"])).0, 0);
    assert!(fs::read_to_string(&trace).unwrap().starts_with("at_ms,replica"));
}

/// Back-tests a log of over a million requests, in which a second client joins at this millisecond.
fn reproduces_a_long_log(joins: u32) {
    let (inputs, _folder) = logs(&[""]);
    let mut log = std::io::BufWriter::new(fs::File::create(&inputs.audit[0]).unwrap());
    let latency = |i: u32| 20.0 * throttlesim::engine::StreamKey::seed(1).child(i.into()).exponential();
    for i in 0..1_010_000 {
        let (user, verb) = if i >= joins && i % 50 == 0 { ("b", "update") } else { ("a", "get") };
        writeln!(log, "{}", event(user, verb, "pods", "a", i.into(), latency(i))).unwrap();
    }
    drop(log);
    let clients = backtest(imported(&inputs)).clients;
    assert_eq!(clients.len(), 2);
    for check in clients.values() {
        crate::support::assert_near(check.predicted.requests, check.observed.requests, 0.01);
        crate::support::assert_near(check.predicted.p50_ms.unwrap(), check.observed.p50_ms.unwrap(), 0.1);
    }
}

#[test]
fn a_long_log_whose_start_is_typical_is_reproduced_as_a_whole() {
    reproduces_a_long_log(0);
}

#[test]
fn a_long_log_whose_start_lacks_a_client_is_reproduced_as_a_whole() {
    reproduces_a_long_log(600_000);
}
