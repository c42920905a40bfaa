//! What names its version and layout, that what 0.1.0 stored still opens, and that what it documented still works.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, read_dir, read_to_string};
use std::path::Path;

use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;
use serde_json::Value;
use throttlesim::measure::Outcome;
use throttlesim::scenario::Example;
use throttlesim::sim;

use crate::support::{load, project, stdout_of, throttlesim};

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

fn old_json<T: DeserializeOwned>(name: &str) -> T {
    serde_json::from_reader(GzDecoder::new(File::open(project(format!("{OLD}/{name}.json.gz"))).unwrap())).unwrap()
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

fn scenarios_in(folder: &Path) -> Vec<String> {
    let paths = read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths =
        paths.flat_map(|path| if path.is_dir() { scenarios_in(&path) } else { vec![path.display().to_string()] });
    paths.filter(|path| path.trim_end_matches(".gz").ends_with(".toml")).collect()
}

#[test]
fn old_scenarios_run_and_the_built_in_ones_keep_their_names() {
    let paths = scenarios_in(&project(OLD));
    assert_eq!(paths.len(), 40);
    for path in paths {
        let outcome = sim::run(&load(&path, &["duration=40s", "warmup=0s", "drain=5s"]), 1);
        assert!(!outcome.is_stopped() && outcome.tasks.values().any(|task| task.ok.0 > 0.0), "{path}");
        if let Some((_, file)) = path.split_once("built-in/") {
            assert!(Example::find(file.trim_end_matches(".toml")).is_some(), "{file}");
        }
    }
}

#[test]
fn the_old_keys_and_flags_are_still_there() {
    fn keys(schema: &Value) -> BTreeSet<&String> {
        let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let inner = schema.as_object().into_iter().flat_map(|fields| fields.values());
        own.chain(inner.chain(schema.as_array().into_iter().flatten()).flat_map(keys)).collect()
    }
    let (then, now): (Value, Value) = (old_json("schema"), serde_json::from_str(&text("schema")).unwrap());
    assert!(keys(&then).len() > 100 && keys(&then).is_subset(&keys(&now)), "{:?}", &keys(&then) - &keys(&now));
    for (command, flags) in old("flags.txt").lines().map(|line| line.split_once(' ').unwrap()) {
        let help = text(&format!("{command} --help"));
        let listed = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let listed = Vec::from_iter(listed.flat_map(|line| line.split([' ', ',', '[', '='])));
        flags.split(' ').for_each(|flag| assert!(listed.contains(&flag), "{command} has lost {flag}"));
    }
}

/// Each field as `PATH: TYPE`.
fn fields(value: &Value, path: &str) -> Vec<String> {
    let has_names =
        ["/tasks", "/workloads", "/levels", "/slowest_ms", "/failed_ms"].iter().any(|it| path.ends_with(it));
    let inside = |key: &str, value| fields(value, &format!("{path}/{}", if has_names { "*" } else { key }));
    match value {
        Value::Object(all) => all.iter().flat_map(|(key, value)| inside(key, value)).collect(),
        Value::Array(all) => all.iter().flat_map(|value| inside("*", value)).collect(),
        Value::Null => Vec::new(),
        Value::Bool(_) => vec![format!("{path}: boolean")],
        Value::Number(_) => vec![format!("{path}: number")],
        Value::String(_) => vec![format!("{path}: string")],
    }
}

#[test]
fn an_old_json_field_is_still_there_unless_the_changelog_has_its_upgrade_step() {
    const STEPS: [(&str, &str); 2] =
        [("/recommendation/", "`recommendation` keeps only `row` and `met`"), ("/service/spread", "`service.spread`")];
    let (changelog, folder) = (read_to_string(project("CHANGELOG.md")).unwrap(), tempfile::tempdir().unwrap());
    let has_step = |field: &str| STEPS.iter().any(|(start, step)| field.starts_with(start) && changelog.contains(step));
    for (command, then) in old_json::<BTreeMap<String, Vec<String>>>("fields") {
        let line = format!("{command} -o json").replace("OLD", OLD);
        let new = folder.path().join("new").display().to_string();
        let (_, printed, said) = throttlesim(line.split(' ').map(|word| if word == "NEW" { &new } else { word }));
        let now = fields(&serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{command}: {said}")), "");
        let lost = Vec::from_iter(then.iter().filter(|field| !now.contains(field) && !has_step(field)));
        assert!(lost.is_empty(), "`{command}` has lost {lost:#?}");
    }
}

#[test]
#[cfg(unix)]
fn the_commands_of_the_old_docs_work() {
    let results: Result<Vec<_>, _> = crate::docs::check(&project(format!("{OLD}/commands.md"))).into_iter().collect();
    assert!(results.unwrap_or_else(|problem| panic!("{problem}")).into_iter().filter(|&ran| ran).count() >= 40);
}

mod library {
    include!("../data/0.1.0/shares.rs");

    #[test]
    fn the_old_example_builds_and_runs() {
        main().unwrap();
    }
}
