//! `--report` and `--plots`: a result's files.

use std::path::PathBuf;

use super::plot_folder;
use crate::measure::Recording;
use crate::report::Report;
use crate::report::format::shell_word;
use crate::source::{Existing, Result, write_together};

#[derive(clap::Args)]
pub(super) struct Files {
    /// Also write the result, with plots, as one HTML file
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Also write the plots, as SVG files in this folder
    #[arg(long, value_name = "DIR")]
    pub plots: Option<PathBuf>,
    /// Replace files that already exist, but never an input
    #[arg(long)]
    pub force: bool,
}

impl Files {
    /// Whether plots are needed.
    pub(super) fn wanted(&self) -> bool {
        self.report.is_some() || self.plots.is_some()
    }

    /// What a run must record for them.
    pub(super) fn recording(&self) -> Recording {
        Recording { plots: self.wanted() }
    }

    pub(super) fn existing(&self) -> Existing {
        Existing::replace_if(self.force)
    }

    /// Fails if something is in the way of the report or the plots. Call it before long work.
    pub(super) fn check(&self) -> Result<()> {
        self.plots.iter().try_for_each(|folder| plot_folder::check(folder, self.existing()))?;
        self.report.iter().try_for_each(|path| self.existing().check(path))
    }

    /// Writes what was asked for, or nothing if a file is in the way. The page ends with the command and version that
    /// made it, and the `inputs`, each a name and its text.
    pub(super) fn write(&self, mut report: Report, inputs: &[(String, String)]) -> Result<()> {
        let mut files =
            self.plots.as_ref().map(|folder| plot_folder::files(folder, report.plots())).unwrap_or_default();
        if let Some(path) = &self.report {
            let arguments = std::env::args_os().skip(1).map(|word| format!(" {}", shell_word(&word.to_string_lossy())));
            report.heading("Reproduce").paragraph(concat!("Made by throttlesim ", env!("CARGO_PKG_VERSION"), ":"));
            report.code(format!("throttlesim{}", arguments.collect::<String>()));
            for (name, text) in inputs {
                report.paragraph(name).code(text);
            }
            files.push((path.clone(), report.html()));
        }
        write_together(files.iter().map(|(path, text)| (path, text)), self.existing())?;
        // Without --force, any plot that is there now is another process's, written since the check.
        let mut replaced = self.plots.iter().filter(|_| self.force);
        replaced.try_for_each(|folder| plot_folder::remove_earlier(folder, &files))
    }
}
