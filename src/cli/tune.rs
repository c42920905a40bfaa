//! `tune`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;

use super::Status;
use super::files::Files;
use super::flags::{Check, Output, Overrides, Runs};
use super::terminal::{self, Progress};
use crate::report::Length;
use crate::report::format::shell_word;
use crate::report::tune::{Answer, Manifests};
use crate::scenario::{Model, dotted_key};
use crate::source::{Diagnostic, Result, Source, did_you_mean};
use crate::study::tune::{Change, CpuChange, Disagreement, Finding, Options, WorkloadManifest, tune};

/// Search for the smallest change to APF objects, CPU limits and GOMAXPROCS that meets the objectives
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim tune list-flood
  throttlesim tune my-scenario.toml -f my-cluster.yaml -o yaml | kubectl apply --dry-run=server -f -
  throttlesim tune my-scenario.toml --only cpu --workload app=my-deployment.yaml -o yaml")]
pub(super) struct Args {
    /// A TOML file, or one of the names that `examples` lists
    scenario: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Change only APF objects, or only workloads' CPU limits and GOMAXPROCS
    #[arg(long, value_enum, value_name = "KIND")]
    only: Option<Kind>,
    /// Also try the apiserver's seats, CPU limit and GOMAXPROCS, which a managed cluster cannot set
    #[arg(long)]
    allow_server_flags: bool,
    /// The Deployment, StatefulSet or DaemonSet of a workload, into which -o yaml writes the CPU settings (repeatable)
    #[arg(long, value_name = "NAME[/CONTAINER]=FILE")]
    workload: Vec<String>,
    /// The most changes to try
    #[arg(long, value_name = "N", default_value_t = Options::BUDGET, value_parser = clap::value_parser!(u16).range(1..=5000))]
    budget: u16,
    #[command(flatten)]
    runs: Runs<{ Options::RUNS }>,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    output: Output<Format>,
    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Apf,
    Cpu,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    /// The change, for `kubectl apply`
    Yaml,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let document = self.overrides.load(&self.scenario)?;
        let workloads = self.workloads(&document.resolve()?)?;
        self.files.check()?;
        let options = Options {
            apf: self.only != Some(Kind::Cpu),
            cpu: self.only != Some(Kind::Apf),
            server: self.allow_server_flags,
            runs: self.runs.runs,
            budget: self.budget.into(),
            recording: self.files.recording(),
        };
        let tuning = tune(&document, &options, &Progress::new("searching", 0))?;
        check_workloads(&workloads, &tuning.change)?;
        let manifests = Manifests::new(&tuning.change, &tuning.model, &workloads);
        let answer = Answer::new(&tuning, &options, manifests, &self.overrides.arguments(&self.scenario));
        match self.output.format {
            Format::Text => terminal::print_report(&answer.report(Length::Brief)),
            Format::Json => terminal::print_json(&answer),
            Format::Markdown => terminal::print(answer.report(Length::Whole).markdown()),
            Format::Yaml => terminal::print(answer.yaml()).inspect(|()| note_what_yaml_lacks(&answer)),
        }?;
        if self.files.wanted() {
            self.files
                .write(answer.report(Length::Illustrated), &[("Today's scenario:".into(), document.expanded()?)])?;
        }
        Ok(self.check.status(!tuning.meets_objectives()))
    }

    /// The manifests of `--workload`, by the names of their workloads.
    fn workloads(&self, model: &Model) -> Result<BTreeMap<String, WorkloadManifest>> {
        let mut manifests = BTreeMap::new();
        for flag in &self.workload {
            let (name, manifest) = read_workload(flag, model)?;
            if manifests.contains_key(name) {
                return Err(Diagnostic::error(format!("`--workload` is given twice for `{name}`"))
                    .help("a workload is one container, so keep one of the two"));
            }
            manifests.values().try_for_each(|other| manifest.check_beside(other))?;
            manifests.insert(name.into(), manifest);
        }
        Ok(manifests)
    }
}

/// Reads `NAME[/CONTAINER]=FILE`, and refuses a container that is not the scenario's.
fn read_workload<'a>(flag: &'a str, model: &Model) -> Result<(&'a str, WorkloadManifest)> {
    let (name, file) = flag.split_once('=').ok_or_else(|| {
        Diagnostic::error(format!("`--workload {flag}` names no workload")).help("write --workload NAME=FILE")
    })?;
    let (name, container) = name.split_once('/').map_or((name, None), |(name, container)| (name, Some(container)));
    let workload = model.workloads.iter().find(|workload| workload.name == name).ok_or_else(|| {
        Diagnostic::error(format!("the scenario has no workload `{name}`"))
            .maybe_help(did_you_mean(name, model.workloads.iter().map(|workload| &workload.name)))
    })?;
    let manifest = WorkloadManifest::parse(&Source::read(file)?, container, model.apiserver.version)?;
    let disagreements = workload.cpu.iter().flat_map(|cpu| manifest.disagreements(cpu));
    Diagnostic::all(disagreements.map(|Disagreement { problem, remedy: (key, value) }| {
        let set = shell_word(&format!("{}={value}", dotted_key(["workload", name, "cpu", key])));
        problem.help(format!("if this manifest is what runs today, add `--set {set}`"))
    }))?;
    Ok((name, manifest))
}

/// Refuses a change that a manifest cannot take, and names each manifest that the change does not touch.
fn check_workloads(workloads: &BTreeMap<String, WorkloadManifest>, change: &Change) -> Result<()> {
    for (name, manifest) in workloads {
        match CpuChange::of(change, name) {
            Some(cpu) => manifest.check_takes(cpu)?,
            None => terminal::diagnose(&Diagnostic::warning(format!(
                "`--workload` has no effect for `{name}`: its CPU request, its limit and its GOMAXPROCS all stay"
            ))),
        }
    }
    Ok(())
}

/// Nobody reads the comments of YAML that goes down a pipe.
fn note_what_yaml_lacks(answer: &Answer) {
    if !answer.is_ready_to_apply() {
        terminal::note(&format!("{}. No object was written.", answer.verdict().1));
        return;
    }
    if answer.finding == Finding::PartlyRepaired {
        terminal::note(&format!("{}.", answer.verdict().1));
    }
    answer.by_hand.iter().for_each(|change| terminal::note(&format!("Not in the YAML: {change}")));
    answer.manifests.notes.iter().for_each(|note| terminal::note(note));
    if !answer.manifests.commands.is_empty() {
        terminal::note(&format!("{}\n  {}", Manifests::THEN, answer.manifests.commands.join("\n  ")));
    }
}
