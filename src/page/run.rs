//! One run: whole for the playground, or recorded for a figure.

use serde::Serialize;

use super::controls::{Control, controls};
use super::progress::Progress;
use super::replay::{Recorder, Replay, Scene};
use super::setup::{Loaded, Settings, Setup, Shelf, is_apf};
use super::standing::Standing;
use crate::kube::Objects;
use crate::measure::{Outcome, Recording, Verdict};
use crate::report::diagnosis::{Diagnosed, explain};
use crate::report::run::{Extras, plots, report};
use crate::report::{Block, Length, Report, Tone};
use crate::scenario::Model;
use crate::sim::Simulation;
use crate::source::Result;
use crate::study::{Summary, diagnose, run_all};

#[derive(Serialize)]
pub(super) struct Run {
    title: Option<String>,
    about: Option<String>,
    standing: Standing,
    /// The verdicts of the report that are neither good nor bad news.
    doubts: Vec<String>,
    controls: Vec<Control>,
    /// The stretches that are most worth watching.
    scenes: Vec<Scene>,
    html: String,
    /// The next three each reproduce this run.
    command: String,
    toml: String,
    json: String,
    /// The APF objects that were pasted or changed.
    yaml: String,
    /// Where the page has other settings too.
    yaml_alone: Option<YamlAlone>,
}

#[derive(Serialize)]
struct YamlAlone {
    lacks: Vec<String>,
    verdict: Option<Verdict>,
}

pub(super) fn run(shelf: &Shelf, setup: &Setup, progress: &Progress) -> Result<Run> {
    let Loaded { document, settings, arguments } = shelf.load(setup)?;
    let model = document.resolve()?;
    let summary = Summary::of(&[simulate(&model, Recording::PLOTS, progress)]);
    let outcome = &summary.mean;
    let diagnosis = explain(&diagnose(&model, outcome), Some(&arguments));
    let json = serde_json::to_string_pretty(&Diagnosed { result: &summary, diagnosis: &diagnosis });
    let standing = Standing::new(outcome, &diagnosis);
    let before = model_of(shelf, &setup.without_apf_changes())
        .map_or_else(|_| Objects::defaults(model.apiserver.version).into(), |model| model.apiserver.objects);
    let yaml = model.apiserver.objects.changed_from(&before).to_yaml();
    let diagnosis = explain(&diagnose(&model, outcome), None);
    let extras = Extras { diagnosis, plots: plots::all(&model, outcome), ..Extras::default() };
    let report = report(&summary, extras, Length::Illustrated);
    let doubt =
        |block: &Block| if let Block::Verdict(Tone::Doubtful, text) = block { Some(text.clone()) } else { None };
    Ok(Run {
        doubts: report.blocks.iter().filter_map(doubt).collect(),
        controls: controls(&document, &model, outcome, &standing, &settings),
        scenes: Scene::most_telling(&model, outcome),
        html: report.html_blocks(),
        command: format!("throttlesim run {arguments} --runs 1"),
        toml: document.expanded()?,
        json: json.expect("results have string keys") + "\n",
        yaml_alone: (!yaml.is_empty()).then(|| yaml_alone(shelf, setup, progress)).flatten(),
        yaml,
        standing,
        title: model.title,
        about: model.about,
    })
}

fn model_of(shelf: &Shelf, setup: &Setup) -> Result<Model> {
    shelf.load(setup)?.document.resolve()
}

fn simulate(model: &Model, recording: Recording, progress: &Progress) -> Outcome {
    run_all(&[(model, &[model.seed])], recording, progress).remove(0).remove(0)
}

/// Whoever applies the YAML gets none of the other settings, and perhaps another verdict.
fn yaml_alone(shelf: &Shelf, setup: &Setup, progress: &Progress) -> Option<YamlAlone> {
    let (settings, others): (Settings, Settings) = setup.settings.clone().into_iter().partition(|(key, _)| is_apf(key));
    (!others.is_empty()).then(|| YamlAlone {
        lacks: others.iter().map(|(key, value)| format!("{key}={value}")).collect(),
        verdict: model_of(shelf, &Setup { settings, ..setup.clone() })
            .map(|model| simulate(&model, Recording::default(), progress).verdict)
            .ok(),
    })
}

#[derive(Serialize)]
pub(super) struct Watched {
    standing: Standing,
    /// As they were simulated.
    settings: Settings,
    replay: Option<Replay>,
    html: String,
}

pub(super) fn watch(
    shelf: &Shelf,
    setup: &Setup,
    scene: Option<Scene>,
    show: &[String],
    progress: &Progress,
) -> Result<Watched> {
    let Loaded { document, settings, .. } = shelf.load(setup)?;
    let model = document.resolve()?;
    let recording = Recording { plots: !show.is_empty() };
    let mut recorder = scene.map(|scene| Recorder::new(&model, scene, progress.tell)).transpose()?;
    let outcome = match &mut recorder {
        Some(recorder) => Simulation::new(&model, model.seed).record(recording).observe(recorder).run(),
        None => simulate(&model, recording, progress),
    };
    Ok(Watched {
        standing: Standing::new(&outcome, &explain(&diagnose(&model, &outcome), None)),
        settings,
        replay: recorder.map(Recorder::finish),
        html: if show.is_empty() { String::new() } else { parts(&model, outcome, show).html_blocks() },
    })
}

fn parts(model: &Model, outcome: Outcome, wanted: &[String]) -> Report {
    let extras = Extras { plots: plots::all(model, &outcome), ..Extras::default() };
    let blocks = report(&Summary::of(&[outcome]), extras, Length::Illustrated).blocks;
    let part = |name: &String| {
        blocks.iter().enumerate().find_map(|(at, block)| match block {
            Block::Plot(plot) if plot.name == *name => blocks.get(at..=at),
            Block::Heading(heading) if heading.starts_with(name) => blocks.get(at..=at + 1),
            _ => None,
        })
    };
    Report { title: String::new(), blocks: wanted.iter().filter_map(part).flatten().cloned().collect() }
}
