//! `parallel`. Each branch carries on the account of the fiber that let it start, and the last one to end hands its
//! account back, so an operation's breakdown follows its critical path.

use super::fiber::Chain;
use super::{Blocked, Fiber, FiberId, Origin, Pause, Polled};
use crate::cpu::Wake;
use crate::measure::{Failure, Spent};
use crate::sim::plan::{Fork, Instruction};
use crate::sim::world::World;

impl World<'_> {
    pub fn fork(&mut self, id: FiberId, fork: &Fork) -> Polled<()> {
        let parent = &mut self.fibers[id];
        match parent.returned.take() {
            Some(Ok(())) => {
                parent.pc = fork.join;
                Ok(())
            }
            Some(Err(failure)) => Err(self.fail(id, failure)),
            None => {
                (parent.blocked, parent.branches, parent.branches_started) = (Blocked::Branches, Chain::EMPTY, 0);
                parent.returned = Some(Ok(()));
                let spent = parent.spent;
                while self.running && self.fibers[id].branches_started < fork.total.min(fork.max_concurrent) {
                    self.start_branch(id, fork, &spent);
                }
                Err(Pause::Yield)
            }
        }
    }

    fn start_branch(&mut self, id: FiberId, fork: &Fork, spent: &Spent) {
        let parent = &self.fibers[id];
        let number = parent.branches_started;
        let key = parent.key_at(parent.pc).child(number.into());
        let mut branch = Fiber::new(parent.task, parent.desk, parent.replica, key, self.now(), parent.counted);
        branch.origin = Origin::Parent(id);
        branch.pc = fork.branches[number as usize % fork.branches.len()];
        (branch.arrived, branch.deadline, branch.spent) = (parent.arrived, parent.deadline, *spent);
        (branch.row, branch.items) = (parent.row, parent.items);
        let branch = self.add_fiber(branch);
        let mut branches = self.fibers[id].branches;
        branches.push(branch, &mut self.fibers);
        (self.fibers[id].branches, self.fibers[id].branches_started) = (branches, number + 1);
        self.resume(branch, Wake::Spawn);
    }

    pub fn drop_branch(&mut self, id: FiberId, branch: FiberId) {
        let mut branches = self.fibers[id].branches;
        branches.remove(branch, &mut self.fibers);
        self.fibers[id].branches = branches;
        self.free_fiber(branch);
    }

    /// After a failure no more branches start, and the parent fails when those under way have ended.
    #[inline(never)]
    pub fn join(&mut self, id: FiberId, branch: FiberId, result: Result<(), Failure>) {
        let Instruction::Fork(fork) = self.fibers[id].instruction() else { unreachable!("a parent waits at its fork") };
        let (now, spent) = (self.now(), self.fibers[branch].spent);
        self.drop_branch(id, branch);
        let parent = &mut self.fibers[id];
        parent.returned = parent.returned.map(|so_far| so_far.and(result));
        if parent.returned == Some(Ok(())) && parent.branches_started < fork.total {
            self.start_branch(id, fork, &spent);
        } else if parent.branches.first().is_none() {
            (parent.spent, parent.accounted) = (spent, now);
            self.resume(id, Wake::Spawn);
        }
    }
}
