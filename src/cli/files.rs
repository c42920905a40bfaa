//! `--report` and `--plots`: a result's files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::measure::Recording;
use crate::report::Report;
use crate::report::format::shell_word;
use crate::source::{Existing, Result, free_name, write_together};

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

    /// Fails if the report's file, or a file in the place of the plots' folder, is in the way. Call it before long work.
    pub(super) fn check(&self) -> Result<()> {
        self.plots.iter().try_for_each(|folder| Existing::Replace.check(&folder.join("any.svg")))?;
        self.report.iter().try_for_each(|path| self.existing().check(path))
    }

    /// Writes what was asked for, or nothing if a file is in the way. The page ends with the command and version that
    /// made it, and the `inputs`, each a name and its text.
    pub(super) fn write(&self, mut report: Report, inputs: &[(String, String)]) -> Result<()> {
        let mut files = Vec::new();
        if let Some(folder) = &self.plots {
            let mut taken = BTreeSet::new();
            for plot in report.plots() {
                files.push((folder.join(file_name(&plot.name, &mut taken)), plot.svg.clone()));
            }
        }
        if let Some(path) = &self.report {
            let arguments = std::env::args_os().skip(1).map(|word| format!(" {}", shell_word(&word.to_string_lossy())));
            report.heading("Reproduce").paragraph(concat!("Made by throttlesim ", env!("CARGO_PKG_VERSION"), ":"));
            report.code(format!("throttlesim{}", arguments.collect::<String>()));
            for (name, text) in inputs {
                report.paragraph(name).code(text);
            }
            files.push((path.clone(), report.html()));
        }
        write_together(files, self.existing())
    }
}

/// A plot's name may hold a user's, so it is cut down to what is safe and distinct on any file system.
fn file_name(name: &str, taken: &mut BTreeSet<String>) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = name.chars().take(100).map(safe).collect();
    free_name(&stem, |name| taken.insert(name.into())) + ".svg"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plots_stay_in_their_folder_and_apart() {
        let mut taken = BTreeSet::new();
        let names = ["cpu-../a", "cpu-App", "cpu-app"].map(|name| file_name(name, &mut taken));
        assert_eq!(names, ["cpu----a.svg", "cpu-app.svg", "cpu-app-2.svg"]);
    }
}
