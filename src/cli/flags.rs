//! Groups of flags that several commands share, for `#[command(flatten)]`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::{Status, memory, terminal};
use crate::kube::{DEFAULT_INFLIGHT, Objects, Version};
use crate::report::Report;
use crate::report::format::shell_word;
use crate::scenario::Document;
use crate::scenario::limits::MAX_INFLIGHT;
use crate::source::{Diagnostic, Result};

/// Makes a flag's parser of a reader of values. clap adds the heading and the flag's name.
pub(super) fn value_of<T>(read: fn(&str) -> Result<T>) -> impl Fn(&str) -> std::result::Result<T, String> + Clone {
    move |text| read(text).map_err(|problem| problem.help.iter().fold(problem.message, |said, help| said + "; " + help))
}

/// The formats that every [`Report`] with a result value has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

/// `-o`. A command with other formats names its own enum, which must have `text`.
#[derive(Args)]
pub(super) struct Output<F: ValueEnum + Clone + Send + Sync + 'static = Format> {
    /// Format of the result
    #[arg(short = 'o', long = "output", value_enum, default_value = "text", ignore_case = true)]
    pub format: F,
}

impl Output {
    /// Prints `value` as JSON, or else the report.
    pub(super) fn print(&self, value: &impl Serialize, report: impl FnOnce() -> Report) -> Result<()> {
        match self.format {
            Format::Text => terminal::print_report(&report()),
            Format::Json => terminal::print_json(value),
            Format::Markdown => terminal::print(report().markdown()),
        }
    }
}

/// `-f`.
#[derive(Args)]
pub(super) struct Manifests {
    /// Apply these manifests over the other APF objects: a file, a folder, or - for standard input (repeatable)
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-")]
    pub paths: Vec<PathBuf>,
}

/// `--base`.
#[derive(Args)]
pub(super) struct Base {
    /// The cluster's present APF objects. -f is applied over them, and the result is compared with them (repeatable)
    #[arg(long = "base", value_name = "FILE|DIR|-")]
    pub files: Vec<PathBuf>,
}

impl Base {
    /// The default objects, with these applied.
    pub(super) fn objects(&self, version: Version) -> Result<Objects> {
        let mut objects = Objects::defaults(version);
        objects.apply(Objects::read(&self.files, version)?);
        Ok(objects)
    }
}

/// The apiserver's version and flags, for commands that have no scenario.
#[derive(Args)]
pub(super) struct Server {
    /// Kubernetes version, from 1.29 to 1.37 [default: 1.37]
    #[arg(long, value_name = "VERSION", value_parser = value_of(str::parse::<Version>))]
    pub kube_version: Option<Version>,
    /// The apiserver's flag of this name [default: 400]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_INFLIGHT)))]
    pub max_requests_inflight: Option<u32>,
    /// The apiserver's flag of this name. The sum of the two in-flight flags is the number of seats [default: 200]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_INFLIGHT)))]
    pub max_mutating_requests_inflight: Option<u32>,
}

impl Server {
    pub(super) fn version(&self) -> Version {
        self.kube_version.unwrap_or_default()
    }

    /// The seats of one instance.
    pub(super) fn seats(&self) -> Result<u32> {
        match self.max_requests_inflight.unwrap_or(DEFAULT_INFLIGHT[0])
            + self.max_mutating_requests_inflight.unwrap_or(DEFAULT_INFLIGHT[1])
        {
            0 => Err(Diagnostic::error("the two in-flight flags add up to 0, and the apiserver would not start")),
            seats => Ok(seats),
        }
    }
}

/// Reads a scenario whose runs must fit in this process's memory.
pub(super) fn load(scenario: &Path) -> Result<Document> {
    let mut document = Document::load(scenario)?;
    document.limit_memory(memory::budget());
    Ok(document)
}

/// What changes a scenario from the command line.
#[derive(Args)]
pub(super) struct Overrides {
    #[command(flatten)]
    pub manifests: Manifests,
    /// Override a scenario key by its dotted path, such as level.workload-low.shares=50 (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Short for --set apiserver.version=VERSION
    #[arg(long, value_name = "VERSION", value_parser = value_of(str::parse::<Version>))]
    kube_version: Option<Version>,
    /// Seed of the first run [default: the scenario's]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Overrides {
    /// Reads a scenario, and makes these changes to it.
    pub(super) fn load(&self, scenario: &Path) -> Result<Document> {
        let mut document = load(scenario)?;
        self.apply(&mut document).map(|()| document)
    }

    pub(super) fn apply(&self, document: &mut Document) -> Result<()> {
        self.manifests.paths.iter().try_for_each(|path| document.apply_path(path))?;
        let seed = self.seed.map(|seed| format!("seed={seed}"));
        self.assignments().chain(seed).try_for_each(|assignment| document.set(&assignment))
    }

    fn assignments(&self) -> impl Iterator<Item = String> {
        let version = self.kube_version.map(|version| format!("apiserver.version={version}"));
        version.into_iter().chain(self.set.iter().cloned())
    }

    /// Each `-f` and `--set`, as a shell takes it.
    pub(super) fn changes(&self) -> Vec<String> {
        let manifests = self.manifests.paths.iter().map(|path| format!("-f {}", shell_word(&path.to_string_lossy())));
        manifests.chain(self.assignments().map(|assignment| format!("--set {}", shell_word(&assignment)))).collect()
    }

    /// The scenario and these flags as a shell takes them, for a command that is suggested to the user.
    pub(super) fn arguments(&self, scenario: &Path) -> String {
        let mut words = vec![shell_word(&scenario.to_string_lossy())];
        words.extend(self.changes());
        words.extend(self.seed.map(|seed| format!("--seed {seed}")));
        words.join(" ")
    }
}

/// `--runs`, with the command's own default.
#[derive(Args)]
pub(super) struct Runs<const DEFAULT: u32> {
    /// Repeat with this many seeds, on all cores, for confidence intervals
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    #[arg(default_value = DEFAULT.to_string().leak() as &str)]
    pub runs: u32,
}

/// `--check`.
#[derive(Args)]
pub(super) struct Check {
    /// Exit with status 1 if an objective is missed
    #[arg(long)]
    pub check: bool,
}

impl Check {
    pub(super) fn status(&self, missed: bool) -> Status {
        if self.check && missed { Status::Failed } else { Status::Done }
    }
}
