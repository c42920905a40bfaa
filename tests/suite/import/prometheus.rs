//! Saved answers of Prometheus: real ones of incidents, and made-up ones with the flaws that real ones have.

use std::fmt::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use throttlesim::engine::Nanos;
use throttlesim::import::Window;
use throttlesim::import::prometheus::Prometheus;
use throttlesim::measure::{Outcome, Recording};
use throttlesim::scenario::Document;
use throttlesim::sim::Simulation;
use throttlesim::units::percent;

use super::*;
use crate::support::{assert_near, assert_section_fresh, project};

pub const START: i64 = 1_780_000_000;
const DISPATCHED: &str = "apiserver_flowcontrol_dispatched_requests_total";
const REJECTED: &str = "apiserver_flowcontrol_rejected_requests_total";
const OWN_QUERIES: [&str; 5] = ["prometheus-1", "prometheus-2", "prometheus-3", "prometheus-4", "prometheus-5"];

fn saved(files: Vec<PathBuf>) -> Inputs {
    Inputs { prometheus: Some(Prometheus::Saved(files)), ..Inputs::default() }
}

fn runs(imported: Imported, seeds: u64) -> Vec<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    let model =
        Document::load(&imported.save(folder.path(), Existing::Refuse).unwrap().scenario).unwrap().resolve().unwrap();
    (1..=seeds).map(|seed| Simulation::new(&model, seed).record(Recording::PLOTS).run()).collect()
}

/// A level's share of 429s, and the seconds since 1970 of the first, as the audit log of the same run has them.
fn logged(family: &str, level: &str) -> (f64, f64) {
    let file = |name: &str| project("tests/data/recorded").join(family).join(name);
    let log = std::io::read_to_string(throttlesim::source::open(file("audit.log.gz")).unwrap()).unwrap();
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let refused = events.filter(|event| event["responseStatus"]["code"] == 429);
    let first = refused.map(|event| event["stageTimestamp"].as_str().unwrap().parse::<Timestamp>().unwrap()).min();
    let inputs = Inputs { audit: vec![file("audit.log.gz")], manifests: vec![objects(family)], ..Inputs::default() };
    (backtest(imported(&inputs)).levels[level].observed.rejected_share, first.unwrap().as_duration().as_secs_f64())
}

fn objects(family: &str) -> PathBuf {
    let folder = project("tests/data/recorded").join(family);
    ["apf.yaml.gz", "apf-objects.json.gz"].map(|name| folder.join(name)).into_iter().find(|it| it.exists()).unwrap()
}

#[test]
fn an_incident_comes_back_with_its_429s_and_its_onset() {
    let mut table = String::from(
        "\n| Incident | Answers | 429s | predicted | Error of the first 429's time |\n|---|---|--:|--:|--:|\n",
    );
    for (family, level, label, files) in [
        ("twins/webhook-burst", "workload-low", "a range query with steps of 15 s", &["query-range"][..]),
        ("twins/webhook-burst", "workload-low", "the samples, 15 s apart", &["raw-samples"]),
        ("incident", "tenants", "those to `import`'s own queries, of samples 5 s apart", &OWN_QUERIES),
    ] {
        let file = |name| project(format!("tests/data/recorded/{family}/prometheus/{name}.json.gz"));
        let imported =
            imported(&Inputs { manifests: vec![objects(family)], ..saved(files.iter().map(file).collect()) });
        let time_0: Timestamp = text(&imported).split_once("observed: from ").unwrap().1[..20].parse().unwrap();
        let (real_share, real_onset) = logged(family, level);
        let (mut shares, mut errors) = (0.0, Vec::new());
        for run in runs(imported, 5) {
            let (figures, timelines) = (&run.levels[level], &run.detail.timelines);
            let share = figures.rejected.total() / (figures.rejected.total() + figures.dispatched.0);
            let bin = timelines.levels[level].iter().position(|bin| bin.rejected.total() > 0.0).unwrap();
            let error = time_0.as_second() as f64 + (bin as f64 + 0.5) * timelines.step.as_secs() - real_onset;
            assert!((share - real_share).abs() < 0.1 && error.abs() < 30.0, "{label}: {share} {real_share} {error}");
            shares += share;
            errors.push(error);
        }
        let (name, error) = (family.rsplit('/').next().unwrap(), errors.iter().sum::<f64>() / 5.0);
        writeln!(table, "| `{name}` | {label} | {} | {} | {error:+.1} s |", percent(real_share), percent(shares / 5.0))
            .unwrap();
    }
    assert_section_fresh("docs/validation.md", "import-prometheus", &table);
}

