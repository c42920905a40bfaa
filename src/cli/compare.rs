//! `compare`.

use std::path::{Path, PathBuf};

use super::Status;
use super::files::Files;
use super::flags::{self, Base, Check, Output, Overrides, Runs};
use super::terminal::{self, Progress};
use crate::kube::Omission;
use crate::report::Length;
use crate::report::compare::report;
use crate::scenario::Document;
use crate::source::{Diagnostic, Result, listed};
use crate::study::{Comparison, Trial, Uncertainty, Variant, check_room_for, readings, run_all, seeds};

const MAX_SCENARIOS: usize = 20;

/// Compare scenarios, or one scenario before and after a change: who gains and who pays
///
/// With one scenario, -f, --set and --kube-version make the variant, and --base and --base-set change both sides. With
/// several, the first is the baseline, and every flag changes them all.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim compare list-flood list-flood-isolated
  throttlesim compare gomaxprocs-node --set workload.app.cpu.gomaxprocs=4
  throttlesim compare my-scenario.toml --base my-old-levels.yaml -f my-levels.yaml --check")]
pub(super) struct Args {
    /// TOML files, or names that `examples` lists
    #[arg(required = true, num_args = 1..=MAX_SCENARIOS, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    base: Base,
    /// Like --set, but for the baseline too (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    base_set: Vec<String>,
    /// Whether the objects of --base that -f lacks are deleted, as under Helm or GitOps [default: as the files suggest]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(requires = "files", requires = "paths")]
    prune: Option<bool>,
    #[command(flatten)]
    runs: Runs<10>,
    #[command(flatten)]
    check: Check,
    /// With --check, let a miss pass if the baseline has the same miss and the task is no worse off
    #[arg(long, requires = "check")]
    only_regressions: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    files: Files,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let sides = self.sides()?;
        let models = sides.iter().map(|(_, document)| document.resolve()).collect::<Result<Vec<_>>>()?;
        self.files.check()?;
        let seeds = seeds(self.overrides.seed.unwrap_or(models[0].seed), self.runs.runs);
        models.iter().try_for_each(|model| check_room_for(model, models.len() * seeds.len(), models.len()))?;
        let variants: Vec<_> = models.iter().map(|model| (model, &seeds[..])).collect();
        let progress = Progress::new("simulating", 0);
        let runs = run_all(&variants, self.files.recording(), &progress);
        let trials = sides.iter().zip(&models).zip(runs);
        let trials: Vec<_> =
            trials.map(|(((name, _), model), runs)| Trial { name: name.clone(), model, runs }).collect();
        let mut comparison = Comparison::of(&trials);
        let changed = comparison.variants.iter_mut().zip(sides.iter().zip(&trials).skip(1));
        for (variant, ((_, document), trial)) in changed.filter(|_| seeds.len() > 1) {
            variant.side.result.range =
                Uncertainty::of(&readings(document, trial.model, &progress)?, &trial.runs, &progress);
        }
        drop(progress);
        self.output.print(&comparison, || report(&comparison, Length::Brief))?;
        if self.files.wanted() {
            let inputs = sides.iter().map(|(name, document)| Ok((format!("`{name}`:"), document.expanded()?)));
            self.files.write(report(&comparison, Length::Illustrated), &inputs.collect::<Result<Vec<_>>>()?)?;
        }
        let fails = |variant: &Variant| {
            if self.only_regressions { variant.is_regression() } else { !variant.passes() }
        };
        Ok(self.check.status(comparison.variants.iter().any(fails)))
    }

    /// Each with its name, the baseline first.
    fn sides(&self) -> Result<Vec<(String, Document)>> {
        self.check_standard_input()?;
        let base = |scenario: &Path| {
            let mut document = flags::load(scenario)?;
            self.base.files.iter().try_for_each(|path| document.apply_path(path))?;
            self.base_set.iter().try_for_each(|assignment| document.set_by("--base-set", assignment))?;
            document.make_base();
            Ok((document.name().to_string(), document))
        };
        let changed = |(name, mut document): (String, Document)| -> Result<_> {
            self.overrides.apply(&mut document)?;
            if self.prunes(&document)? {
                document.prune();
            }
            Ok((name, document))
        };
        match &self.scenarios[..] {
            [only] => {
                let (name, document) = base(only)?;
                let changes = self.overrides.changes().join(" ");
                let variant = changed((if changes.is_empty() { name.clone() } else { changes }, document.clone()))?;
                Ok(vec![(name, document), variant])
            }
            several => several.iter().map(|scenario| changed(base(scenario)?)).collect(),
        }
    }

    /// Whether `-f` is the next version of `--base`, so that what it leaves out is deleted. A gate does not guess.
    fn prunes(&self, document: &Document) -> Result<bool> {
        if self.prune.is_some() || self.base.files.is_empty() || self.overrides.manifests.paths.is_empty() {
            return Ok(self.prune == Some(true));
        }
        let (omitted, meaning) = document.omitted()?;
        let lacks = format!("-f lacks {}, which --base has", listed(omitted.labels()).unwrap_or_default());
        let (deleted, kept) =
            ("pass --prune if the change deletes what it lacks", "pass --prune=false if the change only adds");
        match meaning {
            Omission::Keeps => {}
            Omission::Deletes => {
                terminal::diagnose(&Diagnostic::warning(format!("{lacks}, so that counts as deleted")).help(kept))
            }
            Omission::Ambiguous if self.check.check => {
                return Err(Diagnostic::error(format!("{lacks}, and that may or may not be a deletion"))
                    .help(deleted)
                    .help(kept));
            }
            Omission::Ambiguous => {
                terminal::diagnose(&Diagnostic::warning(format!("{lacks}, and that is kept")).help(deleted))
            }
        }
        Ok(meaning == Omission::Deletes)
    }

    /// A second reader would find it empty, and compare something else.
    fn check_standard_input(&self) -> Result<()> {
        let count = |paths: &[PathBuf]| paths.iter().filter(|path| *path == Path::new("-")).count();
        let manifests = count(&self.base.files) + count(&self.overrides.manifests.paths);
        if count(&self.scenarios) + manifests * self.scenarios.len() > 1 {
            return Err(Diagnostic::error("standard input can be read only once").help("save it to a file first"));
        }
        Ok(())
    }
}
