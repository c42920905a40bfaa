//! `capacity`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Status;
use super::files::Files;
use super::flags::{Check, Output, Overrides, Runs};
use super::terminal::{Progress, with_format};
use crate::report::capacity::report;
use crate::report::diagnosis::{Diagnosed, explain};
use crate::source::Result;
use crate::study::capacity::{Goal, Ladder, capacity};

/// Find the largest or smallest value of one key that meets the objectives, and what breaks beyond it
///
/// With --check, the exit status is 1 if no value meets them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim capacity list-flood --vary workload.flood.replicas
  throttlesim capacity gomaxprocs-limit --vary workload.app.cpu.limit=1..8 --find smallest
  throttlesim capacity cluster-100 --vary cluster.nodes=100..5000:100 --report capacity.html")]
pub(super) struct Args {
    /// A TOML file, or one of the names that `examples` lists
    scenario: PathBuf,
    /// The key to vary: KEY searches around its present value, KEY=LOW..HIGH within a range, and KEY=VALUES
    /// among values written as for `sweep`
    #[arg(long, value_name = "KEY[=VALUES]")]
    vary: String,
    /// Find the largest or the smallest value [default: largest if high values miss, smallest if low values do]
    #[arg(long, value_name = "END", value_parser = PossibleValuesParser::new(["largest", "smallest"]).map(goal))]
    find: Option<Goal>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    runs: Runs<6>,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    files: Files,
}

fn goal(word: String) -> Goal {
    if word == "largest" { Goal::Largest } else { Goal::Smallest }
}

impl Args {
    pub(super) fn run(mut self) -> Result<Status> {
        let document = self.overrides.load(&self.scenario)?;
        let ladder = Ladder::parse(&self.vary, &document)?;
        self.files.check()?;
        let capacity = capacity(&document, &ladder, self.find, self.runs.runs, &Progress::new("searching", 0))?;
        self.overrides.set.extend(capacity.beyond.iter().map(|value| format!("{}={value}", capacity.key)));
        let diagnosis = explain(&capacity.diagnosis, Some(&self.overrides.arguments(&self.scenario)));
        self.output.print(&with_format(Diagnosed { result: &capacity, diagnosis: &diagnosis }), || {
            report(&capacity, &diagnosis, false)
        })?;
        if self.files.wanted() {
            self.files.write(report(&capacity, &diagnosis, true), &[("The scenario:".into(), document.to_string())])?;
        }
        Ok(self.check.status(capacity.value.is_none()))
    }
}
