//! Feeds text to the reader that `READER` names, and what it accepts to the code that comes next.

#![no_main]

use std::sync::LazyLock;

use throttlesim::import::{self, Inputs};
use throttlesim::kube::{self, Call, Manifests, Objects, User, Version};
use throttlesim::report::run::{Extras, plots, report};
use throttlesim::scenario::{Document, Model};
use throttlesim::source::{Result, Source};
use throttlesim::study::capacity::Ladder;
use throttlesim::study::{Dimension, Summary, diagnose, explain};
use throttlesim::{engine, lint, measure, report, sim};

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").expect("READER is set"));
static DEFAULTS: LazyLock<Objects> = LazyLock::new(|| Objects::defaults(Version::NEWEST));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let read = match READER.as_str() {
        "units" => units,
        "url" => url,
        "scrapes" => scrapes,
        "set" => set,
        "range" => range,
        "manifest" => manifest,
        "scenario" => |text: &str| scenario(text).map(drop),
        "run" => run,
        other => panic!("there is no reader {other}"),
    };
    if let Err(problem) = read(text) {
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
    let request_timeout = engine::Nanos::secs(60);
    let server = explain::Server { version: Version::NEWEST, seats: 600, request_timeout, objects: &DEFAULTS };
    let pricing = explain::Pricing { count: Some(5000), mean_bytes: None, watchers: Some(50), old_etcd: false };
    report::classify::report(&server.explain(User::authenticated(line(4).to_owned(), [line(5)]), call, &pricing))
        .text();
    Ok(())
}

/// Two scrapes, with a form feed between them.
fn scrapes(text: &str) -> Result<()> {
    let (folder, (before, after)) = (tempfile::tempdir().unwrap(), text.split_once('\x0c').unwrap_or((text, text)));
    let paths = ["before", "after"].map(|name| folder.path().join(name));
    paths.iter().zip([before, after]).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    import::import(&Inputs { metrics: paths.into(), interval: Some(engine::Nanos::secs(60)), ..Inputs::default() })
        .map(drop)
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
        report(&Summary::of(&[outcome.clone(), outcome]), extras).text();
    }
    Ok(())
}
