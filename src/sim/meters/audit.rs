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

    /// Every operation is at its desk, holds a worker or waits for a reason, and is counted as in progress.
    fn audit_operations(&self) {
        let mut in_progress = vec![0; self.meters.tasks.len()];
        for desk in &self.desks {
            let operations = || desk.active.iter(&self.fibers).chain(desk.waiting.iter(&self.fibers));
            in_progress[desk.task as usize] += operations().count() as u64;
            assert_eq!(operations().filter(|&id| self.fibers[id].has_worker).count(), desk.busy_workers as usize);
            let could_start = !desk.held && desk.busy_workers < self.plan.tasks[desk.task as usize].workers;
            let neglected = desk.waiting.first().is_some_and(|id| could_start && self.fibers[id].due < self.now());
            assert!(!neglected, "an operation waits beside a free worker");
        }
        assert_eq!(in_progress, self.meters.tasks.iter().map(|task| task.in_progress).collect::<Vec<_>>());
    }
}
