//! Cuts a fiber short, as a cancelled context does in Go.

use super::{Blocked, Origin, Workloads};
use crate::engine::Alarm;
use crate::measure::{Cause, Failure};
use crate::sim::context::Context;
use crate::sim::ids::FiberId;
use crate::sim::meters::{Account, Stretch};
use crate::sim::protocol::Server;

impl<'a> Workloads<'a> {
    /// A blocked fiber's account, booked up to now. The wait for branches is booked as the oldest of them has spent it.
    pub(super) fn account_so_far(&self, id: FiberId, server: &impl Server<'a>, cx: &mut Context) -> Account {
        let (now, fiber) = (cx.now(), &self.fibers[id]);
        let mut account = fiber.account;
        let stretch = match fiber.blocked {
            Blocked::Branches => {
                let oldest = fiber.branches.first().map_or(account, |branch| self.account_so_far(branch, server, cx));
                return Account { spent: oldest.spent, booked_to: now, ..account };
            }
            Blocked::Callee(callee) => {
                account.spent += &self.account_so_far(callee, server, cx).spent;
                return Account { booked_to: now, ..account };
            }
            Blocked::No | Blocked::Ready | Blocked::Waiting => Stretch::of(Cause::WorkerQueue),
            Blocked::Parked(cause) | Blocked::Timer(cause) => Stretch::of(cause),
            Blocked::Cpu(goroutine) => {
                let container = self.replicas[fiber.replica].container;
                Stretch::on_client_cpu(cx.containers.goroutine_so_far(container, goroutine, now))
            }
            Blocked::Request(request) => server.time_so_far(request, cx),
        };
        account.book(stretch.within(now - account.booked_to), now);
        account
    }

    /// Books a fiber's time, and calls off whatever it waits for.
    pub(super) fn interrupt(&mut self, id: FiberId, why: Failure, server: &mut impl Server<'a>, cx: &mut Context) {
        self.fibers[id].account = self.account_so_far(id, server, cx);
        match self.fibers[id].blocked {
            Blocked::Cpu(goroutine) => {
                let container = self.replicas[self.fibers[id].replica].container;
                cx.process(container, |process, now| process.cancel(now, goroutine));
            }
            Blocked::Request(request) => server.cancel(request, self, cx),
            Blocked::Callee(callee) => self.hang_up_on(callee, why, server, cx),
            Blocked::Branches => {
                while let Some(branch) = self.fibers[id].branches.first() {
                    self.interrupt(branch, why, server, cx);
                    self.end_call(branch, cx);
                    self.drop_branch(id, branch);
                }
            }
            Blocked::Ready => self.ready.remove(id),
            Blocked::Timer(_) | Blocked::Parked(_) => self.fibers[id].timer = Alarm::OFF,
            Blocked::No | Blocked::Waiting => {}
        }
    }

    /// Ends an operation with a failure, whatever it is doing.
    pub(super) fn abandon(&mut self, id: FiberId, why: Failure, server: &mut impl Server<'a>, cx: &mut Context) {
        self.interrupt(id, why, server, cx);
        self.end_call(id, cx);
        self.finish(id, Err(why), server, cx);
    }

    /// An operation's origin wants no answer any more.
    pub(super) fn hang_up_on(&mut self, id: FiberId, why: Failure, server: &mut impl Server<'a>, cx: &mut Context) {
        self.fibers[id].origin = Origin::Nobody;
        if !self.fibers[id].task.ignores_cancel() {
            self.abandon(id, why, server, cx);
        }
    }
}
