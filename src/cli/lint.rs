//! `lint`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::Status;
use super::flags::{self, Base, Output, Server};
use super::terminal::{self, with_format};
use crate::cpu::{CpuSpec, Gomaxprocs};
use crate::kube::Manifests;
use crate::lint::{self, Input, Rule};
use crate::report::{self};
use crate::scenario::{Document, Example};
use crate::source::{Diagnostic, Result, Severity};

/// Find mistakes in APF objects and in containers' CPU and memory settings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim lint -f apf.yaml
  helm template my-chart | throttlesim lint -f - --base cluster.yaml --strict -o github
  throttlesim lint my-scenario.toml
  throttlesim lint --explain uncapped-level")]
pub(super) struct Args {
    /// Manifests, as with -f, and at most one scenario: a .toml file or a built-in name
    #[arg(value_name = "FILE|DIR|SCENARIO")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    manifests: flags::Manifests,
    #[command(flatten)]
    base: Base,
    #[command(flatten)]
    server: Server,
    /// Cores of the nodes that the manifests' pods run on
    #[arg(long, value_name = "N", default_value_t = CpuSpec::default().node_cores)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(Gomaxprocs::MAX)))]
    node_cores: u32,
    /// Skip these rules (repeatable, or with commas)
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    allow: Vec<String>,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Say what a rule finds, why it matters and how to mend it
    #[arg(long, value_name = "CODE", exclusive = true)]
    explain: Option<String>,
    /// List the rules
    #[arg(long, exclusive = true)]
    rules: bool,
    #[command(flatten)]
    output: Output<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        match &self.explain {
            Some(code) => terminal::print_report(&report::lint::explanation(Rule::find(code)?))?,
            None if self.rules => terminal::print_report(&report::lint::rules())?,
            None => return self.check(),
        }
        Ok(Status::Done)
    }

    fn check(&self) -> Result<Status> {
        let allowed: Vec<_> = self.allow.iter().map(|code| Rule::find(code)).collect::<Result<_>>()?;
        let (scenarios, mut paths): (Vec<_>, Vec<_>) = self.inputs.iter().partition(|path| is_scenario(path));
        paths.extend(&self.manifests.paths);
        let document = match scenarios[..] {
            [] => None,
            [path] => Some(self.load(path)?),
            _ => return Err(Diagnostic::error("lint takes one scenario at a time")),
        };
        let model = document.as_ref().map(Document::resolve).transpose()?;
        let (version, seats) = match &model {
            Some(model) => (model.apiserver.version, model.apiserver.seats),
            None => (self.server.version(), self.server.seats()?),
        };
        let (base, manifests) = (self.base.objects(version)?, Manifests::inspect(&paths, version)?);
        let scenario = document.as_ref().zip(model.as_ref());
        let input = Input { version, seats, node_cores: self.node_cores, base: &base, manifests: &manifests, scenario };
        let findings = lint::lint(&input, &allowed)?;
        match self.output.format {
            Format::Text => terminal::print_styled(&report::lint::text(&findings, &report::lint::checked(&input)))?,
            Format::Json => terminal::print_json(&with_format(report::lint::json(&findings)))?,
            Format::Github => terminal::print(report::lint::github(&findings))?,
        }
        let threshold = if self.strict { Severity::Warning } else { Severity::Error };
        Ok(if findings.iter().any(|finding| finding.severity <= threshold) { Status::Failed } else { Status::Done })
    }

    /// The server's flags win over the scenario's keys.
    fn load(&self, path: &Path) -> Result<Document> {
        let mut document = flags::load(path)?;
        let Server { kube_version, max_requests_inflight, max_mutating_requests_inflight } = self.server;
        let settings = [
            kube_version.map(|version| format!("version=\"{version}\"")),
            max_requests_inflight.map(|seats| format!("max_requests_inflight={seats}")),
            max_mutating_requests_inflight.map(|seats| format!("max_mutating_requests_inflight={seats}")),
        ];
        settings.iter().flatten().try_for_each(|setting| document.set(&format!("apiserver.{setting}")))?;
        Ok(document)
    }
}

fn is_scenario(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let is_built_in = Example::find(&name).is_some() && !path.exists();
    name.trim_end_matches(".gz").ends_with(".toml") || is_built_in
}