#[test]
fn beside_a_log_prometheus_does_what_two_scrapes_do() {
    let file = |name: &str| project("tests/data/recorded/twins/webhook-burst").join(name);
    let imported = imported(&Inputs {
        audit: vec![file("audit.log.gz")],
        manifests: vec![file("apf.yaml.gz")],
        ..saved(vec![file("prometheus/raw-samples.json.gz")])
    });
    let scenario = scenario(&imported);
    let seats = ["max_requests_inflight", "max_mutating_requests_inflight"].map(|key| &scenario["apiserver"][key]);
    assert_eq!(seats.map(|seats| seats.as_integer().unwrap()).iter().sum::<i64>(), 45);
    assert!(scenario["workload"].get("runner").is_some());
    let level = &backtest(imported).levels["workload-low"];
    assert_eq!(level.close, Some(true), "{level:?}");
}

#[test]
fn a_flood_behind_a_slow_webhook_is_put_down_to_its_real_call_and_the_webhook_is_named() {
    let file = |name: &str| project("tests/data/recorded/twins/webhook-burst").join(name);
    let samples = saved(vec![file("prometheus/raw-samples.json.gz")]);
    let imported = imported(&Inputs { manifests: vec![file("apf.yaml.gz")], ..samples });
    let tasks = scenario(&imported)["workload"]["service-accounts"]["task"].as_table().unwrap().clone();
    let rate = |task: &&toml::Value| task["arrival"]["poisson"].as_float().unwrap_or(0.0) as u32;
    let flood = tasks.values().max_by_key(rate).unwrap();
    assert!(flood["steps"][0]["api"].as_str().unwrap().starts_with("patch pipelines"), "{flood}");
    assert!(backtest(imported).findings[0].contains("`policy.example.com`"));
}

/// So a metric or a label that `import` reads cannot be missing from its queries.
#[test]
fn the_queries_select_all_that_two_scrapes_give() {
    let scrapes = Inputs { interval: Some(Nanos::secs(60)), ..recorded::observed("v1.34.3", false, true) };
    let (queries, mut all) = (import::queries(&[]), Vec::new());
    for (file, at) in scrapes.metrics.iter().zip([START, START + 60]) {
        let text = std::io::read_to_string(throttlesim::source::open(file).unwrap()).unwrap();
        for (series, value) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            let Some(query) = queries.iter().find(|query| query.metrics.iter().any(|it| it == name)) else { continue };
            let pairs = labels.trim_end_matches("\"}").split("\",").filter_map(|pair| pair.split_once("=\""));
            let kept = pairs.filter(|(label, _)| query.by.contains(label)).chain([("__name__", name)]);
            all.push(json!({"metric": Value::from_iter(kept), "values": [[at, value]]}));
        }
    }
    // One row for each series, as a server sends it.
    let mut rows = std::collections::BTreeMap::<_, Value>::new();
    for row in all {
        let known = rows.entry(row["metric"].to_string()).or_insert(json!({"metric": row["metric"], "values": []}));
        known["values"].as_array_mut().unwrap().push(row["values"][0].clone());
    }
    let answers = [answer(&Vec::from_iter(rows.into_values()))];
    let queried = try_import(&answers, |inputs| inputs.manifests = scrapes.manifests.clone()).unwrap();
    let [queried, scraped] =
        [queried, imported(&scrapes)].map(|imported| text(&imported).split_once("[apiserver]").unwrap().1.to_owned());
    assert_eq!(queried.lines().zip(scraped.lines()).find(|(a, b)| a != b), None);
    assert_eq!(queried.len(), scraped.len());
}

/// A series of the FlowSchema `service-accounts`, scraped every 30 s for 10 minutes whenever it has a value.
fn series(name: &str, instance: &str, value: impl Fn(i64) -> Option<f64>) -> Value {
    let values = (0..=600).step_by(30).filter_map(|at| Some(json!([START + at, value(at)?.to_string()])));
    json!({
        "metric": {
            "__name__": name, "job": "apiserver", "instance": instance,
            "flow_schema": "service-accounts", "priority_level": "workload-low",
        },
        "values": values.collect::<Vec<_>>(),
    })
}

fn with(mut series: Value, label: &str, value: &str) -> Value {
    series["metric"][label] = value.into();
    series
}

/// 10 requests a second on a server that is a day old.
pub fn steady(instance: &str) -> Value {
    series(DISPATCHED, instance, |at| Some(10.0 * (86_400 + at) as f64))
}

pub fn answer(series: &[Value]) -> String {
    json!({"status": "success", "data": {"resultType": "matrix", "result": series}}).to_string()
}

