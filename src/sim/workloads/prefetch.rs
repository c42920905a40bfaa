//! Fetches records into the processor's cache shortly before they are needed. None of this changes a result.
//!
//! With 50,000 replicas or waiting requests, most of a run would otherwise go into waiting for memory. Each record
//! leads to the next, so fetching goes in steps: what one step asks for, a later one reads.

use super::{Origin, Replica, ReplicaTask, Workloads};
use crate::engine::prefetch;
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{FiberId, ReplicaTaskId};
use crate::sim::protocol::{Fetch, Server};

impl<'a> Workloads<'a> {
    /// Takes the next few arrivals and watch ends that were scheduled long ago one step further.
    #[inline(never)]
    pub(super) fn prefetch_replicas(&self, server: &impl Server<'a>, cx: &mut Context) {
        while let Some(events) = cx.agenda.poll_preview::<6>() {
            if let Event::WatchEnds(reflector) = events[5] {
                self.roles.prefetch_reflector(reflector);
            }
            prefetch(self.task_concerned(events[4]));
            if let Some(task) = self.task_concerned(events[3]) {
                prefetch(self.replicas.get(task.replica));
                self.roles.prefetch(task.role);
            }
            if let Some((task, replica)) = self.replica_concerned(events[2]) {
                prefetch(replica.buckets.first());
                cx.containers.prefetch(replica.container, 0);
                task.task.fast.usual_site.iter().for_each(|site| server.prefetch(site, replica.index, Fetch::First));
            }
            if let Some((task, replica)) = self.replica_concerned(events[1]) {
                cx.containers.prefetch(replica.container, 1);
                task.task.fast.usual_site.iter().for_each(|site| server.prefetch(site, replica.index, Fetch::Second));
            }
            if let Some((_, replica)) = self.replica_concerned(events[0]) {
                cx.containers.prefetch(replica.container, 2);
            }
        }
    }

    #[inline(always)]
    fn task_concerned(&self, event: Event) -> Option<&ReplicaTask<'a>> {
        match event {
            Event::Arrival(task) => self.replica_tasks.get(task),
            Event::WatchEnds(reflector) => self.replica_tasks.get(self.roles.task_of(reflector)),
            _ => None,
        }
    }

    #[inline(always)]
    fn replica_concerned(&self, event: Event) -> Option<(&ReplicaTask<'a>, &Replica)> {
        self.task_concerned(event).map(|task| (task, &self.replicas[task.replica]))
    }

    /// Asks at once for what a new operation would come to one by one.
    #[cold]
    pub(super) fn prefetch_task(&self, id: ReplicaTaskId, server: &impl Server<'a>, cx: &Context) {
        let ReplicaTask { task, replica, .. } = self.replica_tasks[id];
        let site = task.fast.usual_site.as_deref();
        prefetch(task.program.first());
        prefetch(self.replicas.get(replica));
        prefetch(site);
        cx.meters.prefetch(task.id, site);
        if let Some(site) = site {
            prefetch(site.stages.first());
            server.prefetch(site, task.on_replicas.offset_of(id), Fetch::Second);
        }
    }

    /// Fetches a fiber, or the loop client behind it.
    #[inline(always)]
    pub(super) fn prefetch_caller(&self, id: FiberId, fetch: Fetch) {
        match fetch {
            Fetch::First => prefetch(self.fibers.get(id)),
            Fetch::Second => {
                if let Origin::LoopClient(client) = self.fibers[id].origin {
                    prefetch(self.loop_clients.get(client));
                }
            }
        }
    }
}
