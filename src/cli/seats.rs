//! `seats`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Status;
use super::flags::{Base, Manifests, Output, Server};
use super::terminal::with_format;
use crate::apf::{Config, SeatGain, SeatTable};
use crate::kube::Objects;
use crate::report;
use crate::source::Result;

/// Show the seats of each priority level, and what manifests change
#[derive(clap::Args)]
#[command(after_help = "Examples:
  throttlesim seats --kube-version 1.34
  kubectl get flowschemas,prioritylevelconfigurations -o yaml | throttlesim seats -f -
  throttlesim seats --base cluster.yaml -f new-level.yaml")]
pub(super) struct Args {
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    base: Base,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    table: SeatTable,
    changes: BTreeMap<String, SeatGain>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let (version, seats) = (self.server.version(), self.server.seats()?);
        let mut objects = self.base.objects(version)?;
        let before = SeatTable::new(version, seats, &Config::new(&objects));
        objects.apply(Objects::read(&self.manifests.paths, version)?);
        let table = SeatTable::new(version, seats, &Config::new(&objects));
        let answer = Answer { changes: table.gains_since(&before), table };
        let base = if self.base.files.is_empty() { "the default objects (`--base` names others)" } else { "`--base`" };
        self.output.print(&with_format(&answer), || report::seats::report(&answer.table, &answer.changes, base))?;
        Ok(Status::Done)
    }
}
