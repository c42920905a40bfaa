//! `size`.

use std::path::PathBuf;

use super::Status;
use super::flags::{Check, Output, Overrides, Runs};
use super::terminal::{Progress, with_format};
use crate::report::diagnosis::Diagnosed;
use crate::report::sizing::{explain, report};
use crate::source::Result;
use crate::study::sizing::size;

/// Find the cores and memory that each apiserver needs, also when one is lost and in a rolling restart
///
/// With --check, the exit status is 1 if no size meets every objective.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim size cluster-100
  throttlesim size cluster-100 --set cluster.nodes=1000 --set apiserver.replicas=5")]
pub(super) struct Args {
    /// A TOML file, or one of the names that `examples` lists
    scenario: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    runs: Runs<2>,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let model = self.overrides.load(&self.scenario)?.resolve()?;
        super::terminal::warn_of_poor_fits(&model);
        let sizing = size(&model, self.runs.runs, &Progress::new("sizing", 0))?;
        let diagnosis = explain(&sizing, model.apiserver.seats, &self.overrides.arguments(&self.scenario));
        self.output.print(&with_format(Diagnosed { result: &sizing, diagnosis: &diagnosis }), || {
            report(&sizing, &diagnosis)
        })?;
        Ok(self.check.status(!sizing.misses.is_empty()))
    }
}
