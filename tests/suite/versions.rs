//! What names its version and layout, and that what 0.1.0 stored still opens.

use std::fs::read_to_string;

use serde_json::Value;
use throttlesim::measure::Outcome;

use crate::support::{project, stdout_of, throttlesim};

const OLD: &str = "tests/data/0.1.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const SWEEP: &str = "sweep OLD/scenario.toml --vary workload.app.replicas=1..3 --runs 2";

/// The output of a command line, in which `OLD` stands for the folder of old files.
fn text(command: &str) -> String {
    stdout_of(command.replace("OLD", OLD).split(' '))
}

fn json(command: &str) -> Value {
    serde_json::from_str(&text(&format!("{command} -o json"))).unwrap()
}

fn old(name: &str) -> String {
    read_to_string(project(format!("{OLD}/{name}"))).unwrap()
}

#[test]
fn every_commands_json_names_its_format_once() {
    let folder = tempfile::tempdir().unwrap();
    let scrapes =
        ["before", "after"].map(|when| format!("tests/data/recorded/apiserver/what-if-a/metrics-{when}.txt.gz"));
    let import = format!("import --metrics {} --interval 1m --out {}/new", scrapes.join(" "), folder.path().display());
    for command in [
        "run OLD/scenario.toml",
        "compare OLD/scenario.toml --set workload.app.replicas=2",
        "capacity OLD/scenario.toml --vary workload.app.replicas=1..2",
        "tune OLD/scenario.toml",
        "cpu --cpu 5ms --rate 10 --node-cores 2 --runs 1",
        "seats",
        "classify --as alice get pods",
        "lint OLD/scenario.toml",
        "examples list-flood",
        &import,
    ] {
        let (status, printed, said) = throttlesim(format!("{command} -o json").replace("OLD", OLD).split(' '));
        assert_eq!(status, 0, "{command}: {said}");
        let named: Vec<_> = printed.lines().filter(|line| line.starts_with("  \"format\":")).collect();
        assert_eq!(named, ["  \"format\": 1,"], "{command}");
    }
    for list in [json("examples"), json(SWEEP)] {
        let items = list.as_array().unwrap();
        assert!(!items.is_empty() && items.iter().all(|item| item["format"] == 1), "{list}");
    }
}

#[test]
fn a_result_and_a_sweep_part_name_the_version_that_made_them() {
    for runs in [1, 2] {
        assert_eq!(json(&format!("run OLD/scenario.toml --runs {runs}"))["throttlesim_version"], VERSION);
    }
    let point: Value = serde_json::from_str(&text(&format!("{SWEEP} --shard 1/2"))).unwrap();
    assert_eq!(point["throttlesim_version"], VERSION);
    let rows = text(&format!("{SWEEP} --shard 1/2 -o csv"));
    let last_cells: Vec<_> = rows.lines().filter_map(|row| row.rsplit(',').next()).collect();
    assert_eq!(last_cells, ["throttlesim_version", VERSION]);
}

#[test]
fn an_old_result_opens() {
    let outcome: Outcome = serde_json::from_str(&old("result.json")).unwrap();
    let stored: Value = serde_json::from_str(&old("result.json")).unwrap();
    assert_eq!((outcome.format, &outcome.throttlesim_version), (1, &None));
    assert_eq!(outcome.tasks["app.get"].latency_ms.p99.unwrap(), stored["tasks"]["app.get"]["latency_ms"]["p99"]);
}

#[test]
fn old_sweep_parts_merge_among_themselves_and_with_no_others() {
    for kind in ["jsonl", "csv"] {
        assert_eq!(text(&format!("sweep --merge OLD/part-1.{kind} OLD/part-0.{kind} -o csv")), old("sweep.csv"));
    }
    let folder = tempfile::tempdir().unwrap();
    let new = folder.path().join("part-1.jsonl");
    std::fs::write(&new, text(&format!("{SWEEP} --shard 1/2"))).unwrap();
    let (status, _, said) = throttlesim(["sweep", "--merge", &format!("{OLD}/part-0.jsonl"), new.to_str().unwrap()]);
    assert!(status == 2 && said.contains("another sweep"), "{said}");
}
