//! `parallel`. Each branch carries on the account of the fiber that let it start, and the last one to end hands its
//! account back, so an operation's breakdown follows its critical path.

use std::ops::ControlFlow::{Break, Continue};

use super::fiber::{Pause, Step};
use super::{Blocked, Fiber, Origin, Workloads};
use crate::cpu::Wake;
use crate::engine::Id;
use crate::measure::{Failure, Spent};
use crate::sim::context::Context;
use crate::sim::ids::FiberId;
use crate::sim::meters::Account;
use crate::sim::plan::{Fork, Instruction};
use crate::sim::protocol::Server;

impl<'a> Workloads<'a> {
    /// Starts the branches, or takes their result once they have all ended.
    #[inline(never)]
    pub(super) fn fork(&mut self, id: FiberId, fork: &Fork, server: &mut impl Server<'a>, cx: &mut Context) -> Step {
        let parent = &mut self.fibers[id];
        match parent.returned.take() {
            Some(Ok(())) => return Continue(()),
            Some(Err(failure)) => return Break(self.fail(id, failure, server, cx)),
            None => {}
        }
        parent.blocked = Blocked::Branches;
        parent.branches_started = 0;
        parent.returned = Some(Ok(()));
        let spent = parent.account.spent;
        while cx.is_running() && self.fibers[id].branches_started < fork.total.min(fork.max_concurrent) {
            self.start_branch(id, fork, &spent, cx);
        }
        Break(Pause::Yield)
    }

    fn start_branch(&mut self, id: FiberId, fork: &Fork, spent: &Spent, cx: &mut Context) {
        let parent = &mut self.fibers[id];
        let number = parent.branches_started;
        parent.branches_started += 1;
        let key = parent.step_key().child(number.into());
        let account = Account { spent: *spent, booked_to: cx.now(), ..parent.account };
        let branch = Fiber {
            origin: Origin::Parent(id),
            pc: fork.branches[number.index() % fork.branches.len()],
            deadline: parent.deadline,
            row: parent.row,
            items: parent.items,
            ..Fiber::new(parent.task, parent.replica_task, parent.replica, key, account)
        };
        let mut branches = parent.branches;
        let branch = self.add_fiber(branch, cx);
        branches.push(branch, &mut self.fibers);
        self.fibers[id].branches = branches;
        self.resume(branch, Wake::Spawn, cx);
    }

    pub(super) fn drop_branch(&mut self, id: FiberId, branch: FiberId) {
        let mut branches = self.fibers[id].branches;
        branches.remove(branch, &mut self.fibers);
        self.fibers[id].branches = branches;
        self.free_fiber(branch);
    }

    /// Ends a branch. After a failure no more branches start, and the parent fails when those under way have ended.
    #[inline(never)]
    pub(super) fn join(&mut self, branch: FiberId, result: Result<(), Failure>, cx: &mut Context) -> Pause {
        let Origin::Parent(id) = self.fibers[branch].origin else { unreachable!("only a branch joins") };
        let Instruction::Fork(fork) = self.fibers[id].instruction() else { unreachable!("a parent waits at its fork") };
        let spent = self.fibers[branch].account.spent;
        self.drop_branch(id, branch);
        let parent = &mut self.fibers[id];
        parent.returned = parent.returned.map(|so_far| so_far.and(result));
        if parent.returned == Some(Ok(())) && parent.branches_started < fork.total {
            self.start_branch(id, fork, &spent, cx);
        } else if parent.branches.first().is_none() {
            parent.account.spent = spent;
            parent.account.booked_to = cx.now();
            self.resume(id, Wake::Spawn, cx);
        }
        Pause::Yield
    }
}
