//! The scenario that is being made, before it is text.

use super::draft::{Known, Task, Workload};
use super::fit::{Course, Factors};
use super::server::Server;
use super::server_pod::ServerPod;
use super::{SCENARIO, write};
use crate::engine::Nanos;
use crate::scenario::Document;
use crate::source::Result;

pub(super) struct Twin<'a> {
    pub title: &'static str,
    pub duration: Known<Nanos>,
    /// Whether its clients come from an audit log.
    pub is_logged: bool,
    /// `None` unless a log is small enough to try candidates against.
    pub course: Option<Course>,
    pub server: &'a Server<'a>,
    pub pod: Option<ServerPod>,
    /// The APF objects that are not defaults, if there are any.
    pub manifests: Option<String>,
    pub factors: Factors,
    pub workloads: Vec<Workload>,
    pub readings: Vec<Reading>,
}

/// A `[reading]` table.
pub(super) struct Reading {
    pub name: String,
    pub about: String,
    pub set: Vec<String>,
}

impl Twin<'_> {
    /// With their full names.
    pub(super) fn tasks(&self) -> impl Iterator<Item = (String, &Task)> {
        self.workloads.iter().flat_map(|workload| {
            workload.tasks.iter().map(move |task| (format!("{}.{}", workload.owner.name, task.name), task))
        })
    }

    /// How many were recorded.
    pub(super) fn requests(&self) -> f64 {
        let all = |task: &Task| {
            task.recorded.logged.map_or(task.recorded.served + task.recorded.rejected, |it| it.figures.requests)
        };
        self.workloads.iter().flat_map(|workload| &workload.tasks).map(all).sum()
    }

    /// Its files, read as a user's would be. Its traces may lack the rows after this time.
    pub(super) fn document(&self, until: Nanos) -> Result<Document> {
        let (text, files) = write::files(self, until, None);
        Document::unsaved(SCENARIO, &text, files)
    }
}
