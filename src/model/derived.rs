//! What follows from a model's changes.

use std::iter;

use super::{ChangeAction, Model};
use crate::kube::Objects;

impl Model {
    /// The APF objects at the start, and after each reload.
    pub(crate) fn configs(&self) -> impl Iterator<Item = &Objects> {
        let reloads = self.changes.iter().filter_map(|change| match &change.action {
            ChangeAction::Reload(objects) => Some(&**objects),
            _ => None,
        });
        iter::once(&*self.apiserver.objects).chain(reloads)
    }

    /// By workload: the most replicas that it ever has.
    pub(crate) fn max_replicas(&self) -> Vec<u32> {
        let mut most: Vec<_> = self.workloads.iter().map(|workload| workload.replicas).collect();
        for change in &self.changes {
            if let ChangeAction::Scale { workload, replicas, .. } = change.action {
                most[workload] = most[workload].max(replicas);
            }
        }
        most
    }
}
