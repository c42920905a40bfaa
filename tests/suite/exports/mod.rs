//! The exports agree with the result that `run` prints, and with what real servers write.

mod prometheus;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use throttlesim::engine::{Nanos, Time};
use throttlesim::measure::Observer;
use throttlesim::scenario::Document;
use throttlesim::sim::{self, Simulation};

use crate::support::{project, throttlesim};

const SCENARIO: &str = "tests/data/exports.toml";

/// A run with one or more exports, each in a file or folder that is named after its flag.
struct Exported {
    folder: TempDir,
    result: Value,
    /// What it said on standard error.
    note: String,
}

impl Exported {
    fn new(scenario: &str, exports: &[&str], more: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let flags: Vec<_> =
            exports.iter().map(|name| format!("--{name}={}", folder.path().join(name).display())).collect();
        let flags = flags.iter().map(String::as_str).chain(more.iter().copied());
        let (status, result, note) = throttlesim(["run", scenario, "-o", "json"].into_iter().chain(flags));
        assert_eq!(status, 0, "{note}");
        Self { folder, result: serde_json::from_str(&result).unwrap(), note }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The items of one of clusterloader2's summaries, by call.
    fn summary(&self, query: &str) -> BTreeMap<String, Value> {
        let name =
            format!("api-responsiveness/APIResponsivenessPrometheus_{query}throttlesim_2025-01-01T00:00:00Z.json");
        let summary: Value = serde_json::from_str(&self.read(&name)).unwrap();
        let items = summary["dataItems"].as_array().unwrap();
        assert!(items.is_sorted_by_key(|item| -number(&item["data"]["Perc99"])));
        items.iter().map(|item| (call(&item["labels"], ["Verb", "Resource", "Scope"]), item.clone())).collect()
    }

    /// One figure of the printed SLI, for the calls that have it.
    fn sli(&self, figure: &str) -> BTreeMap<String, f64> {
        let rows = self.result["sli"].as_array().unwrap().iter();
        rows.filter_map(|row| Some((call(row, ["verb", "resource", "scope"]), row[figure].as_f64()?))).collect()
    }
}

fn call(labels: &Value, names: [&str; 3]) -> String {
    names.map(|name| labels[name].as_str().unwrap_or_default()).join(" ")
}

fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap()
}

type Row = BTreeMap<String, String>;

fn rows(path: &Path) -> Vec<Row> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn watching_a_run_does_not_change_it() {
    struct Restless;
    impl Observer for Restless {
        fn wants_exchanges(&self) -> bool {
            true
        }

        fn snapshot_times(&self) -> Vec<Time> {
            (0..1000).map(|step| Time::ZERO + Nanos::millis(333) * step).collect()
        }
    }
    let model = Document::load(project(SCENARIO)).unwrap().resolve().unwrap();
    assert_eq!(Simulation::new(&model, 1).observe(&mut Restless).run(), sim::run(&model, 1));
}

#[test]
fn the_summaries_hold_the_printed_sli() {
    let run = Exported::new(SCENARIO, &["api-responsiveness"], &[]);
    for (query, figure) in [("simple_", "p99_s"), ("", "windowed_p99_s")] {
        let (items, printed) = (run.summary(query), run.sli(figure));
        assert!(printed.len() >= 4 && printed.keys().all(|call| items.contains_key(call)));
        for (call, item) in items {
            let printed_ms = printed.get(&call).unwrap_or(&0.0) * 1e3;
            assert!((number(&item["data"]["Perc99"]) - printed_ms).abs() < 2e-6, "{call}: {item}");
        }
    }
}

#[test]
fn the_requests_add_up_to_the_result() {
    let run = Exported::new(SCENARIO, &["requests"], &[]);
    let all = rows(&run.path("requests"));
    let count = |wanted: &dyn Fn(&Row) -> bool| {
        all.iter().filter(|row| row["in_window"] == "true" && wanted(row)).count() as f64
    };
    for (name, level) in run.result["levels"].as_object().unwrap() {
        let ran = count(&|row| &row["priority_level"] == name && !row["seats"].is_empty());
        let refused = count(&|row| &row["priority_level"] == name && row["ending"] == "queue-full");
        assert_eq!([ran, refused], [&level["dispatched"], &level["rejected"]["queue-full"]].map(number), "{name}");
    }
    assert_eq!(count(&|row| !row["sli_ms"].is_empty()), run.sli("count").values().sum::<f64>());
    let endings: BTreeSet<_> = all.iter().map(|row| format!("{} {}", row["ending"], row["code"])).collect();
    let expected =
        ["cancelled 504", "lost ", "queue-full 429", "served 200", "served 201", "time-out 429", "unfinished "];
    assert_eq!(endings, expected.map(String::from).into());
}

