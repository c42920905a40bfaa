//! Fetches records into the processor's cache shortly before they are needed. None of this changes a result.
//!
//! With 50,000 replicas or waiting requests, most of a run would otherwise go into waiting for memory. Each record
//! leads to the next, so fetching goes in steps: what one step asks for, a later one reads.

use super::{Origin, ReplicaTask, Workloads};
use crate::engine::{Id, prefetch};
use crate::model::{TaskId, TraceRow};
use crate::sim::context::Context;
use crate::sim::event::Event;
use crate::sim::ids::{FiberId, ReplicaIndex, ReplicaTaskId};
use crate::sim::plan::TaskPlan;
use crate::sim::protocol::{Fetch, Server};

impl<'a> Workloads<'a> {
    /// Whether there are so many records that fetching them ahead pays.
    #[inline(always)]
    pub(super) fn outgrows_cache(&self) -> bool {
        self.replica_tasks.len() > 200
    }

    /// Fetches for the arrival that has come, and for the next few.
    #[inline(never)]
    pub(super) fn prefetch_arrivals(&self, id: ReplicaTaskId, server: &impl Server<'a>, cx: &mut Context) {
        if self.plan.has_many_tasks() {
            self.prefetch_task(id, server, cx);
        }
        self.prefetch_replicas(server, cx);
    }

    /// Takes the next two rows of a trace one step further.
    pub(super) fn prefetch_rows(&self, task: TaskId, rows: &[TraceRow], server: &impl Server<'a>) {
        let [next, later, ..] = rows else { return };
        let task = &self.plan.tasks[task];
        let [next, later] = [next, later].map(|row| task.on_replicas.at(ReplicaIndex::from_number(row.replica)));
        prefetch(self.replica_tasks.get(later));
        prefetch_route(later, task, server, Fetch::First);
        prefetch(self.replicas.get(self.replica_tasks[next].replica));
        prefetch_route(next, task, server, Fetch::Second);
    }

    /// Takes the next few arrivals and watch ends that were scheduled long ago one step further.
    #[inline(never)]
    pub(super) fn prefetch_replicas(&self, server: &impl Server<'a>, cx: &mut Context) {
        while let Some(events) = cx.agenda.poll_preview::<5>() {
            if let Event::WatchEnds(reflector) = events[4] {
                self.roles.prefetch_reflector(reflector);
            }
            prefetch(self.task_concerned(events[3]).map(|(_, task)| task));
            if let Some((id, task)) = self.task_concerned(events[2]) {
                prefetch(self.replicas.get(task.replica));
                self.roles.prefetch(task.role);
                cx.containers.prefetch(task.container, 0);
                prefetch_route(id, task.task, server, Fetch::First);
            }
            if let Some((id, task)) = self.task_concerned(events[1]) {
                prefetch(self.replicas[task.replica].buckets.first());
                cx.containers.prefetch(task.container, 1);
                prefetch_route(id, task.task, server, Fetch::Second);
            }
            if let Some((_, task)) = self.task_concerned(events[0]) {
                cx.containers.prefetch(task.container, 2);
            }
        }
    }

    #[inline(always)]
    fn task_concerned(&self, event: Event) -> Option<(ReplicaTaskId, &ReplicaTask<'a>)> {
        let id = match event {
            Event::Arrival(task) => task,
            Event::WatchEnds(reflector) => self.roles.task_of(reflector),
            _ => return None,
        };
        Some((id, &self.replica_tasks[id]))
    }

    /// Asks at once for what a new operation would come to one by one.
    #[cold]
    fn prefetch_task(&self, id: ReplicaTaskId, server: &impl Server<'a>, cx: &Context) {
        let ReplicaTask { task, replica, .. } = self.replica_tasks[id];
        let site = task.fast.usual_site.as_deref();
        prefetch(task.program.first());
        prefetch(self.replicas.get(replica));
        prefetch(site);
        cx.meters.prefetch(task.id, site);
        prefetch(site.and_then(|site| site.stages.first()));
        prefetch_route(id, task, server, Fetch::Second);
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

#[inline(always)]
fn prefetch_route<'a>(id: ReplicaTaskId, task: &TaskPlan, server: &impl Server<'a>, fetch: Fetch) {
    if let Some(site) = &task.fast.usual_site {
        server.prefetch(site, task.on_replicas.offset_of(id), fetch);
    }
}