fn try_import(answers: &[String], change: impl FnOnce(&mut Inputs)) -> Result<Imported, String> {
    let (files, _folder) = logs(answers);
    let mut inputs = saved(files.audit);
    change(&mut inputs);
    import::import(&inputs).map_err(|error| error.render(false))
}

fn of(series: &[Value]) -> Imported {
    try_import(&[answer(series)], |_| {}).unwrap()
}

/// Each task's start in seconds, and its rate on each replica.
fn phases(imported: &Imported, workload: &str) -> Vec<(f64, f64)> {
    let phase = |task: &toml::Value| {
        let start = task.get("start").map(|time| throttlesim::kube::parse_duration(time.as_str().unwrap()).unwrap());
        (start.map_or(0.0, |time| time.as_secs()), task["arrival"]["poisson"].to_string().parse().unwrap())
    };
    scenario(imported)["workload"][workload]["task"].as_table().unwrap().values().map(phase).collect()
}

fn warns(imported: &Imported, words: &str) -> bool {
    imported.warnings.iter().any(|warning| warning.contains(words))
}

#[test]
fn a_counter_that_appears_with_the_incident_starts_from_0() {
    let rejected = series(REJECTED, "a", |at| (at >= 330).then(|| 40.0 * (at.min(420) - 300) as f64));
    assert_eq!(phases(&of(&[steady("a"), rejected]), "service-accounts"), [(0.0, 10.0), (300.0, 50.0), (420.0, 10.0)]);
}

#[test]
fn a_change_between_two_scrapes_is_placed_by_its_requests() {
    let count = series(DISPATCHED, "a", |at| Some((10 * (86_400 + at) + 90 * (at - 320).max(0)) as f64));
    assert_eq!(phases(&of(&[count]), "service-accounts"), [(0.0, 10.0), (320.0, 100.0)]);
}

#[test]
fn a_restart_a_gap_repeats_and_a_small_dip_leave_a_steady_load_steady() {
    let count = |at: i64| 10.0 * (86_400 + at) as f64;
    let flawed = |value: &dyn Fn(i64) -> Option<f64>| of(&[series(DISPATCHED, "10.0.0.1:443", value)]);
    for (imported, warning) in [
        (flawed(&|at| Some(count(at) - if at > 300 { count(300) } else { 0.0 })), Some("restarted shortly before")),
        (flawed(&|at| (!(200..400).contains(&at)).then(|| count(at))), Some("was not scraped for")),
        (flawed(&|at| Some(count(at / 60 * 60))), None),
    ] {
        assert_eq!(phases(&imported, "service-accounts"), [(0.0, 10.0)], "{warning:?}");
        assert!(
            ["restarted shortly before", "was not scraped for"]
                .iter()
                .all(|it| warns(&imported, it) == (warning == Some(it)))
        );
        assert!(!warns(&imported, "10.0.0.1") && !text(&imported).contains("10.0.0.1"));
    }
    let dip = flawed(&|at| Some(if at == 300 { count(269) } else { count(at) }));
    assert_eq!(backtest(dip).levels["workload-low"].observed.requests.round(), 6_000.0);
}

#[test]
fn even_apiservers_share_a_client_and_a_replaced_one_counts_once() {
    let old = series(DISPATCHED, "b", |at| (at <= 300).then(|| 10.0 * (500 + at) as f64));
    let new = series(DISPATCHED, "c", |at| (at >= 300).then(|| 10.0 * (at - 290) as f64));
    let imported = of(&[steady("a"), old, new]);
    assert_eq!(scenario(&imported)["apiserver"]["replicas"], 2.into());
    assert_eq!(phases(&imported, "service-accounts"), [(0.0, 10.0)]);
    assert!(warns(&imported, "3 apiservers came and went"));
}

#[test]
fn a_flood_on_one_apiserver_stays_on_that_one() {
    // Its 100 seats serve 100 of 200 requests a second. The three apiservers together would serve them all.
    let of_b = |name: &str, rate: f64| series(name, "b", move |at| Some(rate * (1_000 + at) as f64));
    let execution = "apiserver_flowcontrol_request_execution_seconds";
    let flooded = [DISPATCHED, REJECTED, &format!("{execution}_sum"), &format!("{execution}_count")];
    let all = [&[steady("a"), steady("c")][..], &flooded.map(|name| of_b(name, 100.0))].concat();
    let imported = try_import(&[answer(&all)], |inputs| inputs.flags = [Some(100), Some(20)]).unwrap();
    assert_eq!(phases(&imported, "service-accounts-on-0"), [(0.0, 10.0)]);
    assert_eq!(scenario(&imported)["workload"]["service-accounts-on-1"]["apiserver"], 1.into());
    for run in runs(imported, 3) {
        let throttled = run.tasks.iter().filter(|(_, task)| task.throttled.0 > 0.0).map(|(name, _)| name);
        assert_eq!(Vec::from_iter(throttled), ["service-accounts-on-1.get-pods"]);
        assert!(run.levels["workload-low"].rejected.total() > 50_000.0);
    }
}

