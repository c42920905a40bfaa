//! `run`.

use std::path::PathBuf;

use super::Status;
use super::exports::Exports;
use super::files::Files;
use super::flags::{Check, Output, Overrides};
use super::terminal::{self, Progress};
use crate::report::Length;
use crate::report::diagnosis::{Diagnosed, explain};
use crate::report::run::{Extras, plots, report};
use crate::source::Result;
use crate::study::{
    STEPS_PER_RUN, Summary, Uncertainty, Watcher, check_room_for, diagnose, readings, replicate, replicate_after, seeds,
};

/// Simulate a scenario: what its clients see, whether its objectives hold, and where the time goes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim run list-flood
  throttlesim run gomaxprocs-node --runs 10 --report gomaxprocs.html
  throttlesim run my-scenario.toml -f new-levels.yaml --set apiserver.version=1.34 --check")]
pub(super) struct Args {
    /// A TOML file, or one of the names that `examples` lists
    scenario: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Repeat with this many seeds, on all cores, for confidence intervals. 1 is a single simulation, with no range
    /// [default: one seed, and its range]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    runs: Option<u32>,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    files: Files,
    /// Print one scenario file that holds every override and manifest, and do not run it
    #[arg(long, conflicts_with_all = ["check", "format", "report", "plots", "Exports"])]
    show_config: bool,
    #[command(flatten)]
    exports: Exports,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let document = self.overrides.load(&self.scenario)?;
        let model = document.resolve()?;
        if self.show_config {
            terminal::print(document.expanded()?)?;
            return Ok(Status::Done);
        }
        let seeds = seeds(model.seed, self.runs.unwrap_or(1));
        if seeds.len() > 1 {
            check_room_for(&model, seeds.len(), 1)?;
        }
        self.files.check()?;
        let exported = self.exports.write(&model, &self.files)?;
        let progress = Progress::new("simulating", 0);
        let readings = if self.runs == Some(1) { Vec::new() } else { readings(&document, &model, &progress)? };
        progress.expect(STEPS_PER_RUN * (seeds.len() - usize::from(exported.is_some())) as u64);
        progress.foresee(readings.len());
        let runs = match exported {
            Some(first) => replicate_after(first, &model, &seeds, &progress),
            None => replicate(&model, &seeds, self.files.recording(), &progress),
        };
        progress.foresee(0);
        let range = Uncertainty::of(&readings, &runs, &progress);
        drop(progress);
        let summary = Summary { range, ..Summary::of(&runs) };
        let diagnosis = explain(&diagnose(&model, &summary.mean), Some(&self.overrides.arguments(&self.scenario)));
        let brief = || report(&summary, Extras { diagnosis: diagnosis.clone(), ..Extras::default() }, Length::Brief);
        self.output.print(&Diagnosed { result: &summary, diagnosis: &diagnosis }, brief)?;
        if self.files.wanted() {
            let extras = Extras { about: model.about.clone(), diagnosis, plots: plots::all(&model, &runs[0]) };
            let input = ("The scenario, with every override and manifest:".into(), document.expanded()?);
            self.files.write(report(&summary, extras, Length::Illustrated), &[input])?;
        }
        Ok(self.check.status(summary.runs_missed > 0))
    }
}
