//! `import`.

use std::path::PathBuf;

use clap::ArgGroup;

use super::flags::{Output, Server, value_of};
use super::terminal::{self, with_format};
use super::{Status, prometheus};
use crate::engine::Nanos;
use crate::import::{self, Inputs, Window};
use crate::kube::parse_duration;
use crate::report;
use crate::scenario::limits::MAX_APISERVERS;
use crate::source::{Diagnostic, Existing, Result};

/// Make a scenario from audit logs, metrics and manifests, and test it against them
///
/// Any of the three will do. Its only network calls go to the address of --prometheus. It copies no request body, token
/// or address, and replaces the user names, groups and URL paths that no FlowSchema names.
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("inputs").args(["prometheus", "print_queries"]).required(true).multiple(true),
    group = ArgGroup::new("timed").args(["audit", "prometheus", "print_queries"]).multiple(true),
    after_help = "Examples:
  throttlesim import --metrics before.txt after.txt -f apf.yaml --out my-cluster
  throttlesim import --audit *.log.gz --metrics before.txt after.txt -f apf.yaml --out my-cluster
  throttlesim import --prometheus http://localhost:9090 -f apf.yaml --out incident \\
      --since 2026-03-01T14:00:00Z --until 2026-03-01T14:30:00Z"
)]
pub(super) struct Args {
    /// Audit logs, plain or as EKS and AKS export them: files, or - for standard input
    #[arg(long, value_name = "FILE", num_args = 1.., group = "inputs")]
    audit: Vec<PathBuf>,
    /// Two scrapes of one apiserver's /metrics, some minutes apart, or one for the server's whole life
    #[arg(long, value_names = ["BEFORE", "AFTER"], num_args = 1..=2, action = clap::ArgAction::Set, group = "inputs")]
    #[arg(conflicts_with = "prometheus")]
    metrics: Vec<PathBuf>,
    /// The cluster's APF objects, Deployments, StatefulSets, DaemonSets and Pods (repeatable)
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", group = "inputs")]
    manifests: Vec<PathBuf>,
    /// The folder for scenario.toml and the files that it refers to
    #[arg(long, value_name = "DIR", required_unless_present = "print_queries")]
    out: Option<PathBuf>,
    /// Replace files that already exist, but never an input
    #[arg(long)]
    force: bool,
    /// Leave out the requests before this time, such as 2026-03-01T14:00:00Z
    #[arg(long, value_name = "TIME", requires = "timed")]
    since: Option<jiff::Timestamp>,
    /// Leave out the requests from this time on
    #[arg(long, value_name = "TIME", requires = "timed")]
    until: Option<jiff::Timestamp>,
    /// Write logged arrivals as rates, which can be edited and swept, instead of traces
    #[arg(long, requires = "audit")]
    rates: bool,
    /// Keep the log's user names, groups and URL paths, which may be personal or secret
    #[arg(long, requires = "audit")]
    keep_names: bool,
    /// The time between the scrapes [default: worked out from the scrapes]
    #[arg(long, value_name = "DURATION", value_parser = value_of(interval), requires = "metrics")]
    interval: Option<Nanos>,
    /// The number of apiservers [default: those seen in the inputs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_APISERVERS)))]
    apiservers: Option<u32>,
    #[command(flatten, next_help_heading = "Prometheus (in place of --metrics)")]
    prometheus: prometheus::Flags,
    #[command(flatten, next_help_heading = "Server settings (these override what the inputs show)")]
    server: Server,
    #[command(flatten, next_help_heading = None)]
    output: Output,
}

fn interval(text: &str) -> Result<Nanos> {
    let time = Some(parse_duration(text)?).filter(|&time| time >= Nanos::secs(1));
    time.ok_or_else(|| Diagnostic::error("it must be at least 1s"))
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let window = Window { since: self.since, until: self.until };
        let Some(out) = self.out.filter(|_| !self.prometheus.print_queries) else {
            return self.prometheus.print(&import::queries(&self.prometheus.labels), window).map(|()| Status::Done);
        };
        let existing = Existing::replace_if(self.force);
        existing.check(&out.join(import::SCENARIO))?;
        self.server.seats()?;
        let mut imported = import::import(&Inputs {
            audit: self.audit,
            window,
            prometheus: self.prometheus.source()?,
            labels: self.prometheus.labels,
            metrics: self.metrics,
            interval: self.interval,
            manifests: self.manifests,
            version: self.server.kube_version,
            flags: [self.server.max_requests_inflight, self.server.max_mutating_requests_inflight],
            apiservers: self.apiservers,
            rates: self.rates,
            keep_names: self.keep_names,
        })?;
        imported.note_leftovers(&out);
        imported.warnings.iter().for_each(|warning| terminal::diagnose(&Diagnostic::warning(warning)));
        let result = imported.save(&out, existing)?;
        self.output.print(&with_format(&result), || report::import::report(&result))?;
        Ok(Status::Done)
    }
}
