//! Fetches records into the processor's cache shortly before they are needed. None of this changes a result.
//!
//! With 50,000 replicas or waiting requests, most of a run would otherwise go into waiting for memory. Each record
//! leads to the next, so fetching goes in steps: what one step asks for, a later one reads.

use super::server::{RequestId, RouteId};
use super::workload::{Desk, DeskId, Origin, Replica};
use super::world::{Event, World};
use crate::apf::Seats;
use crate::engine::prefetch;

/// Fewer waiting requests stay in the cache by themselves.
const MANY_WAITING: u32 = 1_000;

impl World<'_> {
    /// Takes the next few arrivals and watch ends that were scheduled long ago one step further.
    #[inline(never)]
    pub fn prefetch_replicas(&mut self) {
        while let Some(events) = self.agenda.poll_preview::<5>() {
            if let Event::WatchEnds(id) = events[4] {
                prefetch(self.reflectors.get(id as usize));
            }
            prefetch(self.desk_concerned(events[3]).map(|(_, desk)| desk));
            if let Some((id, desk)) = self.desk_concerned(events[2]) {
                prefetch(self.replicas.get(desk.replica as usize));
                prefetch(self.usual_route(id, desk));
                if desk.task.job.is_none() && matches!(events[2], Event::Arrival(_)) {
                    prefetch(self.lease_holders.get(self.own_records(id, 1).start as usize));
                }
            }
            if let Some((id, desk)) = self.desk_concerned(events[1]) {
                let Replica { buckets, process, .. } = &self.replicas[desk.replica as usize];
                prefetch(buckets.first());
                prefetch(process.as_deref());
                prefetch(self.usual_route(id, desk).and_then(|&route| self.routes.get(route)));
            }
            if let Some((_, desk)) = self.desk_concerned(events[0])
                && let Some(process) = &self.replicas[desk.replica as usize].process
            {
                process.prefetch();
            }
        }
    }

    #[inline(always)]
    fn desk_concerned(&self, event: Event) -> Option<(DeskId, &Desk<'_>)> {
        let id = match event {
            Event::Arrival(desk) => desk,
            Event::WatchEnds(reflector) => self.reflectors[reflector as usize].desk,
            _ => return None,
        };
        Some((id, &self.desks[id as usize]))
    }

    #[inline(always)]
    fn usual_route(&self, id: DeskId, desk: &Desk) -> Option<&RouteId> {
        self.routes.current(desk.task.usual_site.as_ref()?, id - self.desk_of(desk.task.id, 0))
    }

    /// Asks at once for what a new operation would come to one by one.
    #[cold]
    pub fn prefetch_task(&self, id: DeskId) {
        let desk @ Desk { task, replica, .. } = &self.desks[id as usize];
        prefetch(task.program.first());
        prefetch(self.meters.tasks.get(task.id).map(|tally| &tally.backlog));
        prefetch(self.replicas.get(*replica as usize));
        if let Some(site) = &task.usual_site {
            prefetch(Some(&**site));
            prefetch(site.path.first());
            prefetch(self.meters.sites.get(site.id as usize));
            prefetch(self.usual_route(id, desk).and_then(|&route| self.routes.get(route)));
        }
    }

    /// Takes a request that has left its queue, and the two behind it, one step further.
    #[inline(always)]
    pub fn prefetch_waiters(&self, id: RequestId, seats: Seats) {
        let request = &self.requests[id];
        let queues = &self.instances[request.instance as usize].apf.level(seats.level()).queues;
        if queues.waiting() < MANY_WAITING {
            return;
        }
        if let Origin::LoopClient(client) = self.fibers[request.client].origin {
            prefetch(self.loop_clients.get(client as usize));
        }
        let mut behind = queues.owners_behind(seats).map(|owner| &self.requests[owner]);
        prefetch(behind.next().and_then(|next| self.fibers.get(next.client)));
        prefetch(behind.next());
    }
}
