use std::fmt::Write;
use std::io::read_to_string;

use throttlesim::scenario::Document;
use throttlesim::study::{self, Summary};
use throttlesim::{measure, source};

use super::*;
use crate::support::{assert_section_fresh, project};
use throttlesim::units::{millis, number, percent};

pub fn observed(version: &str, log: bool, scrapes: bool) -> Inputs {
    let file = |name: &str| project(format!("tests/data/recorded/observed/{version}/{name}.gz"));
    Inputs {
        audit: log.then(|| file("audit.log")).into_iter().collect(),
        metrics: if scrapes { ["metrics-start.txt", "metrics-end.txt"].map(file).into() } else { Vec::new() },
        manifests: vec![file("flowcontrol.yaml")],
        // A log does not show the seats.
        flags: if scrapes { [None; 2] } else { [Some(80), Some(40)] },
        ..Inputs::default()
    }
}

fn case(name: &str, file: &str) -> String {
    read_to_string(source::open(project(format!("tests/data/recorded/apiserver/{name}/{file}"))).unwrap()).unwrap()
}

#[test]
fn both_recordings_are_reproduced_from_any_inputs() {
    let mut table = String::from(
        "\n| Recording | Inputs | Requests | predicted | 429s | predicted | Mean latency | predicted | Other levels' latency: worst error |\n\
         |---|---|--:|--:|--:|--:|--:|--:|--:|\n",
    );
    for version in ["v1.34.3", "v1.33.4"] {
        for (label, log, scrapes) in [("both", true, true), ("log", true, false), ("scrapes", false, true)] {
            let mut result = backtest(imported(&observed(version, log, scrapes)));
            let batch = result.levels.remove("batch").unwrap();
            assert!(batch.close == Some(true), "{version} {label}: {batch:?}");
            assert!(result.levels.values().all(|level| level.close != Some(false)), "{version} {label}: {result:?}");
            let others = result.levels.values().filter(|level| level.close.is_some());
            let errors = others
                .map(|level| (level.predicted.latency_ms.unwrap() / level.observed.latency_ms.unwrap() - 1.0).abs());
            let [real, predicted] = [batch.observed, batch.predicted]
                .map(|level| [number(level.requests.round()), percent(level.rejected_share), millis(level.latency_ms)]);
            let cells = real.into_iter().zip(predicted).map(|(real, predicted)| format!("{real} | {predicted} | "));
            writeln!(
                table,
                "| {} | {label} | {}{:.0}% |",
                &version[1..],
                cells.collect::<String>(),
                100.0 * errors.fold(0.0, f64::max)
            )
            .unwrap();
        }
    }
    assert_section_fresh("docs/validation.md", "import-errors", &table);
}

#[test]
fn the_crawler_is_a_closed_loop_that_retries_and_the_server_is_recognised() {
    let imported = imported(&observed("v1.34.3", true, true));
    let scenario = scenario(&imported);
    let tasks = scenario["workload"]["crawler"]["task"].as_table().unwrap();
    assert_eq!(
        tasks.values().map(|task| task["arrival"]["closed"].as_integer()).collect::<Vec<_>>(),
        [Some(32), Some(6)]
    );
    assert_eq!(tasks["list-configmaps"]["client"]["retries"], 10.into());
    assert_eq!(imported.findings.len(), 2, "{:?}", imported.findings);
    assert_eq!(scenario["cluster"]["nodes"], 6.into());
    let server = &scenario["apiserver"];
    assert_eq!(
        [&server["version"], &server["max_requests_inflight"], &server["max_mutating_requests_inflight"]],
        [&"1.34".into(), &80.into(), &40.into()]
    );
    assert_eq!(imported.warnings, [""; 0]);
}

#[test]
fn a_level_that_only_the_scrapes_name_is_rebuilt() {
    let imported = imported(&Inputs { manifests: Vec::new(), ..observed("v1.34.3", false, true) });
    let objects = &imported.files[0].1;
    assert!(
        objects.contains("nominalConcurrencyShares: 5\n") && objects.contains("borrowingLimitPercent: 0\n"),
        "{objects}"
    );
    assert!(imported.warnings[0].starts_with("level `batch` appears in the scrapes"));
    let batch = &backtest(imported).levels["batch"];
    assert!((batch.predicted.requests / batch.observed.requests - 1.0).abs() < 0.05, "{batch:?}");
}

fn streaming_lists(scrapes: bool) -> Imported {
    let file = |name: &str| project("tests/data/recorded/streaming-lists").join(name);
    imported(&Inputs {
        audit: vec![file("audit.log.gz")],
        metrics: if scrapes { ["before.txt.gz", "after.txt.gz"].map(file).into() } else { Vec::new() },
        manifests: vec![file("apf.yaml.gz")],
        ..Inputs::default()
    })
}