#[test]
fn the_dumps_agree_with_each_other_and_with_the_requests() {
    let run = Exported::new(SCENARIO, &["dumps", "requests"], &["--dump-at", "130s"]);
    assert!(!run.path("dumps/apiserver-1").exists(), "that instance is down");
    let dump = |name: &str| -> Vec<Row> {
        let path = run.path(&format!("dumps/apiserver-0/dump_{name}.txt"));
        let mut file =
            csv::ReaderBuilder::new().trim(csv::Trim::All).quoting(false).flexible(true).from_path(path).unwrap();
        let header = file.headers().unwrap().clone();
        let rows =
            file.records().map(|row| header.iter().zip(&row.unwrap()).map(|(a, b)| (a.into(), b.into())).collect());
        rows.filter(|row: &Row| row["PriorityLevelName"] == "global-default").collect()
    };
    let sum = |name, column: &str| dump(name).iter().map(|row| row[column].parse::<usize>().unwrap()).sum::<usize>();

    let ms = |row: &Row, column: &str| row[column].parse::<f64>().unwrap();
    let mut all = rows(&run.path("requests"));
    all.retain(|row| row["instance"] == "0" && row["priority_level"] == "global-default" && ms(row, "at_ms") <= 130e3);
    let past = |column| all.iter().filter(move |row| ms(row, "at_ms") + ms(row, column) <= 130e3);
    let (waiting, present) = (all.len() - past("wait_ms").count(), all.len() - past("total_ms").count());
    assert!(waiting > 0 && present > waiting);

    assert_eq!([sum("priority_levels", "WaitingRequests"), sum("queues", "PendingRequests")], [waiting; 2]);
    assert_eq!(
        [sum("priority_levels", "ExecutingRequests"), sum("queues", "ExecutingRequests")],
        [present - waiting; 2]
    );
    let dispatched = past("wait_ms").filter(|row| !row["seats"].is_empty()).count();
    assert_eq!(sum("priority_levels", "DispatchedRequests"), dispatched);
    assert_eq!(sum("priority_levels", "RejectedRequests"), past("wait_ms").count() - dispatched);
    for queue in dump("queues") {
        let requests = dump("requests").into_iter().filter(|request| request["QueueIndex"] == queue["Index"]);
        let places: Vec<i64> = requests.map(|request| request["RequestIndexInQueue"].parse().unwrap()).collect();
        let [pending, running] = ["PendingRequests", "ExecutingRequests"].map(|column| queue[column].parse().unwrap());
        assert_eq!(places, (0..pending).chain((0..running).map(|_| -1)).collect::<Vec<_>>());
    }
}

/// Each sample's name with one of its labels' names, and with its bucket.
fn vocabulary(lines: impl Iterator<Item = String>) -> BTreeSet<(String, String)> {
    let mut words = BTreeSet::new();
    for line in lines.filter(|line| line.starts_with("apiserver_") && !line.contains("<script>")) {
        let (name, labels) = line.split_once('{').unwrap_or((line.split(' ').next().unwrap(), ""));
        words.insert((name.to_owned(), String::new()));
        for label in labels.split('}').next().unwrap().split(',') {
            let word = if label.starts_with("le=") { label } else { label.split('=').next().unwrap() };
            words.insert((name.to_owned(), word.to_owned()));
        }
    }
    words
}

#[test]
fn names_labels_and_buckets_are_those_of_a_real_server() {
    let real =
        throttlesim::source::open(project("tests/data/recorded/apiserver/what-if-a/metrics-after.txt.gz")).unwrap();
    let real = vocabulary(real.lines().map(Result::unwrap));
    let run = Exported::new(SCENARIO, &["metrics"], &["--set=duration=20s", "--set=change=[]"]);
    let ours = vocabulary(run.read("metrics").lines().map(String::from));
    // Prometheus itself adds these two.
    let unknown: Vec<_> = ours.difference(&real).filter(|(_, word)| !["job", "instance"].contains(&&**word)).collect();
    assert!(ours.len() > 200 && unknown.is_empty(), "{unknown:?}");
}

#[test]
fn names_that_look_like_code_stay_text() {
    let run = Exported::new(SCENARIO, &["metrics", "requests"], &["--set=duration=20s", "--set=change=[]"]);
    assert!(run.read("metrics").contains(r#",subresource="/=<script>\"a\"\\b","#));
    let all = rows(&run.path("requests"));
    let row = all.iter().find(|row| row["task"] == "crowd.get" && row["replica"] == "3").unwrap();
    let user = r#"'=<script>"3", x"#;
    assert_eq!([&row["user"], &row["distinguisher"]], [user; 2]);
}

#[test]
fn the_start_time_moves_every_date() {
    let run = Exported::new("lessons/qps", &["metrics", "dumps"], &["--start-time=2026-03-01T13:00:00+01:00"]);
    assert!(run.read("metrics").contains("\nup{job=\"apiserver\",instance=\"apiserver-0\"} 1 1772366400\n"));
    assert!(run.read("dumps/dump_requests.txt").contains(" 2026-03-01T12:00:29.99"));
}

#[test]
fn a_refused_export_writes_and_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [mine, new] = ["dump_queues.txt", "new"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&mine, "mine").unwrap();
    let many_containers = ["--set=workload.app.replicas=1000", "--set=duration=24h", "--metrics", &new];
    for (flags, problem) in [
        (&["--metrics", &mine, "--requests", &new][..], "already exists"),
        (&["--metrics", &new, "--requests", &mine], "already exists"),
        (&["--requests", &new, "--dumps", folder.path().to_str().unwrap()], "already exists"),
        (&["--metrics", &new, "--requests", &new], "the same file"),
        (&["--dumps", &new, "--dump-at=2m"], "outside the measured window"),
        (&["--metrics", &new, "--start-time=yesterday"], "now-1h"),
        (&many_containers, "million samples"),
    ] {
        let arguments = ["run", "lessons/idle-pod", "--set=workload.app.task.serve.arrival.poisson=0.1"];
        let arguments = arguments.into_iter().chain(["--set=workload.app.task.reconcile.arrival.batch=1"]);
        let (status, _, message) = throttlesim(arguments.chain(flags.iter().copied()));
        assert!(status == 2 && message.contains(problem), "{flags:?}: {message}");
        assert_eq!((fs::read_dir(&folder).unwrap().count(), &*fs::read_to_string(&mine).unwrap()), (1, "mine"));
    }
    assert_eq!(throttlesim(["run", "lessons/wide-lists", "--requests", &mine, "--force"]).0, 0);
    assert!(fs::read_to_string(&mine).unwrap().starts_with("at_ms,"));
}
