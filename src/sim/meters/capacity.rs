//! Counts memory, and the calls to etcd.

use super::Meters;
use crate::cpu::Heap;
use crate::engine::{Nanos, Time};
use crate::model::{TaskId, WorkloadId};
use crate::sim::ids::InstanceId;

/// Memory is followed outside the window too: a server that was killed in the warm-up has not survived the scenario.
impl Meters {
    pub(crate) fn note_server_memory(&mut self, instance: InstanceId, heap: &Heap, now: Time) {
        self.tallies.instances[instance].memory.note(heap);
        if let Some(timelines) = &mut self.timelines {
            timelines.note_memory(instance, heap, now);
        }
    }

    pub(crate) fn note_client_memory(&mut self, workload: WorkloadId, heap: &Heap) {
        self.tallies.workloads[workload].memory.get_or_insert_default().note(heap);
    }

    pub(crate) fn server_killed(&mut self, instance: InstanceId) {
        self.tallies.instances[instance].memory.oom_kills.0 += 1.0;
    }

    pub(crate) fn client_killed(&mut self, workload: WorkloadId) {
        self.tallies.workloads[workload].memory.get_or_insert_default().oom_kills.0 += 1.0;
    }

    /// A call of one of the window's operations has ended.
    pub(crate) fn etcd_answered(&mut self, took: Nanos, timed_out: bool) {
        let etcd = &mut self.tallies.etcd;
        etcd.calls += 1;
        etcd.timed_out += u64::from(timed_out);
        etcd.total_ms += took.as_millis();
        etcd.longest = etcd.longest.max(took);
    }

    pub(crate) fn wrote_to_etcd(&mut self, task: TaskId, bytes: u64) {
        self.tallies.written_bytes[task] += bytes as f64;
    }
}
