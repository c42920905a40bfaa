//! What follows a write: its watchers are told, which costs the server CPU and may start other workloads' tasks.

use crate::apf::Interest;
use crate::engine::{Nanos, StreamKey};
use crate::sim::plan::Write;
use crate::sim::workload::Draw;
use crate::sim::world::World;

impl World<'_> {
    #[inline(never)]
    pub fn announce(&mut self, write: &Write, interest: Interest, key: StreamKey) {
        let now = self.now();
        self.last_writes[write.resource] = now;
        for id in 0..self.instances.len() {
            let instance = &mut self.instances[id];
            let work = write.cpu_per_watcher * instance.watches.count(interest).into();
            if work > Nanos::ZERO && instance.up_since.is_some() {
                instance.cpu.background(now, work);
                self.arm_server_cpu(id as u32);
            }
        }
        for &(task, on_all) in &write.followers {
            let size = self.fleets[self.plan.model.tasks[task].workload].size;
            let one = Draw::Follower.of(key).below(size);
            for index in if on_all { 0..size } else { one..size.min(one + 1) } {
                self.arrive_from_outside(task, index, 0);
            }
        }
    }
}
