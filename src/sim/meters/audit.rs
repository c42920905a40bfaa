//! Invariants that span the parts of the world. Debug builds check them at each reading, so every test does.

use crate::sim::server::{Instance, State};
use crate::sim::world::World;

impl World<'_> {
    pub fn audit(&self) {
        self.audit_seats();
        self.audit_operations();
    }

    /// APF's counts are those of the requests that exist.
    fn audit_seats(&self) {
        let counts = |instance: &Instance| vec![(0, 0); instance.apf.levels().len()];
        let mut held: Vec<_> = self.instances.iter().map(counts).collect();
        for request in self.requests.slots().map(|id| &self.requests[id]) {
            let levels = &mut held[request.instance as usize];
            match (request.state, request.seats) {
                (State::Free, _) => {}
                (State::Queued(waiter), _) => levels[waiter.level().index()].1 += 1,
                (_, seats) => seats.into_iter().for_each(|seats| levels[seats.level().index()].0 += seats.width()),
            }
        }
        for (instance, held) in self.instances.iter().zip(held) {
            let levels = instance.apf.levels().iter();
            let counted: Vec<_> = levels.map(|level| (level.queues.seats_in_use(), level.queues.waiting())).collect();
            assert_eq!(counted, held, "seats in use and waiting requests, by level");
        }
    }

    /// Every operation holds a worker or waits for a reason, and is counted as in progress.
    fn audit_operations(&self) {
        let mut in_progress = vec![0; self.meters.tasks.len()];
        let mut working = vec![0; self.desks.len()];
        for operation in self.operations().map(|id| &self.fibers[id]) {
            in_progress[operation.task.id] += 1;
            working[operation.desk as usize] += u32::from(operation.has_worker);
        }
        for (desk, working) in self.desks.iter().zip(working) {
            assert_eq!(desk.busy_workers, working);
            let could_start = desk.has_free_worker();
            let neglected = desk.waiting.first().is_some_and(|id| could_start && self.fibers[id].due < self.now());
            assert!(!neglected, "an operation waits beside a free worker");
        }
        assert_eq!(in_progress, self.meters.tasks.iter().map(|task| task.backlog.in_progress()).collect::<Vec<_>>());
    }
}
