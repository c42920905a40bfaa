//! The scenario's `[[change]]` entries.

use super::world::{Event, World};
use crate::engine::Nanos;
use crate::model::ChangeAction;

/// When the `index`th of `count` things happens, if they are spread evenly over a time.
pub fn stagger(over: Nanos, index: u32, count: u32) -> Nanos {
    over.scaled(f64::from(index) / f64::from(count))
}

impl World<'_> {
    pub fn schedule_changes(&mut self) {
        for (index, change) in self.plan.model.changes.iter().enumerate() {
            self.agenda.schedule(change.at.max(self.now()), Event::Change(index as u32));
        }
    }

    pub fn apply_change(&mut self, index: u32) {
        match self.plan.model.changes[index as usize].action {
            ChangeAction::Reload(_) => self.reload(),
            ChangeAction::StopApiserver { instance, down } => self.stop_instance(instance as u32, down),
            ChangeAction::Restart { workload, over } => {
                let size = self.fleets[workload].size;
                for index in 0..size {
                    let replica = self.fleets[workload].first_replica + index;
                    self.agenda.schedule(self.now() + stagger(over, index, size), Event::Restart(replica));
                }
            }
            ChangeAction::Scale { workload, replicas, over } => self.scale(workload, replicas, over),
            ChangeAction::CpuLimit { workload: Some(workload), millicores } => {
                self.limit_workload(workload, millicores)
            }
            ChangeAction::CpuLimit { workload: None, millicores } => self.limit_instances(millicores),
            // Ramps are part of the plan, so that arrivals do not depend on when an event learns of them.
            ChangeAction::Ramp { .. } => {}
        }
    }
}