#[test]
fn slow_streaming_lists_fill_their_level() {
    let result = backtest(streaming_lists(true));
    assert_eq!(result.levels["small"].close, Some(true), "{:?}", result.levels["small"]);
}

#[test]
fn a_wait_that_a_log_does_not_explain_is_not_put_down_to_etcd() {
    assert!(scenario(&streaming_lists(false)).get("etcd").is_none());
}

#[test]
fn one_runs_recording_predicts_another_config() {
    let file = |name: &str| project(format!("tests/data/recorded/apiserver/what-if-{name}"));
    let mut table = String::from(
        "\n| Inputs | Level | 429s | predicted | Mean queue wait | predicted |\n|---|---|--:|--:|--:|--:|\n",
    );
    for (label, scrapes, rates) in [("both", true, false), ("log", false, false), ("both, `--rates`", true, true)] {
        let imported = imported(&Inputs {
            audit: vec![file("a/audit.log.gz")],
            metrics: if scrapes {
                ["a/metrics-before.txt.gz", "a/metrics-after.txt.gz"].map(file).into()
            } else {
                Vec::new()
            },
            manifests: vec![file("a/apf-objects.json.gz")],
            flags: if scrapes { [None; 2] } else { [Some(40), Some(20)] },
            rates,
            ..Inputs::default()
        });
        assert_eq!(imported.findings, [""; 0], "its clients are open loops that do not retry");
        let folder = tempfile::tempdir().unwrap();
        let mut document = Document::load(&imported.save(folder.path(), Existing::Refuse).unwrap().scenario).unwrap();
        document.apply_path(file("b/apf.yaml")).unwrap();
        document.set("apiserver.first_adjustment=5s").unwrap();
        let runs =
            study::replicate(&document.resolve().unwrap(), &study::seeds(1, 5), measure::Recording::default(), &());
        let measured: Value = serde_json::from_str(&case("what-if-b", "measured.json")).unwrap();
        for name in ["noisy", "workload-low"] {
            let (real, level) = (&measured["levels"][name], &Summary::of(&runs).mean.levels[name]);
            let share = |rejected: f64, dispatched: f64| rejected / (rejected + dispatched);
            let rejected = real["rejected"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
            let shares = [
                share(rejected, real["dispatched"].as_f64().unwrap()),
                share(level.rejected.total(), level.dispatched.0),
            ];
            let waits = [real["mean_wait_ms"].as_f64().unwrap(), level.wait_ms.mean.unwrap()];
            let latency = waits[0] + real["mean_execution_ms"].as_f64().unwrap();
            assert!((shares[0] - shares[1]).abs() < 0.03, "{label} {name}: {shares:?}");
            assert!((waits[0] - waits[1]).abs() < 0.45 * latency, "{label} {name}: {waits:?}");
            let cells = [shares.map(percent), waits.map(millis)].concat();
            writeln!(table, "| {label} | `{name}` | {} |", cells.join(" | ")).unwrap();
        }
    }
    assert_section_fresh("docs/validation.md", "import-what-if", &table);
}

/// The rig's clients, as an audit log would have shown them. The loop `long` is missed: its latency hardly varies,
/// so it looks like a timer.

#[test]
fn real_closed_loops_are_found_and_real_open_loops_are_not() {
    for (name, expected) in
        [("closed-loop", 4), ("queue-full", 0), ("queue-timeout", 0), ("reject", 0), ("queue-load", 0)]
    {
        let row = |row: &str| {
            let cells: Vec<&str> = row.split(',').collect();
            let mut event =
                event(cells[0], "create", "configmaps", "a", cells[2].parse().unwrap(), cells[4].parse().ok()?);
            event["responseStatus"]["code"] = cells[5].parse().unwrap_or(200).into();
            Some(event)
        };
        let events: Vec<_> = case(name, "requests.csv.gz").lines().skip(1).filter_map(row).collect();
        let (inputs, _folder) = logs(&[lines(&events)]);
        let findings = imported(&Inputs { keep_names: true, ..inputs }).findings;
        assert_eq!(findings.len(), expected, "{name}: {findings:?}");
        for (user, workers) in [("w40", 40), ("w8", 8), ("w2", 2)].into_iter().filter(|_| expected > 0) {
            assert!(
                findings.iter().any(
                    |found| found.contains(&format!("`{user}`")) && found.ends_with(&format!(" {workers} workers"))
                )
            );
        }
    }
}