#[test]
fn answers_are_joined_and_cut_to_the_window() {
    let half = |times: std::ops::Range<i64>| {
        answer(&[series(DISPATCHED, "a", |at| {
            times.contains(&at).then(|| (1_000 + at + 9 * (at - 300).max(0)) as f64)
        })])
    };
    let at = |seconds| Timestamp::from_second(START + seconds).ok();
    let cut = |since, until| {
        try_import(&[half(300..601), half(0..301)], |inputs| {
            inputs.window = Window { since: at(since), until: at(until) }
        })
    };
    assert_eq!(phases(&cut(240, 420).unwrap(), "service-accounts"), [(0.0, 1.0), (60.0, 10.0)]);
    assert!(warns(&cut(-3_600, 600).unwrap(), "the samples reach only from 2026-05-28T20:26:40Z"));
    assert!(cut(700, 900).unwrap_err().contains("fewer than two scrapes"));
}

#[test]
fn the_apiservers_container_gives_its_limit_or_a_warning() {
    let container = |name, value: fn(i64) -> f64| {
        let series = series(name, "a node", |at| Some(value(at)));
        with(with(series, "container", "kube-apiserver"), "job", "kubelet")
    };
    let periods = container("container_cpu_cfs_periods_total", |at| 10.0 * at as f64);
    let throttled = [steady("a"), periods, container("container_cpu_cfs_throttled_periods_total", |at| at as f64)];
    assert!(warns(&of(&throttled), "throttled in 10% of its CFS periods"));
    let quota = [container("container_spec_cpu_quota", |_| 150e3), container("container_spec_cpu_period", |_| 100e3)];
    let limits = [("cpu", (|_| 1.5) as fn(i64) -> f64), ("memory", |_| 8e9)]
        .map(|(resource, limit)| with(container("kube_pod_container_resource_limits", limit), "resource", resource));
    for limit in [quota, limits] {
        let labels = |inputs: &mut Inputs| inputs.labels = vec!["job=apiserver".parse().unwrap()];
        let imported = try_import(&[answer(&throttled), answer(&limit)], labels).unwrap();
        assert_eq!(scenario(&imported)["apiserver"]["cpu"]["limit"].as_str(), Some("1500m"));
        assert!(!warns(&imported, "throttled"));
    }
}

#[test]
fn series_that_do_not_belong_together_need_a_label() {
    for (label, other) in [("cluster", "b"), ("job", "b"), ("prometheus_replica", "a")] {
        let both = [answer(&[with(steady("a"), label, "x"), with(steady(other), label, "y")])];
        assert!(try_import(&both, |_| {}).unwrap_err().contains(&format!("--label {label}=y")));
        let picked = try_import(&both, |inputs| inputs.labels = vec![format!("{label}=y").parse().unwrap()]);
        assert_near(backtest(picked.unwrap()).levels["workload-low"].observed.requests, 6_000.0, 1e-9);
    }
}

#[test]
fn what_cannot_be_used_is_refused_with_its_reason() {
    let good = answer(&[steady("a")]);
    let two_starts = series("process_start_time_seconds", "a", |at| Some((START - 1_000 - at % 60) as f64));
    for (text, reason) in [
        (good[..good.len() / 2].into(), "is cut off"),
        (good.repeat(2), "each in a file of its own"),
        (good.replace("\"864000\"", "\"many\""), "`many` is not a number"),
        (good.replace("__name__", "name"), "without a metric's name"),
        (good.replacen('{', r#"{"warnings":["a store is down"],"#, 1), "a store is down"),
        (good.replacen('{', r#"{"isPartial":true,"#, 1), "may be incomplete"),
        (r#"{"status":"error","errorType":"timeout","error":"query timed out"}"#.into(), "query timed out"),
        (answer(&[series(DISPATCHED, "a", |at| Some(1e6 * at as f64))]), "at most 100"),
        (answer(&[]), "no `apiserver_flowcontrol_dispatched_requests_total`"),
        (answer(&[steady("a"), two_starts]), "took turns"),
        ("# TYPE up gauge\nup 1\n".into(), "pass it with --metrics"),
    ] {
        let error = try_import(&[text], |_| {}).unwrap_err();
        assert!(error.contains(reason), "{reason}: {error}");
    }
}
