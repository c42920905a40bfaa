//! The scenarios that the page offers, and what it shows for a setting of their controls.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::controls::{Control, controls};
use crate::measure::{Outcome, Recording, Verdict};
use crate::report::diagnosis::explain;
use crate::report::format::shell_word;
use crate::report::run::{Extras, plots, report};
use crate::scenario::{Document, EXAMPLES, Model};
use crate::sim::Simulation;
use crate::source::{Diagnostic, Result};
use crate::study::{Summary, diagnose};
use crate::units::{millis, percent};

/// A run stops here with what it has, after a few seconds at most.
const MAX_EVENTS: u64 = 30_000_000;

/// The lock keeps runs to one at a time.
pub struct Playground {
    scenarios: Mutex<IndexMap<String, Scenario>>,
}

struct Scenario {
    document: Document,
    /// What `run` needs to load it, quoted for a shell.
    arguments: String,
    /// They depend on which levels have traffic, which the first run shows.
    controls: Option<Vec<Control>>,
}

/// With a problem, it may still have the controls that can mend it.
#[derive(Default, Serialize)]
struct Answer {
    controls: Vec<Control>,
    view: Option<View>,
    problem: Option<String>,
}

#[derive(Serialize)]
struct View {
    title: Option<String>,
    about: Option<String>,
    verdict: Verdict,
    html: String,
    /// By task: p50, p99, failed and 429s, to set beside a baseline's.
    clients: Vec<(String, [String; 4])>,
    command: String,
    /// The APF objects that the controls changed.
    yaml: String,
    toml: String,
}

impl Playground {
    /// Offers `first`, and then the built-in scenarios under the same memory budget.
    pub fn new(first: Document, arguments: String) -> Result<Self> {
        first.resolve()?;
        let budget = first.memory_budget();
        let mut scenarios = IndexMap::from([(first.name().to_owned(), Scenario::new(first, arguments))]);
        for example in EXAMPLES {
            let mut document = Document::from_text(example.name, example.text, None)?;
            document.limit_memory(budget);
            scenarios.entry(example.name.into()).or_insert(Scenario::new(document, example.name.into()));
        }
        Ok(Self { scenarios: Mutex::new(scenarios) })
    }

    /// The scenarios' names, as a JSON array.
    pub fn names(&self) -> String {
        json!(Vec::from_iter(self.scenarios.lock().unwrap_or_else(PoisonError::into_inner).keys())).to_string()
    }

    /// What the page shows, as JSON. `settings` holds the `scenario`, and the stop of each control that was moved.
    pub fn run(&self, settings: BTreeMap<String, String>) -> String {
        json!(self.answer(settings)).to_string()
    }

    fn answer(&self, mut settings: BTreeMap<String, String>) -> Answer {
        let mut scenarios = self.scenarios.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(scenario) = settings.remove("scenario").and_then(|name| scenarios.get_mut(&name)) else {
            return Answer { problem: Some("choose a scenario from the list".into()), ..Answer::default() };
        };
        let view = scenario.view(&settings);
        let controls = scenario.controls.clone().unwrap_or_default();
        Answer { controls, problem: view.as_ref().err().map(ToString::to_string), view: view.ok() }
    }
}

impl Scenario {
    fn new(mut document: Document, arguments: String) -> Self {
        document.seal();
        Self { document, arguments, controls: None }
    }

    fn view(&mut self, settings: &BTreeMap<String, String>) -> Result<View> {
        let original = self.document.resolve()?;
        let mut first_run = None;
        let controls = self
            .controls
            .get_or_insert_with(|| controls(&self.document, &original, first_run.insert(simulate(&original))));
        let (mut document, mut command) = (self.document.clone(), format!("throttlesim run {}", self.arguments));
        for (key, stop) in settings {
            // Only what the server itself offered reaches the scenario.
            if !controls.iter().any(|control| control.key == *key && control.stops.contains(stop)) {
                return Err(Diagnostic::error(format!("no control sets `{key}` to `{stop}`")).help("press Reset"));
            }
            let assignment = format!("{key}={stop}");
            document.set(&assignment)?;
            command += &format!(" \\\n  --set {}", shell_word(&assignment));
        }
        let model = document.resolve()?;
        let outcome = first_run.filter(|_| settings.is_empty()).unwrap_or_else(|| simulate(&model));
        let diagnosis = explain(&diagnose(&model, &outcome), None);
        let extras = Extras { diagnosis, plots: plots::all(&model, &outcome), whole: true, ..Extras::default() };
        Ok(View {
            verdict: outcome.verdict,
            clients: clients(&outcome),
            html: report(&Summary::of(&[outcome]), extras).html_blocks(),
            command,
            yaml: model.apiserver.objects.changed_from(&original.apiserver.objects).to_yaml(),
            toml: document.expanded()?,
            title: model.title,
            about: model.about,
        })
    }
}

fn simulate(model: &Model) -> Outcome {
    let recording = Recording::PLOTS;
    Simulation::new(model, model.seed).record(recording).stop_after(MAX_EVENTS).run()
}

fn clients(outcome: &Outcome) -> Vec<(String, [String; 4])> {
    let figures = outcome.tasks.values().map(|task| {
        let latency = task.latency_ms;
        [millis(latency.p50), millis(latency.p99), percent(task.failed_share()), percent(task.throttled_share())]
    });
    outcome.tasks.keys().cloned().zip(figures).collect()
}
