//! Feeds text to the reader that `READER` names, and what it accepts to the code that comes next.

#![no_main]

use std::panic::{catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use throttlesim::import::prometheus::Prometheus;
use throttlesim::import::{self, Inputs, PodMetrics, Window};
use throttlesim::kube::{self, Call, Manifests, Objects, User, Version};
use throttlesim::page::Playground;
use throttlesim::report::Length;
use throttlesim::report::run::{Extras, plots, report};
use throttlesim::scenario::{Document, MemoryBudget, Model};
use throttlesim::source::{Result, Source};
use throttlesim::study::capacity::Ladder;
use throttlesim::study::{Dimension, Summary, diagnose, explain};
use throttlesim::{engine, lint, measure, report, sim};

const MINUTE: engine::Nanos = engine::Nanos::secs(60);

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").expect("READER is set"));
static DEFAULTS: LazyLock<Objects> = LazyLock::new(|| Objects::defaults(Version::NEWEST));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let none = Inputs::default();
    let read = match READER.as_str() {
        "units" => units(text),
        "url" => url(text),
        "scrapes" => import(text, |metrics| Inputs { metrics, interval: Some(MINUTE), ..none }),
        "audit" => import(text, |audit| Inputs { audit, ..none }),
        "pods" => import(text, |manifests| Inputs { manifests, ..none }),
        "prometheus" => import(text, |paths| Inputs { prometheus: Some(Prometheus::Saved(paths)), ..none }),
        "pod-metrics" => pod_metrics(text),
        "question" => question(text),
        "set" => set(text),
        "range" => range(text),
        "manifest" => manifest(text),
        "scenario" => scenario(text).map(drop),
        "run" => run(text),
        other => panic!("there is no reader {other}"),
    };
    if let Err(problem) = read {
        assert!(!problem.to_string().contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    }
});

fn units(text: &str) -> Result<()> {
    let quantities = kube::parse_bytes(text).and(kube::parse_millicores(text));
    let duration = kube::parse_duration(text)?;
    assert_eq!(kube::parse_duration(&duration.to_string()).ok(), Some(duration));
    quantities.map(drop)
}

/// Lines: a verb and a resource or URL, a namespace, a name, a query, a user, a group.
fn url(text: &str) -> Result<()> {
    let line = |index| text.lines().nth(index).unwrap_or_default();
    let call = Call::from_words(line(0), line(1), line(2), line(3))?;
    let server = explain::Server { version: Version::NEWEST, seats: 600, request_timeout: MINUTE, objects: &DEFAULTS };
    let pricing = explain::Pricing { count: Some(5000), mean_bytes: None, watchers: Some(50), old_etcd: false };
    report::classify::report(&server.explain(User::authenticated(line(4).to_owned(), [line(5)]), call, &pricing))
        .text();
    Ok(())
}

/// Saves the text as one file, or as two if it has a form feed.
fn with_files<T>(text: &str, read: impl FnOnce(Vec<PathBuf>) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let save = |(part, name)| {
        let path = folder.path().join(name);
        std::fs::write(&path, part).unwrap();
        path
    };
    read(text.splitn(2, '\x0c').zip(["first", "second"]).map(save).collect())
}

fn import(text: &str, inputs: impl FnOnce(Vec<PathBuf>) -> Inputs) -> Result<()> {
    with_files(text, |paths| import::import(&inputs(paths))).map(drop)
}

/// Prometheus' answers about the pod `shop/web-1`.
fn pod_metrics(text: &str) -> Result<()> {
    let pod = PodMetrics {
        namespace: "shop".into(),
        pod: "web-1".into(),
        container: None,
        latency_metric: "http_request_duration_seconds".into(),
        labels: Vec::new(),
    };
    with_files(text, |paths| pod.read(&Prometheus::Saved(paths), Window::default())).map(drop)
}

/// What a page asks, and so what a link can hold. Long work is cancelled, as `serve` cancels it.
fn question(text: &str) -> Result<()> {
    let start = Instant::now();
    let progress = |_| {
        if start.elapsed() > Duration::from_millis(100) {
            resume_unwind(Box::new("cancelled"));
        }
    };
    // A panic never gets here: the fuzzer's hook has aborted by then.
    let _ = catch_unwind(|| Playground::new(None, MemoryBudget::of_bytes(2e8)).answer(text, &progress));
    Ok(())
}

/// A built-in scenario that may name no file.
fn base() -> Result<Document> {
    let mut document = Document::load("lost-lease")?;
    document.seal();
    Ok(document)
}

fn set(text: &str) -> Result<()> {
    let mut document = base()?;
    text.lines().try_for_each(|assignment| document.set(assignment))?;
    document.expanded().map(drop)
}

fn range(text: &str) -> Result<()> {
    // A ladder checks each of its values against the scenario, which for thousands takes too long to fuzz.
    if Dimension::parse(text).is_ok_and(|dimension| dimension.values.len() > 50) {
        return Ok(());
    }
    Ladder::parse(text, &base()?).map(drop)
}

fn manifest(text: &str) -> Result<()> {
    let version = Version::NEWEST;
    let manifests = Manifests::parse(&Source::new("fuzz", text), version)?;
    if !manifests.objects.is_empty() {
        let printed = Objects::parse(&Source::new("printed", manifests.objects.to_yaml()), version);
        assert_eq!(printed.unwrap(), manifests.objects);
    }
    let input =
        lint::Input { version, seats: 600, node_cores: 16, base: &DEFAULTS, manifests: &manifests, scenario: None };
    lint::lint(&input, &[])?.iter().for_each(|finding| drop(finding.to_string()));
    Ok(())
}

fn scenario(text: &str) -> Result<Model> {
    let printed = Document::from_text("fuzz", text, None)?.expanded()?;
    Ok(Document::from_text("printed", &printed, None).and_then(|again| again.resolve()).expect("it reads back"))
}

/// The start of a small scenario's run, and its report.
fn run(text: &str) -> Result<()> {
    let model = Document::from_text("fuzz", text, None)?.resolve()?;
    if model.memory_bytes < 1e6 {
        let outcome = sim::Simulation::new(&model, 1).record(measure::Recording::PLOTS).stop_after(0).run();
        let diagnosis = report::diagnosis::explain(&diagnose(&model, &outcome), None);
        let extras = Extras { diagnosis, plots: plots::all(&model, &outcome), ..Extras::default() };
        report(&Summary::of(&[outcome.clone(), outcome]), extras, Length::Brief).text();
    }
    Ok(())
}
